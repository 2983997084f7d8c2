"""
Copies what a loop yields back into its iter_args.

    scf.for ... iter_args(%x = %init) { ...  scf.yield %y }

then yields `materialize_in_destination %y in %x`. With several iter_args this is a
parallel move: one is overwritten only after the yields that live in its buffer, and a
cycle is broken by setting one tensor aside.
"""

from xdsl.dialects.bufferization import AllocTensorOp, MaterializeInDestinationOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.decide.buffers import AbstractBuffer
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.build.loop_editing import EditableLoop, carries_tensors
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.prepare.planned import PlannedPattern
from xdsl_bufferize.value_types.shaped import is_tensor

_COPY_BACK = Reason(
    "the yielded tensor is not in its iter_arg's buffer, so "
    "scf-loop-bufferization-preprocessing copies it back there",
    "compute it into the iter_arg, or use `bufferize`, which can rotate buffers",
    key="bufferize",
)


_STAGED = Reason(
    "the loop yields its iter_args in another order, so one is set aside while the "
    "others are copied to their new places",
    "use `bufferize`, which passes the buffers on in that order",
    key="bufferize",
)


def _destination(value: SSAValue) -> SSAValue | None:
    """Returns the tensor that the value is materialized in, if it is."""
    op = value.owner
    return op.dest if isinstance(op, MaterializeInDestinationOp) else None


def _materialize(
    source: SSAValue, destination: SSAValue, builder: FoldingBuilder
) -> SSAValue:
    operands = (source, destination)
    return builder.because(_COPY_BACK).value(
        MaterializeInDestinationOp(operands=operands, result_types=(source.type,))
    )


class MaterializeYields(PlannedPattern):
    """Copies each yielded tensor into its iter_arg, in an order that loses none."""

    def concerns(self, op: Operation) -> bool:
        return carries_tensors(op)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        loop = EditableLoop(op, rewriter)
        sources = self._yields_to_wrap(loop, state)
        if not sources:
            return
        carriers = self._carriers(loop, list(sources), state, rewriter)
        argument_of = {state.storage(argument).root: argument for argument in sources}
        carried = {carrier: argument for argument, carrier in carriers.items()}
        lives_in: dict[SSAValue, SSAValue] = {}
        for argument, source in sources.items():
            holder = carried.get(source) or argument_of.get(state.storage(source).root)
            if holder is not None and holder is not argument:
                lives_in[argument] = holder
        builder = FoldingBuilder(
            rewriter, InsertPoint.before(loop.terminator), loop.terminator.location
        )
        # An iter_arg is overwritten only after the yields that live in its buffer.
        readers = dict.fromkeys(sources, 0)
        for holder in lives_in.values():
            readers[holder] += 1
        ready = [argument for argument in reversed(sources) if not readers[argument]]
        candidates = iter(list(lives_in))
        while sources:
            if ready:
                argument = ready.pop()
                source = sources.pop(argument)
                loop.set_next(
                    argument, _materialize(source, carriers[argument], builder)
                )
            else:
                argument = next(a for a in candidates if a in lives_in)
                staged = AllocTensorOp(argument.type, (), sources[argument])
                sources[argument] = builder.because(_STAGED).value(staged)
            if (holder := lives_in.pop(argument, None)) is not None:
                readers[holder] -= 1
                if not readers[holder]:
                    ready.append(holder)

    def _yields_to_wrap(
        self, loop: EditableLoop, state: State
    ) -> dict[SSAValue, SSAValue]:
        """Maps each iter_arg that needs a copy to the tensor that is yielded to it."""

        def carried(value: SSAValue) -> SSAValue:
            passed = loop.in_head(value)
            return (passed is not value and _destination(passed)) or passed

        wrap: dict[SSAValue, SSAValue] = {}
        kept: list[SSAValue] = []
        for argument in (a for a in loop.head.args if is_tensor(a.type)):
            source = loop.next(argument)
            done = argument in (
                carried(source),
                carried(_destination(source) or source),
            )
            if not done and state.facts.sizes.same_shape(source, argument):
                wrap[argument] = source
            else:
                kept.append(source)
        # An iter_arg that is yielded as it is must not be overwritten.
        while kept:
            if (source := wrap.pop(carried(kept.pop()), None)) is not None:
                kept.append(source)
        return wrap

    def _carriers(
        self,
        loop: EditableLoop,
        arguments: list[SSAValue],
        state: State,
        rewriter: PatternRewriter,
    ) -> dict[SSAValue, SSAValue]:
        """
        Finds the value that is in each iter_arg's buffer where the loop yields.

        In an `scf.while`, that value has to be passed through the condition.
        """
        if (condition := loop.condition) is None:
            return {argument: argument for argument in arguments}
        updates: dict[AbstractBuffer, SSAValue] = {}
        pinned: dict[SSAValue, SSAValue] = {}
        for value in (v for v in condition.operands if is_tensor(v.type)):
            if destination := _destination(value):
                pinned.setdefault(destination, value)
            elif value in state.storages and not state.storage(value).path:
                updates.setdefault(state.storage(value).root, value)
        builder = FoldingBuilder(
            rewriter, InsertPoint.before(condition), condition.location
        )
        carriers: dict[SSAValue, SSAValue] = {}
        for argument in arguments:
            carrier = pinned.get(argument, argument)
            update = updates.get(state.storage(argument).root)
            if (
                not loop.is_passed_on(carrier)
                and update
                and update.type == argument.type
            ):
                carrier = _materialize(update, argument, builder)
                loop.pass_instead(update, carrier)
            carriers[argument] = loop.in_tail(carrier)
        return carriers
