"""
Gives fixed places to an allocation that a later iteration of a loop may still see.

    scf.for ... iter_args(%old = %init) {
      %new = memref.alloc()
      scf.yield %new

needs two places. Each iteration compares addresses, and takes one that is not `%old`.
"""

from collections.abc import Iterator

from xdsl.dialects import arith, memref
from xdsl.ir import Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.dominance import dominator_tree
from xdsl_bufferize.ir.queries import block_of
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, Lifetimes
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import byte_type, is_buffer


class Ring:
    """
    The places that take turns in standing for one allocation.

    Earlier instances live on only in the block arguments that the allocation can see.
    With one place more than there are such arguments, one place is always free.
    """

    def __init__(self, lifetimes: Lifetimes, buffer: Lifetime) -> None:
        self._buffer = buffer
        self._entry = lifetimes.scope[block_of(buffer.op.memref)].blocks[0]
        self._carried = list(_carriers(lifetimes, buffer))
        if not all(is_buffer(value.type) for value in self._carried):
            message = (
                "static-memory cannot tell when this buffer is free to be used again"
            )
            note = "compute it into a tensor that the loop carries"
            raise BufferizationError(buffer.op, message, [(buffer.op, note)])

    def build(self, rewriter: PatternRewriter) -> None:
        """
        Allocates the places at the scope's entry, and selects a free one at the op.
        """
        op, size = self._buffer.op, self._buffer.max_bytes or 0
        type_ = op.memref.type
        early = HeapBuilder(rewriter, InsertPoint.at_start(self._entry), op.location)
        builder = HeapBuilder.before(op, rewriter)
        taken = list(map(builder.address, self._carried))
        chosen: SSAValue | None = None
        for _ in range(len(taken) + 1):
            if op.dynamic_sizes:
                whole = early.new_buffer(byte_type(size, type_.memory_space))
                place = builder.value(
                    memref.ViewOp(whole, builder.index(0), op.dynamic_sizes, type_)
                )
            else:
                whole = place = early.value(op.clone())
            if chosen is not None:
                is_taken = builder.flag(_holds_any(whole, size, taken, builder))
                place = builder.value(arith.SelectOp(is_taken, chosen, place))
            chosen = place
        rewriter.replace(op, (), [chosen])


def _holds_any(
    whole: SSAValue, size: int, addresses: list[SSAValue], builder: HeapBuilder
) -> Flag:
    """
    Emits the test of whether one of the addresses belongs to the buffer `whole`.

    A buffer of bytes may have a `memref.view`, which can start anywhere within it.
    """
    assert is_buffer(whole.type)
    start, space = builder.address(whole), whole.type.memory_space
    if whole.type != byte_type(size, space):
        return builder.any([builder.equal(start, address) for address in addresses])
    past_end = memref.ViewOp(whole, builder.index(size), (), byte_type(0, space))
    end = builder.address(builder.value(past_end))
    return builder.any(
        [
            builder.both(
                builder.compare("ule", start, address),
                builder.compare("ult", address, end),
            )
            for address in addresses
        ]
    )


def _carriers(lifetimes: Lifetimes, buffer: Lifetime) -> Iterator[SSAValue]:
    """Yields the block arguments that the allocation can see and that may hold it."""
    aliases, block = lifetimes.aliases.ahead([buffer.op.memref]), buffer.op.parent
    while block is not None and block in lifetimes.scope and block.parent is not None:
        tree = dominator_tree(block.parent)
        above = {child: parent for parent in tree for child in tree[parent]}
        dominator: Block | None = block
        while dominator is not None:
            yield from filter(aliases.__contains__, dominator.args)
            dominator = above.get(dominator)
        block = block.parent_block()
