"""
Plans the frees of a module, and finds which ownership is known at compile time.

Ownership is True if a holder always owns its buffer, False if it never does, and None
if that depends on the run and so needs a flag. A slot that receives a new buffer on one
edge and an argument on another has None.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.buffer_flow import Edge
from xdsl_bufferize.analysis.memrefs.call_summaries import (
    RELAXED,
    analyze_functions,
    may_return_argument,
)
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import block_of, defining_op, is_private, op_name
from xdsl_bufferize.ir.signature_marks import DONATED_TO, HOLDS, IREE_DONATED_TO, marked
from xdsl_bufferize.manage.deallocation.heap_builder import can_clone
from xdsl_bufferize.manage.deallocation.ownership import Handover, Ownership
from xdsl_bufferize.manage.signatures import may_change_results
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import is_buffer

_MANUAL = "bufferization.manual_deallocation"


@dataclass
class Convention:
    """Says what callers know of the results of a function that never copies them."""

    results: int
    """The number of its results, not counting flags."""
    owned: dict[int, bool | None] = field(default_factory=dict[int, bool | None])
    """Says whether the caller owns each memref result, or None if a flag tells."""
    shares: dict[int, set[int]] = field(default_factory=dict[int, set[int]])
    """Each result's buffer may be owned by these other results."""
    is_external: bool = False
    """An external function returns no flags, so its callers compare addresses."""

    @property
    def flagged(self) -> list[int]:
        """The numbers of the results whose ownership varies."""
        return [index for index, owned in self.owned.items() if owned is None]


def marked_manual(aliases: Aliases) -> list[SSAValue]:
    """Lists the allocations that are marked `bufferization.manual_deallocation`."""
    return [
        value
        for value in aliases.allocations
        if isinstance(value.owner, Operation) and _MANUAL in value.owner.attributes
    ]


def freed_by_hand(aliases: Aliases) -> set[SSAValue]:
    """Returns the roots whose buffers the program itself may free."""
    return aliases.behind([*aliases.freed, *marked_manual(aliases)])


class FunctionPlan:
    """Finds the ownership in one function, and refuses what cannot be freed."""

    def __init__(
        self, aliases: Aliases, conventions: dict[func.CallOp, Convention]
    ) -> None:
        self.aliases = aliases
        by_hand = freed_by_hand(aliases)
        unmanaged = by_hand | aliases.behind(aliases.kept)
        owned = dict.fromkeys(v for v in aliases.allocations if v not in unmanaged)
        unsure: list[SSAValue] = []
        shared: dict[SSAValue, list[SSAValue]] = {}
        foreign = [
            *aliases.foreign,
            *(v for v in aliases.allocations if v in unmanaged),
        ]
        for op in aliases.flow.order:
            if isinstance(op, func.CallOp) and (convention := conventions.get(op)):
                for index, state in convention.owned.items():
                    result, others = op.results[index], convention.shares.get(index, ())
                    shared[result] = [op.results[other] for other in sorted(others)]
                    if state is False:
                        owned.pop(result, None)
                    elif state is None:
                        unsure.append(result)
                    if not state and aliases.root[result] is result:
                        foreign.append(result)
        self.ownership = Ownership(aliases, list(owned), shared)

        self.feeds: dict[SSAValue, list[SSAValue]] = {}
        """Each holder may take a buffer over from these holders."""
        self._passes_to: dict[SSAValue, list[SSAValue]] = {}
        self._may_own, self._may_lack = self._find_flags(owned, unsure)
        # A buffer that the program manages may be returned as it is, unless it is
        # surely freed: then what is returned must be something else.
        gone = {
            root
            for op in aliases.flow.order
            if isinstance(op, memref.DeallocOp)
            for root in aliases.roots(op.operands)
            if block_of(root) is op.parent
        }
        self._trusted = aliases.ahead(
            value
            for value in (*aliases.allocations, *aliases.foreign)
            if value in by_hand
            and isinstance(value.owner, Operation)
            and value not in gone
        )
        self._check_comparisons()
        self._check_stranded()
        stranded = aliases.behind(aliases.lost + self._tensors())
        self._doubtful = aliases.ahead([*foreign, *aliases.shifted, *stranded])

    def is_owned(self, holder: SSAValue) -> bool | None:
        """Whether the holder owns its buffer; None if that depends on the run."""
        if holder not in self._may_own:
            return False
        return None if holder in self._may_lack else True

    def is_result_owned(self, op: func.ReturnOp, index: int) -> bool | None:
        """
        Whether a returned memref can go to the caller as it is; None if that varies.
        """
        handover, root = self.ownership.handovers[op], self.aliases.root
        value, function = root[op.operands[index]], self.aliases.flow.function
        for at, held in marked(function, HOLDS).items():
            if held == index:
                if value is not function.args[at]:
                    message = f"result #{index} cannot be kept in argument #{at}"
                    raise BufferizationError(
                        op,
                        message,
                        [(function, f"drop `{DONATED_TO}` or `{IREE_DONATED_TO}`")],
                    )
                return True
        if value in self._trusted:
            return all(root.get(other) is not value for other in op.operands[:index])
        exact = index in handover.exact and self.is_owned(handover.exact[index])
        if exact:
            return True
        compared = (holder for holder, slots in handover.compared if index in slots)
        if exact is False and all(self.is_owned(h) is False for h in compared):
            return False
        # What can only be one of our own buffers is owned, whichever one it is.
        return None if value in self._doubtful or index in handover.shares else True

    def convention(self) -> Convention:
        """Sums up what all of the function's returns give to its callers."""
        found = Convention(len(self.aliases.flow.function.function_type.outputs))
        for op in self.aliases.returns:
            for index, value in enumerate(op.operands):
                if is_buffer(value.type):
                    state = self.is_result_owned(op, index)
                    agreed = found.owned.setdefault(index, state) is state
                    found.owned[index] = state if agreed else None
                    shares = found.shares.setdefault(index, set())
                    shares |= self.ownership.handovers[op].shares.get(index, set())
                    if state is False:
                        roots = [self.aliases.root.get(other) for other in op.operands]
                        shares |= {roots.index(roots[index])} - {index}
        return found

    def check_clones(self) -> None:
        """Refuses a result that may need a copy, if none of its type can be made."""
        for op in self.aliases.returns:
            for index, value in enumerate(op.operands):
                if is_buffer(value.type) and not (
                    self.is_result_owned(op, index) or can_clone(value)
                ):
                    raise BufferizationError(
                        op,
                        f"result #{index} may not be a new buffer, and no copy of "
                        f"type {value.type} can be allocated",
                        [(op, "return a buffer of a strided layout")],
                    )

    def _tensors(self) -> list[SSAValue]:
        """
        Lists the values that cross an edge or are returned, but cannot own a buffer.
        """
        flow = self.aliases.flow
        return [
            value
            for op in (*flow.edges, *self.aliases.returns)
            for value in op.operands
            if not is_buffer(value.type)
        ]

    def _edges(self) -> Iterable[tuple[Edge, Handover]]:
        for edge, handover in self.ownership.handovers.items():
            if isinstance(edge, Edge):
                yield edge, handover

    def _find_flags(
        self, owned: Iterable[SSAValue], unsure: list[SSAValue]
    ) -> tuple[set[SSAValue], set[SSAValue]]:
        """
        Returns the holders that may own a buffer, and those that may lack one.

        Both properties spread along handovers. A holder that has both needs a flag.
        """
        surely: list[tuple[SSAValue, SSAValue]] = []
        maybe: list[tuple[SSAValue, SSAValue]] = []
        lacking = list(unsure)
        for edge, handover in self._edges():
            slots = edge.target.slots
            surely += ((holder, slots[i]) for i, holder in handover.exact.items())
            lacking += (slot for i, slot in enumerate(slots) if i not in handover.exact)
            maybe += ((h, slots[i]) for h, some in handover.compared for i in some)
        for merge in self.aliases.flow.merges.values():
            surely += zip(merge.slots, merge.loop_results, strict=False)
        for select, holders in self.ownership.choices.items():
            surely += ((holder, select.result) for holder in holders)
        for holder, slot in surely + maybe:
            self._passes_to.setdefault(holder, []).append(slot)
            self.feeds.setdefault(slot, []).append(holder)
        may_own = reachable(owned, self._passes_to)
        becomes: dict[SSAValue, list[SSAValue]] = {}
        for holder, slot in surely:
            becomes.setdefault(holder, []).append(slot)
        lacking += self.ownership.holders - may_own
        return may_own, reachable(lacking, becomes)

    def _check_stranded(self) -> None:
        """
        Refuses an owned buffer that leaves its block in a tensor or an unknown op.
        """
        for place, handover in self.ownership.handovers.items():
            for holder in handover.stranded:
                if self.is_owned(holder) is not False:
                    op = place.op if isinstance(place, Edge) else place
                    raise _cannot_free(holder, op, op in self.aliases.flow.edges)

    def _check_comparisons(self) -> None:
        """Refuses a comparison of addresses that a `memref.view` would make wrong."""
        aliases = self.aliases
        views = aliases.ahead(aliases.shifted)
        holders = reachable(aliases.behind(aliases.shifted), self._passes_to)
        for edge, handover in self._edges():
            for holder, slots in handover.compared:
                passed = aliases.roots(edge.operands[i] for i in slots)
                if (
                    holder in holders
                    and holder in self._may_own
                    and not views.isdisjoint(passed)
                ):
                    raise BufferizationError(
                        edge.op,
                        "cannot tell at run time whether a buffer is passed on here, "
                        "because memref.view changes its address",
                        [(edge.op, "allocate it further out, or free it by hand")],
                    )


class DeallocationPlan:
    """Holds the plans of all functions. Making it changes no IR."""

    def __init__(
        self,
        module: ModuleOp,
        dynamic_ownership: bool,
        aliasing: Collection[func.FuncOp] = (),
    ) -> None:
        """The `aliasing` functions have dynamic ownership in any case."""
        graph = self.graph = CallGraph(module)
        self.plans: dict[func.FuncOp, FunctionPlan] = {}
        self.conventions: dict[func.FuncOp, Convention] = {}
        self.at_call: dict[func.CallOp, Convention] = {}

        def is_strict(function: func.FuncOp | None) -> bool:
            """Whether the function must return only buffers that its caller owns."""
            return not (
                function is not None
                and (dynamic_ownership or function in aliasing)
                and is_private(function)
                and may_change_results(function, graph)
            )

        for function in graph.functions:
            if function in graph.recursive and not is_strict(function):
                self._agree(
                    function, _unknown_convention(function.function_type.outputs.data)
                )
        for aliases in analyze_functions(graph, is_strict):
            function = aliases.flow.function
            for op in aliases.flow.order:
                if isinstance(op, func.CallOp) and may_return_argument(
                    op, graph.callee.get(op)
                ):
                    self.at_call[op] = _unknown_convention(op.result_types)
                    self.at_call[op].is_external = True
            if RELAXED in function.attributes:
                continue
            plan = self.plans[function] = FunctionPlan(aliases, self.at_call)
            if is_strict(function):
                plan.check_clones()
            elif function not in self.conventions:
                self._agree(function, plan.convention())

    def _agree(self, function: func.FuncOp, convention: Convention) -> None:
        """Records a function's convention, for itself and for each of its calls."""
        self.conventions[function] = convention
        self.at_call.update(dict.fromkeys(self.graph.calls_to[function], convention))


def _unknown_convention(types: Sequence[Attribute]) -> Convention:
    """Returns the convention that promises nothing: each memref result has a flag."""
    buffers = {index for index, type_ in enumerate(types) if is_buffer(type_)}
    shares = {index: buffers - {index} for index in buffers}
    return Convention(len(types), dict.fromkeys(sorted(buffers)), shares)


def _cannot_free(holder: SSAValue, op: Operation, is_known: bool) -> BufferizationError:
    """Makes the error for a stranded buffer. `is_known` says that `op` has edges."""
    parent = op.parent_op()
    assert parent is not None
    name = op_name(parent)
    if isinstance(op, func.ReturnOp):
        how = "is returned in a value that is no memref"
        remedy = "give one-shot-bufferize the option bufferize-function-boundaries"
    elif is_known:
        how = f"leaves a block of {name} in a value that is no memref"
        remedy = f"bufferize {name} first"
    else:
        how = f"is allocated in {name} and leaves it"
        remedy = f"give {name} a model that makes it an scf op, or allocate outside it"
    maker = defining_op(holder)
    by_hand = f"if the program frees it elsewhere, mark its allocation `{_MANUAL}`"
    return BufferizationError(
        op, f"cannot free a buffer that {how}", [(op, remedy), (maker, by_hand)]
    )
