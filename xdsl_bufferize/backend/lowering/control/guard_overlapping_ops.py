"""Tests at run time whether an op's operands overlap, where that is not known."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    lower_to_loops,
)
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.backend.lowering.memrefs.overlaps import (
    Access,
    Overlaps,
    is_one_to_one,
    parting_views,
)
from xdsl_bufferize.backend.lowering.memrefs.spans import SpanBuilder
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.queries import slice_of
from xdsl_bufferize.value_types.element_sizes import static_bytes
from xdsl_bufferize.value_types.shaped import is_buffer, is_ranked
from xdsl_bufferize.value_types.slices import Index

_FEW_BYTES = 256
"""
An op with no operand larger than this takes plain loops without a test, which would
cost more than it could save.
"""


def _slices_are_apart(builder: SpanBuilder, write: Access, other: Access) -> Flag:
    """
    Test whether two slices of one memref are disjoint along some dimension.

    Two columns of a matrix share no element, although their addresses interleave.
    """
    parts = parting_views(write.buffer, other.buffer)
    if parts is None or not isinstance(parts[0], memref.SubviewOp):
        return False
    flags: list[Flag] = []
    first, second = (zip(*slice_of(part), strict=True) for part in parts)
    for pair in zip(first, second, strict=True):
        extents: list[list[Index]] = []
        for start, size, step in pair:
            last = builder.add(start, builder.multiply(builder.subtract(size, 1), step))
            kinds = arith.MinSIOp, arith.MaxSIOp
            extents.append([builder.apply(kind, start, last) for kind in kinds])
        flags.append(builder.spans_are_apart(*extents))
    return builder.any(flags)


def _is_harmless(
    builder: SpanBuilder, op: Operation, write: Access, other: Access, index_bits: int
) -> Flag:
    """
    Test whether the op's iterations may be reordered despite these two accesses.

    They may if the two share no memory. They also may if both visit the very same
    elements, each in one iteration only.
    """
    a, b = write.buffer, other.buffer
    if not is_ranked(b.type) or op.is_ancestor(b.owner):
        return False
    spans = [builder.span(op, buffer, index_bits) for buffer in (a, b)]
    is_apart = builder.either(
        builder.spans_are_apart(*spans), _slices_are_apart(builder, write, other)
    )
    sizes = {item_bytes(op, buffer.type, index_bits) for buffer in (a, b)}
    if write.map != other.map or not is_one_to_one(write.map) or len(sizes) > 1:
        return is_apart
    numbers = zip(
        (*spans[0], *builder.strides(a)), (*spans[1], *builder.strides(b)), strict=True
    )
    return builder.either(
        is_apart, builder.all(builder.compare("eq", *n) for n in numbers)
    )


@dataclass
class GuardOverlappingOps(RewritePattern):
    """
    Puts an op whose operands may overlap under a test, with plain loops beside it.
    """

    overlaps: Overlaps
    index_bits: int

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (doubts := list(self.overlaps.doubts(op))):
            return
        builder = SpanBuilder.before(op, rewriter)
        sizes = [static_bytes(each) for each in op.operand_types if is_buffer(each)]
        is_harmless: Flag = False
        if any(size is None or size > _FEW_BYTES for size in sizes):
            is_harmless = builder.all(
                _is_harmless(builder, op, *pair, self.index_bits) for pair in doubts
            )
        if is_harmless is not False:
            with builder.when(is_harmless):
                builder.insert(op.clone())
        with builder.when(builder.negate(is_harmless)):
            lower_to_loops(builder, op, in_order=True)
        rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class GuardOverlappingOpsPass(SizedPass):
    """
    Leaves only linalg ops and copies whose iterations may be reordered, as kernels and
    threads do. Where the operands are not proven to be apart, or to be the very same
    elements, their addresses choose between the op and its plain loops.

        linalg.exp ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)

    becomes

        scf.if %apart_or_same { linalg.exp ins(%a) outs(%b) }
        scf.if %otherwise { scf.for %i = ... }
    """

    name = "guard-overlapping-ops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        pattern = GuardOverlappingOps(Overlaps(module), self.index_bits)
        rewrite_once(module, pattern, inner_first=True)
