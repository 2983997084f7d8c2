"""
Moves values into their homes, and lays each function out as one block.

`register_assignment.py` chooses the homes. Below `s0`, a frame holds `ra` and the
caller's `s0`, then the slots of spilled values, then the saved registers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import riscv_cf, riscv_func, rv32
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i32
from xdsl.dialects.riscv import ops as riscv
from xdsl.dialects.riscv.registers import (
    FloatRegisterType,
    IntRegisterType,
    Registers,
    RISCVRegisterType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.riscv.instructions import (
    INT,
    fits_immediate,
    move,
    read_register,
)
from xdsl_bufferize.backend.riscv.register_assignment import Assignment, find_homes
from xdsl_bufferize.dialects.riscv import SpelledOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.queries import reverse_postorder

Location = Assignment | SSAValue
"""Where a value is: in its home, or in a virtual register."""

Branch = riscv.BeqOp | riscv.BneOp | riscv.BltOp | riscv.BgeOp
_OPPOSITES: dict[type[Branch], type[Branch]] = {
    riscv.BeqOp: riscv.BneOp,
    riscv.BneOp: riscv.BeqOp,
    riscv.BltOp: riscv.BgeOp,
    riscv.BgeOp: riscv.BltOp,
}

BRANCH_REACH, JUMP_REACH = 1 << 12, 1 << 20
"""A conditional branch and a jump can go this many bytes."""
_ZERO = IntegerAttr(0, i32)
_MAX_BYTES_PER_OP = 12
_LINKAGE, _SLOT = 16, 8
"""`ra` and the caller's `s0` take the first number of bytes, and a slot the second."""


def _as_label(name: str) -> StringAttr:
    """Return a label's attribute, which has a class of its own before xDSL 0.75."""
    return riscv.LabelOp(name).label


def _label(block: Block) -> str:
    """Return the name of the label that starts a block."""
    if not isinstance(label := block.first_op, riscv.LabelOp):
        assert label is not None
        raise unsupported(label, "at the start of a block, where a label must be")
    return label.label.data


def _loads_zero(op: Operation | Block) -> bool:
    """Whether the op only puts 0 in a virtual register, so that `zero` can serve."""
    return isinstance(op, rv32.LiOp) and op.rd.type == INT and op.immediate == _ZERO


class _Flattener:
    """
    Rewrites one function as a single list of instructions and labels.

    Once the prologue has saved `ra`, that register serves to reach far slots and
    labels.
    """

    def __init__(self, function: riscv_func.FuncOp) -> None:
        self.function = function
        self.order = reverse_postorder(function.body)
        self.homes = find_homes(self.order)
        self.ops: list[Operation] = []
        self.source: Operation = function
        self.temporaries: dict[SSAValue, SSAValue] = {}
        self.fixed: dict[Attribute, SSAValue] = {}
        self.exit = f".L{function.sym_name.data}.exit"

    def emit(self, op: Operation) -> Operation:
        op.location = self.source.location
        self.ops.append(op)
        return op

    def register(self, register: RISCVRegisterType) -> SSAValue:
        """Return the one value that stands for a physical register in this function."""
        if register not in self.fixed:
            self.fixed[register] = read_register(register).results[0]
        return self.fixed[register]

    def location(self, value: SSAValue) -> Location:
        """Return where an old value now lives."""
        if isinstance(value.type, RISCVRegisterType) and value.type.is_allocated:
            return value.type
        if _loads_zero(value.owner):
            return Registers.ZERO
        return self.homes[value] if value in self.homes else self.temporaries[value]

    def from_frame(self, offset: int) -> tuple[SSAValue, int]:
        """Return a base register and an immediate for the address `s0 + offset`."""
        frame = self.register(Registers.S0)
        if fits_immediate(offset):
            return frame, offset
        distance = self.emit(rv32.LiOp(offset, rd=Registers.RA))
        return self.emit(riscv.AddOp(frame, distance, rd=Registers.RA)).results[0], 0

    def slot(self, number: int) -> tuple[SSAValue, int]:
        """Return a base register and an immediate for the address of a stack slot."""
        return self.from_frame(-_LINKAGE - _SLOT * (number + 1))

    def load(self, slot: int, into: Attribute) -> SSAValue:
        if isinstance(into, FloatRegisterType):
            return self.emit(riscv.FLdOp(*self.slot(slot), rd=into)).results[0]
        assert isinstance(into, IntRegisterType)
        return self.emit(riscv.LwOp(*self.slot(slot), rd=into)).results[0]

    def read(self, location: Location, class_: Attribute) -> SSAValue:
        """
        Return a register that holds the value at a location, loading it if need be.
        """
        if isinstance(location, int):
            return self.load(location, class_)
        return location if isinstance(location, SSAValue) else self.register(location)

    def write(self, home: Assignment, value: SSAValue) -> None:
        """Move or store a value into a home."""
        if not isinstance(home, int):
            self.emit(move(value, home))
            return
        base, offset = self.slot(home)
        kind = riscv.FSdOp if isinstance(value.type, FloatRegisterType) else riscv.SwOp
        self.emit(kind(base, value, offset))

    def instruction(self, op: Operation) -> None:
        """
        Emit a plain instruction, with loads before it and a store after it as needed.
        """
        operands = [
            self.read(self.location(value), value.type) for value in op.operands
        ]
        homes = [self.homes.get(result) for result in op.results]
        made = op.create(
            operands=operands,
            result_types=[
                home if isinstance(home, RISCVRegisterType) else type_
                for home, type_ in zip(homes, op.result_types, strict=True)
            ],
            attributes=op.attributes,
            properties=op.properties,
        )
        self.emit(made)
        for old, new, home in zip(op.results, made.results, homes, strict=True):
            self.temporaries[old] = new
            if isinstance(home, int):
                self.write(home, new)

    def moves(
        self, target: Block, values: Sequence[SSAValue]
    ) -> dict[Assignment, tuple[Location, Attribute]]:
        """
        Return the moves that pass these values to a block's arguments. Each home that
        must change is mapped to its source and its class of register.
        """
        return {
            self.homes[argument]: (self.location(value), argument.type)
            for argument, value in zip(target.args, values, strict=True)
            if argument in self.homes and self.homes[argument] != self.location(value)
        }

    def move_at_once(
        self, pending: dict[Assignment, tuple[Location, Attribute]]
    ) -> None:
        """
        Emit moves so that they act as if they all happened at once.

        A home is written only when no other move has yet to read it. A cycle is broken
        with a temporary:

            s1 <- s2, s2 <- s1    becomes    t <- s1, s1 <- s2, s2 <- t
        """
        readers = Counter(source for source, _ in pending.values())
        ready = [home for home in pending if not readers[home]]
        set_aside: dict[Location, SSAValue] = {}
        for waiting in list(pending):
            while waiting in pending:
                if not ready:
                    # Only cycles are left. The move that reads this home tells which
                    # class of register can hold it.
                    reader = waiting
                    while (source := pending[reader][0]) != waiting:
                        assert not isinstance(source, SSAValue)
                        reader = source
                    class_ = pending[reader][1]
                    copy = self.emit(move(self.read(waiting, class_), class_))
                    set_aside[waiting] = copy.results[0]
                    ready.append(waiting)
                source, class_ = pending.pop(home := ready.pop())
                self.write(home, self.read(set_aside.get(source, source), class_))
                readers[source] -= 1
                if not isinstance(source, SSAValue) and source in pending:
                    if not readers[source]:
                        ready.append(source)

    def jump_to(
        self, target: Block, values: Sequence[SSAValue], next_: Block | None
    ) -> None:
        """Pass the values to a block, and jump there unless it comes next."""
        self.move_at_once(self.moves(target, values))
        if target is not next_:
            self.emit(riscv.JOp(_label(target)))

    def branch(self, op: riscv_cf.BnezOp | riscv_cf.BltOp, next_: Block | None) -> None:
        """Emit a conditional branch, with the moves of each side on that side alone."""
        if isinstance(op, riscv_cf.BltOp):
            kind, sides = riscv.BltOp, (self.location(op.rs1), self.location(op.rs2))
        else:
            kind, sides = riscv.BneOp, (self.location(op.rs), Registers.ZERO)
        left, right = (self.read(side, INT) for side in sides)
        if self.moves(op.then_block, op.then_arguments):
            skip = _as_label(f"{_label(op.else_block)}.else")
            self.emit(_OPPOSITES[kind](left, right, skip))
            self.jump_to(op.then_block, op.then_arguments, None)
            self.emit(riscv.LabelOp(skip))
        else:
            self.emit(kind(left, right, _as_label(_label(op.then_block))))
        self.jump_to(op.else_block, op.else_arguments, next_)

    def translate(self, op: Operation, next_: Block | None) -> None:
        """Emit one op. `next_` is the block that is laid out after this op's own."""
        match op:
            case rv32.GetRegisterOp() | riscv.GetFloatRegisterOp():
                pass
            case _ if _loads_zero(op):
                pass
            case riscv_func.CallOp() if not op.operands and not op.results:
                # xDSL's call op prints as `jal`, which has a short reach, and its
                # effects claim every register.
                self.emit(SpelledOp(f"call {op.callee.string_value()}"))
            case riscv_func.ReturnOp() if not op.operands:
                if next_ is not None:
                    self.emit(riscv.JOp(self.exit))
            case riscv_cf.JOp():
                self.jump_to(op.successor, op.block_arguments, next_)
            case riscv_cf.BnezOp() | riscv_cf.BltOp():
                self.branch(op, next_)
            case riscv_func.CallOp() | riscv_func.ReturnOp():
                raise unsupported(op, "with operands or results")
            case _ if op.successors or op.regions or len(op.results) > 1:
                raise unsupported(op)
            case _:
                self.instruction(op)

    def flattened(self) -> Block:
        """Return the whole function as one block: prologue, body and epilogue."""
        homes = dict.fromkeys(self.homes.values())
        slots = sum(isinstance(home, int) for home in homes)
        saved = [home for home in homes if not isinstance(home, int)]
        size = _LINKAGE + _SLOT * (slots + len(saved))
        sp, ra, frame = Registers.SP, Registers.RA, Registers.S0
        self.emit(riscv.AddiOp(self.register(sp), -_LINKAGE, rd=sp))
        for register, offset in ((ra, 12), (frame, 8)):
            self.emit(riscv.SwOp(self.register(sp), self.register(register), offset))
        self.emit(riscv.AddiOp(self.register(sp), _LINKAGE, rd=frame))
        self.emit(riscv.AddiOp(*self.from_frame(-size - -size % 16), rd=sp))
        for slot, register in enumerate(saved, slots):
            self.write(slot, self.register(register))
        for block, next_ in zip(self.order, [*self.order[1:], None], strict=True):
            for op in block.ops:
                self.source = op
                self.translate(op, next_)
        self.emit(riscv.LabelOp(self.exit))
        for slot, register in enumerate(saved, slots):
            self.load(slot, register)
        self.emit(riscv.AddiOp(self.register(frame), -_LINKAGE, rd=sp))
        for register, offset in ((ra, 12), (frame, 8)):
            self.emit(riscv.LwOp(self.register(sp), offset, rd=register))
        self.emit(riscv.AddiOp(self.register(sp), _LINKAGE, rd=sp))
        self.emit(riscv_func.ReturnOp())
        reads = [value.owner for value in self.fixed.values()]
        return Block(
            [*(op for op in reads if isinstance(op, Operation)), *self.relaxed()]
        )

    def relaxed(self) -> list[Operation]:
        """
        Return the ops, with longer forms for jumps whose labels may be out of reach.

        A far `bne a, b, L` becomes `beq a, b, skip; j L; skip:`.
        """
        ops, self.ops = self.ops, []
        labels = {
            op.label: n for n, op in enumerate(ops) if isinstance(op, riscv.LabelOp)
        }
        for position, op in enumerate(ops):
            self.source = op
            if not isinstance(op, riscv.JOp | Branch):
                self.emit(op)
                continue
            label = op.immediate if isinstance(op, riscv.JOp) else op.offset
            label = cast(StringAttr, label)
            distance = _MAX_BYTES_PER_OP * (abs(labels[label] - position) + 1)
            if not isinstance(op, riscv.JOp) and distance < BRANCH_REACH:
                self.emit(op)
                continue
            skip = _as_label(f"{self.exit}.{position}")
            if not isinstance(op, riscv.JOp):
                self.emit(_OPPOSITES[type(op)](op.rs1, op.rs2, skip))
            far = SpelledOp(f"jump {label.data}, ra")
            self.emit(riscv.JOp(label) if distance < JUMP_REACH else far)
            if not isinstance(op, riscv.JOp):
                self.emit(riscv.LabelOp(skip))
            op.erase()
        return self.ops


class SpillRegisters(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: riscv_func.FuncOp, rewriter: PatternRewriter, /):
        if op.body.blocks:
            if op.body.blocks[0].args:
                raise unsupported(op, "with arguments")
            block = _Flattener(op).flattened()
            made = op.clone_without_regions()
            made.regions[0].add_block(block)
            rewriter.replace(op, made)


@dataclass(frozen=True, kw_only=True)
class SpillRiscvRegistersPass(CheckedPass):
    """
    Makes the output of `convert-branches-to-riscv` fit xDSL's
    `riscv-allocate-registers`, which takes one block and cannot spill. A value that
    crosses a label or a call, or that finds the temporary registers full, gets a
    saved register or a slot in the frame. Each function becomes one block, with
    labels, a prologue and an epilogue; no pass may then move or erase its ops.

        %kept = riscv.addi %x, 1 : (!riscv.reg) -> !riscv.reg
        riscv_func.call @g() : () -> ()

    becomes

        %kept = riscv.addi %x, 1 : (!riscv.reg) -> !riscv.reg<s1>
        riscv.spelled "call g"
    """

    name = "spill-riscv-registers"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, SpillRegisters())
