"""
Finds who owns each buffer, and where it dies.

    %a = memref.alloc()
    %r = scf.for ... iter_args(%x = %a) {
      %b = memref.alloc()
      use %x                        // %x is freed after this use.
      scf.yield %b                  // %b is handed to %x.
    }

A root is a value that stands for itself and its views. A slot is a block argument or a
result that receives a value along an edge of control flow, as `%x` does.

At any time a heap buffer has one holder: the root that allocated it, or a slot that it
was handed to. Each root needs some holders to stay alive, namely those whose buffer it
may be. A holder is freed once no live root needs it, and is handed on when it has to
leave its block first.

Sets of roots are integers, with a bit for each root.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_bufferize.analysis.memrefs.aliases import Aliases
from xdsl_bufferize.analysis.memrefs.buffer_flow import (
    Edge,
    MergePoint,
    is_terminator,
)
from xdsl_bufferize.ir.queries import block_of
from xdsl_bufferize.ir.slots import BRANCHES, LOOPS
from xdsl_bufferize.manage.deallocation.uses import RootSets, Uses
from xdsl_bufferize.utils.graphs import Demand, bits, components
from xdsl_bufferize.value_types.shaped import is_buffer

_MAX_EXACT_ROUNDS = 3
"""After this many rounds over a loop, its slots are all assumed to need the same."""


@dataclass
class Handover:
    """
    Says what becomes of the holders that end at an edge. Slots are given by number.
    """

    exact: dict[int, SSAValue] = field(default_factory=dict[int, SSAValue])
    """Each of these slots surely receives the buffer of this holder."""
    compared: list[tuple[SSAValue, list[int]]] = field(
        default_factory=list[tuple[SSAValue, list[int]]]
    )
    """A holder goes to the first of these slots with its address, or is freed."""
    freed: list[SSAValue] = field(default_factory=list[SSAValue])
    """No slot can receive the buffers of these holders, so they are freed."""
    stranded: list[SSAValue] = field(default_factory=list[SSAValue])
    """
    These holders live on in a tensor or an unknown op, where nobody can free them.
    """
    shares: dict[int, set[int]] = field(default_factory=dict[int, set[int]])
    """Each slot's buffer may come to be held by these other slots."""


class Ownership:
    """Follows the buffers that start in `owned`, as they change hands and die."""

    def __init__(
        self,
        aliases: Aliases,
        owned: Sequence[SSAValue],
        shared: dict[SSAValue, list[SSAValue]],
    ) -> None:
        """
        `shared` maps a call's result to the other results that may own its buffer.
        """
        self.aliases = aliases
        self.flow = aliases.flow
        self.holders: set[SSAValue] = set(owned)
        self.freed_after: dict[Operation, list[SSAValue]] = {}
        self.freed_on_entry: dict[Block, list[SSAValue]] = {}
        self.handovers: dict[Edge | Operation, Handover] = {}
        """The handover at each edge, and at each terminator that has no edges."""
        self.choices: dict[arith.SelectOp, tuple[SSAValue, SSAValue]] = {}
        """The selects that take over one holder and free the other."""
        self._shared = shared
        self._sets = RootSets()
        self._needs: dict[SSAValue, int] = {}
        """Each root needs this set of holders to stay alive."""
        self._borrowers = 0
        """This is the set of roots that need other holders than themselves."""
        self._grown: set[MergePoint] = set()
        """The slots of these merge points have gained needs since their last visit."""
        self._viewed_arenas = self._holder_bits(aliases.roots(aliases.shifted))
        """
        These holders move only if they must, since their views have other addresses.
        """
        self._allocating = self._find_allocating(owned)

        sources = aliases.sources
        groups = components(sources, lambda root: sources.get(root, ()))
        self._cycle = {root: i for i, group in enumerate(groups) for root in group}

        may_hold = aliases.ahead(owned)
        for merge in self.flow.merges.values():
            self.holders.update(
                slot
                for slot in (*merge.slots, *merge.loop_results)
                if slot in may_hold and is_buffer(slot.type)
            )
        self._uses = Uses(aliases, self._sets)
        self._visit_region(self.flow.function.body, 0)

    def _needed_by(self, roots: Sequence[SSAValue]) -> int:
        """Returns the set of holders that any of these roots needs."""
        mask = 0
        for root in roots:
            mask |= self._needs.get(root, 0)
        return mask

    def _add_needs(self, root: SSAValue, mask: int) -> bool:
        """
        Records that the root needs these holders too, and returns whether any is new.
        """
        own = self._sets.bit(root) if root in self.holders else 0
        known = self._needs.get(root, 0) | own
        if added := mask & ~known:
            self._borrowers |= self._sets.bit(root)
        self._needs[root] = known | mask
        return bool(added)

    def _find_allocating(self, owned: Sequence[SSAValue]) -> set[Operation]:
        """Finds the ops inside which a buffer is allocated and then passed on."""
        found: set[Operation] = set()
        for root in owned:
            if root in self.aliases.derived:
                op = block_of(root).parent_op()
                while op is not None and op not in found:
                    found.add(op)
                    op = op.parent_op()
        return found

    def _needed_by_live(self, live: int) -> int:
        """Returns a set of live roots, together with the holders that they need."""
        return live | self._needed_by(self._sets.members(live & self._borrowers))

    def _visit_region(self, region: Region, held: int) -> None:
        """Visits a region's blocks. `held` is the set of holders that enter it."""
        blocks = self.flow.blocks[region]
        entering = dict.fromkeys(blocks[:1], held)
        for block in blocks:
            run = self.flow.cycles.get(block)
            if run is None:
                self._visit_block(block, entering)
            elif block is run[0]:
                self._visit_loop(run, entering)

    def _visit_loop(self, blocks: Sequence[Block], entering: dict[Block, int]) -> None:
        """Visits the blocks of a loop until the needs of their slots stop growing."""
        merges = [self.flow.merges[block] for block in blocks]
        rounds = 0
        while not rounds or not self._grown.isdisjoint(merges):
            for block, merge in zip(blocks, merges, strict=True):
                if rounds >= _MAX_EXACT_ROUNDS and merge in self._grown:
                    self._widen(merge)
                self._grown.discard(merge)
                self._visit_block(block, entering)
            rounds += 1

    def _widen(self, merge: MergePoint) -> None:
        """Makes the slots need all that any of them borrows, so that the rounds end."""
        slots = [slot for slot in merge.slots if slot in self._needs]
        own, borrowed = 0, 0
        for slot in slots:
            own |= self._sets.bit(slot) if slot in self.holders else 0
            borrowed |= self._needs[slot] & ~self._sets.bit(slot)
        for slot in slots:
            self._add_needs(slot, borrowed | own if borrowed & own else borrowed)

    def _visit_block(self, block: Block, entering: dict[Block, int]) -> None:
        """
        Walks a block, and frees each holder after the last op that needs it.

        `entering` has the set of holders that enter each block. `demand` knows until
        which op each holder is needed, and `dying` has the holders to look at after
        each op.
        """
        ops, last, needs = self.flow.ops[block], self._uses.last[block], self._needs
        live_in, live_out = self._uses.live.get(block, (0, 0))
        held = entering.get(block, 0)
        demand = Demand(len(ops))
        demand.add(len(ops) + 1, held & self._needed_by_live(live_in & live_out))
        dying: dict[int, int] = {}

        def define(root: SSAValue, index: int) -> None:
            """
            Records how long the root needs its holders. The block's entry is op 0.
            """
            until = max(last.get(root, -1) + 1, index)
            if live_out and live_out & self._sets.bit(root):
                until = len(ops) + 1
            if mask := needs.get(root, 0) & held:
                demand.add(until, mask)
                dying[until] = dying.get(until, 0) | mask

        if held:
            for root in last:
                if block_of(root) is not block:
                    define(root, 0)
        if block.args and block not in self.flow.merges:
            self._borrow(block.args)
        held |= self._holder_bits(block.args)
        for arg in block.args:
            define(arg, 0)
        unneeded = held & ~demand.after(0)
        self.freed_on_entry[block] = self._sets.members(unneeded)
        held ^= unneeded

        for index, op in enumerate(ops, 1):
            if index == len(ops) and is_terminator(op):
                self._visit_terminator(op, held, entering)
                break
            if op.results or op.regions:
                held ^= self._visit_op(op, held, demand, index)
                held |= self._holder_bits(op.results)
                for result in op.results:
                    if result in needs:
                        define(result, index)
            if unneeded := dying.get(index, 0) & held:
                unneeded &= ~demand.after(index)
                held ^= unneeded
            self.freed_after[op] = self._sets.members(unneeded)

    def _holder_bits(self, values: Sequence[SSAValue]) -> int:
        """Returns the set of those values that are holders."""
        mask = 0
        for value in values:
            if value in self.holders:
                mask |= self._sets.bit(value)
        return mask

    def _borrow(self, values: Sequence[SSAValue]) -> None:
        """Records that each value needs the holders of all buffers that it may be."""
        for value in values:
            if self.aliases.root.get(value) is value:
                sources = self.aliases.sources.get(value, ())
                # Among the results of one call, `shared` knows better.
                older = [other for other in sources if other.owner is not value.owner]
                mask = self._needed_by(older)
                self._add_needs(
                    value, mask | self._holder_bits(self._shared.get(value, ()))
                )

    def _visit_op(self, op: Operation, held: int, demand: Demand, index: int) -> int:
        """Visits an op and its regions, and returns the holders that it takes over."""
        held &= ~self._viewed_arenas
        if op in self._uses.captured and op.name in LOOPS:
            return self._enter_loop(op, held & ~demand.after(index))
        if op in self._uses.captured and op.name in BRANCHES:
            taken = 0
            if any(result in self.holders for result in op.results):
                taken = held & ~demand.after(index)
            for region in op.regions:
                self._visit_region(region, taken)
            return taken
        if isinstance(op, arith.SelectOp) and op.result in self.aliases.sources:
            return self._visit_select(op, held & ~demand.after(index))
        if op in self._uses.captured:
            for region in op.regions:
                self._visit_region(region, 0)
        self._borrow(op.results)
        return 0

    def _visit_select(self, op: arith.SelectOp, dead: int) -> int:
        """
        Lets a select take over both operands if they are `dead` after it.

        Returns the holders that it takes over.
        """
        sources = self.aliases.sources[op.result]
        both = self._holder_bits(sources)
        needed = [self._needs.get(source, 0) for source in sources]
        if (both & dead).bit_count() == 2 and not needed[0] & needed[1] & both:
            self.choices[op] = sources[0], sources[1]
            self.holders.add(op.result)
            self._add_needs(op.result, (needed[0] | needed[1]) & ~both)
            return both
        self.choices.pop(op, None)
        self._add_needs(op.result, self._needed_by(sources))
        return 0

    def _enter_loop(self, op: Operation, dead: int) -> int:
        """
        Visits a loop, and returns the holders of inits that it takes over.

        It can take those that are `dead` after it, and that its body does not use.
        """
        (edge,) = self.flow.edges[op]
        dead &= ~self._needed_by(self._uses.captured[op])
        inits: list[SSAValue] = []
        for slot, init in zip(edge.target.slots, edge.operands, strict=True):
            root = self.aliases.root.get(init, init)
            if is_buffer(slot.type) and self.aliases.root[slot] is slot:
                inits.append(root)
            else:
                dead &= ~self._needs.get(root, 0)
        taken = dead & self._holder_bits(inits)
        # Buffers that only rotate need no flags if they all stay outside.
        if op not in self._allocating and taken.bit_count() < len(inits):
            taken = 0
        self._follow_edge(edge, taken)
        self._anticipate(edge.target)
        self._visit_loop([region.block for region in op.regions], {})
        merge = self.flow.merges[op.regions[-1].block]
        results = dict(zip(merge.slots, merge.loop_results, strict=True))
        inside = self._holder_bits(merge.slots)
        for slot, result in results.items():
            if self.aliases.root.get(result) is result:
                mask = self._needs.get(slot, 0)
                others = [results[other] for other in self._sets.members(mask & inside)]
                self._add_needs(result, mask & ~inside | self._holder_bits(others))
        return taken

    def _anticipate(self, head: MergePoint) -> None:
        """
        Gives slots that feed each other the same needs at once, which saves rounds.
        """
        slots = [slot for slot in head.slots if slot in self._cycle]
        outside = ~self._holder_bits(head.slots)
        borrowed: dict[int, int] = {}
        for slot in slots:
            cycle = self._cycle[slot]
            borrowed[cycle] = borrowed.get(cycle, 0) | self._needs[slot] & outside
        for slot in slots:
            self._add_needs(slot, borrowed[self._cycle[slot]])

    def _visit_terminator(
        self, op: Operation, held: int, entering: dict[Block, int]
    ) -> None:
        """Hands over the holders that are left at the end of a block."""
        if isinstance(op, func.ReturnOp):
            operands = tuple(op.operands)
            can_own = [is_buffer(operand.type) for operand in operands]
            self.handovers[op] = self._hand_over(operands, can_own, held)
        elif op not in self.flow.edges:
            seen = [*op.operands, *self._uses.captured.get(op, ())]
            self._visit_op(op, 0, Demand(0), 0)
            self.handovers[op] = self._hand_over(seen, [False] * len(seen), held)
        for edge in self.flow.edges.get(op, ()):
            staying = 0
            if edge.successor is not None:
                target = op.successors[edge.successor]
                staying = held & self._needed_by_live(self._uses.live[target][0])
                entering[target] = staying
            self._follow_edge(edge, held ^ staying)

    def _follow_edge(self, edge: Edge, leaving: int) -> None:
        """
        Hands the `leaving` holders to an edge's slots, and updates what those need.
        """
        slots, root = edge.target.slots, self.aliases.root
        can_own = [slot in self.holders for slot in slots]
        # An operand that reaches a slot with an older root is covered by that root.
        operands = [
            operand if root.get(slot) is slot else None
            for slot, operand in zip(slots, edge.operands, strict=False)
        ]
        handover = self.handovers[edge] = self._hand_over(operands, can_own, leaving)
        masks = [
            (slot, self._needs.get(root.get(operand, operand), 0) & ~leaving, i)
            for i, (slot, operand) in enumerate(zip(slots, operands, strict=False))
            if operand is not None
        ]
        for slot, mask, i in masks:
            others = [slots[other] for other in handover.shares.get(i, ())]
            if self._add_needs(slot, mask | self._holder_bits(others)):
                self._grown.add(edge.target)

    def _hand_over(
        self, operands: Sequence[SSAValue | None], can_own: Sequence[bool], leaving: int
    ) -> Handover:
        """
        Sorts the `leaving` holders by what becomes of them.

        `can_own` says for each operand whether its receiver can own a buffer.
        """
        handover = Handover()
        roots = [self.aliases.root.get(value) if value else None for value in operands]
        masks = [self._needs.get(root, 0) & leaving if root else 0 for root in roots]
        for mask, can_hold in zip(masks, can_own, strict=False):
            if not can_hold:
                handover.stranded += self._sets.members(leaving & mask)
                leaving &= ~mask
        takers: dict[int, list[int]] = {}
        for i, mask in enumerate(masks):
            for number in bits(mask & leaving):
                takers.setdefault(number, []).append(i)
        for number in bits(leaving):
            holder, slots = self._sets.roots[number], takers.get(number, [])
            exact = next((i for i in slots if roots[i] is holder), None)
            if exact is not None:
                handover.exact[exact] = holder
            elif slots:
                handover.compared.append((holder, slots))
            else:
                handover.freed.append(holder)
            for at, i in enumerate(slots):
                # The buffer goes to its exact slot, or else to the first that has it.
                others = slots[:at] if exact is None else {exact} - {i}
                if others:
                    handover.shares.setdefault(i, set()).update(others)
        return handover
