"""The pass that spells out a softmax as simpler linalg ops."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf

from xdsl.context import Context
from xdsl.dialects import arith, func, math, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.front_ends.loops import require_equal, scratch
from xdsl_bufferize.dialects.linalg import SoftmaxOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.workspace import may_take_workspace
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import dimensions, element_of, shape_of
from xdsl_bufferize.value_types.slices import Index, Slice

_STACK_BYTES = 256
"""Without a workspace, the maxima or sums of a block of rows take this much stack."""


def _emit_softmax(
    builder: ScalarBuilder,
    source: SSAValue,
    target: SSAValue,
    axis: int,
    per_row: SSAValue,
) -> None:
    """
    Emits a softmax along `axis` as four linalg ops.

    `per_row` is scratch memory, which holds first each row's maximum and then its sum.
    """
    rank, type_ = len(shape_of(source.type)), element_of(source.type)
    each = AffineMap.identity(rank)
    row = AffineMap(rank, 0, each.results[:axis] + each.results[axis + 1 :])

    def reduce(kind: type[arith.AddfOp | arith.MaximumfOp], of: SSAValue, start: float):
        builder.fill(builder.constant(start, type_), per_row)
        builder.generic(
            [of], [per_row], [each, row], lambda x: [builder.apply(kind, *x)]
        )

    reduce(arith.MaximumfOp, source, -inf)
    builder.generic(
        [source, per_row],
        [target],
        [each, row, each],
        lambda x: [builder.value(math.ExpOp(builder.apply(arith.SubfOp, x[0], x[1])))],
    )
    reduce(arith.AddfOp, target, 0)
    builder.generic(
        [per_row],
        [target],
        [row, each],
        lambda x: [builder.apply(arith.DivfOp, x[1], x[0])],
    )


def _block_of_rows(sizes: Sequence[Index], room: int) -> list[int]:
    """
    Chooses the shape of a block of at most `room` rows.

    The last dimensions fill first: sizes [10, 16] with room for 64 give [4, 16].
    """
    block: list[int] = []
    for size in reversed(sizes):
        block.insert(0, max(1, min(size, room)) if isinstance(size, int) else room)
        room //= block[0]
    return block


def _subview(builder: ScalarBuilder, buffer: SSAValue, part: Slice) -> SSAValue:
    like = MemRefType(element_of(buffer.type), dimensions(part.sizes))
    return builder.subview(buffer, part, like)


class DecomposeSoftmax(RewritePattern):
    def __init__(self) -> None:
        self._stack_buffers: dict[tuple[Block, Attribute], SSAValue] = {}

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SoftmaxOp, rewriter: PatternRewriter, /):
        builder, (source, target) = ScalarBuilder.before(op, rewriter), op.operands
        axis, sizes = op.dimension.value.data, builder.sizes(source)
        require_equal(builder, sizes, builder.sizes(target))
        rows = sizes[:axis] + sizes[axis + 1 :]
        if may_take_workspace(op):
            with scratch(builder, [(element_of(source.type), rows)]) as (per_row,):
                _emit_softmax(builder, source, target, axis, per_row)
        else:
            self._emit_in_blocks(builder, op, rows, sizes[axis])
        rewriter.erase(op)

    def _emit_in_blocks(
        self,
        builder: ScalarBuilder,
        op: SoftmaxOp,
        rows: Sequence[Index],
        length: Index,
    ) -> None:
        """
        Emits the softmax for one block of rows at a time, with scratch on the stack.
        """
        axis, element = op.dimension.value.data, element_of(op.operands[0].type)
        room = _STACK_BYTES // (element_bytes(element) or 8)
        block = _block_of_rows(rows, room)
        whole = self._stack_buffer(builder, op, MemRefType(element, [room]))
        strides = builder.row_major(block)
        per_row = builder.value(
            memref.ReinterpretCastOp.from_dynamic(
                whole, [0], block, strides, MemRefType(element, block)
            )
        )
        with ExitStack() as loops:
            offsets, counts = list[Index](), list[Index]()
            for size, step in zip(rows, block, strict=True):
                start: Index = 0
                if size != step:
                    start = loops.enter_context(builder.loop(0, size, step))
                offsets.append(start)
                if step == 1 or (isinstance(size, int) and size % step == 0):
                    counts.append(step)
                else:
                    # The last block may be short.
                    counts.append(
                        builder.apply(
                            arith.MinSIOp, builder.subtract(size, start), step
                        )
                    )
            if counts != block:
                used = unit_slice([0] * len(block), counts)
                per_row = _subview(builder, per_row, used)
            part = unit_slice(
                [*offsets[:axis], 0, *offsets[axis:]],
                [*counts[:axis], length, *counts[axis:]],
            )
            source, target = (_subview(builder, buffer, part) for buffer in op.operands)
            _emit_softmax(builder, source, target, axis, per_row)

    def _stack_buffer(
        self, builder: ScalarBuilder, op: Operation, type_: MemRefType
    ) -> SSAValue:
        """All softmaxes of a function share one buffer, which is made at its entry."""
        while (parent := op.parent_op()) and not isinstance(op, func.FuncOp):
            op = parent
        entry = op.regions[0].blocks[0]
        if (entry, type_) not in self._stack_buffers:
            with builder.at(InsertPoint.at_start(entry)):
                made = memref.AllocaOp.get(type_.element_type, shape=type_.get_shape())
                self._stack_buffers[entry, type_] = builder.value(made)
        return self._stack_buffers[entry, type_]


@dataclass(frozen=True, kw_only=True)
class DecomposeSoftmaxPass(CheckedPass):
    """
    Spells out `linalg.softmax` on memrefs as ops that get kernels, with one number of
    scratch for each row. In a module marked `bufferize.no_workspace`, it takes a block
    of rows at a time, and their numbers are on the stack.

        linalg.softmax dimension(1) ins(%x) outs(%y)

    becomes

        %row = max(%x);  %y = exp(%x - %row);  %row = sum(%y);  %y = %y / %row
    """

    name = "decompose-softmax"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, DecomposeSoftmax())
