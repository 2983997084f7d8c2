"""Selects RISC-V instructions for branches and scalar ops, on virtual registers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeGuard, cast

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, memref, ptr, riscv_func, ub
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    UnrealizedConversionCastOp,
    i8,
)
from xdsl.dialects.riscv import ops as riscv
from xdsl.dialects.riscv.registers import Registers
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.transforms.dead_code_elimination import dce

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import (
    SymbolOp,
    is_defined,
    is_public,
    symbols_of,
)
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.check_narrow_indices import check_index
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.backend.riscv import abi
from xdsl_bufferize.backend.riscv.abi import bits_of
from xdsl_bufferize.backend.riscv.instructions import (
    INT,
    Instructions,
    Labels,
    Word,
    class_of,
    fits_immediate,
    move,
)
from xdsl_bufferize.backend.riscv.integers import Integers, Words
from xdsl_bufferize.backend.riscv.scalars import constant, lower_scalar
from xdsl_bufferize.dialects.riscv import SpelledOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import Failure, failure_of
from xdsl_bufferize.ir.queries import constant_of, reverse_postorder

_NARROW = {8: "b", 16: "h"}
"""The suffix of the load and store instructions for each narrow width."""
_BYTES_PER_LINE = 32


def _symbol(op: SymbolOp, position: int) -> tuple[str, bool]:
    """Return the op's name in the assembly, and whether other files can see it."""
    name = op.sym_name.data
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    is_c_name = plain == name and name.isidentifier()
    if not is_defined(op):
        if not is_c_name:
            raise unsupported(op, "for RISC-V: an external symbol needs a C name")
        return name, True
    if is_public(op) and is_c_name and name not in abi.LIBRARY:
        return name, True
    return f"xb.{position}.{plain}", False


def _data(
    section: str, label: str, alignment: int, content: Iterable[Operation]
) -> Operation:
    """Return a section that holds this content, aligned and under a label."""
    start = [riscv.DirectiveOp(".balign", str(alignment)), riscv.LabelOp(label)]
    return riscv.AssemblySectionOp(section, Region(Block([*start, *content])))


def _bytes(data: bytes) -> Iterator[Operation]:
    """Yield the `.byte` directives that spell out the data."""
    for start in range(0, len(data), _BYTES_PER_LINE):
        numbers = map(str, data[start : start + _BYTES_PER_LINE])
        yield riscv.DirectiveOp(".byte", ",".join(numbers))


def _global_at(op: object) -> memref.GetGlobalOp | None:
    """Return the op that names a global, if this op gives that global's address."""
    if isinstance(op, ptr.ToPtrOp):
        op = op.source.owner
    return op if isinstance(op, memref.GetGlobalOp) else None


def _displacement(op: object) -> int | None:
    """
    Return the constant that an op adds to an address, if the op needs no instruction.

    It needs none if only loads and stores use the sum, since they can add a constant.
    """
    if not isinstance(op, ptr.PtrAddOp):
        return None
    distance = constant_of(op.offset)
    is_address = all(
        isinstance(use.operation, ptr.LoadOp | ptr.StoreOp) and use.index == 0
        for use in op.result.uses
    )
    if is_address and distance is not None and fits_immediate(distance):
        return distance
    return None


def _is_part_of_branch(op: object) -> TypeGuard[arith.CmpiOp]:
    """Whether the op is a `<` on words that only the branch right after it uses."""
    return (
        isinstance(op, arith.CmpiOp)
        and arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data] == "slt"
        and bits_of(op.lhs.type) == 32
        and isinstance(branch := op.next_op, cf.ConditionalBranchOp)
        and branch.cond is op.result
        and op.result.has_one_use()
    )


class _Function:
    """
    Translates one function. Each old value stands for one or two words.

    `s0` keeps the value that `sp` had on entry, so `sp` is free to move.
    """

    def __init__(self, function: func.FuncOp, module: "ConvertToRiscv") -> None:
        self.function, self.module = function, module
        self.builder = Instructions(module.labels, Block(), function, module.traps)
        self.values: dict[SSAValue, Words] = {}
        self.blocks: dict[Block, Block] = {}

    def words(self, value: SSAValue) -> Words:
        """Return the words that hold an old value."""
        # A constant or the address of a global is made anew at each use, so that it
        # ties up no register. A model has hundreds, which would fill the stack.
        if isinstance(value.owner, arith.ConstantOp):
            return constant(self.builder, value.owner)
        if global_ := _global_at(value.owner):
            symbol = self.module.symbols[global_.name_.string_value()][0]
            return [self.builder.address_of(symbol)]
        return self.values[value]

    def all_words(self, values: Iterable[SSAValue]) -> list[Word]:
        return [word for value in values for word in self.words(value)]

    def define(self, values: Iterable[SSAValue], words: Iterable[Word]) -> None:
        """Record the old values, given all their words in one flat sequence."""
        rest = iter(words)
        for value in values:
            self.values[value] = list(islice(rest, len(abi.parts_of([value.type]))))

    def receive(self, values: Sequence[SSAValue], words: Words) -> None:
        """
        Record values that may come from C, and extend narrow integers in our own way.
        """
        self.define(values, words)
        for value in values:
            if not isinstance(value.type, AnyFloat):
                integers = Integers(self.builder, bits_of(value.type))
                self.values[value] = integers.wrapped(self.values[value])

    def extended(
        self, values: Sequence[SSAValue], attributes: Iterable[DictionaryAttr] | None
    ) -> Words:
        """
        Return the words of arguments or results, with narrow integers as C wants them.
        """
        words: list[Word] = []
        names = runtime.extensions((value.type for value in values), attributes)
        for value, name in zip(values, names, strict=True):
            parts, integers = (
                self.words(value),
                Integers(self.builder, bits_of(value.type)),
            )
            words += integers.filled(parts, name == "signext") if name else parts
        return words

    def address(self, pointer: SSAValue) -> tuple[Word, int]:
        """Return the base and the constant offset for a load or a store."""
        if (distance := _displacement(pointer.owner)) is None:
            return self.words(pointer)[0], 0
        return self.words(cast(ptr.PtrAddOp, pointer.owner).addr)[0], distance

    def load(self, op: ptr.LoadOp) -> Words:
        base, offset = self.address(op.addr)
        if size := _NARROW.get(bits_of(op.res.type)):
            return [self.builder.load(f"l{size}", base, offset)]
        parts = enumerate(self.stored_parts(op, op.res.type))
        return [self.builder.load_part(part, base, offset + 4 * n) for n, part in parts]

    def store(
        self,
        op: ptr.StoreOp,
    ) -> None:
        (base, offset), words = self.address(op.addr), self.words(op.value)
        if size := _NARROW.get(bits_of(op.value.type)):
            return self.builder.store(f"s{size}", words[0], base, offset)
        for n, part in enumerate(self.stored_parts(op, op.value.type)):
            self.builder.store_part(part, words[n], base, offset + 4 * n)

    def stored_parts(self, op: Operation, type_: Attribute) -> list[Attribute]:
        """Return the parts in which a value of 32 or 64 bits is loaded and stored."""
        if bits_of(type_) % 32:
            raise unsupported(op, f"of {type_}")
        return abi.parts_of([type_])

    def alloca(self, op: memref.AllocaOp) -> Words:
        """Lower `sp` by the buffer's size, align it, and return the new address."""
        builder, type_ = self.builder, op.memref.type
        (size,) = self.all_words(op.operands) or [type_.element_count()]
        alignment = max(16, op.alignment.value.data if op.alignment else 0)
        check_index(op, alignment)
        end = builder.fixed(Registers.SP)
        start = builder.register(
            builder.op("and", builder.op("sub", end, size), -alignment)
        )
        builder.set_stack_pointer(start)
        # Touch the new buffer, so that an overflow of the stack faults at this op.
        builder.emit(SpelledOp("lw zero, 0($0)", [start]))
        return [start]

    def on_stack(self, name: str, op: func.CallOp) -> None:
        """
        Emit a save or a restore of the stack pointer. A check of the stack is dropped,
        since a step past its end faults at once.
        """
        builder = self.builder
        if name == runtime.SAVE_STACK:
            self.define(
                op.results, [builder.value(move(builder.fixed(Registers.SP), INT))]
            )
        elif name == runtime.RESTORE_STACK:
            builder.set_stack_pointer(*self.all_words(op.operands))

    def call(self, op: func.CallOp) -> None:
        name = op.callee.string_value()
        if name in abi.STACK_FUNCTIONS:
            return self.on_stack(name, op)
        signature = tuple(op.operand_types), tuple(op.result_types)
        if name in self.module.external:
            on_stack = abi.locations(abi.parts_of(op.operand_types))[1]
            if on_stack or len(op.results) > 1:
                why = "takes its arguments in registers, and has at most one result"
                raise unsupported(op, f"for RISC-V: an external function {why}")
        words = self.extended(op.operands, self.module.argument_attributes[name])
        symbol = self.module.symbols[name][0]
        self.receive(op.results, self.builder.call(symbol, words, signature))

    def branch(self, op: cf.ConditionalBranchOp) -> None:
        builder, passed = self.builder, self.all_words(op.then_arguments)
        then, otherwise = (self.blocks[block] for block in op.successors)
        if _is_part_of_branch(comparison := op.cond.owner):
            left, right = self.all_words(comparison.operands)
            builder.jump_if_less(left, right, then, passed)
        elif (flag := self.words(op.cond)[0]) == 1:
            return builder.jump(then, passed)
        else:
            builder.jump_if(flag, then, passed)
        builder.jump(otherwise, self.all_words(op.else_arguments))

    def on_buffers(self, op: Operation) -> Words | None:
        """
        Emit an op that gives a buffer's address and return that, or None for others.
        """
        match op:
            case memref.AllocaOp() if op.memref.type.element_type == i8:
                return self.alloca(op) if op.memref.type.get_num_dims() == 1 else None
            case ptr.ToPtrOp():
                return self.words(op.source)
            case _:
                return None

    def translate(self, op: Operation) -> None:
        """Emit the instructions for one op, and record its results."""
        if _global_at(op):
            return
        builder, words = self.builder, self.on_buffers(op)
        if words is not None:
            self.values[op.results[0]] = words
            return
        for type_ in (*op.operand_types, *op.result_types):
            abi.check_type(op, type_)
        if _displacement(op) is not None or _is_part_of_branch(op):
            return
        match op:
            case arith.ConstantOp():
                if isinstance(op.result.type, IndexType):
                    check_index(op, cast(IntegerAttr, op.value).value.data)
            case _ if op.dialect_name() in ("arith", "math"):
                operands = list(map(self.words, op.operands))
                self.define(op.results, lower_scalar(builder, op, operands))
            case ptr.PtrAddOp():
                self.define(
                    op.results, [builder.op("add", *self.all_words(op.operands))]
                )
            case ptr.LoadOp():
                self.define(op.results, self.load(op))
            case ptr.StoreOp():
                self.store(op)
            case func.CallOp():
                self.call(op)
            case func.ReturnOp():
                words = self.extended(op.operands, self.function.res_attrs)
                builder.pass_values(op.operand_types, words, Registers.S0)
                builder.emit(riscv_func.ReturnOp())
            case cf.BranchOp():
                builder.jump(self.blocks[op.successor], self.all_words(op.operands))
            case cf.ConditionalBranchOp():
                self.branch(op)
            case cf.AssertOp():
                builder.require(self.words(op.arg)[0], failure_of(op), op.msg.data)
            case ub.UnreachableOp():
                builder.fail(Failure.ASSERTION, "ub.unreachable was reached")
                builder.emit(riscv_func.ReturnOp())
            case UnrealizedConversionCastOp() if _keeps_bits(op):
                self.define(op.results, self.all_words(op.operands))
            case _:
                raise unsupported(op, "for RISC-V")

    def rebuilt(self) -> Operation:
        """Translate the whole function, and return the new one."""
        old, builder = self.function, self.builder
        entry, *others = order = reverse_postorder(old.body)
        for type_ in entry.arg_types:
            abi.check_type(old, type_)
        self.blocks[entry] = builder.block
        for block in others:
            classes = list(map(class_of, abi.parts_of(block.arg_types)))
            self.blocks[block] = builder.new_block(classes)
            self.define(block.args, self.blocks[block].args)
        body = Region(list(self.blocks.values()))
        self.receive(entry.args, builder.receive_values(entry.arg_types, Registers.S0))
        for block in order:
            builder.block = self.blocks[block]
            for op in block.ops:
                builder.source = op
                self.translate(op)
        symbol, shared = self.module.symbols[old.sym_name.data]
        visibility = "public" if shared else None
        made = riscv_func.FuncOp(symbol, body, ((), ()), visibility, p2align=2)
        made.location = old.location
        return made


def _keeps_bits(op: Operation) -> bool:
    """Whether a cast keeps each value's width and kind of register, and so is free."""
    old, new = (
        [(isinstance(type_, AnyFloat), bits_of(type_)) for type_ in types]
        for types in (op.operand_types, op.result_types)
    )
    return old == new


class ConvertToRiscv(RewritePattern):
    """Converts each function and global, and holds the names that they share."""

    def __init__(self, module: ModuleOp) -> None:
        self.labels, self.traps = Labels(), runtime.TRAPS in module.attributes
        self.symbols: dict[str, tuple[str, bool]] = {}
        self.external: set[str] = set()
        self.argument_attributes = {
            op.sym_name.data: op.arg_attrs
            for op in module.ops
            if isinstance(op, func.FuncOp)
        }
        for position, op in enumerate(symbols_of(module)):
            self.symbols[op.sym_name.data] = _symbol(op, position)
            if isinstance(op, func.FuncOp) and not op.body.blocks:
                self.external.add(op.sym_name.data)

    def global_(self, op: memref.GlobalOp) -> list[Operation]:
        """Return the section that holds a global's data. A declaration needs none."""
        if (value := literal_of(op)) is None:
            return []
        type_ = op.type
        size = type_.element_count() * item_bytes(op, type_, 32)
        check_index(op, size)
        symbol, shared = self.symbols[op.sym_name.data]
        content: list[Operation] = []
        if shared:
            content.append(riscv.DirectiveOp(".globl", symbol))
        data = value.data.data if isinstance(value, DenseIntOrFPElementsAttr) else b""
        if any(data):
            section = ".data" if op.constant is None else ".section .rodata"
            assert len(data) == size
            content += _bytes(data)
        else:
            section = ".bss"
            content.append(riscv.DirectiveOp(".zero", str(max(size, 1))))
        alignment = max(16, op.alignment.value.data if op.alignment else 0)
        return [_data(section, symbol, alignment, content)]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SymbolOp, rewriter: PatternRewriter, /):
        if isinstance(op, memref.GlobalOp):
            made = self.global_(op)
        else:
            made = [_Function(op, self).rebuilt()] if op.body.blocks else []
        rewriter.replace(op, made)


@dataclass(frozen=True, kw_only=True)
class ConvertBranchesToRiscvPass(CheckedPass):
    """
    Converts the output of `lower-to-loops{index-bits=32},lower-loops-to-branches` to
    RV32IMFD instructions on any number of virtual registers. Arguments and results
    are moved to the places that the calling convention gives them.

        %r = arith.addi %x, %c1 : i32

    becomes

        %r = riscv.addi %x, 1 : (!riscv.reg) -> !riscv.reg
    """

    name = "convert-branches-to-riscv"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        dce(module)
        pattern = ConvertToRiscv(module)
        rewrite_once(module, pattern)
        for data, label in pattern.labels.constants.items():
            module.body.block.add_op(_data(".section .rodata", label, 8, _bytes(data)))
