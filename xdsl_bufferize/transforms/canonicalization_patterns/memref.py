"""Folds of casts, views and copies."""

from typing import TypeAlias

from xdsl.dialects import memref, tensor
from xdsl.ir import SSAValue, Use
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.transforms.canonicalization_patterns.memref import (
    MemRefSubviewOfSubviewFolding,
)

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.syntax import int_array
from xdsl_bufferize.dialects.verifying import compatible
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.queries import CASTS, slice_of, without_casts
from xdsl_bufferize.value_types.shaped import (
    can_cast,
    is_buffer,
    is_ranked,
    shape_of,
)

_TakesAnyType: TypeAlias = (
    memref.CopyOp
    | memref.DeallocOp
    | memref.DimOp
    | memref.LoadOp
    | memref.StoreOp
    | tensor.DimOp
    | tensor.ExtractOp
)
_MAX_HOPS = 32


def _only_forgets(cast: memref.CastOp | tensor.CastOp) -> bool:
    """
    Return whether the cast only loses static information about the shape or the layout.
    """
    have, want = cast.source.type, cast.dest.type
    if not is_ranked(have):
        return False
    if is_buffer(have) and is_buffer(want) and not can_cast(have, want):
        return False
    return not is_ranked(want) or all(
        claimed in (None, size)
        for size, claimed in zip(shape_of(have), shape_of(want), strict=True)
    )


class FoldNeedlessCast(RewritePattern):
    """
    Removes a cast to the type that a value already has, or had before other casts.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.CastOp | tensor.CastOp, rewriter: PatternRewriter, /
    ) -> None:
        for source in (op.source, without_casts(op.source)):
            if source.type == op.dest.type:
                rewriter.replace(op, (), [source])
                return
        inner = op.source.owner
        if isinstance(inner, CASTS) and _only_forgets(inner) and _only_forgets(op):
            op.operands = [inner.source]
            rewriter.notify_op_modified(op)


class FoldCastIntoUser(RewritePattern):
    """Lets an op that accepts any layout and shape use a value from before its cast."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: _TakesAnyType, rewriter: PatternRewriter, /
    ) -> None:
        operands = list(op.operands)
        # The first operand of a store is the stored value, whose type must not change.
        first = 1 if isinstance(op, memref.StoreOp) else 0
        for index in range(first, len(operands)):
            cast = operands[index].owner
            if isinstance(cast, CASTS) and _only_forgets(cast):
                operands[index] = cast.source
        if operands == list(op.operands) or (
            isinstance(op, memref.CopyOp)
            and not compatible(operands[0].type, operands[1].type)
        ):
            return
        op.operands = operands
        rewriter.notify_op_modified(op)


def is_same_view(a: SSAValue, b: SSAValue) -> bool:
    for _ in range(_MAX_HOPS):
        a, b = without_casts(a), without_casts(b)
        if a is b:
            return True
        first, second = a.owner, b.owner
        if not (
            isinstance(first, memref.SubviewOp)
            and isinstance(second, memref.SubviewOp)
            and a.type == b.type
            and first.properties == second.properties
            and tuple(first.operands[1:]) == tuple(second.operands[1:])
        ):
            break
        a, b = first.source, second.source
    return False


class EraseSelfCopy(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.CopyOp, rewriter: PatternRewriter, /
    ) -> None:
        if is_same_view(op.source, op.destination):
            rewriter.erase(op)


class FoldWholeSubview(RewritePattern):
    """Replaces a subview of a whole buffer by that buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.SubviewOp, rewriter: PatternRewriter, /
    ) -> None:
        source, have, want = op.source, op.source.type, op.result.type
        shape = shape_of(have)
        if len(op.operands) > 1 or None in shape or shape != shape_of(want):
            return
        part = slice_of(op)
        if any(part.offsets) or set(part.strides) - {1}:
            return
        if not (is_buffer(have) and is_buffer(want) and can_cast(have, want)):
            return

        def takes_any_layout(use: Use) -> bool:
            user = use.operation
            is_stored = isinstance(user, memref.StoreOp) and use.index == 0
            return structured(user) is not None or (
                isinstance(user, _TakesAnyType) and not is_stored
            )

        rewriter.replace_uses_with_if(op.result, source, takes_any_layout)
        if op.result.first_use is not None:
            source = MemrefBuilder.before(op, rewriter).cast(source, want)
        rewriter.replace(op, (), [source])


class ComposeSubviews(RewritePattern):
    """
    Merges a subview of a subview. It replaces xDSL's fold, which changes the result's
    type and needs a strided layout.
    """

    replaces = MemRefSubviewOfSubviewFolding

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.SubviewOp, rewriter: PatternRewriter, /
    ) -> None:
        inner = op.source.owner
        if (
            not isinstance(inner, memref.SubviewOp)
            or len(op.operands) + len(inner.operands) > 2
            or len(op.static_offsets) != len(inner.static_offsets)
        ):
            return
        starts, steps, offsets, strides = (
            row.get_values()
            for each in (inner, op)
            for row in (each.static_offsets, each.static_strides)
        )
        op.properties["static_offsets"] = int_array(
            [a + n * b for a, n, b in zip(starts, steps, offsets, strict=True)]
        )
        op.properties["static_strides"] = int_array(
            [n * m for n, m in zip(steps, strides, strict=True)]
        )
        op.operands = [inner.source]
        rewriter.notify_op_modified(op)
