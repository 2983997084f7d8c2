"""Finds how far each buffer can be hoisted, and whether it can lie in an arena."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Block, Operation

from xdsl_bufferize.analysis.size_guesses import SIZE_FOR_MEMORY, guessed_elements
from xdsl_bufferize.ir.arenas import ARENA
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.manage.planning.lifetimes import (
    Lifetime,
    Lifetimes,
    bytes_at_most,
    is_guard,
)
from xdsl_bufferize.manage.planning.open_arenas import Extent
from xdsl_bufferize.utils.spans import Span
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, shape_of

_LARGE = 1024
"""A buffer of at least this many bytes is aligned to 64, and a smaller one to 16."""


@dataclass(eq=False)
class PlacedBuffer:
    """A buffer, with all that placing it depends on."""

    buffer: Lifetime
    point: Operation
    """The op before which its memory must exist."""
    live: Span
    """Its contents matter in this span. An open size counts as its bound or a guess."""
    held: Span
    """This is `live`, widened to the loops that the buffer is hoisted out of."""
    packable: bool
    """Whether it may become a view of an arena."""
    bounded: bool
    """
    Whether it is reserved at a bound on its size, as raw bytes that it is a view of.
    """
    guard: Block | None
    """A large buffer must stay in this block, which may not run."""
    extent: Extent
    """The bytes that an arena reserves for it."""
    ready_at: int
    """An arena that holds it must be allocated after this position."""


def guessed_bytes(type_: Attribute) -> int:
    """Estimates a buffer's bytes, with a guess for each dynamic size."""
    shape = shape_of(type_) if is_ranked(type_) else [None]
    return guessed_elements(shape) * (element_bytes(element_of(type_)) or 8)


def placed_buffer(lifetimes: Lifetimes, buffer: Lifetime, arena: bool) -> PlacedBuffer:
    """Works out where a buffer can be allocated, and how many bytes it needs there."""
    op, flow, type_ = buffer.op, lifetimes.flow, buffer.op.memref.type
    packable = (
        arena
        and buffer.local
        and element_bytes(type_.element_type) is not None
        and op.attributes.keys() <= {ARENA}
        and isinstance(type_.layout, NoneAttr)
    )
    point, sizes, bounded = lifetimes.hoist_point(buffer), buffer.sizes, False
    if packable and sizes:
        further = lifetimes.hoist_point(buffer, fixed_size=True)
        size_varies = further is not point
        if reserved := _reserved_sizes(lifetimes, buffer, size_varies, further):
            point, sizes, bounded = further, reserved, True
    guard = None if buffer.is_small else _guarded_block(point, lifetimes)
    if guard is not None and not flow.encloses(guard, buffer.last):
        packable = False
    open_sizes = tuple(size for size in sizes if size.terms)
    constants = (max(size.constant, 0) for size in sizes if not size.terms)
    unit = bytes_at_most(type_, constants)
    typical = lifetimes.sizes.bounds(flow.start[op], SIZE_FOR_MEMORY).typical
    exact = lifetimes.sizes.bounds(flow.start[op]).bound
    size = bytes_at_most(type_, map(exact, sizes))
    if size is None:
        size = bytes_at_most(type_, map(typical, sizes)) or guessed_bytes(type_)
    live = Span(
        buffer.first, buffer.last, size, alignment_in_arena(lifetimes, buffer, size)
    )
    held = Span(flow.start[point], lifetimes.held_until(buffer, point), size)
    ready_at = max(map(lifetimes.sizes.known_at, open_sizes), default=0)
    if open_sizes:
        ready_at = max(ready_at, lifetimes.asserted_at(buffer))
    extent = Extent(unit or 0, open_sizes)
    return PlacedBuffer(
        buffer, point, live, held, packable, bounded, guard, extent, ready_at
    )


def _reserved_sizes(
    lifetimes: Lifetimes, buffer: Lifetime, varies: bool, point: Operation
) -> Sequence[Linear]:
    """
    Returns the bounds at which a buffer of dynamic size is reserved before `point`.

    A tile of `min(n - i, 64)` rows is reserved at 64 rows, so that one allocation
    serves all iterations. There are no bounds if the buffer should have its exact size.
    `varies` says that a loop changes that size.
    """
    sizes, start = lifetimes.sizes, lifetimes.flow.start
    found: list[Linear | None] = []
    if varies and is_tiled_loop(buffer.op.parent_op()):
        at, before = start[buffer.op], start[point]
        found = [sizes.early_bound(size, at, before) for size in buffer.sizes]
    elif not any(size.terms for size in buffer.sizes):
        return buffer.sizes
    elif buffer.is_small and (varies or not buffer.known_at):
        bounds = map(sizes.bounds(0).bound, buffer.sizes)
        found = [None if bound is None else Linear(bound) for bound in bounds]
    known = [form for form in found if form is not None]
    return known if len(known) == len(buffer.sizes) else ()


def alignment_in_arena(lifetimes: Lifetimes, buffer: Lifetime, size: int) -> int:
    """Returns the alignment of a buffer of `size` bytes in an arena."""
    op = buffer.op
    element = element_bytes(op.memref.type.element_type) or 1
    # `element & -element` is the largest power of two that divides the element's size.
    alignment = max(64 if size >= _LARGE else 16, element & -element)
    asked = op.alignment.value.data if op.alignment else 0
    users = lifetimes.users.get(op.memref, ())
    if asked > 64 or any(isinstance(user, memref.AssumeAlignmentOp) for user in users):
        return max(alignment, asked)
    return alignment


def _guarded_block(op: Operation, lifetimes: Lifetimes) -> Block | None:
    """Finds the innermost block of the op's scope that holds it and may not run."""
    block = op.parent
    while block is not None and block is not lifetimes.scope[block].first_block:
        if is_guard(block):
            return block
        block = block.parent_block()
    return None
