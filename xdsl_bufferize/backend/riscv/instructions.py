"""A builder of RISC-V instructions on virtual registers."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.dialects import riscv_cf, riscv_func, rv32
from xdsl.dialects.builtin import f32, i32
from xdsl.dialects.riscv import RISCV
from xdsl.dialects.riscv import ops as riscv
from xdsl.dialects.riscv.registers import (
    FloatRegisterType,
    IntRegisterType,
    Registers,
    RISCVRegisterType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.dialects.riscv import SpelledOp
from xdsl_bufferize.utils.diagnostics import place

INT, FLOAT = Registers.UNALLOCATED_INT, Registers.UNALLOCATED_FLOAT

Word = SSAValue | int
"""A register, or a number that is loaded only where it is needed."""

_XDSL_OPS: dict[str, Callable[..., Operation]] = {
    op.name.partition(".")[2]: op for op in (*RISCV.operations, *rv32.RV32.operations)
}
"""The instructions that xDSL has an op for, by their names in assembly."""
_WITH_IMMEDIATE = {
    **{name: f"{name}i" for name in ("add", "and", "or", "xor", "slt")},
    **{name: f"{name}i" for name in ("sll", "srl", "sra")},
    "sltu": "sltiu",
}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")
_ZERO_IS_NEUTRAL = ("add", "sub", "or", "xor", "sll", "srl", "sra")


def signed(number: int, bits: int = 32) -> int:
    """Read the low bits of a number as a signed integer."""
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


def fits_immediate(number: int) -> bool:
    return -2048 <= number < 2048


def class_of(part: Attribute) -> RISCVRegisterType:
    """Return the virtual register type for a part: integer or float."""
    return INT if part == i32 else FLOAT


def read_register(register: RISCVRegisterType) -> Operation:
    """Return an op that stands for the present value of a physical register."""
    if isinstance(register, FloatRegisterType):
        return riscv.GetFloatRegisterOp(register)
    assert isinstance(register, IntRegisterType)
    return rv32.GetRegisterOp(register)


def move(source: SSAValue, target: Attribute) -> Operation:
    """Return a move into a register. `fmv.d` also keeps every bit of an f32."""
    name = "fmv.d" if isinstance(target, FloatRegisterType) else "mv"
    return _XDSL_OPS[name](source, rd=target)


class Labels:
    """The labels of one module, and the constant bytes that some of them name."""

    def __init__(self) -> None:
        self.numbers = count()
        self.constants: dict[bytes, str] = {}

    def fresh(self) -> str:
        return f".L{next(self.numbers)}"

    def of(self, data: bytes) -> str:
        """Return the label of these constant bytes, which are stored only once."""
        if data not in self.constants:
            self.constants[data] = self.fresh()
        return self.constants[data]


class Instructions:
    """Appends to `block` instructions that stand for the op `source`."""

    def __init__(
        self, labels: Labels, block: Block, source: Operation, traps: bool
    ) -> None:
        self.labels, self.block, self.source = labels, block, source
        self.traps = traps
        """Whether a failure only traps, and does not call the runtime."""

    def emit(self, op: Operation) -> Operation:
        op.location = self.source.location
        self.block.add_op(op)
        return op

    def value(self, op: Operation) -> SSAValue:
        return self.emit(op).results[0]

    def fixed(self, register: RISCVRegisterType) -> SSAValue:
        """Return the value of a physical register."""
        return self.value(read_register(register))

    def register(self, word: Word) -> SSAValue:
        """Put a word in a register. The number 0 is the register `zero`."""
        if not isinstance(word, int):
            return word
        return self.virtual(word) if word else self.fixed(Registers.ZERO)

    def virtual(self, word: Word) -> SSAValue:
        """Put a word in a virtual register, even if it is 0."""
        return self.value(rv32.LiOp(signed(word))) if isinstance(word, int) else word

    def spelled(self, text: str, *inputs: Word, into: Attribute = INT) -> SSAValue:
        """
        Emit an instruction as text, in which `$0` is the result and `$1` onwards are
        the inputs.
        """
        return self.value(SpelledOp(text, list(map(self.register, inputs)), [into]))

    def plain(self, name: str, *inputs: Word, into: Attribute = INT) -> SSAValue:
        """Emit an instruction that has one result, and only registers as operands."""
        if name in _XDSL_OPS:
            return self.value(_XDSL_OPS[name](*map(self.register, inputs), rd=into))
        operands = ", ".join(f"${n}" for n in range(1 + len(inputs)))
        return self.spelled(f"{name} {operands}", *inputs, into=into)

    def op(self, name: str, a: Word, b: Word) -> Word:
        """
        Emit a binary instruction in its cheapest form: as nothing, as a shift, or with
        an immediate operand.
        """
        if isinstance(a, int) and name in _COMMUTATIVE:
            a, b = b, a
        if isinstance(b, int):
            b = signed(b)
            if b == 0 and name in _ZERO_IS_NEUTRAL:
                return a
            if name == "mul" and b > 0 and b.bit_count() == 1:
                return self.op("sll", a, b.bit_length() - 1)
            if name in _WITH_IMMEDIATE and fits_immediate(b):
                return self.value(_XDSL_OPS[_WITH_IMMEDIATE[name]](self.register(a), b))
        return self.plain(name, a, b)

    def address_of(self, label: str) -> SSAValue:
        return self.spelled(f"lla $0, {label}")

    def _base_and_offset(self, base: Word, offset: int) -> tuple[SSAValue, int]:
        """
        Return a base register and an offset that is small enough for an immediate.
        """
        if not fits_immediate(offset):
            base, offset = self.op("add", base, offset), 0
        return self.register(base), offset

    def load(self, name: str, base: Word, offset: int = 0) -> SSAValue:
        base, offset = self._base_and_offset(base, offset)
        if name in ("lb", "lh"):
            return self.spelled(f"{name} $0, {offset}($1)", base)
        return self.value(_XDSL_OPS[name](base, offset))

    def store(self, name: str, word: Word, base: Word, offset: int = 0) -> None:
        word, (base, offset) = self.register(word), self._base_and_offset(base, offset)
        if name in ("sb", "sh"):
            self.emit(SpelledOp(f"{name} $0, {offset}($1)", [word, base]))
        else:
            self.emit(_XDSL_OPS[name](base, word, offset))

    def load_part(self, part: Attribute, base: Word, offset: int) -> SSAValue:
        name = "lw" if part == i32 else "flw" if part == f32 else "fld"
        return self.load(name, base, offset)

    def store_part(self, part: Attribute, word: Word, base: Word, offset: int) -> None:
        name = "sw" if part == i32 else "fsw" if part == f32 else "fsd"
        self.store(name, word, base, offset)

    def set_stack_pointer(self, address: Word) -> None:
        self.emit(move(self.register(address), Registers.SP))

    @contextmanager
    def stack_space(self, size: int) -> Generator[None]:
        """Within this, `sp` points at `size` free bytes."""
        if size:
            self.set_stack_pointer(self.op("add", self.fixed(Registers.SP), -size))
        yield
        if size:
            self.set_stack_pointer(self.op("add", self.fixed(Registers.SP), size))

    def pass_values(
        self,
        types: Sequence[Attribute],
        words: Sequence[Word],
        stack: RISCVRegisterType,
    ) -> None:
        """Put arguments or results in registers, and the rest where `stack` points."""
        parts = abi.parts_of(types)
        for part, word, at in zip(parts, words, abi.locations(parts)[0], strict=True):
            if isinstance(at, int):
                self.store_part(part, word, self.fixed(stack), at)
            elif isinstance(word, int) and isinstance(at, IntRegisterType):
                self.emit(rv32.LiOp(signed(word), rd=at))
            else:
                self.emit(move(self.register(word), at))

    def receive_values(
        self, types: Sequence[Attribute], stack: RISCVRegisterType
    ) -> list[Word]:
        """Read arguments or results from where `pass_values` has put them."""
        parts = abi.parts_of(types)
        return [
            self.load_part(part, self.fixed(stack), at)
            if isinstance(at, int)
            else self.value(move(self.fixed(at), class_of(part)))
            for part, at in zip(parts, abi.locations(parts)[0], strict=True)
        ]

    def call(
        self, name: str, words: Sequence[Word], signature: abi.Signature | None = None
    ) -> list[Word]:
        """
        Emit a call, and return its result words. Without a signature, `name` must be in
        `abi.LIBRARY`.
        """
        inputs, outputs = signature or abi.LIBRARY[name]
        size = max(abi.locations(abi.parts_of(types))[1] for types in (inputs, outputs))
        with self.stack_space(size):
            self.pass_values(inputs, words, Registers.SP)
            # xDSL's call op takes few arguments, so it is given none. They are already
            # in their registers.
            self.emit(riscv_func.CallOp(name, (), ()))
            return self.receive_values(outputs, Registers.SP)

    def new_block(self, arg_types: Sequence[Attribute] = ()) -> Block:
        return Block([riscv.LabelOp(self.labels.fresh())], arg_types=arg_types)

    def jump(self, target: Block, words: Sequence[Word] = ()) -> None:
        self.emit(riscv_cf.JOp(list(map(self.virtual, words)), target))

    def jump_if(self, flag: Word, target: Block, words: Sequence[Word] = ()) -> None:
        """
        Branch to the target unless the flag is zero. What is emitted next runs if it is
        zero.
        """
        flag, passed = self.register(flag), list(map(self.virtual, words))
        otherwise = self.new_block()
        self.emit(riscv_cf.BnezOp(flag, passed, (), target, otherwise))
        self.continue_in(otherwise)

    def jump_if_less(
        self, a: Word, b: Word, target: Block, words: Sequence[Word]
    ) -> None:
        """Branch as `jump_if` does, if `a < b` as signed numbers."""
        left, right = self.register(a), self.register(b)
        passed, otherwise = list(map(self.virtual, words)), self.new_block()
        self.emit(riscv_cf.BltOp(left, right, passed, (), target, otherwise))
        self.continue_in(otherwise)

    def continue_in(self, block: Block) -> None:
        """Put a block after the present one, and append to it from now on."""
        assert self.block.parent is not None
        self.block.parent.insert_block_after(block, self.block)
        self.block = block

    def fail(self, failure: int, message: str) -> None:
        """
        Call the runtime to stop the program, with the source position and a message.
        """
        if not self.traps:
            text = f"{place(self.source)}: error: {message}\0".encode(errors="replace")
            self.call(runtime.FAIL, [failure, self.address_of(self.labels.of(text))])
        self.emit(SpelledOp("unimp"))

    def require(self, flag: Word, failure: int, message: str) -> None:
        """Stop the program if the flag is zero."""
        if not isinstance(flag, int) or not flag:
            self.jump_if(flag, after := self.new_block())
            self.fail(int(failure), message)
            self.jump(after)
            self.continue_in(after)

    def choose(self, flag: Word, a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
        """
        Return the words `a` if the flag is 1, and `b` if it is 0. Floats take a branch,
        and integers a mask.
        """
        if isinstance(flag, int):
            return list(a if flag else b)
        if not isinstance(a[0], int) and a[0].type == FLOAT:
            self.jump_if(flag, after := self.new_block([FLOAT]), a)
            self.jump(after, b)
            self.continue_in(after)
            return list(after.args)
        mask = self.op("sub", 0, flag)
        return [
            self.op("xor", self.op("and", self.op("xor", x, y), mask), y)
            for x, y in zip(a, b, strict=True)
        ]
