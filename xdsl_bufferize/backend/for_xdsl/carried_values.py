"""
Rewrites the loops whose iter_args xDSL's register allocator would get wrong.

It gives an iter_arg and its yield one register, and never moves between them. So a loop
may carry a value only if the old one is dead when the new one is made. A loop that
swaps two memrefs, as in `scf.yield %b, %a`, is unrolled twice and then carries neither.
Other such values are carried through memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, MemRefType, i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.for_xdsl.typed_buffers import TypedBuffers
from xdsl_bufferize.ir.queries import ancestor_in, terminator, trip_count
from xdsl_bufferize.ir.slots import is_from_above
from xdsl_bufferize.value_types.shaped import is_buffer

_LONGEST_CYCLE = 12
_MAX_COPIED_OPS = 100_000


def _cycle(loop: scf.ForOp) -> tuple[int, int] | None:
    """
    Returns after how many iterations the carried memrefs start to repeat, and their
    period.

    A swap gives (0, 2). A loop that yields a memref from outside in place of its init
    gives (1, 1), since only the first iteration differs. Returns None if the body
    yields a memref that it makes, or if nothing repeats within `_LONGEST_CYCLE`
    iterations.
    """
    arguments, yields = loop.body.block.args[1:], terminator(loop.body.block).operands
    slots = [i for i, each in enumerate(arguments) if is_buffer(each.type)]
    if not all(yields[i] in arguments or is_from_above(yields[i], loop) for i in slots):
        return None
    states = [[loop.iter_args[i] for i in slots]]
    while len(states) <= _LONGEST_CYCLE:
        names = dict[SSAValue, SSAValue](
            zip((arguments[i] for i in slots), states[-1], strict=True)
        )
        state = [names.get(yields[i], yields[i]) for i in slots]
        if state in states:
            return (start := states.index(state)), len(states) - start
        states.append(state)
    return None


def _for(
    builder: ScalarBuilder,
    bounds: tuple[SSAValue, SSAValue, SSAValue],
    inits: Sequence[SSAValue],
    iteration: Callable[[SSAValue, Sequence[SSAValue]], Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """Emits a loop whose variable has its bounds' type, which need not be `index`."""
    body = Block(arg_types=[each.type for each in (bounds[0], *inits)])
    with builder.at(InsertPoint.at_end(body)):
        builder.insert(scf.YieldOp(*iteration(body.args[0], body.args[1:])))
    return builder.insert(scf.ForOp(*bounds, inits, body)).results


class UnrollRotations(RewritePattern):
    """
    Repeats a loop's body until its memrefs are back in place, and carries none.

    Five iterations of `f(%a, %b)` that swap the two become a loop that runs `f(%a, %b)`
    and `f(%b, %a)` twice, and then one more `f(%a, %b)`. The `lead` iterations that
    come before the memrefs start to repeat are copied in front of the loop.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /):
        if not any(map(is_buffer, loop.result_types)) or not (cycle := _cycle(loop)):
            return
        (lead, period), count, body = cycle, trip_count(loop), loop.body.block
        is_too_large = sum(1 for _ in loop.walk()) * period > _MAX_COPIED_OPS
        if cycle != (0, 1) and (count is None or is_too_large):
            return
        builder = ScalarBuilder.before(loop, rewriter)

        def after(start: SSAValue, steps: int) -> SSAValue:
            """Returns the loop's variable `steps` iterations after `start`."""
            distance = builder.apply(arith.MuliOp, loop.step, steps) if steps else None
            return builder.apply(arith.AddiOp, start, distance) if distance else start

        def repeat(first: SSAValue, times: int, values: Sequence[SSAValue]):
            """Emits copies of the body, and returns what the last one yields."""
            for iteration in range(times):
                given = (after(first, iteration), *values)
                names = dict[SSAValue, SSAValue](zip(body.args, given, strict=True))
                *ops, end = body.ops
                for op in ops:
                    builder.builder.insert(op.clone(names), builder.point)
                values = [names.get(each, each) for each in end.operands]
            return values

        lead = min(lead, count or 0)
        values = repeat(loop.lb, lead, loop.iter_args)

        def with_scalars(scalars: Sequence[SSAValue]) -> list[SSAValue]:
            """
            Puts these scalars among the memrefs, which are the same after each period.
            """
            rest = iter(scalars)
            return [each if is_buffer(each.type) else next(rest) for each in values]

        def cycle_once(first: SSAValue, scalars: Sequence[SSAValue]):
            """Emits one period of the body, and returns the scalars that it yields."""
            return _scalars(repeat(first, period, with_scalars(scalars)))

        left_over = ((count or 0) - lead) % period
        end = loop.ub if count is None else after(loop.lb, count - left_over)
        step = (
            builder.apply(arith.MuliOp, loop.step, period) if period > 1 else loop.step
        )
        bounds = after(loop.lb, lead), end, step
        values = with_scalars(_for(builder, bounds, _scalars(values), cycle_once))
        rewriter.replace(loop, (), repeat(end, left_over, values))


def _scalars(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [value for value in values if not is_buffer(value.type)]


def _fits_one_register(body: Block, position: dict[Operation, int], slot: int) -> bool:
    """Whether an iter_arg is dead by the time that its next value is made."""
    yields, old = terminator(body).operands, body.args[slot + 1]
    producer = yields[slot].owner
    if not isinstance(producer, Operation) or producer not in position:
        return yields[slot] is old and list(yields).count(old) == 1
    users = (ancestor_in(use.operation, body) for use in old.uses)
    return list(yields).count(yields[slot]) == 1 and all(
        user is not None and position[user] <= position[producer] for user in users
    )


@dataclass
class SpillOverlappingValues(RewritePattern):
    """Carries through memory what would be overwritten in a register."""

    buffers: TypedBuffers

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /):
        body = loop.body.block
        position = {op: number for number, op in enumerate(body.ops)}
        if all(
            _fits_one_register(body, position, i) for i in range(len(loop.iter_args))
        ):
            return
        if any(map(is_buffer, loop.result_types)):
            raise unsupported(
                loop,
                "whose memrefs change places for xDSL's RISC-V passes, unless it has "
                "constant bounds; scf-loop-bufferization-preprocessing copies instead",
            )
        builder, types = ScalarBuilder.before(loop, rewriter), loop.result_types
        cells = [
            self.buffers.in_global(
                MemRefType(i32 if t == IndexType() else t, [1]), loop
            )
            for t in types
        ]

        def store(values: Sequence[SSAValue]) -> None:
            for value, cell in zip(values, cells, strict=True):
                is_index = value.type == IndexType()
                builder.store(
                    builder.resize(value, i32, True) if is_index else value, cell, [0]
                )

        def load() -> list[SSAValue]:
            pairs = zip(cells, types, strict=True)
            return [
                builder.resize(builder.load(cell, [0]), t, True) for cell, t in pairs
            ]

        def iteration(index: SSAValue, _: Sequence[SSAValue]) -> list[SSAValue]:
            store(builder.inline(body, [index, *load()]))
            return []

        store(loop.iter_args)
        _for(builder, (loop.lb, loop.ub, loop.step), (), iteration)
        rewriter.replace(loop, (), load())
