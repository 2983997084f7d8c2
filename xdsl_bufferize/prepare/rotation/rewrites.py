"""The rewrites that rid a loop of an allocation or a copy in each iteration."""

from dataclasses import replace
from math import prod

from xdsl.dialects import scf, tensor
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.decide.buffers import AbstractBuffer, CarriedTensor
from xdsl_bufferize.decide.decisions import Action
from xdsl_bufferize.interfaces.effects import Alias
from xdsl_bufferize.ir.queries import Operand, slice_of
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.slots import set_operand
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.rotation.loop_buffer_flow import LoopBufferFlow
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    can_reshape,
    dimensions,
    is_static,
    shape_of,
)

_SPARE = Reason(
    "the loop cannot write a new value over the old one, so it gets a spare buffer, "
    "and the two change places on each iteration"
)
_BORDER = Reason(
    "the loop writes only the interior of its tensor, so the border is copied to the "
    "spare buffer once, before the first iteration"
)
_COPY_BACK = Reason(
    "the yielded tensor is not in its iter_arg's buffer, and is copied back there so "
    "that the loop need not allocate on each iteration",
    "compute it into the iter_arg, after the last read of the old value",
)


def _available(flow: LoopBufferFlow, value: SSAValue, user: Operation) -> SSAValue:
    """
    Returns the value as `user` sees it, which may be in a later region of the loop.
    """
    loop = flow.loop
    return loop.in_tail(value) if user.parent is loop.tail else value


def _pass_on_through_condition(
    flow: LoopBufferFlow, slots: list[CarriedTensor]
) -> None:
    """
    Makes an `scf.while` return these buffers, so that an outer loop can rotate them.
    """
    for slot in slots:
        flow.loop.in_tail(flow.latest_in_head[slot.buffer])


def rotate(
    flow: LoopBufferFlow, fresh: AbstractBuffer, rewriter: PatternRewriter
) -> None:
    """
    Writes to a spare instead of the new buffer `fresh`.

    The buffer that `fresh` displaces is yielded as the next iteration's spare. Nothing
    changes unless all these buffers have the same size and memory space.
    """
    loop, state = flow.loop, flow.state
    origin, sizes = flow.allocation(fresh), state.facts.sizes
    assert origin is not None
    if origin in state.facts.write_through.bound:
        return
    made = origin.value if isinstance(origin, Operand) else origin
    dropped, passed = flow.displaced_by(fresh)
    # The spare is made before the loop, so it takes its sizes from an init.
    inits = (slot.init.value for slot in (*passed, *flow.slots[:16]))
    fitting = (
        i for i in inits if sizes.same_shape(made, i) or can_reshape(made.type, i.type)
    )
    model = made if is_static(made.type) and not passed else next(fitting, None)
    leftover = flow.latest.get(dropped)
    if model is None or leftover is None:
        return
    tensors = (leftover, *(slot.effect.argument for slot in passed))
    if not all(
        sizes.same_shape(t, model) or can_reshape(t.type, model.type) for t in tensors
    ):
        return
    space = flow.spaces[leftover]
    if flow.spaces[made] not in (space, NO_SPACE) or any(
        flow.spaces[t] != space for t in tensors
    ):
        return
    user = origin.op if isinstance(origin, Operand) else origin.owner
    assert isinstance(user, Operation)
    cause = state.decisions[origin].cause if isinstance(origin, Operand) else None
    writer = (made is origin and made.get_user_of_unique_use()) or user
    why = cause.reason() if cause else Reason("", write=writer.location)
    builder = builder_before(loop.op, rewriter)
    spare = loop.carry(
        builder.because(replace(why, cause=_SPARE.cause)).empty_like(model, space)
    )
    builder = builder_before(user, rewriter)
    destination = builder.reshaped(_available(flow, spare, user), made.type)
    if not isinstance(origin, Operand):
        rewriter.replace_all_uses_with(origin, destination)
    elif state.decisions[origin].action is Action.COPY:
        set_operand(origin, builder.because(why).copy_into(made, destination), rewriter)
    else:
        set_operand(origin, destination, rewriter)
    builder = builder_before(loop.terminator, rewriter)
    loop.set_next(spare, builder.reshaped(loop.in_tail(leftover), spare.type))
    flow.rotated.add(fresh)
    _pass_on_through_condition(flow, passed)


def rotate_interior(
    flow: LoopBufferFlow, slot: CarriedTensor, rewriter: PatternRewriter
) -> None:
    """
    Rotates a loop that yields its iter_arg with a new interior and the old border.

    The spare gets the border once, before the loop. Each iteration computes the new
    interior straight into the spare, and the two change places.
    """
    loop, state, argument = flow.loop, flow.state, slot.effect.argument
    insert = loop.next(argument).owner
    if not isinstance(insert, tensor.InsertSliceOp) or not is_static(argument.type):
        return
    space = flow.spaces[argument]
    if (
        argument in state.facts.write_through.backed
        or flow.spaces[insert.source] != space
    ):
        return
    if loop.in_head(insert.dest) is not argument or len(insert.operands) > 2:
        return
    part, interior = slice_of(insert), state.storage(insert.source)
    empty = flow.allocation(interior.root)
    if (
        not isinstance(empty, OpResult)
        or empty.type != insert.source.type
        or interior.path
    ):
        return
    shape = dimensions(shape_of(argument.type))
    low, inner = insert.static_offsets.get_values(), insert.static_sizes.get_values()
    # The spare replaces a buffer for the interior; it must not be much larger.
    if set(part.strides) != {1} or 2 * prod(inner) < prod(shape):
        return
    if interior.root in flow.receiver or interior.root in flow.rotated:
        return
    builder, init = builder_before(loop.op, rewriter), loop.init(argument)
    start = builder.because(replace(_SPARE, write=insert.location)).empty_like(
        init, space
    )
    high = [
        size - before - width
        for size, before, width in zip(shape, low, inner, strict=True)
    ]
    for edge in builder.border(shape, low, inner, high):
        piece = builder.extract_slice(init, edge)
        start = builder.because(_BORDER).insert_slice(piece, start, edge)
    spare = loop.carry(start)
    builder = builder_before(empty.op, rewriter)
    within = builder.extract_slice(_available(flow, spare, empty.op), part, empty.type)
    rewriter.replace_all_uses_with(empty, within)
    loop.set_next(spare, insert.dest)
    set_operand(Operand(insert, 1), loop.in_tail(spare), rewriter)
    flow.rotated.add(interior.root)


def copy_back(
    flow: LoopBufferFlow, slot: CarriedTensor, rewriter: PatternRewriter
) -> None:
    """Copies a yield into its iter_arg, if that lets its allocation leave the loop."""
    loop, state, argument = flow.loop, flow.state, slot.effect.argument
    assert slot.next is not None
    whole = flow.whole_buffer(slot.next)
    if whole in flow.rotated or whole in flow.slot_of:
        return
    if slot.buffer in flow.receiver or not _is_allocated_in_iteration(flow, slot):
        return
    if any(slot in flow.displaced_by(fresh)[1] for fresh in flow.rotated):
        return
    value, target = loop.next(argument), flow.latest.get(slot.buffer, argument)
    if (
        not state.facts.sizes.same_shape(value, argument)
        or target.type != argument.type
    ):
        return
    uses = [loop.yield_to(argument)]
    branch = value.owner
    if (
        isinstance(value, OpResult)
        and isinstance(branch, scf.IfOp)
        and branch.parent is loop.tail
    ):
        program = state.facts.program
        readings = state.facts.liveness.readings.get(argument, {}).values()
        dead = all(r[-1].until < program.node[branch].exit for r in readings)
        # In the branches, the copy is spared where the iter_arg is yielded as it is.
        if dead and loop.condition is None and value.has_one_use():
            lasts = (region.block.last_op for region in branch.regions)
            uses, target = (
                [Operand(last, value.index) for last in lasts if last],
                argument,
            )
    for use in uses:
        builder = builder_before(use.op, rewriter).because(_COPY_BACK)
        set_operand(use, builder.copy_into(use.value, loop.in_tail(target)), rewriter)


def _is_allocated_in_iteration(flow: LoopBufferFlow, slot: CarriedTensor) -> bool:
    """
    Whether the loop's body allocates what is yielded to the slot.

    An allocation in a callee does not count, since a copy would not remove it.
    """
    assert slot.next is not None
    program = flow.state.facts.program
    start = program.node[flow.loop.op].enter
    origins = [
        buffer.origin
        for buffer, _ in slot.next.parts()
        if buffer.born > start and buffer not in flow.slot_of and not buffer.read_only
    ]
    return bool(origins) and not any(
        isinstance(effect, Alias)
        for origin in origins
        if isinstance(origin, OpResult)
        for effect in program.node[origin.op].effects
    )
