"""
Decides which ops are fused into which.

    %a = linalg.exp ins(%x)
    %b = linalg.add ins(%a, %y)
    return %b

The walk goes backward, so all readers of a tensor are known when its op is reached.
Here the `return` needs `%b` in memory, so the addition stays, and notes that it reads
`%a` element by element. Nothing else needs `%a`, so `exp` is fused into the addition,
which now reads `%x`. An op is fused into all of its readers or into none.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interfaces.effects import Carry, Share, Write
from xdsl_bufferize.ir.queries import (
    Operand,
    block_of,
    defining_op,
    op_name,
    reverse_postorder,
    tensor_operands,
)
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.slots import LOOPS
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.prepare.destinations.open_goals import is_free
from xdsl_bufferize.prepare.footprints import is_always_there, nominal_bytes
from xdsl_bufferize.prepare.fusion.fused_ops import (
    Access,
    Evaluation,
    FusedOp,
    Scope,
    Selection,
    loop_point,
)
from xdsl_bufferize.prepare.fusion.loops import (
    FusedLoops,
    Point,
    is_plain_view,
)
from xdsl_bufferize.prepare.fusion.narrow_factors import may_absorb
from xdsl_bufferize.prepare.fusion.origins import Origins, Sources
from xdsl_bufferize.prepare.fusion.recipes import (
    Assembly,
    Nest,
    Recipe,
    Uniform,
    assembly_of,
    nest_of,
    uniform_of,
)
from xdsl_bufferize.prepare.fusion.speed import SpeedRules
from xdsl_bufferize.prepare.memory_profile import MemoryGraph
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.value_types.shaped import NO_SPACE, is_tensor, shape_of

_MAX_VIEWS = 8
"""An element is followed through at most this many slices and reshapes in a row."""
_MAX_REARRANGEMENTS = 8
"""
At most this many copies, transposes and broadcasts in a row are folded into a reader.
Each link of a chain may have readers, and they would all hold the whole chain.
"""
_MAX_FUSED_OPS = 256
"""Nothing more is fused into an op whose body has grown to this many ops."""
_MAX_REPEATS = 4
"""A cheap element may be computed this many times, on average."""
_TOLERANCE = 1 / 8
"""An excess of up to this fraction, in bytes or in work, is ignored."""
_NOT_ASSEMBLED: dict[type[Operation], str] = {
    tensor.PadOp: "it is `nofold`, or its border is dynamic or not one value",
    tensor.ConcatOp: "it has too many parts, or their types differ",
}


class Fused(Flag):
    """The kinds of op that are computed where they are read."""

    REARRANGEMENTS = auto()
    ARITHMETIC = auto()
    ASSEMBLIES = auto()


class _Reading(NamedTuple):
    access: Access
    """An access that reads a tensor, directly or through slices and reshapes."""
    views: tuple[Operation, ...] = ()
    """The views between the tensor and the access, starting at the access."""


@dataclass
class _Uses:
    """The ways in which the ops after a tensor use it."""

    readings: list[_Reading] = field(default_factory=list[_Reading])
    shapes: list[Operand] = field(default_factory=list[Operand])
    """Any tensor of the same sizes would do for these uses."""
    whole: Operation | None = None
    """An op that needs the tensor in memory."""


class _Site(NamedTuple):
    """A place where an op's element would be computed."""

    fused_op: FusedOp
    scope: Scope
    point: Point


class FusionRefusedError(Exception):
    """Carries the reason why an op is not fused, and the reader that causes it."""

    def __init__(self, cause: str, reader: Operation | None = None) -> None:
        self.cause, self.reader = cause, reader


def _in_order(op: Operation) -> Iterator[Operation]:
    """Yields the ops inside `op`, each before its users, but skips linalg bodies."""
    for region in op.regions:
        for block in dict.fromkeys([*reverse_postorder(region), *region.blocks]):
            for inner in block.ops:
                yield inner
                if inner.regions and structured(inner) is None:
                    yield from _in_order(inner)


class FusionPlan:
    """Holds the decisions for all ops under `root`. Making it changes no IR."""

    def __init__(self, root: Operation, motion: Motion, kinds: Fused) -> None:
        self._motion, self._kinds = motion, kinds
        self.ops = list(_in_order(root))
        self.fused_ops: dict[Operation, FusedOp] = {}
        self.gone: set[Operation] = set()
        """These ops are fused away or unused, so nothing will use their results."""
        self.same_shape: dict[SSAValue, SSAValue] = {}
        """Maps each result that is fused away to a tensor that has its sizes."""
        self.shape_uses: list[Operand] = []
        """These uses need only a tensor's sizes, and not its elements."""
        self.reasons: dict[Operation, Reason] = {}
        """Says for each op that keeps a temporary why it was not fused."""
        self._uses = defaultdict[SSAValue, _Uses](_Uses)
        self._origins, self._spaces = Origins(self.ops), MemorySpaces(root)
        self._speed = SpeedRules()
        self._last_read: dict[SSAValue, int] = {}
        self._next_write: dict[SSAValue, int] = {}
        self._position = self._next_fence = len(self.ops)
        self._bytes_made = [0]
        """Entry `n` has the bytes of the tensors that the last `n` ops make."""
        for op in reversed(self.ops):
            self._position -= 1
            self._visit(op)

    def _bytes_made_from(self, position: int) -> int:
        """Sums the new tensors from a position on, whose ops must have been visited."""
        count, totals = len(self.ops) - position, self._bytes_made
        while len(totals) <= count:
            op = self.ops[-len(totals)]
            made: Iterable[SSAValue] = ()
            # A fill is not counted, since the op that writes over it is.
            if op.results and op not in self.gone and not self._origins.is_uniform(op):
                made = MemoryGraph([op]).tasks[0].makes
            totals.append(totals[-1] + sum(map(nominal_bytes, made)))
        return totals[count]

    def _note_read(self, value: SSAValue, position: int) -> None:
        """Records that a tensor's memory is needed up to this position."""
        base = self._origins.base(value)
        self._last_read[base] = max(position, self._last_read.get(base, 0))

    def _note_access(self, access: Access) -> None:
        """Records an access as a reader of its tensor."""
        self._uses[access.value].readings.append(_Reading(access))
        self._note_read(access.value, access.fused_op.position)

    def _need_whole(self, value: SSAValue, user: Operation, position: int) -> None:
        """Records that `user` needs the tensor in memory."""
        self._uses[value].whole = user
        self._note_read(value, position)

    def _visit(self, op: Operation) -> None:
        """Fuses the op into its readers if it can, and else records what it uses."""
        # What the program has put in a memory space stays as it is.
        is_placed = any(
            self._spaces[v] != NO_SPACE for v in (*op.operands, *op.results)
        )
        if op.results and all(map(is_tensor, op.result_types)) and not is_placed:
            used = {result.index for result in op.results if result in self._uses}
            is_movable = self._motion.is_movable(op)
            if is_movable and not used and op.next_op is not None:
                self.gone.add(op)
                return
            if is_plain_view(op) and self._read_through_view(op):
                return
            nest = nest_of(op, used if is_movable else {*range(len(op.results))})
            if recipe := nest or uniform_of(op) or assembly_of(op):
                if self._try_to_fuse(op, recipe, is_movable):
                    return
            elif type(op) in _NOT_ASSEMBLED:
                self._note_refusal(op, op, FusionRefusedError(_NOT_ASSEMBLED[type(op)]))
            if nest is not None:
                self._start_fused_op(nest)
        if op not in self.fused_ops:
            self._note_other(op)
        self._note_writes(op)

    def _read_through_view(self, view: Operation) -> bool:
        """Hands a view's readers on to its source, and returns whether it could."""
        uses = self._uses[view.results[0]]
        if uses.whole or uses.shapes:
            return False
        if any(len(reading.views) >= _MAX_VIEWS for reading in uses.readings):
            return False
        self._uses[view.operands[0]].readings += (
            _Reading(access, (*views, view)) for access, views in uses.readings
        )
        self.gone.add(view)
        return True

    def _start_fused_op(self, nest: Nest) -> None:
        """Records an op that stays, and into which earlier ops may be fused."""
        op, first = nest.op, len(nest.view.inputs)
        fused_op = self.fused_ops[op] = FusedOp(nest, self._position)
        for access in fused_op.root.elements.values():
            self._note_access(access)
        for value in nest.captured:
            self._need_whole(value, op, self._position)
        for index in tensor_operands(op):
            if index >= first and (index in nest.operands or not nest.is_pointwise):
                self._need_whole(op.operands[index], op, self._position)
            elif index not in nest.operands:
                self._use_shape(Operand(op, index))

    def _use_shape(self, use: Operand) -> None:
        """Records a use that needs only the tensor's sizes."""
        if self._motion.is_movable(use.op):
            self._uses[use.value].shapes.append(use)
            self.shape_uses.append(use)
        else:
            self._need_whole(use.value, use.op, self._position)

    def _note_other(self, op: Operation) -> None:
        """Records the uses of an op into which nothing can be fused."""
        if type(op) is tensor.DimOp:
            self._use_shape(Operand(op, 0))
            return
        for inner in op.walk() if op.regions and structured(op) else (op,):
            for index in tensor_operands(inner):
                self._need_whole(inner.operands[index], op, self._position)

    def _note_writes(self, op: Operation) -> None:
        """
        Records the tensors that the op may overwrite, past which no read may move.
        """
        if self._motion.is_fence(op):
            self._next_fence = self._position
        model = model_of(op) if tensor_operands(op) else None
        for effect in model.effects(op) if model else ():
            match effect:
                case Write() if is_free(effect):
                    pass
                case Write(operand) | Carry(operand) | Share(operand):
                    base = self._origins.base(op.operands[operand])
                    self._next_write[base] = self._position
                case _:
                    pass

    def _try_to_fuse(self, op: Operation, recipe: Recipe, is_movable: bool) -> bool:
        """Fuses the op into its readers, and returns whether it is no longer needed."""
        uses = [self._uses.get(result) or _Uses() for result in op.results]
        whole = next((each.whole for each in uses if each.whole), None)
        if not isinstance(recipe, Nest):
            whole = whole or next((u.op for each in uses for u in each.shapes), None)
        is_uniform = self._origins.is_uniform(op)
        try:
            if isinstance(recipe, Nest) and recipe.reduces:
                raise FusionRefusedError("it is the result of a reduction")
            if isinstance(recipe, Nest) and not recipe.is_pointwise:
                raise FusionRefusedError(
                    "its op does not write each element exactly once"
                )
            if not is_movable:
                raise FusionRefusedError("the op has side effects")
            # A uniform tensor is worth folding into its readers even if it has to stay.
            if whole is None or is_uniform:
                self._fuse(op, recipe, uses)
            if whole is not None:
                raise FusionRefusedError(f"{op_name(whole)} needs it in memory", whole)
        except FusionRefusedError as refusal:
            holder = recipe.first if isinstance(recipe, Assembly) else None
            self._note_refusal(op, holder or op, refusal)
            return False
        self.gone.add(op)
        for result, each in zip(op.results, uses, strict=True):
            if isinstance(recipe, Nest):
                destination = recipe.view.outputs[result.index]
                self.same_shape[result] = destination
                if each.shapes:
                    self._uses[destination].shapes += each.shapes
        return True

    def _note_refusal(
        self, op: Operation, holder: Operation, refusal: FusionRefusedError
    ) -> None:
        """
        Records why `op` is not fused, on the op `holder` that asks for its buffer.
        """
        cause = f"fusion keeps the result of {op_name(op)}: {refusal.cause}"
        reader = refusal.reader or self._first_reader(op)
        read = UNKNOWN_LOC if reader is None else reader.location
        self.reasons[holder] = Reason(cause, "", op.location, read)

    def _first_reader(self, op: Operation) -> Operation | None:
        """Returns the first op that stays and reads a result of `op`, if any."""
        for uses in filter(None, map(self._uses.get, op.results)):
            if uses.readings:
                # The ops are visited backward.
                return uses.readings[-1].access.fused_op.nest.op
            if uses.whole is not None:
                return uses.whole
        return None

    def _fuse(self, op: Operation, recipe: Recipe, uses: Sequence[_Uses]) -> None:
        """
        Makes each reader compute the op's elements itself.

        If any rule objects, this raises `FusionRefusedError` before it changes
        anything.
        """
        readings = [(n, reading) for n, u in enumerate(uses) for reading in u.readings]
        if not readings:
            return
        kind = _kind_of(recipe)
        if kind not in self._kinds:
            raise FusionRefusedError("this pass does not fuse ops of its kind")
        sources = self._origins.sources(_read_by(recipe))
        fused_ops = list(
            dict.fromkeys(reading.access.fused_op for _, reading in readings)
        )
        for fused_op in fused_ops:
            self._check_reader(op, recipe, sources, fused_op)
        depth = max(reading.access.rearrangements for _, reading in readings)
        if kind is Fused.REARRANGEMENTS and sources and depth >= _MAX_REARRANGEMENTS:
            raise FusionRefusedError(
                f"over {_MAX_REARRANGEMENTS} copies, transposes or broadcasts follow it"
            )
        size = sum(nominal_bytes(r) for r in op.results if r in self._uses)
        # Splitting its loops makes a contraction slower, which is only worth it if
        # memory is saved.
        shrinks = (
            sum(nominal_bytes(s) for s in sources if not is_always_there(s)) < size
        )
        loops = {fused_op: fused_op.loops.copy() for fused_op in fused_ops}
        # A destination that stands for a memref must keep its shape.
        splittable = {
            fused_op
            for fused_op in fused_ops
            if (shrinks or not fused_op.nest.contraction)
            and not self._motion.is_fence(fused_op.nest.op)
        }
        sites = _sites(recipe, readings, loops, splittable)
        is_repeated = kind is not Fused.REARRANGEMENTS and self._check_repeated_work(
            op, recipe, sites
        )
        for fused_op, scope, point in sites:
            if cause := self._speed.why_slower(recipe, fused_op, scope, point):
                raise FusionRefusedError(cause, fused_op.nest.op)
        if kind is Fused.REARRANGEMENTS and size in map(
            nominal_bytes, _read_by(recipe)
        ):
            _check_loop_buffers(sources, fused_ops)
        self._check_memory(op, sources, fused_ops, size, is_repeated)
        # No rule objects, so the fusion is recorded from here on.
        for fused_op in fused_ops:
            fused_op.loops, fused_op.has_changed = loops[fused_op], True
            if isinstance(recipe, Nest):
                self._speed.note_fused(recipe, fused_op)
        for site, accesses in sites.items():
            source = self._instantiate(recipe, site)
            for result, access in accesses:
                access.source, access.result = source, result
            if kind is Fused.REARRANGEMENTS and isinstance(source, Evaluation):
                for access in source.elements.values():
                    access.rearrangements = depth + 1

    def _instantiate(
        self, recipe: Recipe, site: _Site
    ) -> Uniform | Evaluation | Selection:
        """
        Adds the computation of one element to a fused op, and records what it reads.
        """
        fused_op, scope, point = site
        if isinstance(recipe, Uniform):
            return recipe
        if isinstance(recipe, Assembly):
            selection = fused_op.select(recipe, point, scope)
            for _, access in selection.branches:
                self._note_access(access)
            return selection
        evaluation = fused_op.evaluate(recipe, point, scope, recipe.operands)
        for access in evaluation.elements.values():
            self._note_access(access)
        for value in recipe.captured:
            self._need_whole(value, recipe.op, fused_op.position)
        return evaluation

    def _check_reader(
        self, op: Operation, recipe: Recipe, sources: Sources, fused_op: FusedOp
    ) -> None:
        """Refuses a reader that cannot take the op, or would see changed operands."""
        reader, position = fused_op.nest.op, fused_op.position
        if _kind_of(recipe) is not Fused.REARRANGEMENTS:
            product = fused_op.nest.contraction
            if product and not (
                isinstance(recipe, Nest) and may_absorb(product, recipe)
            ):
                raise FusionRefusedError(
                    f"{reader.name} reads it, and has to stay a plain product", reader
                )
            if reader.parent is not op.parent:
                raise FusionRefusedError("it is read in another block", reader)
            if fused_op.size > _MAX_FUSED_OPS:
                raise FusionRefusedError(
                    f"its reader has over {_MAX_FUSED_OPS} ops", reader
                )
        # A reader in another block may run again after the ops that follow it.
        end = position if reader.parent is op.parent else len(self.ops) - 1
        for source in (each for path in sources.values() for each in path):
            if type(source.owner) is not arith.ConstantOp:
                if self._next_fence <= end:
                    raise FusionRefusedError(
                        "memory may change before it is read", reader
                    )
                if self._next_write.get(source, end + 1) <= end:
                    raise FusionRefusedError(
                        "an operand is overwritten before it is read", reader
                    )

    def _check_repeated_work(
        self,
        op: Operation,
        recipe: Recipe,
        sites: dict[_Site, list[tuple[int, Access]]],
    ) -> bool:
        """
        Refuses a fusion that repeats too much work.

        Returns whether some elements would still be computed more than once.
        """
        reader = next(iter(sites)).fused_op.nest.op
        count = guessed_iterations(shape_of(op.results[0].type))
        repeats = sum(site.scope.runs for site in sites) / count
        if isinstance(recipe, Assembly):
            if any(len(index.terms) > 1 for site in sites for index in site.point):
                raise FusionRefusedError(
                    "it is read through a window or a reshape", reader
                )
            if all(_is_computed_for(piece.value) for piece in recipe.pieces):
                raise FusionRefusedError(
                    "its parts are computed in their places, with no copy"
                )
            if repeats > 2 * _MAX_REPEATS + 1:
                raise FusionRefusedError(
                    f"each element is read {repeats:.0f} times", reader
                )
            return False
        assert isinstance(recipe, Nest)
        # A product's kernel widens each element only once for many terms.
        is_widening = all(site.fused_op.nest.contraction for site in sites)
        if repeats <= 1 + _TOLERANCE or is_widening:
            return False
        # In a chain of stencils, the repeats would multiply with each link.
        is_stencil = len({site.fused_op for site in sites}) < len(sites)
        has_fusible_operand = any(
            map(_could_fuse, self._origins.sources(_read_by(recipe)))
        )
        if (
            not recipe.is_cheap
            or repeats > _MAX_REPEATS
            or (is_stencil and has_fusible_operand)
        ):
            raise FusionRefusedError(
                f"each element would be computed {repeats:.2g} times", reader
            )
        return True

    def _check_memory(
        self,
        op: Operation,
        sources: Sources,
        fused_ops: Sequence[FusedOp],
        size: int,
        is_repeated: bool,
    ) -> None:
        """
        Refuses a fusion that would raise the memory in use.

        The operands have to live until the last reader, in place of the result of
        `size` bytes. Larger operands do harm only if other tensors are made meanwhile.
        """
        last = max(fused_ops, key=lambda fused_op: fused_op.position)
        kept = sum(
            nominal_bytes(source)
            for source, path in sources.items()
            if all(self._last_read.get(each, 0) < last.position for each in path)
            and block_of(source) is op.parent
            and not is_always_there(source)
        )
        if is_repeated and kept >= size:
            raise FusionRefusedError(
                "computing it more than once would save no memory", last.nest.op
            )
        if kept <= size * (1 + _TOLERANCE):
            return
        after_op = self._bytes_made_from(self._position + 1)
        made_between = after_op - self._bytes_made_from(last.position)
        if made_between > size * _TOLERANCE:
            raise FusionRefusedError(
                "its operands take more memory than it does", last.nest.op
            )


def _kind_of(recipe: Recipe) -> Fused:
    if isinstance(recipe, Assembly):
        return Fused.ASSEMBLIES
    return (
        Fused.ARITHMETIC
        if isinstance(recipe, Nest) and recipe.work
        else Fused.REARRANGEMENTS
    )


def _read_by(recipe: Recipe) -> list[SSAValue]:
    """Returns the tensors whose elements the recipe reads."""
    if isinstance(recipe, Uniform):
        return []
    if isinstance(recipe, Assembly):
        return [piece.value for piece in recipe.pieces]
    operands = (recipe.op.operands[number] for number in recipe.operands)
    return [value for value in operands if is_tensor(value.type)] + recipe.captured


def _is_computed_for(piece: SSAValue) -> bool:
    """Whether a linalg op computes the piece for this one use, and so in any buffer."""
    return (
        isinstance(piece, OpResult)
        and piece.has_one_use()
        and structured(piece.op) is not None
    )


def _could_fuse(value: SSAValue) -> bool:
    """Whether the op that makes this tensor is of a kind that can be fused."""
    if not isinstance(value, OpResult):
        return False
    nest = nest_of(value.op, {value.index})
    return nest.is_pointwise if nest else assembly_of(value.op) is not None


def _check_loop_buffers(sources: Sources, fused_ops: Sequence[FusedOp]) -> None:
    """
    Refuses to fold a transpose of an iter_arg into an op whose result is yielded.

    That op could then not work in place, and the loop would hold a spare buffer
    throughout. A separate transpose needs only a short-lived one.
    """
    if not any(op and op.name in LOOPS for op in map(defining_op, sources)):
        return
    for fused_op in fused_ops:
        op = fused_op.nest.op
        loop = op.parent_op()
        if fused_op.nest.is_pointwise and loop and loop.name in LOOPS:
            users = (use.operation for result in op.results for use in result.uses)
            if any(user.next_op is None for user in users):
                raise FusionRefusedError(
                    "this lets its reader work in the loop's own buffer", op
                )


def _sites(
    recipe: Recipe,
    readings: Sequence[tuple[int, _Reading]],
    loops: dict[FusedOp, FusedLoops],
    splittable: set[FusedOp],
) -> dict[_Site, list[tuple[int, Access]]]:
    """
    Finds the places where the op would run, and the accesses that each one serves.

    Each access comes with the number of the result that it reads. This may split the
    `loops` of the fused ops that are `splittable`.
    """
    points: list[Point] = []
    for result, (access, views) in readings:
        fused_op, point = access.fused_op, access.point
        may_split = fused_op in splittable
        if not _is_indexed(recipe):
            points.append(())
            continue
        for view in views:
            if (point := loops[fused_op].through(view, point, may_split)) is None:
                cause = "its reader's loops do not fit the way it is reshaped"
                raise FusionRefusedError(cause, fused_op.nest.op)
        if isinstance(recipe, Nest):
            point = loop_point(recipe, result, point)
        points.append(point)
    # Points are compared only now, since a later access may have split a loop.
    sites = defaultdict[_Site, list[tuple[int, Access]]](list)
    for (result, (access, _)), point in zip(readings, points, strict=True):
        point = tuple(map(loops[access.fused_op].current, point))
        sites[_Site(access.fused_op, access.scope, point)].append((result, access))
    return sites


def _is_indexed(recipe: Recipe) -> bool:
    """Whether an element depends on its index, which it does not in a fill."""
    if isinstance(recipe, Nest):
        return bool(recipe.work or _read_by(recipe))
    return isinstance(recipe, Assembly)
