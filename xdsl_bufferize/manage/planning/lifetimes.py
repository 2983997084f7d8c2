"""When each allocation's contents are live, and where it could be allocated."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects import cf, func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import block_of, visits_each_once
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS, may_be_skipped
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.manage.deallocation.plan import freed_by_hand
from xdsl_bufferize.utils.graphs import components
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, shape_of, times

_NEVER = 1 << 62
_SMALL_BYTES = 1 << 20


class _Repeat(NamedTuple):
    """A range that may run again and again, seen from values before `entry`."""

    entry: int
    first: int
    last: int


@dataclass(eq=False)
class Lifetime:
    op: memref.AllocOp | memref.AllocaOp
    first: int
    last: int
    """The first and last position at which its contents matter."""
    site: Operation
    """The last op of its block before which it could be allocated."""
    block: Block
    """The block in which its contents begin."""
    sizes: tuple[Linear, ...]
    """The forms of its dynamic sizes."""
    known_at: int
    """From this position on its sizes can be computed."""
    most_bytes: int | None
    """A bound on its size, if one is known at compile time."""
    is_small: bool
    """It is harmless to allocate it where it may never be used."""
    traceable: bool
    """All its uses are in sight."""
    hoistable: bool
    """It never survives into the next iteration of a loop around it."""
    local: bool
    """It is hoistable, and is not returned."""
    by_hand: bool
    """The program frees it."""


class Lifetimes:
    """
    The live ranges of a function's buffers, through all their aliases.

    A scope is the function's body, or a region that may run in parallel with itself.
    Two local buffers of one scope may share memory if their ranges do not meet.
    """

    def __init__(self, aliases: Aliases, stack: bool = False) -> None:
        """With `stack`, the results of `memref.alloca` are followed too."""
        self.aliases = aliases
        flow = self.flow = aliases.flow
        self.scope: dict[Block, Region] = {}
        self._repeats: dict[Block, tuple[_Repeat, ...]] = {}
        self._add_region(flow.function.body, flow.function.body, ())
        self.users: dict[SSAValue, list[Operation]] = {}
        for op in flow.order:
            if op in flow.open:
                assert op.parent is not None
                scope, repeats = self.scope[op.parent], self._repeats[op.parent]
                if op.name not in BRANCHES:
                    start = flow.start[op]
                    repeats = (*repeats, _Repeat(start, start, flow.end[op]))
                for region in op.regions:
                    serial = op.name in BRANCHES or op.name in LOOPS
                    self._add_region(region, scope if serial else region, repeats)
            for operand in op.operands:
                if operand in aliases.root and not isinstance(op, memref.DeallocOp):
                    self.users.setdefault(aliases.root[operand], []).append(op)

        self.last: dict[SSAValue, int] = {}
        """For an allocation, the last use of it or of anything that may alias it."""
        self._alias_last: dict[SSAValue, int] = {}
        self._earliest: dict[SSAValue, int] = {}
        origins = list(aliases.allocations)
        if stack:
            origins += (
                op.memref for op in flow.order if isinstance(op, memref.AllocaOp)
            )
        self._follow_aliases(origins)
        self._by_hand = freed_by_hand(aliases)
        returned = (value for op in aliases.returns for value in op.operands)
        self._returned = aliases.behind(returned)
        self._hidden = aliases.behind(aliases.kept + aliases.lost + aliases.addressed)
        self.sizes = SymbolicSizes(flow).with_assertions()
        self.buffers = [
            self._buffer(value.owner)
            for value in origins
            if isinstance(value.owner, memref.AllocOp | memref.AllocaOp)
        ]

    def hoist_point(
        self, buffer: Lifetime, fixed_size: bool = False, past_guards: bool = False
    ) -> Operation:
        """
        The op before which one allocation can serve the most iterations of loops. Only
        a small one leaves a block that may not run, or passes a check of its size,
        unless `past_guards`.
        """
        flow, best = self.flow, buffer.site
        if not buffer.hoistable or buffer.op.symbol_operands:
            return best
        known_at = 0 if fixed_size else buffer.known_at
        on_stack = isinstance(buffer.op, memref.AllocaOp)
        if not past_guards:
            known_at = max(known_at, self.asserted_at(buffer))
        op, may_leave = best, past_guards or buffer.is_small
        while (block := op.parent) is not None and (region := block.parent) is not None:
            if not may_leave and is_guard(block):
                break
            if block in flow.cycles:
                entry = flow.ops[flow.blocks[region][0]][-1]
                if known_at >= flow.start[entry]:
                    break
                best = entry
            op = region.parent
            if op is None or region is self.scope[block] or known_at >= flow.start[op]:
                break
            if isinstance(op, memref.AllocaScopeOp) and on_stack:
                break
            if op.name in LOOPS:
                best = op
        return best

    def asserted_at(self, buffer: Lifetime) -> int:
        """Before a large dynamic allocation, the last op that may check its size."""
        before = bisect_right(self._checks, self.flow.start[buffer.op])
        may_fail = buffer.sizes and not buffer.is_small
        return self._checks[before - 1] if before and may_fail else 0

    @cached_property
    def _checks(self) -> list[int]:
        return [
            at
            for op, at in self.flow.start.items()
            if type(op) is func.CallOp
            or (type(op) is cf.AssertOp and self.sizes.of(op.arg).value != 1)
        ]

    def is_carried(self, value: SSAValue) -> bool:
        """Whether a later iteration of a loop around an allocation may still see it."""
        return self._earliest[value] <= self.flow.defined_at(value)

    def is_freed_by_hand(self, value: SSAValue) -> bool:
        return value in self._by_hand

    def is_stored(self, value: SSAValue) -> bool:
        return value in self._stored

    def most_bytes(self, value: SSAValue, op: Operation) -> int | None:
        """A bound on the bytes of a memref that this op makes or uses."""
        if not is_ranked(value.type):
            return None
        bound = self.sizes.bounds(self.flow.start.get(op, 0)).bound
        axes = (axis for axis, size in enumerate(shape_of(value.type)) if size is None)
        sizes = (self.sizes.size(value, axis) for axis in axes)
        return bytes_at_most(value.type, map(bound, sizes))

    @cached_property
    def _stored(self) -> set[SSAValue]:
        return self.aliases.behind(self.aliases.kept)

    def beyond_guards(self, buffer: Lifetime) -> Operation | None:
        """Its hoist point, if guards keep it from going as far."""
        if buffer.is_small:
            return None
        point = self.hoist_point(buffer, past_guards=True)
        return None if point is self.hoist_point(buffer) else point

    def held_until(self, buffer: Lifetime, point: Operation) -> int:
        """Where the buffer can be freed, if it is allocated before `point`."""
        repeat = self._outermost(buffer.block, self.flow.start[point] - 1)
        return max(buffer.last, repeat.last) if repeat else buffer.last

    def op_at(self, block: Block, position: int) -> Operation:
        """The op of the block that is at, or around, a position within the block."""
        ops = self.flow.ops[block]
        return ops[bisect_right(ops, position, key=self.flow.start.__getitem__) - 1]

    def _add_region(
        self, region: Region, scope: Region, repeats: tuple[_Repeat, ...]
    ) -> None:
        flow = self.flow
        for block in flow.blocks[region]:
            self.scope[block], self._repeats[block] = scope, repeats
            if run := flow.cycles.get(block):
                cycle = _Repeat(
                    flow.start[block], flow.start[run[0]], flow.end[run[-1]]
                )
                self._repeats[block] = (*repeats, cycle)

    def _outermost(self, block: Block, born: int) -> _Repeat | None:
        """What repeats the block without repeating the position `born`."""
        repeats = self._repeats[block]
        index = bisect_right(repeats, born, key=lambda repeat: repeat.entry)
        return repeats[index] if index < len(repeats) else None

    def _range(self, root: SSAValue, born: int) -> tuple[int, int]:
        flow, first, last = self.flow, None, born
        for op in self.users.get(root, ()):
            assert op.parent is not None
            repeat = self._outermost(op.parent, born)
            if first is None:
                first = repeat.first if repeat else flow.start[op]
            last = max(last, repeat.last if repeat else flow.end[op])
        return max(first or born, born), last

    def _follow_aliases(self, origins: list[SSAValue]) -> None:
        flow, derived = self.flow, self.aliases.derived
        for group in components(origins, lambda r: derived.get(r, ())):
            ahead = [other for root in group for other in derived.get(root, ())]
            last = max((self.last.get(other, 0) for other in ahead), default=0)
            earliest = min(
                (
                    min(flow.defined_at(other), self._earliest.get(other, _NEVER))
                    for other in ahead
                ),
                default=_NEVER,
            )
            self._alias_last[group[0]] = last
            for root in group:
                last = max(last, self._range(root, flow.defined_at(root))[1])
            self.last.update(dict.fromkeys(group, last))
            self._earliest.update(dict.fromkeys(group, earliest))

    def _buffer(self, op: memref.AllocOp | memref.AllocaOp) -> Lifetime:
        flow, value = self.flow, op.memref
        born, users = flow.start[op], self.users.get(value, ())
        traceable, by_hand = value not in self._hidden, value in self._by_hand
        hoistable = traceable and not by_hand and self._earliest[value] > born
        home = block = block_of(value)
        site: Operation = op
        if users and not by_hand:
            if flow.encloses(home, flow.start[users[0]]):
                site = self.op_at(home, flow.start[users[0]])
            if hoistable and self._starts_afresh(value):
                born, block = flow.start[users[0]], users[0].parent or home
        first, last = self._range(value, born)
        at = flow.start[op]
        sizes = tuple(self.sizes.at(self.sizes.of(n), at) for n in op.dynamic_sizes)
        most_bytes = bytes_at_most(value.type, map(self.sizes.bounds(at).bound, sizes))
        # A buffer that only an assertion keeps small must not be allocated before it.
        unasserted = bytes_at_most(value.type, map(self.sizes.bounds(0).bound, sizes))
        is_small = unasserted is not None and unasserted <= _SMALL_BYTES
        return Lifetime(
            op,
            first,
            max(last, self._alias_last[value]),
            site,
            block,
            sizes,
            max(map(self.sizes.known_at, sizes), default=0),
            most_bytes,
            is_small,
            traceable,
            hoistable,
            hoistable and value not in self._returned,
            by_hand,
        )

    def _starts_afresh(self, value: SSAValue) -> bool:
        """Whether the first use overwrites it, and is in a block around all others."""
        flow, users = self.flow, self.users[value]
        block = users[0].parent
        assert block is not None
        return (
            block is not block_of(value)
            and self.scope[block] is self.scope[block_of(value)]
            and flow.encloses(block, flow.start[users[-1]])
            and self._earliest[value] > flow.start[users[0]]
            and overwrites(users[0], value)
        )


def bytes_at_most(type_: Attribute, bounds: Iterable[int | None]) -> int | None:
    """The bytes of a buffer whose dynamic sizes are these, if all are known."""
    total = element_bytes(element_of(type_))
    for size in (*(size for size in shape_of(type_) if size is not None), *bounds):
        total = times(total, size)
    return total


def is_guard(block: Block) -> bool:
    """Whether a large buffer of the block may be allocated only if the block runs."""
    return may_be_skipped(block) and not is_tiled_loop(block.parent_op())


def all_lifetimes(module: ModuleOp, stack: bool = False) -> list[Lifetimes]:
    """The lifetimes in each function, taking callees' bodies as they are."""
    functions = analyze_functions(CallGraph(module), lambda _: False)
    return [Lifetimes(aliases, stack) for aliases in functions]


def overwrites(op: Operation, buffer: SSAValue) -> bool:
    """Whether the op surely writes all of the buffer, and reads none of it."""
    if sum(operand is buffer for operand in op.operands) != 1:
        return False
    if isinstance(op, memref.CopyOp):
        return op.destination is buffer
    view = structured(op)
    if view is None or buffer not in view.outputs:
        return False
    index = [*view.inputs, *view.outputs].index(buffer)
    return (
        visits_each_once(view.indexing_maps[index])
        and view.body.args[index].first_use is None
        and all(use.operation.parent is not view.body for use in buffer.uses)
        and not any(inner.regions for inner in view.body.ops)
    )
