"""
Finds when each allocation's contents are live, and where it could be allocated.

    1  %a = memref.alloc()
    2  linalg.fill outs(%a)
    3  scf.for ... {
    4    memref.load %a[%i]
    5  }

Positions number the ops in order. `%a` is live from its first use, at 2, to 5. Its last
use is at 4, but the loop repeats that use without repeating the allocation.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects import arith, cf, func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.failures import is_size_check
from xdsl_bufferize.ir.queries import block_of, visits_each_once
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS, may_be_skipped
from xdsl_bufferize.ir.tiled_loops import is_tiled_loop
from xdsl_bufferize.manage.deallocation.plan import freed_by_hand
from xdsl_bufferize.utils.graphs import components
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import element_of, is_ranked, shape_of, times

_PARTS_OF_A_CHECK = (arith.CmpiOp, arith.ConstantOp, cf.AssertOp, memref.DimOp)
_NEVER = 1 << 62
_SMALL_BYTES = 1 << 20
"""A buffer of up to this size may be allocated on a path that never uses it."""


class _Repeat(NamedTuple):
    """
    A range of positions that may run repeatedly: a loop, or a cycle of blocks.

    It repeats the uses of the values that are defined before `entry`.
    """

    entry: int
    first: int
    last: int


@dataclass(eq=False)
class Lifetime:
    """Holds what is known about one allocation."""

    op: memref.AllocOp | memref.AllocaOp
    first: int
    last: int
    """Its contents matter from the position `first` to the position `last`."""
    site: Operation
    """The last op of its block before which it could be allocated."""
    block: Block
    """The block in which its contents begin."""
    sizes: tuple[Linear, ...]
    """The forms of its dynamic sizes."""
    known_at: int
    """Its sizes can be computed from this position on."""
    max_bytes: int | None
    """A bound on its size in bytes, if one is known at compile time."""
    is_small: bool
    """Whether it is harmless to allocate it where it may never be used."""
    traceable: bool
    """
    Whether all its uses are known: it is not stored, and its address is not taken.
    """
    hoistable: bool
    """Whether it never survives into the next iteration of a loop around it."""
    local: bool
    """Whether it is hoistable and is not returned."""
    by_hand: bool
    """Whether the program itself frees it."""


class Lifetimes:
    """
    The live ranges of a function's buffers, through all their aliases.

    A scope is the function's body, or a region that may run in parallel with itself.
    Two local buffers of one scope may share memory if their ranges do not meet.
    """

    def __init__(self, aliases: Aliases, stack: bool = False) -> None:
        """If `stack` is set, the results of `memref.alloca` are followed too."""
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
        """Each allocation's last use, counting the uses of all that may alias it."""
        self._alias_last: dict[SSAValue, int] = {}
        """The last use of the values that are derived from each allocation."""
        self._earliest: dict[SSAValue, int] = {}
        """The earliest definition of a value that is derived from each allocation."""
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
            self._lifetime_of(value.owner)
            for value in origins
            if isinstance(value.owner, memref.AllocOp | memref.AllocaOp)
        ]

    def hoist_point(
        self, buffer: Lifetime, fixed_size: bool = False, past_guards: bool = False
    ) -> Operation:
        """
        Finds the op before which one allocation serves the most iterations of loops.

        Unless `past_guards` is set, only a small allocation leaves a block that may not
        run, or passes a check of its size. `fixed_size` says that the buffer is
        reserved at a bound, so that its own sizes need not be known there.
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
        """
        Returns the position of the last op that may check a large buffer's size.

        That is 0 if there is no such op, or if the buffer is small or static.
        """
        before = bisect_right(self._checks, self.flow.start[buffer.op])
        may_fail = buffer.sizes and not buffer.is_small
        return self._checks[before - 1] if before and may_fail else 0

    @cached_property
    def _checks(self) -> list[int]:
        """The positions of the ops that may stop the program: assertions and calls."""
        return [
            at
            for op, at in self.flow.start.items()
            if type(op) is func.CallOp or (type(op) is cf.AssertOp and self._guards(op))
        ]

    def _guards(self, assertion: cf.AssertOp) -> bool:
        """
        Whether a valid program may rely on this assertion to stop before an allocation.
        Only an invalid program fails a size check, and none fails a true assertion.
        """
        return not is_size_check(assertion) and self.sizes.of(assertion.arg).value != 1

    def is_carried(self, value: SSAValue) -> bool:
        """Whether a later iteration of a loop around an allocation may still see it."""
        return self._earliest[value] <= self.flow.defined_at(value)

    def is_freed_by_hand(self, value: SSAValue) -> bool:
        return value in self._by_hand

    def is_stored(self, value: SSAValue) -> bool:
        """Whether the buffer may be stored in memory, or kept by a callee."""
        return value in self._stored

    def max_bytes(self, value: SSAValue, op: Operation) -> int | None:
        """
        Returns a bound on the bytes of a memref that this op makes or uses, if any.
        """
        if not is_ranked(value.type):
            return None
        if type(op) is func.CallOp:
            # The bounds of a call's results are asserted just after it.
            while (after := op.next_op) is not None:
                op = after
                if not isinstance(op, _PARTS_OF_A_CHECK):
                    break
        bound = self.sizes.bounds(self.flow.start.get(op, 0)).bound
        axes = (axis for axis, size in enumerate(shape_of(value.type)) if size is None)
        sizes = (self.sizes.size(value, axis) for axis in axes)
        return bytes_at_most(value.type, map(bound, sizes))

    @cached_property
    def _stored(self) -> set[SSAValue]:
        return self.aliases.behind(self.aliases.kept)

    def beyond_guards(self, buffer: Lifetime) -> Operation | None:
        """Returns where the buffer would be hoisted to, if only guards prevent that."""
        if buffer.is_small:
            return None
        point = self.hoist_point(buffer, past_guards=True)
        return None if point is self.hoist_point(buffer) else point

    def held_until(self, buffer: Lifetime, point: Operation) -> int:
        """Returns where the buffer can be freed, if it is allocated before `point`."""
        repeat = self._outermost_repeat(buffer.block, self.flow.start[point] - 1)
        return max(buffer.last, repeat.last) if repeat else buffer.last

    def op_at(self, block: Block, position: int) -> Operation:
        """Returns the op of the block that is at a position, or that encloses it."""
        ops = self.flow.ops[block]
        return ops[bisect_right(ops, position, key=self.flow.start.__getitem__) - 1]

    def _add_region(
        self, region: Region, scope: Region, repeats: tuple[_Repeat, ...]
    ) -> None:
        """Records the scope of a region's blocks, and the ranges that repeat them."""
        flow = self.flow
        for block in flow.blocks[region]:
            self.scope[block], self._repeats[block] = scope, repeats
            if run := flow.cycles.get(block):
                cycle = _Repeat(
                    flow.start[block], flow.start[run[0]], flow.end[run[-1]]
                )
                self._repeats[block] = (*repeats, cycle)

    def _outermost_repeat(self, block: Block, born: int) -> _Repeat | None:
        """
        Finds the outermost loop that repeats the block, but not the position `born`.
        """
        repeats = self._repeats[block]
        index = bisect_right(repeats, born, key=lambda repeat: repeat.entry)
        return repeats[index] if index < len(repeats) else None

    def _range(self, root: SSAValue, born: int) -> tuple[int, int]:
        """
        Returns the first and last use of a root, widened to the loops that repeat them.

        A root stands for all the values that surely have its allocation, such as its
        views. `born` is the position where its contents begin.
        """
        flow, first, last = self.flow, None, born
        for op in self.users.get(root, ()):
            assert op.parent is not None
            repeat = self._outermost_repeat(op.parent, born)
            if first is None:
                first = repeat.first if repeat else flow.start[op]
            last = max(last, repeat.last if repeat else flow.end[op])
        return max(first or born, born), last

    def _follow_aliases(self, origins: list[SSAValue]) -> None:
        """
        Extends each allocation's range by the ranges of the values derived from it.

        Values that derive from each other in a cycle form one group. A group comes
        after the groups that are derived from it.
        """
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

    def _lifetime_of(self, op: memref.AllocOp | memref.AllocaOp) -> Lifetime:
        """Gathers all that is known about one allocation."""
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
        max_bytes = bytes_at_most(value.type, map(self.sizes.bounds(at).bound, sizes))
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
            max_bytes,
            is_small,
            traceable,
            hoistable,
            hoistable and value not in self._returned,
            by_hand,
        )

    def _starts_afresh(self, value: SSAValue) -> bool:
        """
        Whether the first use overwrites the buffer, in a block around all other uses.

        Its contents then never pass from one run of that block to the next.
        """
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
    """Returns a buffer's bytes, given its dynamic sizes, or None if one is unknown."""
    total = element_bytes(element_of(type_))
    for size in (*(size for size in shape_of(type_) if size is not None), *bounds):
        total = times(total, size)
    return total


def is_guard(block: Block) -> bool:
    """
    Whether the block is a *guard*: one that may not run, so that a large allocation
    must not simply be moved out of it. The body of a tiled loop does not count.
    """
    return may_be_skipped(block) and not is_tiled_loop(block.parent_op())


def all_lifetimes(module: ModuleOp, stack: bool = False) -> list[Lifetimes]:
    """Finds the lifetimes in each function, looking into the bodies of callees."""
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
