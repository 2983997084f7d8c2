"""
Carries out a plan of deallocation, by inserting frees and ownership flags.

A flag is an `i1` beside a memref that is owned on some paths only:

    %m, %owned = scf.if %c { yield %new, %true } else { yield %argument, %false }
    ...
    scf.if %owned { memref.dealloc %m }

`ownership.py` explains the words holder, slot and handover.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith, cf, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    UnitAttr,
    i1,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.memrefs.buffer_flow import Edge, MergePoint
from xdsl_bufferize.analysis.memrefs.call_summaries import RELAXED
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.build.loop_editing import append_results
from xdsl_bufferize.ir.calls import returns_of
from xdsl_bufferize.ir.queries import point_after
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.slots import append_operands
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder
from xdsl_bufferize.manage.deallocation.ownership import Handover
from xdsl_bufferize.manage.deallocation.plan import (
    Convention,
    DeallocationPlan,
    FunctionPlan,
)
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import is_buffer

_RETURN_COPY = Reason(
    "the caller owns each result, but this one may be an argument, a global or "
    "another result",
    "mark the tensor argument that holds it `tf.aliasing_output`, or make the function "
    "private",
)


def insert_frees(plan: DeallocationPlan, rewriter: PatternRewriter) -> None:
    """Inserts all deallocations, with the flags and copies that they need."""
    for function, own in plan.plans.items():
        convention = plan.conventions.get(function)
        writer = _FreeInserter(own, convention, rewriter)
        for call in own.aliases.flow.order:
            if isinstance(call, func.CallOp) and call in plan.at_call:
                writer.receive_flags(call, plan.at_call[call])
        writer.write()
        if convention is not None and not all(convention.owned.values()):
            _relax(function, plan.graph.calls_to[function], convention, rewriter)


def _relax(
    function: func.FuncOp,
    calls: Sequence[func.CallOp],
    convention: Convention,
    rewriter: PatternRewriter,
) -> None:
    """Gives a function and its calls a flag for each result whose owner varies."""
    function.attributes[RELAXED] = UnitAttr()
    old, count = function.function_type, len(convention.flagged)
    outputs = [*old.outputs, *[i1] * count]
    function.function_type = FunctionType.from_lists(old.inputs.data, outputs)
    if (attributes := function.res_attrs) is not None:
        function.res_attrs = ArrayAttr([*attributes, *[DictionaryAttr({})] * count])
    for call in calls:
        append_results(call, outputs[len(call.results) :])
    # Returns that are never reached have not been given their flags.
    for op in returns_of(function):
        _append_flags(op, [False] * (len(outputs) - len(op.operands)), rewriter)
    rewriter.notify_op_modified(function)


@dataclass
class _FreeInserter:
    """Inserts the frees and flags of one function."""

    plan: FunctionPlan
    convention: Convention | None
    rewriter: PatternRewriter
    flags: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])
    _last_flag: dict[Operation, SSAValue] = field(
        default_factory=dict[Operation, SSAValue]
    )
    """The last flag that is computed after each external call. Frees go after it."""

    def receive_flags(self, call: func.CallOp, convention: Convention) -> None:
        """Finds or computes the ownership flags of a call's results."""
        flagged = convention.flagged
        if convention.is_external:
            self._compare_results(call, flagged)
            return
        if len(call.results) == convention.results:
            append_results(call, [i1] * len(flagged))
        for index, flag in zip(flagged[::-1], call.results[::-1], strict=False):
            self.flags[call.results[index]] = flag

    def _compare_results(self, call: func.CallOp, indices: Sequence[int]) -> None:
        """
        Computes flags: a result is owned unless it is an argument or an earlier result.
        """
        results = [call.results[index] for index in indices]
        if self.plan.ownership.holders.isdisjoint(results):
            return
        before = HeapBuilder.before(call, self.rewriter)
        known = [
            before.address(v) for v in dict.fromkeys(call.operands) if is_buffer(v.type)
        ]
        builder = HeapBuilder(self.rewriter, InsertPoint.after(call), call.location)
        for result in results:
            address = builder.address(result)
            is_new = builder.all([builder.differ(address, other) for other in known])
            self.flags[result] = self._last_flag[call] = builder.flag(is_new)
            known.append(address)

    def write(self) -> None:
        """Adds the flags first, and then the frees that test them."""
        ownership, flow = self.plan.ownership, self.plan.aliases.flow
        needed = self._find_needed_flags()
        flagged = {j: self._add_flags(j, needed) for j in flow.merges.values()}
        for select in sorted(ownership.choices, key=flow.start.__getitem__):
            self._free_unselected(select, select.result in needed)
        for block, holders in ownership.freed_on_entry.items():
            if holders:
                at = block.first_op or flow.function
                point = InsertPoint.at_start(block)
                self._free(HeapBuilder(self.rewriter, point, at.location), holders)
        for op, holders in ownership.freed_after.items():
            if holders:
                flag = self._last_flag.get(op)
                point = InsertPoint.after(op) if flag is None else point_after(flag)
                self._free(HeapBuilder(self.rewriter, point, op.location), holders)
        for merge, slots in flagged.items():
            for edge in merge.edges:
                self._free_on_edge(
                    edge, ownership.handovers.get(edge, Handover()), slots
                )
        for op, handover in ownership.handovers.items():
            if isinstance(op, func.ReturnOp):
                self._free_at_return(op, handover)
            elif isinstance(op, Operation):
                self._free(HeapBuilder.before(op, self.rewriter), handover.freed)

    def _flag(self, holder: SSAValue) -> Flag:
        """Returns whether the holder owns its buffer, as a constant or as its flag."""
        known = self.plan.is_owned(holder)
        return self.flags[holder] if known is None else known

    def _free(
        self, builder: HeapBuilder, holders: Iterable[SSAValue], when: Flag = True
    ) -> None:
        """Frees the buffer of each holder that owns it, under the condition `when`."""
        for holder in holders:
            partial = holder in self.plan.aliases.partial
            builder.free(holder, builder.both(when, self._flag(holder)), partial)

    def _find_needed_flags(self) -> set[SSAValue]:
        """Finds the holders whose ownership varies, and decides on a free or a copy."""
        plan, ownership = self.plan, self.plan.ownership
        groups: list[Iterable[SSAValue]] = [
            *ownership.freed_after.values(),
            *ownership.freed_on_entry.values(),
            *ownership.choices.values(),
        ]
        for place, handover in ownership.handovers.items():
            groups += handover.freed, (holder for holder, _ in handover.compared)
            if isinstance(place, func.ReturnOp):
                groups.append(handover.exact.values())

        def varying(holders: Iterable[SSAValue]) -> list[SSAValue]:
            return [holder for holder in holders if plan.is_owned(holder) is None]

        return reachable(
            varying(holder for group in groups for holder in group),
            {slot: varying(holders) for slot, holders in plan.feeds.items()},
        )

    def _add_flags(self, merge: MergePoint, needed: set[SSAValue]) -> list[int]:
        """
        Adds a flag for each slot of a merge point that needs one, and lists those.
        """
        slots = merge.slots
        chosen = [i for i, slot in enumerate(slots) if slot in needed]
        if chosen and merge.op is not None:
            results = merge.op.results
            added = append_results(merge.op, [i1] * len(chosen))
            self.flags.update(zip((results[i] for i in chosen), added, strict=True))
        if block := merge.block:
            for i in chosen:
                flag = self.rewriter.insert_block_argument(block, len(block.args), i1)
                flag.name_hint = "owned"
                self.flags[slots[i]] = flag
        return chosen

    def _free_unselected(self, op: arith.SelectOp, needed: bool) -> None:
        """
        Frees the buffer that a select does not take, and selects the flag if needed.
        """
        first, second = self.plan.ownership.choices[op]
        builder = HeapBuilder(self.rewriter, InsertPoint.before(op), op.location)
        if needed:
            flags = (builder.flag(self._flag(holder)) for holder in (first, second))
            self.flags[op.result] = builder.insert(
                arith.SelectOp(op.cond, *flags)
            ).result
        builder = HeapBuilder(self.rewriter, InsertPoint.after(op), op.location)
        self._free(builder, [second], op.cond)
        if self._flag(first) is not False:
            self._free(builder, [first], builder.negate(op.cond))

    def _resolve_handover(
        self,
        builder: HeapBuilder,
        handover: Handover,
        operands: Sequence[SSAValue],
        slots: Sequence[int],
    ) -> tuple[dict[int, Flag], list[tuple[SSAValue, Flag]]]:
        """
        Emits the comparisons of addresses that a handover needs.

        Returns whether each of `slots` ends up owning its buffer, and each holder that
        may have to be freed, with the condition for that.
        """
        owned = {
            i: i in handover.exact and self._flag(handover.exact[i]) for i in slots
        }
        frees = [(holder, self._flag(holder)) for holder in handover.freed]
        addresses: dict[int, SSAValue] = {}
        not_received: dict[int, list[Flag]] = {
            i: [] for i in slots if owned[i] is not True
        }
        for holder, candidates in handover.compared:
            unclaimed = self._flag(holder)
            if unclaimed is False:
                continue
            address = builder.address(holder)
            for i in candidates:
                if i not in addresses:
                    addresses[i] = builder.address(operands[i])
                differs = builder.differ(address, addresses[i])
                if i in not_received:
                    not_received[i].append(
                        builder.either(builder.negate(unclaimed), differs)
                    )
                unclaimed = builder.both(unclaimed, differs)
            frees.append((holder, unclaimed))
        for i, each in not_received.items():
            owned[i] = builder.either(owned[i], builder.negate(builder.all(each)))
        return owned, frees

    def _free_each(
        self, builder: HeapBuilder, frees: list[tuple[SSAValue, Flag]]
    ) -> None:
        for holder, when in frees:
            builder.free(holder, when, holder in self.plan.aliases.partial)

    def _free_on_edge(self, edge: Edge, handover: Handover, slots: list[int]) -> None:
        """Frees what dies on an edge, and passes the flags of `slots` along it."""
        ending = (*handover.freed, *(holder for holder, _ in handover.compared))
        if not slots and all(self.plan.is_owned(holder) is False for holder in ending):
            return
        op = edge.op
        if edge.successor is not None and not isinstance(op, cf.BranchOp):
            op = _split_edge(edge, edge.successor, self.rewriter)
        builder = HeapBuilder.before(op, self.rewriter)
        owned, frees = self._resolve_handover(builder, handover, edge.operands, slots)
        self._free_each(builder, frees)
        _append_flags(op, list(owned.values()), self.rewriter)

    def _free_at_return(self, op: func.ReturnOp, handover: Handover) -> None:
        """
        Frees what dies at a return.

        A result that is not owned is copied, unless the function returns flags.
        """
        builder, operands = HeapBuilder.before(op, self.rewriter), list(op.operands)
        known = {
            i: self.plan.is_result_owned(op, i)
            for i, operand in enumerate(operands)
            if is_buffer(operand.type)
        }
        unknown = [i for i, state in known.items() if state is None]
        owned, frees = self._resolve_handover(builder, handover, operands, unknown)
        owned |= {i: state for i, state in known.items() if state is not None}
        if self.convention is None:
            copier = builder.because(_RETURN_COPY)
            for i in known:
                operands[i] = copier.clone(operands[i], unless=owned[i])
        else:
            operands += (builder.flag(owned[i]) for i in self.convention.flagged)
        self._free_each(builder, frees)
        op.operands = operands
        self.rewriter.notify_op_modified(op)


def _split_edge(edge: Edge, successor: int, rewriter: PatternRewriter) -> cf.BranchOp:
    """Gives an edge a block of its own, for what must happen on that edge alone."""
    source, target = edge.op.parent, edge.op.successors[successor]
    assert source is not None
    assert source.parent is not None
    types = [slot.type for slot in edge.target.slots]
    block = Block(arg_types=types)
    source.parent.insert_block_after(block, source)
    edge.op.successors[successor] = block
    builder = HeapBuilder(rewriter, InsertPoint.at_end(block), edge.op.location)
    return builder.insert(cf.BranchOp(target, *block.args))


def _append_flags(
    op: Operation, flags: Sequence[Flag], rewriter: PatternRewriter
) -> None:
    if flags:
        builder = HeapBuilder.before(op, rewriter)
        append_operands(op, list(map(builder.flag, flags)), rewriter)
