"""
The memory that a sort or an attention needs while it runs.

    tm_tensor.sort dimension(1) outs(%m : memref<8x100xf32>)

becomes

    %row = memref.alloc() : memref<100xf32>
    tm_tensor.sort dimension(1) outs(%m : ...) workspace(%row : memref<100xf32>)

The planner then places and counts that buffer like any other. An op that reaches a back
end without a workspace allocates one there.

This happens under `static-memory` and `memory-limit`, which must count all memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, MemRefType, ModuleOp, f32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.dialects.front_ends import Attention, Sort
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.value_types.shaped import dimensions, element_of
from xdsl_bufferize.value_types.slices import Index

_BLOCK_ROWS = 128
"""With fewer rows at once, packing the keys again for each block would take long."""
_WORKSPACE = Reason("the workspace that this op needs while it runs")


@dataclass(frozen=True)
class AttentionBlocks:
    """Attention holds the scores of one block of queries, of one head, at a time."""

    sizes: dict[int, Index]
    """The size of each of the op's loops."""
    outer: Sequence[int]
    """The loops over heads, and all loops over queries but the blocked one."""
    blocked: int | None
    """The loop over queries that is cut into blocks, unless there is just one query."""
    workspace: Sequence[tuple[int, ...]]
    """The loops that index each buffer: scores, maxima, totals and weighted values."""

    @staticmethod
    def of(builder: MemrefBuilder, op: Attention) -> "AttentionBlocks":
        """Sorts the op's loops by the operands that they index."""
        operands, sizes = op.indexed(), dict[int, Index]()
        for buffer, loops in operands:
            for loop, size in zip(loops, builder.sizes(buffer), strict=True):
                if isinstance(size, int) or loop not in sizes:
                    sizes[loop] = size
        query, key, value, *_, output = (each.loops for each in operands)
        scores = [i for i in dict.fromkeys(query + key) if i in value or i in output]
        rows = [i for i in scores if i in output]
        queries = [i for i in rows if i not in key and sizes[i] != 1]
        blocked = queries[-1] if queries else None
        outer = [i for i in rows if i != blocked]
        workspace = [
            tuple(i for i in loops if i not in outer)
            for loops in (scores, rows, rows, output)
        ]
        return AttentionBlocks(sizes, outer, blocked, workspace)

    @property
    def step(self) -> int:
        """The most queries in a block. Static blocks are about equally large."""
        count = 1 if self.blocked is None else self.sizes[self.blocked]
        if not isinstance(count, int) or not count:
            return _BLOCK_ROWS
        blocks = -(-count // _BLOCK_ROWS)
        return -(-count // blocks)


def _shapes(
    builder: MemrefBuilder, op: Attention | Sort
) -> list[tuple[Attribute, list[Index]]]:
    """Returns the element type and the sizes of each buffer of the op's workspace."""
    if isinstance(op, Sort):
        length = builder.size(op.outputs[0], op.axis)
        return [(element_of(output.type), [length]) for output in op.outputs]
    blocks = AttentionBlocks.of(builder, op)
    sizes = dict(blocks.sizes)
    if blocks.blocked is not None:
        if isinstance(count := sizes[blocks.blocked], int):
            sizes[blocks.blocked] = blocks.step
        else:
            fewer = arith.MinSIOp(count, builder.index(blocks.step))
            sizes[blocks.blocked] = builder.value(fewer)
    elements = [cast(AnyFloat, element_of(each.value.type)) for each in op.indexed()]
    widest = max(f32, *elements, key=lambda element: element.bitwidth)
    return [(widest, [sizes[i] for i in loops]) for loops in blocks.workspace]


def new_workspace(builder: MemrefBuilder, op: Attention | Sort) -> list[SSAValue]:
    """Allocates the buffers of the op's workspace."""
    return [
        builder.new_buffer(MemRefType(element, dimensions(sizes)), sizes)
        for element, sizes in _shapes(builder, op)
    ]


def reserve_workspaces(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """Gives a workspace to each sort and attention on memrefs that has none."""
    for op in [op for op in module.walk() if isinstance(op, Attention | Sort)]:
        if op.results or op.workspace:
            continue
        builder = MemrefBuilder.before(op, rewriter).because(_WORKSPACE)
        buffers = new_workspace(builder, op)
        op.operands = [*op.operands, *buffers]
        op.workspace_count = IntegerAttr(len(buffers), i64)
        rewriter.notify_op_modified(op)
