"""
Finds which elements of each tensor are still to be read, and by whom.

Contents are live, not values: an overwritten destination is not read, and a view or an
update is read only as far as its own result is. In

    %u = tensor.insert_slice %s into %t[0][4][1]
    return %u

the elements of `%t` from 4 on are live, and the first four are not.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.tensors.element_sets import (
    WHOLE,
    ElementSet,
    Path,
    contains,
)
from xdsl_bufferize.analysis.tensors.program import Node, Program
from xdsl_bufferize.analysis.tensors.sizes import Sizes
from xdsl_bufferize.interfaces.effects import (
    Carry,
    Forward,
    New,
    Part,
    Read,
    Share,
    View,
    Write,
)
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.slices import Slice

_MAX_AREAS = 8


class Reading(NamedTuple):
    """One read of a tensor's contents."""

    until: int
    """The read is still to come up to this position, or a loop's end if it repeats."""
    at: int
    reader: Operation
    """The op that in the end looks at the contents, perhaps through other values."""
    defined: int
    """The position of the tensor's definition."""

    @staticmethod
    def throughout(node: Node) -> "Reading":
        """
        Returns the reading of an op that holds on to a buffer while its regions run.
        """
        return Reading(node.exit, node.enter, node.op, node.enter)


def live_until(node: Node, defined: int) -> tuple[int, int | None]:
    """
    Returns until when a use is still to come, and the start of the loop that repeats
    it.

    A use repeats in each loop that does not also hold the definition at `defined`.
    """
    until, start, scope = node.enter, None, node.scope
    while scope is not None and scope.start > defined:
        until, start, scope = scope.end, scope.start, scope.parent
    return until, start


class Liveness:
    """Collects the readings of each tensor in one backward walk over a function."""

    def __init__(self, program: Program, sizes: Sizes) -> None:
        self._program = program
        self._sizes = sizes
        self.readings: dict[SSAValue, dict[ElementSet, list[Reading]]] = {}
        self.needed: set[Operand] = set()
        """The operands whose contents matter to their op or to its results."""
        self.paths: dict[Operand, Path] = {}
        """The part of each operand that is viewed or written."""
        self.reads_outside_own_slice: dict[Operand, Operand] = {}
        """
        These reads of an `scf.forall`'s shared output may see what other iterations
        write. Each maps to the loop's init.
        """
        self.undefined = self._find_undefined()
        self._own_parts: dict[SSAValue, tuple[Operand, list[Path]]] = {}
        self._maybe_read = (
            self._find_maybe_read() if program.headers else set[SSAValue]()
        )
        for node in reversed(program.nodes):
            self._visit(node)
        for areas in self.readings.values():
            for readings in areas.values():
                readings.sort(key=lambda reading: reading.until)

    def is_read(self, tensor: SSAValue | None) -> bool:
        return tensor in self.readings

    def _find_undefined(self) -> set[SSAValue]:
        """Finds the tensors whose contents are undefined, such as `tensor.empty`."""
        sources = self._program.sources
        undefined: set[SSAValue] = set()
        undefined_edges: dict[SSAValue, int] = defaultdict(int)
        for node in self._program.nodes:
            for effect in node.effects:
                match effect:
                    case New(result, defined=False):
                        undefined.add(result)
                    case View(operand, result) if (
                        node.op.operands[operand] in undefined
                    ):
                        undefined.add(result)
                    case Forward(source, target) if source.value in undefined:
                        undefined_edges[target] += 1
                        if undefined_edges[target] == len(sources[target]):
                            undefined.add(target)
                    case _:
                        pass
        return undefined

    def _find_maybe_read(self) -> set[SSAValue]:
        """Finds the tensors of which any part may be read, also through back edges."""
        read: list[SSAValue] = []
        feeds: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for node in self._program.nodes:
            for source, target in _dependences(node):
                (read if target is None else feeds[target]).append(source)
        return reachable(read, feeds)

    def _visit(self, node: Node) -> None:
        op = node.op
        for closed in node.closes:
            if isinstance(closed, Share):
                self._close_share(node, closed)
            elif closed.argument in self._maybe_read or self.is_read(closed.result):
                self._need(node, closed.next.number, WHOLE, op)
        for effect in node.effects:
            match effect:
                case Read(operand):
                    self._need(node, operand, WHOLE, op)
                case Write():
                    self._visit_write(node, effect)
                case View(operand, result, part):
                    path = self._sizes.path(part, op.operands[operand], result)
                    self.paths[Operand(op, operand)] = path
                    for area, reader in self._demands(result):
                        self._need(node, operand, area.under(path), reader)
                case Forward(source, target) if self._program.is_back_edge(effect):
                    if target in self._maybe_read:
                        self._need(node, source.number, WHOLE, op)
                case Forward(source, target):
                    self._pass_on(node, source.number, target)
                case Carry(init, argument, _, result, may_skip=may_skip):
                    self._pass_on(node, init, argument)
                    self._pass_on(node, init, result if may_skip else None)
                case Share(init, argument, result):
                    # If the loop never runs, all of the result is the init.
                    self._pass_on(node, init, argument)
                    self._pass_on(node, init, result)
                case _:
                    pass

    def _visit_write(self, node: Node, write: Write) -> None:
        op = node.op
        source = None if write.source is None else op.operands[write.source]
        path: Path = ()
        if isinstance(write.part, Slice):
            path = self._sizes.path(write.part, op.operands[write.operand], source)
        self.paths[Operand(op, write.operand)] = path
        if write.source is not None:
            self._need(node, write.source, WHOLE, op)
        if write.reads:
            self._need(node, write.operand, WHOLE, op)
        elif write.part is not Part.ALL:
            for area, reader in self._demands(write.result):
                known = isinstance(write.part, Slice) and source is not None
                if (rest := area.without(path) if known else area) is not None:
                    self._need(node, write.operand, rest, reader)

    def _close_share(self, node: Node, share: Share) -> None:
        """
        Keeps alive the parts of a shared output that this iteration does not write.
        """
        parts = [self._sizes.path(s, share.argument, piece) for s, piece in share.parts]
        loop = node.op.parent_op()
        assert loop is not None
        self._own_parts[share.argument] = Operand(loop, share.init), parts
        rest: ElementSet | None = WHOLE
        for part in parts:
            rest = rest and rest.without(part)
        # Even if the result is unread, the rest is other iterations' and is no scratch.
        if rest is not None:
            self._add(node, share.argument, rest, node.op)

    def _demands(self, tensor: SSAValue | None) -> list[tuple[ElementSet, Operation]]:
        """Lists each area of a tensor that is read, with one op that reads it."""
        areas = self.readings.get(tensor) if tensor is not None else None
        return (
            [(a, readings[0].reader) for a, readings in areas.items()] if areas else []
        )

    def _pass_on(self, node: Node, operand: int, target: SSAValue | None) -> None:
        """Marks an operand as read if the value that it is passed to is read."""
        for _, reader in self._demands(target)[:1]:
            self._need(node, operand, WHOLE, reader)

    def _need(
        self, node: Node, operand: int, area: ElementSet, reader: Operation
    ) -> None:
        """Records that `reader` needs an area of one of the op's operands."""
        tensor = node.op.operands[operand]
        if tensor in self.undefined:
            return
        use = Operand(node.op, operand)
        self.needed.add(use)
        if own := self._own_parts.get(tensor):
            init, parts = own
            if parts and not any(contains(part, area.path) for part in parts):
                self.reads_outside_own_slice[use] = init
        self._add(node, tensor, area, reader)

    def _add(
        self, node: Node, tensor: SSAValue, area: ElementSet, reader: Operation
    ) -> None:
        defined = self._program.position.get(tensor, 0)
        until, loop_start = live_until(node, defined)
        if loop_start is not None:
            area = area.on_any_iteration(loop_start)
        areas = self.readings.setdefault(tensor, {})
        if len(areas) >= _MAX_AREAS and area not in areas:
            area = WHOLE
        areas.setdefault(area, []).append(Reading(until, node.enter, reader, defined))


def _dependences(node: Node) -> Iterator[tuple[SSAValue, SSAValue | None]]:
    """
    Yields each tensor that may be read, with the tensor on whose being read that
    depends.

    That second tensor is None if the first is read in any case.
    """
    operands = node.op.operands
    for effect in node.effects:
        match effect:
            case Read(operand):
                yield operands[operand], None
            case Write(operand, result, part, reads=reads, source=source):
                if source is not None:
                    yield operands[source], None
                if reads or (part is not Part.ALL and result is not None):
                    yield operands[operand], None if reads else result
            case View(operand, result):
                yield operands[operand], result
            case Forward(source, target):
                yield source.value, target
            case Carry(init, argument, following, result, may_skip=may_skip):
                yield operands[init], argument
                yield following.value, argument
                if result is not None:
                    yield following.value, result
                    if may_skip:
                        yield operands[init], result
            case Share(init, argument, result):
                yield operands[init], argument
                yield argument, None
            case _:
                pass
