"""
Arithmetic on integers of up to 64 bits, which take one word or two.

The low word comes first. An `i1` is 0 or 1. Any other integer is kept sign-extended to
the end of its last word.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl_bufferize.backend.riscv.instructions import Instructions, Word, signed
from xdsl_bufferize.ir.failures import Failure

Words = Sequence[Word]

_DIVISIONS = {
    "divsi": ("div", "__divdi3"),
    "divui": ("divu", "__udivdi3"),
    "remsi": ("rem", "__moddi3"),
    "remui": ("remu", "__umoddi3"),
}
_SHIFTS = {
    "shli": ("sll", "__ashldi3"),
    "shrsi": ("sra", "__ashrdi3"),
    "shrui": ("srl", "__lshrdi3"),
}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}


@dataclass(frozen=True)
class Integers:
    """Emits arithmetic on integers that have `bits` bits."""

    builder: Instructions
    bits: int

    def constant(self, number: int) -> Words:
        number = number & 1 if self.bits == 1 else signed(number, self.bits)
        return [number] if self.bits <= 32 else [signed(number), number >> 32]

    def _extended(self, x: Words, shift: str) -> Words:
        """
        Fill the spare bits of the last word: "sra" with the sign, "srl" with zeros.
        """
        spare, op = -self.bits % 32, self.builder.op
        return [*x[:-1], op(shift, op("sll", x[-1], spare), spare)]

    def wrapped(self, x: Words) -> Words:
        """
        Cut a result down to this width, and extend it as this module keeps integers.
        """
        if self.bits == 1:
            return [self.builder.op("and", x[0], 1)]
        return self._extended(x[: 1 if self.bits <= 32 else 2], "sra")

    def filled(self, x: Words, is_signed: bool) -> Words:
        """Return whole words that hold the integer's signed or unsigned value."""
        if self.bits == 1:
            return [self.builder.op("sub", 0, x[0])] if is_signed else x
        return x if is_signed else self._extended(x, "srl")

    def resized(self, x: Words, bits: int, is_signed: bool) -> Words:
        """Truncate or extend the integer to another width."""
        if bits <= self.bits:
            return x if bits == self.bits else Integers(self.builder, bits).wrapped(x)
        x = self.filled(x, is_signed)
        if bits > 32 >= self.bits:
            return [x[0], self.builder.op("sra", x[0], 31) if is_signed else 0]
        return x

    def _any_bit(self, x: Words) -> Word:
        """Return a word that is zero only if all these words are."""
        return x[0] if len(x) == 1 else self.builder.op("or", *x)

    def _bitwise(self, name: str, x: Words, y: Words) -> Words:
        return [self.builder.op(name, a, b) for a, b in zip(x, y, strict=True)]

    def _less(self, x: Words, y: Words, is_signed: bool) -> Word:
        """Test `x < y`. The high words decide, and the low ones if those are equal."""
        builder = self.builder
        if self.bits == 1 and is_signed:
            # A signed `i1` that holds 1 means -1, so the order is reversed.
            x, y = y, x
        # Sign extension keeps the unsigned order too.
        less = builder.op("slt" if is_signed else "sltu", x[-1], y[-1])
        if len(x) == 1:
            return less
        tie = builder.plain("seqz", builder.op("xor", x[1], y[1]))
        return builder.op(
            "or", less, builder.op("and", tie, builder.op("sltu", x[0], y[0]))
        )

    def compare(self, predicate: str, x: Words, y: Words) -> Word:
        """Emit a predicate of `arith.cmpi`, and return a word that is 0 or 1."""
        if predicate in ("eq", "ne"):
            difference = self._any_bit(self._bitwise("xor", x, y))
            return self.builder.plain(f"s{predicate}z", difference)
        order = predicate[1:]
        if order in ("gt", "le"):
            x, y = y, x
        less = self._less(x, y, predicate[0] == "s")
        return less if order in ("lt", "gt") else self.builder.op("xor", less, 1)

    def _add_sub_or_mul(self, name: str, x: Words, y: Words) -> Words:
        """
        Add, subtract or multiply, with the carry from the low word to the high one.
        """
        op = self.builder.op
        low = op(name, x[0], y[0])
        if len(x) == 1:
            return [low]
        if name == "mul":
            crossed = op("add", op("mul", x[0], y[1]), op("mul", x[1], y[0]))
            return [low, op("add", op("mulhu", x[0], y[0]), crossed)]
        carry = op("sltu", low, x[0]) if name == "add" else op("sltu", x[0], y[0])
        return [low, op(name, op(name, x[1], y[1]), carry)]

    def _divide(self, name: str, x: Words, y: Words) -> Words:
        """Emit a division or a remainder. One of two words calls libgcc."""
        # RISC-V does not trap on a division by zero, so the divisor is checked.
        if not any(isinstance(word, int) and word for word in y):
            self.builder.require(self._any_bit(y), Failure.DIVISION, "division by zero")
        x, y = (self.filled(each, name.endswith("si")) for each in (x, y))
        instruction, function = _DIVISIONS[name]
        if len(x) == 1:
            return [self.builder.op(instruction, x[0], y[0])]
        return self.builder.call(function, [*x, *y])

    def _shift(self, name: str, x: Words, y: Words) -> Words:
        """Emit a shift. One of two words calls libgcc."""
        x = x if name == "shli" else self.filled(x, name == "shrsi")
        instruction, function = _SHIFTS[name]
        if len(x) == 1:
            return [self.builder.op(instruction, x[0], y[0])]
        return self.builder.call(function, [*x, y[0]])

    def _ones_in(self, word: Word) -> Word:
        """Count the set bits of a word: in each pair, each nibble, and then in all."""
        op = self.builder.op
        word = op("sub", word, op("and", op("srl", word, 1), 0x5555_5555))
        low, high = (op("and", w, 0x3333_3333) for w in (word, op("srl", word, 2)))
        word = op("add", low, high)
        word = op("and", op("add", word, op("srl", word, 4)), 0x0F0F_0F0F)
        return op("srl", op("mul", word, 0x0101_0101), 24)

    def count_bits(self, name: str, x: Words) -> Words:
        """Emit `ctpop`, `ctlz` or `cttz`. The last two make a mask, and count that."""
        op, ones = self.builder.op, self.constant(-1)
        if name == "cttz":
            # Subtracting 1 turns the trailing zeros into ones: 0100 gives 0011.
            below = self.wrapped(self._add_sub_or_mul("add", x, ones))
            x = self._bitwise("and", below, self._bitwise("xor", x, ones))
        words = list(self.filled(x, is_signed=False))
        if name == "ctlz":
            # All bits below the highest one are set: 0100 gives 0111.
            if len(words) == 2:
                has_high_bits = self.builder.plain("snez", words[1])
                words[0] = op("or", words[0], op("sub", 0, has_high_bits))
            for distance in (1, 2, 4, 8, 16):
                words = [op("or", w, op("srl", w, distance)) for w in words]
        counts = list(map(self._ones_in, words))
        count = counts[0] if len(counts) == 1 else op("add", *counts)
        if name == "ctlz":
            count = op("sub", self.bits, count)
        return self.wrapped([count, 0][: len(words)])

    def absolute(self, x: Words) -> Words:
        zero = self.constant(0)
        negated = self.wrapped(self._add_sub_or_mul("sub", zero, x))
        return self.builder.choose(self.compare("slt", x, zero), negated, x)

    def binary(self, name: str, x: Words, y: Words) -> Words | None:
        """
        Emit the binary arith op of this name, or return None if it is not known here.
        """
        if name in ("andi", "ori", "xori"):
            return self._bitwise(name[:-1], x, y)
        if name in ("addi", "subi", "muli"):
            return self.wrapped(self._add_sub_or_mul(name[:-1], x, y))
        if name in _EXTREMES:
            return self.builder.choose(self.compare(_EXTREMES[name], x, y), x, y)
        if name in _DIVISIONS:
            return self.wrapped(self._divide(name, x, y))
        if name in _SHIFTS:
            return self.wrapped(self._shift(name, x, y))
        return None
