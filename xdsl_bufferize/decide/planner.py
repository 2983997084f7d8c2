"""
Makes one forward pass over a function, which decides where each tensor lives.

    %a = tensor.empty()                    // A new buffer.
    %b = linalg.fill outs(%a)              // In place: nothing reads %a later.
    %c = tensor.insert %x into %b[%i]      // A copy: %b is read below.
    return %b, %c

Each op's effects say what it reads, writes and defines. `writes.py` decides each write,
and `loops.py` and `branches.py` decide what control flow passes on.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.memrefs.memref_uses import borrowers
from xdsl_bufferize.analysis.tensors.element_sets import Box, Somewhere
from xdsl_bufferize.analysis.tensors.program import LoopRange, Node, NumberedRegion
from xdsl_bufferize.decide.branches import Branches
from xdsl_bufferize.decide.buffers import (
    AbstractBuffer,
    Branching,
    BufferPart,
    Storage,
    WriteBan,
)
from xdsl_bufferize.decide.decisions import Cause, Hints, describe
from xdsl_bufferize.decide.liveness import Reading, live_until
from xdsl_bufferize.decide.loops import Loop
from xdsl_bufferize.decide.state import Facts, State
from xdsl_bufferize.decide.writes import Writer
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Carry,
    Expose,
    Forward,
    New,
    Read,
    Return,
    Runs,
    Share,
    View,
    Write,
)
from xdsl_bufferize.ir.queries import Operand, op_name, tensor_operands

_IRREDUCIBLE = Cause("the branches form a cycle that can be entered in two places")
_OUTLIVES_ITERATION = Cause(
    "the memref may be used after this iteration, when its buffer may be written",
    "use the memref only within the iteration",
)


class Planner:
    """Visits the ops of a function in order, and records its decisions in `state`."""

    def __init__(self, facts: Facts, hints: Hints, may_ask: bool) -> None:
        self.facts = facts
        self.state = State(facts, hints, may_ask)
        self.returned: list[dict[int, Storage]] = []
        """Each return maps the numbers of its tensor operands to their storages."""
        self._incoming: dict[SSAValue, list[tuple[Storage, Operand]]] = defaultdict(
            list
        )
        self._branches: list[Branches] = []
        self._opaque: set[SSAValue] = set()
        self._irreducible = facts.program.irreducible

    def run(
        self, arguments: Mapping[SSAValue, Cause | None], skip_analysis: bool
    ) -> State:
        """
        Makes the pass. `arguments` maps those with buffers to why each is read-only.
        """
        state, program = self.state, self.facts.program
        state.skips_analysis = skip_analysis or self._irreducible
        for numbered in program.body.blocks[:1]:
            for argument in numbered.block.args:
                if argument in arguments:
                    buffer = AbstractBuffer(
                        0, argument, arguments[argument], is_argument=True
                    )
                    buffer.arguments = frozenset([argument.index])
                    state.define(argument, Storage(buffer))
        self._visit_body(program.body, None)
        return state

    def _visit_body(self, body: NumberedRegion, parent: Node | None) -> None:
        state, future = self.state, self.state.future
        exclusive = parent is not None and parent.runs is Runs.ONE_OF
        branching = Branching(parent if exclusive else None, body)
        if exclusive or body.graph:
            future.branchings.append(branching)
        if body.graph:
            self._branches.append(Branches(state, branching))
        for number, numbered in enumerate(body.blocks):
            future.now = numbered.start
            if number and not self._irreducible:
                self._branches[-1].enter(numbered)
            for argument in numbered.block.args:
                self._define_join(argument, None)
            for node in numbered.nodes:
                future.now = node.enter
                if node.effects or node.bodies or node.closes:
                    self._visit(node)
        if body.graph:
            self._branches.pop()
        if exclusive or body.graph:
            future.branchings.pop()

    def _visit(self, node: Node) -> None:
        """Decides one op's operands, then its regions, and then defines its results."""
        state, op = self.state, node.op
        if state.hints.moved:
            for number in range(len(op.operands)):
                if cause := state.hints.moved.get(Operand(op, number)):
                    state.move(Operand(op, number), cause)
        if outliving := self.facts.boundaries.outliving:
            for use in (Operand(op, number) for number in tensor_operands(op)):
                if use in outliving and self._may_be_memref(use):
                    state.move(use, outliving[use])
        written = self._decide_writes(node)
        carried = [e for e in node.effects if isinstance(e, Carry | Share)]
        loop = Loop(state, node, carried) if carried else None
        self._pass_on(node, [e for e in node.effects if isinstance(e, Forward)])
        self._visit_regions(node, written)
        if loop is not None:
            loop.take_back_edge()
            loop.close()
        self._define_results(node, written)
        for result in op.results:
            self._define_join(result, loop)

    def _may_be_memref(self, use: Operand) -> bool:
        """
        Whether the tensor may still be in its memref, and has not been copied out.
        """
        buffers = (buffer for buffer, _ in self.state.operand_storage(use).parts())
        return any(not b.allocated or b in self.state.passed_in for b in buffers)

    def _decide_writes(self, node: Node) -> dict[int, Storage]:
        """Decides the op's writes, and returns the storage of each written operand."""
        writes = [effect for effect in node.effects if isinstance(effect, Write)]
        if not writes:
            return {}
        state = self.state
        reads = [effect.operand for effect in node.effects if isinstance(effect, Read)]
        # An op that keeps its tensors is given snapshots, so it returns no view.
        reads += (
            write.source
            for write in writes
            if write.source is not None
            and node.op.operands[write.source] not in self._opaque
        )
        writer, goals = Writer(state, node, reads), self.facts.destinations.goals
        storages = {
            write.operand: writer.decide(
                write, goals.get(write.result, ()) if write.result else ()
            )
            for write in writes
        }
        for operand, storage in storages.items():
            if Operand(node.op, operand) not in state.redundant:
                state.record_write(storage.parts())
        return storages

    def _visit_regions(self, node: Node, written: Mapping[int, Storage]) -> None:
        """
        Visits an op's regions, while the op holds on to all that it reads and writes.
        """
        if not node.bodies:
            return
        state = self.state
        for operand, storage in written.items():
            held = [Reading.throughout(node)]
            state.future.occupy(storage, Operand(node.op, operand), held)
        for effect in node.effects:
            if isinstance(effect, Read):
                use = Operand(node.op, effect.operand)
                held = [Reading.throughout(node)]
                state.future.occupy(state.operand_storage(use), use, held)
        repeats = node.runs in (Runs.REPEATEDLY, Runs.IN_PARALLEL)
        if repeats:
            state.repeating.append(node)
        for body in node.bodies:
            self._visit_body(body, node)
        if repeats:
            state.repeating.pop()
        state.future.now = node.exit

    def _pass_on(self, node: Node, forwards: Sequence[Forward]) -> None:
        """
        Records the tensors that a terminator passes to results or block arguments.
        """
        state = self.state
        if not node.op.successors:
            for forward in forwards:
                use = forward.source
                self._incoming[forward.target].append((state.operand_storage(use), use))
        elif self._irreducible:
            # The block arguments are read-only, and so is all that they may be.
            for forward in forwards:
                parts = state.operand_storage(forward.source).parts()
                if any(buffer in state.passed_in for buffer, _ in parts):
                    # A loop around the branches cannot do without its buffer.
                    parts = state.move(forward.source, _IRREDUCIBLE).parts()
                ban = WriteBan(state.future.now, _IRREDUCIBLE, exposed=True)
                state.forbid_writes(parts, ban)
        elif forwards:
            self._branches[-1].leave(node, forwards)

    def _define_join(self, tensor: SSAValue, loop: Loop | None) -> None:
        """Defines a tensor that may come from several edges, if any leads to it."""
        if (incoming := self._incoming.pop(tensor, None)) is None:
            return
        state, node = self.state, self.facts.program.node
        storages = [
            loop.seen_from_outside(tensor, storage, node[use.op].enter)
            if loop
            else storage
            for storage, use in incoming
        ]
        parent = incoming[0][1] if len(incoming) == 1 and loop is None else None
        state.define(tensor, state.join(tensor, storages), parent)

    def _define_results(self, node: Node, written: Mapping[int, Storage]) -> None:
        state, op = self.state, node.op
        groups: dict[int, AbstractBuffer] = {}
        for effect in node.effects:
            match effect:
                case Write(operand, SSAValue() as result):
                    state.define(result, written[operand], Operand(op, operand))
                case View(operand, result):
                    self._define_view(Operand(op, operand), result)
                case New():
                    self._define_new(node, effect)
                case Alias(result, [operand], exact=True):
                    use = Operand(op, operand)
                    state.define(result, state.operand_storage(use), use)
                case Alias():
                    self._define_alias(node, effect, groups)
                case Expose():
                    self._expose(node, effect)
                case Return():
                    self._return(node)
                case _:
                    pass

    def _define_view(self, use: Operand, result: SSAValue) -> None:
        state, steps = self.state, self.facts.liveness.paths[use]
        storage = state.operand_storage(use).narrowed(steps)
        if any(isinstance(step, Box) and step.may_repeat for step in steps):
            cause = Cause(
                f"the stride of {describe(result)} may be 0, so its elements may all "
                "be in one place",
                "give the slice a constant stride",
                value=result,
            )
            unwritable = AbstractBuffer(state.future.now, result, cause)
            storage = state.either(
                result, [*storage.parts(), BufferPart(unwritable, ())]
            )
        state.define(result, storage, use)

    def _define_new(self, node: Node, new: New) -> None:
        buffer = AbstractBuffer(node.exit, new.result, None, new.allocated)
        if not new.writable:
            text = (
                f"a {new.result.type} would be overwritten, but it comes from "
                f"{op_name(node.op)}, whose buffer is read-only"
            )
            buffer.read_only = Cause(
                text,
                "start from a tensor that is computed, such as a linalg.fill",
                value=new.result,
            )
        self.state.define(new.result, Storage(buffer))

    def _define_alias(
        self, node: Node, alias: Alias, groups: dict[int, AbstractBuffer]
    ) -> None:
        """Defines a result that may be in an operand's buffer, or in its group's."""
        state, result = self.state, alias.result
        vague = (Somewhere(node.exit),)
        parts = [
            BufferPart(buffer, path + vague)
            for operand in alias.operands
            for buffer, path in state.operand_storage(Operand(node.op, operand)).parts()
            if not (node.opaque and buffer.read_only and buffer.origin in self._opaque)
        ]
        if alias.group is not None:
            shared = groups.setdefault(alias.group, AbstractBuffer(node.exit, result))
            if not alias.writable:
                text = f"{op_name(node.op)} may return a buffer that is read-only"
                shared.read_only, shared.allocated = Cause(text, value=result), False
                if node.opaque:
                    shared.read_only = state.foreign_buffer(result).read_only
            parts.append(BufferPart(shared, vague))
        if node.opaque:
            self._opaque.add(result)
        state.define(result, state.either(result, parts))

    def _expose(self, node: Node, expose: Expose) -> None:
        """
        Protects a buffer that becomes a memref from writes, while that may be in use.
        """
        state, use = self.state, Operand(node.op, expose.operand)
        storage = state.operand_storage(use)
        users = borrowers(expose.memref)
        if users is None and node.scope is not None:
            if any(self._may_be_reused(b, node.scope) for b, _ in storage.parts()):
                storage = state.move(use, _OUTLIVES_ITERATION)
        if users is None:
            text = f"{op_name(node.op)} has made it a memref, which may still be in use"
            cause = Cause(text, value=use.value)
            state.forbid_writes(
                storage.parts(), WriteBan(node.enter, cause, use, exposed=True)
            )
            return
        nodes = map(self.facts.program.node.get, users)
        # One position on, so that a write by the user itself conflicts too.
        readings = [
            Reading(
                max(live_until(u, node.enter)[0], u.exit + 1), u.enter, u.op, node.enter
            )
            for u in nodes
            if u is not None
        ]
        if readings:
            readings.sort(key=lambda reading: reading.until)
            state.future.occupy(storage, use, readings)

    def _may_be_reused(self, buffer: AbstractBuffer, scope: LoopRange) -> bool:
        """Whether a later iteration of a loop around the scope may write the buffer."""
        if buffer in self.state.passed_in:
            # What a borrowing argument holds on later iterations is not yet known, and
            # the init of an owning one may be from above an outer loop.
            if buffer.read_only is not None or scope.parent is not None:
                return True
        is_written = buffer.read_only is None or buffer.last_write >= 0
        return is_written and buffer.born < scope.start

    def _return(self, node: Node) -> None:
        reads = (effect.operand for effect in node.effects if isinstance(effect, Read))
        storages = {i: self.state.operand_storage(Operand(node.op, i)) for i in reads}
        self.returned.append(storages)
