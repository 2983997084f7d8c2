"""Defines what an op's model uses to emit its memref form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.interfaces.effects import Effect
from xdsl_bufferize.interfaces.settings import Settings
from xdsl_bufferize.ir.build.constant_globals import Globals
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.queries import Operand, op_name, ranked_source
from xdsl_bufferize.ir.reasons import Reason, plain_location, reason_of
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    can_cast,
    contiguous,
    is_buffer,
    with_shape_of,
)
from xdsl_bufferize.value_types.slices import Index

OpT = TypeVar("OpT", bound=Operation)


@dataclass
class RewriteContext:
    """Holds what the builders of one module take from its plan, and what they share."""

    settings: Settings
    type_of: Callable[[SSAValue], BufferType]
    effects_of: Callable[[Operation], Sequence[Effect]]
    globals: Globals
    redundant: set[Operand] = field(default_factory=set[Operand])
    """These destinations already hold the source of their `Write`."""
    made: list[Operation] = field(default_factory=list[Operation])


class BufferBuilder(MemrefBuilder):
    """Inserts ops before the op that is being bufferized."""

    def __init__(
        self,
        context: RewriteContext,
        rewriter: PatternRewriter,
        op: Operation,
        point: InsertPoint,
    ) -> None:
        super().__init__(rewriter, point, plain_location(op))
        self.rewriter = rewriter
        self.settings = context.settings
        self.alignment = self.settings.buffer_alignment
        self._context = context
        self._op = op

    def insert(self, op: OpT) -> OpT:
        self._context.made.append(op)
        return super().insert(op)

    @property
    def effects(self) -> Sequence[Effect]:
        """Return the op's effects, as the analysis saw them."""
        return self._context.effects_of(self._op)

    def type_of(self, result: SSAValue) -> BufferType:
        """Return the buffer type that has been planned for a tensor result."""
        return self._context.type_of(result)

    def is_redundant(self, operand: int) -> bool:
        """Return whether this destination already holds the source of its `Write`."""
        return Operand(self._op, operand) in self._context.redundant

    def constant(self, result: SSAValue, elements: Attribute) -> SSAValue:
        """Make a read-only buffer with these elements, for a tensor result."""
        type_ = self.type_of(result)
        name = self._context.globals.name_of(elements, type_, self.location)
        return self.value(memref.GetGlobalOp(name, type_))

    def recreate(self, op: Operation, result_types: Sequence[Attribute]) -> Operation:
        """
        Insert a copy of the op that has its present operands and these result types.
        """
        regions = [
            self.rewriter.move_region_contents_to_new_regions(r) for r in op.regions
        ]
        made = op.create(
            operands=op.operands,
            result_types=result_types,
            properties=op.properties,
            attributes=op.attributes,
            regions=regions,
        )
        made.location = op.location
        return self.rewriter.insert(made, InsertPoint.before(op))

    def allocate(
        self,
        type_: BufferType,
        sizes: Sequence[Index] = (),
        reason: Reason | None = None,
    ) -> SSAValue:
        """
        Allocate a buffer. `sizes` holds either its dynamic sizes or all of its sizes.
        """
        assert isinstance(type_, MemRefType)
        usual = Reason(f"{op_name(self._op)} makes a new tensor")
        builder = self.because(reason or reason_of(self._op) or usual)
        return builder.new_buffer(type_, sizes)

    def copy(
        self, source: SSAValue, target: SSAValue, reason: Reason | None = None
    ) -> None:
        if source is not target:
            usual = Reason(f"the program asks for it with {op_name(self._op)}")
            builder = self.because(reason or reason_of(self._op) or usual)
            builder.insert(memref.CopyOp.create(operands=[source, target]))

    def duplicate(
        self,
        buffer: SSAValue,
        wanted: BufferType | None,
        contents: bool,
        reason: Reason,
    ) -> SSAValue:
        """
        Allocate a buffer of the same shape that can be cast to `wanted`, and copy into
        it if `contents` is set.
        """
        if (ranked := ranked_source(buffer)) is not buffer:
            return self.cast(
                self.duplicate(ranked, None, contents, reason), wanted or buffer.type
            )
        assert is_buffer(buffer.type)
        type_ = contiguous(buffer.type, (wanted or buffer.type).memory_space)
        if wanted is not None and not can_cast(type_, wanted):
            type_ = with_shape_of(type_, wanted)
        made = self.allocate(type_, self.sizes(buffer), reason)
        if contents:
            self.copy(buffer, made, reason)
        return made
