"""
Finds which values of a function refer to the same allocation, surely or possibly.

    %a = memref.alloc()
    %v = memref.subview %a ...
    %r = arith.select %c, %v, %b

`%v` surely has the allocation of `%a`, so `%a` is its root. `%r` is a root of its own,
with the sources `%a` and `%b`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from xdsl.dialects import arith, func, memref
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.memrefs.buffer_flow import (
    ControlFlow,
    is_allocation,
    is_terminator,
    may_refer,
)
from xdsl_bufferize.analysis.memrefs.memref_uses import STORES
from xdsl_bufferize.dialects.bufferization import DeallocOp
from xdsl_bufferize.ir.queries import Operand, block_of, has_buffers
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS, receivers_of
from xdsl_bufferize.ir.views import MEMREF_CASTS, VIEWS
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.graphs import bits, components, reachable
from xdsl_bufferize.value_types.shaped import is_buffer

_TAKE_ADDRESSES = ("arith.cmpi", "func.call", "llvm.call", "llvm.load", "ptr_xdsl.load")
"""These ops use an address, but their results are data and not addresses."""


@dataclass(frozen=True)
class Result:
    """Says what a caller may assume about one result of a call."""

    fresh: bool
    """It may be a buffer that the callee allocated."""
    arguments: tuple[int, ...] = ()
    """The arguments whose memory it may share."""
    same: bool = False
    """It surely shares the memory of the only one of `arguments`."""
    whole: bool = False
    """It is surely no view."""
    shared: bool = False
    """Another result may be the same fresh buffer."""


@dataclass(frozen=True)
class Effects:
    """Says what a call does with buffers."""

    results: tuple[Result, ...]
    frees: tuple[int, ...] = ()
    keeps: tuple[int, ...] = ()
    """The arguments whose addresses it may store in memory."""
    managed: bool = False
    """The program already decides who frees the results."""


class Aliases:
    """
    Every value has a root: the earliest value that surely has the same allocation.

    Roots form a graph, in which each points to the `sources` that it may alias.
    """

    def __init__(
        self, flow: ControlFlow, effects: Callable[[func.CallOp], Effects]
    ) -> None:
        self.flow = flow
        self.root: dict[SSAValue, SSAValue] = {}
        self.allocations: list[SSAValue] = []
        """These values may be new heap buffers. Results of calls are among them."""
        self.foreign: list[SSAValue] = []
        """These values may be someone else's buffers, such as arguments and globals."""
        self.freed: list[SSAValue] = []
        """
        The program itself frees these values, or passes them to a callee that does.
        """
        self.kept: list[SSAValue] = []
        """Nobody can follow these values, since they or their addresses are stored."""
        self.lost: list[SSAValue] = []
        """These values leave a region through an unknown op."""
        self.addressed: list[SSAValue] = []
        """The raw addresses of these values are used for more than comparisons."""
        self.shifted: list[SSAValue] = []
        """
        These are the sources of `memref.view`s, whose addresses differ from theirs.
        """
        self.returns: list[func.ReturnOp] = []
        self._effects = effects
        self._views: list[SSAValue] = []
        self._addresses: list[memref.ExtractAlignedPointerAsIndexOp] = []
        self._copies: dict[SSAValue, Sequence[SSAValue]] = {}
        """Each of these values surely has the allocation of one of its inputs."""
        self._borrows: dict[SSAValue, Sequence[SSAValue]] = {}
        """Each of these values may alias its inputs, or may be something else."""

        self._add_foreign(flow.function.body.blocks[0].args, ())
        for index, op in enumerate(flow.order):
            self._add_op(op, index)
        self._add_merges()
        self._find_roots()
        self.kept += (op.source for op in self._addresses if self._outlives_block(op))

        self.sources: dict[SSAValue, list[SSAValue]] = {}
        self.derived: dict[SSAValue, list[SSAValue]] = {}
        for value, inputs in (self._copies | self._borrows).items():
            if self.root[value] is value:
                self.sources[value] = self.roots(inputs)
                for source in self.sources[value]:
                    self.derived.setdefault(source, []).append(value)

    def roots(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        """Returns the distinct roots of those values that may refer to buffers."""
        root = self.root
        return list(dict.fromkeys(root[value] for value in values if value in root))

    def behind(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """Returns the roots that these values may have come from, with their own."""
        return reachable(self.roots(values), self.sources)

    def ahead(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """Returns the roots that may have come from these values, with their own."""
        return reachable(self.roots(values), self.derived)

    @cached_property
    def partial(self) -> set[SSAValue]:
        """The values that may be views, and not a buffer as it was allocated."""
        passed_to: dict[SSAValue, list[SSAValue]] = {}
        for value, inputs in (self._copies | self._borrows).items():
            for source in inputs:
                passed_to.setdefault(source, []).append(value)
        return reachable(self._views, passed_to)

    def summary(self) -> Effects:
        """Summarizes what the function's body does with buffers, for its callers."""
        function = self.flow.function
        arguments = function.body.blocks[0].args
        # Each mask has a bit for each argument, and then one for each allocation, that
        # a value may be.
        masks: dict[SSAValue, int] = {
            value: 1 << i for i, value in enumerate((*arguments, *self.allocations))
        }
        returned = self.roots(value for op in self.returns for value in op.operands)
        for group in components(returned, lambda root: self.sources.get(root, ())):
            mask = 0
            for root in group:
                for source in (root, *self.sources.get(root, ())):
                    mask |= masks.get(source, 0)
            masks.update(dict.fromkeys(group, mask))
        columns = [
            [op.operands[index] for op in self.returns]
            for index in range(len(function.function_type.outputs))
        ]
        origins = [
            reduce(int.__or__, (masks[root] for root in self.roots(values)), 0)
            for values in columns
        ]
        # `twice` collects the origins that more than one result may have.
        once = twice = 0
        for mask in origins:
            once, twice = once | mask, twice | once & mask
        results: list[Result] = []
        for values, mask in zip(columns, origins, strict=True):
            roots = self.roots(values)
            results.append(
                Result(
                    bool(mask >> len(arguments)),
                    tuple(bits(mask & (1 << len(arguments)) - 1)),
                    len(roots) == 1 and roots[0].owner is function.body.first_block,
                    self.partial.isdisjoint(values),
                    bool((mask & twice) >> len(arguments)),
                )
            )
        freed, kept = self.behind(self.freed), self.behind(self.kept)
        return Effects(
            tuple(results),
            tuple(arg.index for arg in arguments if arg in freed),
            tuple(arg.index for arg in arguments if arg in kept),
        )

    def _add_foreign(
        self, values: Iterable[SSAValue], sources: Sequence[SSAValue]
    ) -> None:
        """Records values that are not known allocations, and may alias `sources`."""
        for value in filter(may_refer, values):
            self.root[value] = value
            self.foreign.append(value)
            if sources:
                self._borrows[value] = sources
                self._views.append(value)

    def _add_op(self, op: Operation, index: int) -> None:
        """
        Records what an op does with buffers. `index` is its place in `flow.order`.
        """
        name = op.name
        if name in VIEWS:
            self._copies[op.results[0]] = op.operands[:1]
            if name not in MEMREF_CASTS:
                self._views.append(op.results[0])
            if isinstance(op, memref.ViewOp):
                self.shifted.append(op.source)
        elif is_allocation(op):
            self.root[op.results[0]] = op.results[0]
            self.allocations.append(op.results[0])
            if name == "memref.realloc":
                self.freed.append(op.operands[0])
        elif isinstance(op, func.CallOp):
            self._add_call(op)
        elif name == "func.call_indirect" and has_buffers(op):
            message = "cannot tell who frees the memrefs of an indirect call"
            raise BufferizationError(op, message, [(op, "use func.call")])
        elif isinstance(op, func.ReturnOp):
            self.returns.append(op)
        elif isinstance(op, arith.SelectOp) and is_buffer(op.result.type):
            self._copies[op.result] = (op.lhs, op.rhs)
        elif name == "memref.dealloc":
            self.freed.append(op.operands[0])
        elif isinstance(op, DeallocOp):
            self.freed += op.memrefs
        elif name in STORES:
            self.kept.append(op.operands[0])
        elif isinstance(op, memref.ExtractAlignedPointerAsIndexOp):
            users = (use.operation for use in op.aligned_pointer.uses)
            if not all(isinstance(user, arith.CmpiOp) for user in users):
                self.addressed.append(op.source)
                self._addresses.append(op)
        elif op not in self.flow.edges and name not in BRANCHES and name not in LOOPS:
            self._add_unknown(op, index)

    def _add_call(self, op: func.CallOp) -> None:
        effects, arguments = self._effects(op), tuple(op.operands)
        self.freed += (arguments[i] for i in effects.frees)
        self.kept += (arguments[i] for i in effects.keeps)
        pairs = zip(op.results, effects.results, strict=True)
        pairs = [(value, result) for value, result in pairs if may_refer(value)]
        # Through a ring, each result that may be shared leads to all the others.
        ring = [value for value, result in pairs if result.shared]
        neighbour = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        for value, result in pairs:
            sources = [arguments[i] for i in result.arguments]
            if value in neighbour:
                sources.append(neighbour[value])
            if not result.whole:
                self._views.append(value)
            if result.same and is_buffer(value.type):
                self._copies[value] = sources
                continue
            self.root[value] = value
            self._borrows[value] = sources
            if result.fresh and is_buffer(value.type):
                self.allocations.append(value)
            else:
                self.foreign.append(value)
            if effects.managed:
                self.freed.append(value)

    def _add_unknown(self, op: Operation, index: int) -> None:
        """Lets what an unknown op defines alias anything that the op can see."""
        flow = self.flow
        defined: list[SSAValue] = [*filter(may_refer, op.results)]
        leaves = op.next_op is None and is_terminator(op)
        seen = [*filter(may_refer, op.operands)] if defined or leaves else []
        if op in flow.open:
            for region in op.regions:
                for block in flow.blocks[region][:1]:
                    defined += filter(may_refer, block.args)
            if defined or leaves:
                seen = [*filter(may_refer, op.operands)]
                for at in range(index + 1, len(flow.order)):
                    if flow.start[flow.order[at]] > flow.end[op]:
                        break
                    seen += (
                        value
                        for value in filter(may_refer, flow.order[at].operands)
                        if not flow.encloses(op, flow.start.get(value.owner, 0))
                    )
        self._add_foreign(defined, seen)
        if leaves:
            self.lost += seen

    def _add_merges(self) -> None:
        """Records that each slot of a merge point is one of the values sent to it."""
        flow = self.flow
        for place, merge in flow.merges.items():
            if place not in flow.start:
                continue
            edges = [edge for edge in merge.edges if edge.op in flow.start]
            loop_results = merge.loop_results
            for i, slot in enumerate(merge.slots):
                if may_refer(slot):
                    self._copies[slot] = [e.operands[i] for e in edges if e.operands]
                    if loop_results:
                        self._copies[loop_results[i]] = (slot,)

    def _outlives_block(self, op: memref.ExtractAlignedPointerAsIndexOp) -> bool:
        """Whether the address may be used after the block that defines its buffer."""
        flow, root = self.flow, self.root[op.source]
        first, last = flow.defined_at(root), flow.end[block_of(root)]
        seen, waiting = set[SSAValue](), list[SSAValue](op.results)
        while waiting:
            if (address := waiting.pop()) in seen:
                continue
            seen.add(address)
            if not first <= flow.defined_at(address) <= last:
                return True
            for use in address.uses:
                user = use.operation
                if flow.start.get(user, 0) > last or (
                    user.name in STORES and not use.index
                ):
                    return True
                passed = receivers_of(Operand(user, use.index))
                if not passed and is_terminator(user):
                    return True
                if user.name not in _TAKE_ADDRESSES:
                    waiting += passed or user.results
        return False

    def _find_roots(self) -> None:
        """
        Gives each value its root.

        Values that feed each other form a group. If only one root feeds the group, it
        is the root of them all. Otherwise the values where roots meet become roots, and
        the rest of the group is split and tried again.
        """
        root, copies = self.root, self._copies

        def groups(values: Sequence[SSAValue]) -> list[list[SSAValue]]:
            among = set(values)
            found = components(values, lambda v: [s for s in copies[v] if s in among])
            return found[::-1]

        todo = groups(list(copies))
        while todo:
            group = todo.pop()
            fed = self.roots(source for value in group for source in copies[value])
            if len(fed) == 1:
                own = [value for value in group if not self._sees(value, fed[0])]
                if not own:
                    root.update(dict.fromkeys(group, fed[0]))
                    continue
            else:
                own = [v for v in group if any(s in root for s in copies[v])] or group
            root.update(zip(own, own, strict=True))
            if len(own) < len(group):
                todo += groups([value for value in group if value not in root])

    def _sees(self, value: SSAValue, other: SSAValue) -> bool:
        """Whether `value` is defined within the region that defines `other`."""
        region = block_of(other).parent
        assert region is not None
        return self.flow.encloses(region, self.flow.defined_at(value))
