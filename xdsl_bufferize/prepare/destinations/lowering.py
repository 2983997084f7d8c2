"""Ops that make their own tensor, rewritten to take a destination."""

from functools import cache

from xdsl.dialects import tensor
from xdsl.dialects.bufferization import AllocTensorOp
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.dialects.bufferization import DeallocTensorOp
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.queries import padding, terminator, uniform_element
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.models.tensor_makers import CONCAT_COPY, JOINED, PAD_COPY, PADDED
from xdsl_bufferize.value_types.shaped import (
    all_sizes,
    dimensions,
    element_of,
    is_number,
    is_tensor,
    shape_of,
)


def _new_tensor(op: Operation) -> Reason:
    return Reason(f"{op.name} makes a new tensor")


class SplatToFill(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.SplatOp, rewriter: PatternRewriter, /
    ) -> None:
        if is_number(op.input.type):
            emit = builder_before(op, rewriter)
            empty = emit.because(_new_tensor(op)).empty(
                op.result.type, all_sizes(op.result.type, op.dynamicSizes)
            )
            rewriter.replace(op, (), emit.fill(op.input, empty).results)


class AllocTensorToEmpty(RewritePattern):
    """For one that says nothing but its shape, so that it can be given a place."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: AllocTensorOp, rewriter: PatternRewriter, /
    ) -> None:
        says_more = op.attributes or "memory_space" in op.properties
        if len(op.operands) == len(op.dynamic_sizes) and not says_more:
            empty = tensor.EmptyOp.create(
                operands=op.operands, result_types=op.result_types, location=op.location
            )
            rewriter.replace(op, empty)


class _ToInserts(RewritePattern):
    """The new tensor is in the memory space of the op's result."""

    def __init__(self) -> None:
        self._spaces = cache(MemorySpaces)

    def space_of(self, op: Operation) -> Attribute:
        return self._spaces(op.get_toplevel_object())[op.results[0]]


class ConcatToInserts(_ToInserts):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.ConcatOp, rewriter: PatternRewriter, /
    ) -> None:
        emit = builder_before(op, rewriter)
        sizes, parts = emit.side_by_side(
            list(map(emit.sizes, op.operands)), op.dim.value.data
        )
        whole = emit.because(reason_of(op) or JOINED).empty(
            op.result.type, sizes, self.space_of(op)
        )
        for piece, part in zip(op.operands, parts, strict=True):
            # All slices have the first piece's sizes, which may be more or less static.
            type_ = TensorType(element_of(piece.type), dimensions(part.sizes))
            if shape_of(type_) != shape_of(piece.type):
                piece = emit.value(tensor.CastOp(piece, type_))
            whole = emit.because(CONCAT_COPY).insert_slice(piece, whole, part)
        rewriter.replace(op, (), [whole])


class PadToInserts(_ToInserts):
    """For padding of one value. Only the border is filled."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.PadOp, rewriter: PatternRewriter, /) -> None:
        element = uniform_element(op.region.block)
        if element is None or not is_number(element.type):
            return
        emit = builder_before(op, rewriter)
        (low, high), inner = padding(op), emit.sizes(op.source)
        sizes = [
            emit.add(emit.add(low[i], high[i]), inner[i]) if static is None else static
            for i, static in enumerate(shape_of(op.result.type))
        ]
        whole = emit.because(reason_of(op) or PADDED).empty(
            op.result.type, sizes, self.space_of(op)
        )
        whole = emit.because(PAD_COPY).insert_slice(
            op.source, whole, unit_slice(low, inner)
        )
        for part in emit.border(sizes, low, inner, high):
            filled = emit.fill(element, emit.extract_slice(whole, part))
            whole = emit.insert_slice(filled.results[0], whole, part)
        rewriter.replace(op, (), [whole])


class GenerateToGeneric(RewritePattern):
    """For a body that computes with scalars alone."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: GenerateOp, rewriter: PatternRewriter, /) -> None:
        if not is_pure(op):
            return
        if any(
            o.regions or any(is_tensor(r.type) for r in o.results)
            for o in op.body.walk()
        ):
            return
        emit, type_ = builder_before(op, rewriter), op.result.type
        empty = emit.because(_new_tensor(op)).empty(
            type_, all_sizes(type_, op.dynamic_extents)
        )

        def element(indices: list[SSAValue]) -> SSAValue:
            last = terminator(op.body.block)
            rewriter.inline_block(op.body.block, emit.point, indices)
            value = last.operands[0]
            rewriter.erase(last)
            return value

        rewriter.replace(op, (), emit.each_element(empty, element).results)


class EraseTensorFrees(RewritePattern):
    """Once destinations change, the buffer may not be the tensor's to free."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: DeallocTensorOp, rewriter: PatternRewriter, /
    ) -> None:
        rewriter.erase(op)
