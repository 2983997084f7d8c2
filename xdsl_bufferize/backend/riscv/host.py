"""Implements the functions of `abi.LIBRARY` in Python, for the emulator."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.instructions import signed

_FEW_BLOCKS = 100


class EmulationError(RuntimeError):
    """A program failed while it ran."""

    output: str = ""
    """What it had printed by then."""


class Heap:
    """A first-fit allocator, whose records lie outside the program's memory."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.blocks: list[tuple[int, int]] = []

    def _gaps(self) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each free range, in the order to try them."""
        # With many blocks the space after the last is tried first, since a search for
        # each allocation would take quadratic time.
        if len(self.blocks) > _FEW_BLOCKS:
            yield self.blocks[-1][1], self.end
        free = self.start
        for start, end in self.blocks:
            yield free, start
            free = end
        yield free, self.end

    def allocate(self, size: int, alignment: int) -> int:
        for start, end in self._gaps():
            start += -start % max(alignment, 1)
            if start + max(size, 1) <= end:
                insort(self.blocks, (start, start + max(size, 1)))
                return start
        capacity = (self.end - self.start) >> 20
        raise EmulationError(
            f"error: out of memory: the heap of {capacity} MiB has no room for "
            f"{size} bytes"
        )

    def free(self, address: int) -> None:
        found = bisect_left(self.blocks, (address, 0))
        if found == len(self.blocks) or self.blocks[found][0] != address:
            raise EmulationError(f"error: freed {address:#x}, which is not allocated")
        del self.blocks[found]


def _quotient(a: int, b: int) -> int:
    """Divide as C does, rounding towards zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _saturated(lowest: int, x: float) -> int:
    """Convert a float to a 64-bit integer from `lowest` up, clamping. NaN gives 0."""
    return 0 if math.isnan(x) else int(min(max(x, lowest), lowest + (1 << 64) - 1))


def _round_away(x: Any) -> Any:
    """Round to the nearest whole number, with ties away from zero, as C's `round`."""
    whole = np.trunc(x)
    step = 1.0 if abs(x - whole) >= 0.5 else 0.0
    return whole + np.copysign(step, x)


_SPECIAL: dict[str, Callable[..., Any]] = {
    "erf": math.erf,
    "erfc": math.erfc,
    "round": _round_away,
    "pow": np.power,
}
_INTEGER: dict[str, Callable[[int, int], int]] = {
    "__divdi3": lambda a, b: _quotient(signed(a, 64), signed(b, 64)),
    "__moddi3": lambda a, b: a - b * _quotient(signed(a, 64), signed(b, 64)),
    "__udivdi3": lambda a, b: a // b,
    "__umoddi3": lambda a, b: a % b,
    "__ashldi3": lambda a, b: a << b,
    "__ashrdi3": lambda a, b: signed(a, 64) >> b,
    "__lshrdi3": lambda a, b: a >> b,
}


def _libm(name: str, *operands: float) -> float:
    """Compute the libm function of this name. NumPy spells `asin` as `arcsin`."""
    spelled = f"arc{name[1:]}" if name.startswith("a") else name
    return float((_SPECIAL.get(name) or getattr(np, spelled))(*operands))


def _to_float(type_: Any, is_signed: bool, number: int) -> float:
    """
    Convert a 64-bit integer to a float type in one rounding. Going through a Python
    float would round an f32 twice.
    """
    whole = np.array(number, np.uint64)
    return float((whole.view(np.int64) if is_signed else whole).astype(type_))


def library(
    heap: Heap, write: Callable[[bytes], object], string_at: Callable[[int], str]
) -> dict[str, Callable[..., Any]]:
    """
    Return each library function by its name. They take floats, and integers as unsigned
    numbers.
    """

    def fail(_failure: int, message: int) -> None:
        raise EmulationError(string_at(message))

    printers: dict[str, Callable[[Any], object]] = {
        runtime.PRINT_SIGNED: lambda x: write(b"%d" % signed(x, 64)),
        runtime.PRINT_UNSIGNED: lambda x: write(b"%d" % x),
        runtime.PRINT_F32: lambda x: write(b"%g" % x),
        runtime.PRINT_F64: lambda x: write(b"%g" % x),
        runtime.PRINT_BYTE: lambda x: write(b"%c" % (x & 0xFF)),
    }
    functions: dict[str, Callable[..., Any]] = {
        runtime.ALLOC: heap.allocate,
        runtime.FREE: heap.free,
        runtime.FAIL: fail,
        **printers,
        **_INTEGER,
    }
    for name in abi.MATH:
        functions[name] = functions[f"{name}f"] = partial(_libm, name)
    for kind, type_ in (("sf", np.float32), ("df", np.float64)):
        functions[f"__fix{kind}di"] = partial(_saturated, -(1 << 63))
        functions[f"__fixuns{kind}di"] = partial(_saturated, 0)
        functions[f"__floatdi{kind}"] = partial(_to_float, type_, True)
        functions[f"__floatundi{kind}"] = partial(_to_float, type_, False)
    return functions
