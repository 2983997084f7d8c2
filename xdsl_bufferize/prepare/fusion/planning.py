"""
Deciding which ops are fused into which. It goes backward, so all readers of a tensor
are known when its op is reached, and that op is fused into all of them or into none.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

from xdsl.dialects import arith, tensor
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
from xdsl_bufferize.prepare.footprints import VIEWS, is_always_there, nominal_bytes
from xdsl_bufferize.prepare.fusion.kernels import (
    Access,
    Evaluation,
    Kernel,
    Scope,
    Selection,
    loop_point,
)
from xdsl_bufferize.prepare.fusion.loops import (
    LoopNest,
    Point,
    is_plain_view,
)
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
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.value_types.shaped import NO_SPACE, is_tensor, shape_of

_MAX_VIEWS = 8
_MAX_REARRANGEMENTS = 8
"""
At most this many copies, transposes and broadcasts in a row are folded into a reader.
Each link of a chain may have readers, and they would all hold the whole chain.
"""
_MAX_KERNEL_OPS = 256
_MAX_REPEATS = 4
"""How many times a cheap element may be computed, on average."""
_SMALL = 1 / 8
"""The share of a tensor's bytes that counts as nothing beside it."""
_NOT_ASSEMBLED: dict[type[Operation], str] = {
    tensor.PadOp: "it is dynamic or `nofold`, or its border is not one value",
    tensor.ConcatOp: "it is dynamic, or has too many parts",
}


class Fused(Flag):
    """The kinds of op that are computed where they are read."""

    VIEWS = auto()
    ARITHMETIC = auto()
    ASSEMBLIES = auto()


class _Reading(NamedTuple):
    access: Access
    views: tuple[Operation, ...] = ()
    """Those between the tensor and what the access reads, nearest the access first."""


@dataclass
class _Uses:
    readings: list[_Reading] = field(default_factory=list[_Reading])
    shapes: list[Operand] = field(default_factory=list[Operand])
    """Uses for which any tensor of the same sizes would do."""
    whole: Operation | None = None
    """An op that needs the tensor in memory."""


class _Site(NamedTuple):
    """A place where an op's element would be computed."""

    kernel: Kernel
    scope: Scope
    point: Point


class FusionRefusedError(Exception):
    """Why an op is not fused, and the reader that is the cause."""

    def __init__(self, cause: str, reader: Operation | None = None) -> None:
        self.cause, self.reader = cause, reader


def _in_order(op: Operation) -> Iterator[Operation]:
    """The ops inside, each before its users. Those of a structured op are left out."""
    for region in op.regions:
        for block in dict.fromkeys([*reverse_postorder(region), *region.blocks]):
            for inner in block.ops:
                yield inner
                if inner.regions and structured(inner) is None:
                    yield from _in_order(inner)


class FusionPlan:
    def __init__(self, root: Operation, motion: Motion, kinds: Fused) -> None:
        self._motion, self._kinds = motion, kinds
        self.ops = list(_in_order(root))
        self.kernels: dict[Operation, Kernel] = {}
        self.gone: set[Operation] = set()
        """The ops whose results nothing will use."""
        self.same_shape: dict[SSAValue, SSAValue] = {}
        """For the results of those, a tensor that has their sizes."""
        self.shape_uses: list[Operand] = []
        self.reasons: dict[Operation, Reason] = {}
        self._uses = defaultdict[SSAValue, _Uses](_Uses)
        self._origins, self._spaces = Origins(self.ops), MemorySpaces(root)
        self._speed = SpeedRules()
        self._last_read: dict[SSAValue, int] = {}
        self._next_write: dict[SSAValue, int] = {}
        self._position = self._next_fence = len(self.ops)
        self._bytes_made = [0] * (len(self.ops) + 1)
        """By the ops from each position on that stay."""
        for op in reversed(self.ops):
            self._position -= 1
            self._bytes_made[self._position] = self._bytes_made[self._position + 1]
            self._visit(op)

    def _note_read(self, value: SSAValue, position: int) -> None:
        base = self._origins.base(value)
        self._last_read[base] = max(position, self._last_read.get(base, 0))

    def _add(self, access: Access) -> None:
        self._uses[access.value].readings.append(_Reading(access))
        self._note_read(access.value, access.kernel.position)

    def _need_whole(self, value: SSAValue, user: Operation, position: int) -> None:
        self._uses[value].whole = user
        self._note_read(value, position)

    def _visit(self, op: Operation) -> None:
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
                self._leave(op, op, FusionRefusedError(_NOT_ASSEMBLED[type(op)]))
            if type(op) not in (
                *VIEWS,
                tensor.EmptyOp,
            ) and not self._origins.is_uniform(op):
                made = [r for r in op.results if not is_always_there(r)]
                self._bytes_made[self._position] += sum(map(nominal_bytes, made))
            if nest is not None:
                self._start_kernel(nest)
        if op not in self.kernels:
            self._note_other(op)
        self._note_writes(op)

    def _read_through_view(self, view: Operation) -> bool:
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

    def _start_kernel(self, nest: Nest) -> None:
        op, first = nest.op, len(nest.view.inputs)
        kernel = self.kernels[op] = Kernel(nest, self._position)
        for access in kernel.root.elements.values():
            self._add(access)
        for value in nest.captured:
            self._need_whole(value, op, self._position)
        for index in tensor_operands(op):
            if index >= first and (index in nest.operands or not nest.is_pointwise):
                self._need_whole(op.operands[index], op, self._position)
            elif index not in nest.operands:
                self._use_shape(Operand(op, index))

    def _use_shape(self, use: Operand) -> None:
        if self._motion.is_movable(use.op):
            self._uses[use.value].shapes.append(use)
            self.shape_uses.append(use)
        else:
            self._need_whole(use.value, use.op, self._position)

    def _note_other(self, op: Operation) -> None:
        if type(op) is tensor.DimOp:
            self._use_shape(Operand(op, 0))
            return
        for inner in op.walk() if op.regions and structured(op) else (op,):
            for index in tensor_operands(inner):
                self._need_whole(inner.operands[index], op, self._position)

    def _note_writes(self, op: Operation) -> None:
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
        """True if the op is no longer needed."""
        uses = [self._uses.get(result) or _Uses() for result in op.results]
        whole = next((each.whole for each in uses if each.whole), None)
        if not isinstance(recipe, Nest):
            whole = whole or next((u.op for each in uses for u in each.shapes), None)
        is_uniform = self._origins.is_uniform(op)
        try:
            if isinstance(recipe, Nest) and not recipe.is_pointwise:
                raise FusionRefusedError("an element of it takes many steps to compute")
            if not is_movable:
                raise FusionRefusedError("the op has side effects")
            if whole is None or is_uniform:
                self._fuse(op, recipe, uses)
            if whole is not None:
                raise FusionRefusedError(f"{op_name(whole)} needs it in memory", whole)
        except FusionRefusedError as left:
            holder = recipe.first if isinstance(recipe, Assembly) else None
            self._leave(op, holder or op, left)
            return False
        self.gone.add(op)
        for result, each in zip(op.results, uses, strict=True):
            if isinstance(recipe, Nest):
                destination = self.same_shape[result] = recipe.view.outputs[
                    result.index
                ]
                if each.shapes:
                    self._uses[destination].shapes += each.shapes
        return True

    def _leave(
        self, op: Operation, holder: Operation, left: FusionRefusedError
    ) -> None:
        """Note the reason on the op that asks for the buffer."""
        cause = f"fusion keeps the result of {op_name(op)}: {left.cause}"
        read = (left.reader or op).location
        self.reasons[holder] = Reason(cause, "", op.location, read)

    def _fuse(self, op: Operation, recipe: Recipe, uses: Sequence[_Uses]) -> None:
        """Let each reader compute its elements itself, or raise the reason not to."""
        readings = [(n, reading) for n, u in enumerate(uses) for reading in u.readings]
        if not readings:
            return
        kind = _kind(recipe)
        if kind not in self._kinds:
            raise FusionRefusedError("this pass does not fuse its kind")
        sources = self._origins.sources(_read_by(recipe))
        kernels = list(dict.fromkeys(reading.access.kernel for _, reading in readings))
        for kernel in kernels:
            self._check_reader(op, kind, sources, kernel)
        depth = max(reading.access.rearrangements for _, reading in readings)
        if kind is Fused.VIEWS and sources and depth >= _MAX_REARRANGEMENTS:
            raise FusionRefusedError(
                f"over {_MAX_REARRANGEMENTS} rearrangements of it follow"
            )
        size = sum(nominal_bytes(r) for r in op.results if r in self._uses)
        # More loops make a contraction slower, which only saved memory is worth.
        shrinks = (
            sum(nominal_bytes(s) for s in sources if not is_always_there(s)) < size
        )
        loops = {kernel: kernel.loops.copy() for kernel in kernels}
        # A destination that stands for a memref must keep its shape.
        splittable = {
            kernel
            for kernel in kernels
            if (shrinks or not kernel.nest.contraction)
            and not self._motion.is_fence(kernel.nest.op)
        }
        sites = _sites(recipe, readings, loops, splittable)
        is_repeated = kind is not Fused.VIEWS and self._check_work(op, recipe, sites)
        for kernel, scope, point in sites:
            if cause := self._speed.why_slower(recipe, kernel, scope, point):
                raise FusionRefusedError(cause, kernel.nest.op)
        if kind is Fused.VIEWS and size in map(nominal_bytes, _read_by(recipe)):
            _check_loop_buffers(sources, kernels)
        self._check_memory(op, sources, kernels, size, is_repeated)
        for kernel in kernels:
            kernel.loops, kernel.has_changed = loops[kernel], True
            if isinstance(recipe, Nest):
                self._speed.note_fused(recipe, kernel)
        for site, accesses in sites.items():
            source = self._instantiate(recipe, site)
            for result, access in accesses:
                access.source, access.result = source, result
            if kind is Fused.VIEWS and isinstance(source, Evaluation):
                for access in source.elements.values():
                    access.rearrangements = depth + 1

    def _instantiate(
        self, recipe: Recipe, site: _Site
    ) -> Uniform | Evaluation | Selection:
        kernel, scope, point = site
        if isinstance(recipe, Uniform):
            return recipe
        if isinstance(recipe, Assembly):
            selection = kernel.select(recipe, point, scope)
            for _, access in selection.branches:
                self._add(access)
            return selection
        evaluation = kernel.evaluate(recipe, point, scope, recipe.operands)
        for access in evaluation.elements.values():
            self._add(access)
        for value in recipe.captured:
            self._need_whole(value, recipe.op, kernel.position)
        return evaluation

    def _check_reader(
        self, op: Operation, kind: Fused, sources: Sources, kernel: Kernel
    ) -> None:
        reader, position = kernel.nest.op, kernel.position
        if kind is not Fused.VIEWS:
            if kernel.nest.contraction:
                raise FusionRefusedError(
                    f"{reader.name} reads it, and stays a plain product", reader
                )
            if reader.parent is not op.parent:
                raise FusionRefusedError("it is read in another block", reader)
            if kernel.size > _MAX_KERNEL_OPS:
                raise FusionRefusedError(
                    f"its reader has over {_MAX_KERNEL_OPS} ops", reader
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

    def _check_work(
        self,
        op: Operation,
        recipe: Recipe,
        sites: dict[_Site, list[tuple[int, Access]]],
    ) -> bool:
        """Whether some elements would be computed more than once."""
        reader = next(iter(sites)).kernel.nest.op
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
        if repeats <= 1 + _SMALL:
            return False
        is_stencil = len({site.kernel for site in sites}) < len(sites)
        has_more = any(map(_could_fuse, self._origins.sources(_read_by(recipe))))
        if not recipe.is_cheap or repeats > _MAX_REPEATS or (is_stencil and has_more):
            raise FusionRefusedError(
                f"each element would be computed {repeats:.2g} times", reader
            )
        return True

    def _check_memory(
        self,
        op: Operation,
        sources: Sources,
        kernels: Sequence[Kernel],
        size: int,
        is_repeated: bool,
    ) -> None:
        """The operands have to live until the last reader, in place of the result."""
        last = max(kernels, key=lambda kernel: kernel.position)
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
        between = self._bytes_made[self._position + 1] - self._bytes_made[last.position]
        if kept > size * (1 + _SMALL) and between > size * _SMALL:
            raise FusionRefusedError(
                "its operands take more memory than it does", last.nest.op
            )


def _kind(recipe: Recipe) -> Fused:
    if isinstance(recipe, Assembly):
        return Fused.ASSEMBLIES
    return Fused.ARITHMETIC if isinstance(recipe, Nest) and recipe.work else Fused.VIEWS


def _read_by(recipe: Recipe) -> list[SSAValue]:
    if isinstance(recipe, Uniform):
        return []
    if isinstance(recipe, Assembly):
        return [piece.value for piece in recipe.pieces]
    operands = (recipe.op.operands[number] for number in recipe.operands)
    return [value for value in operands if is_tensor(value.type)] + recipe.captured


def _is_computed_for(piece: SSAValue) -> bool:
    """Whether an op computes it for its one user, and could do so in any buffer."""
    return (
        isinstance(piece, OpResult)
        and piece.has_one_use()
        and structured(piece.op) is not None
    )


def _could_fuse(value: SSAValue) -> bool:
    if not isinstance(value, OpResult):
        return False
    nest = nest_of(value.op, {value.index})
    return nest.is_pointwise if nest else assembly_of(value.op) is not None


def _check_loop_buffers(sources: Sources, kernels: Sequence[Kernel]) -> None:
    """
    An op that turns what a loop carries cannot put its result in the same buffer. The
    loop would hold a spare throughout, where a transpose can share a short-lived one.
    """
    if not any(op and op.name in LOOPS for op in map(defining_op, sources)):
        return
    for kernel in kernels:
        op = kernel.nest.op
        loop = op.parent_op()
        if kernel.nest.is_pointwise and loop and loop.name in LOOPS:
            users = (use.operation for result in op.results for use in result.uses)
            if any(user.next_op is None for user in users):
                raise FusionRefusedError(
                    "its reader can then work in the loop's own buffer", op
                )


def _sites(
    recipe: Recipe,
    readings: Sequence[tuple[int, _Reading]],
    loops: dict[Kernel, LoopNest],
    splittable: set[Kernel],
) -> dict[_Site, list[tuple[int, Access]]]:
    """Where the op would run, with the accesses that would get each of its results."""
    points: list[Point] = []
    for result, (access, views) in readings:
        kernel, point = access.kernel, access.point
        may_split = kernel in splittable
        for view in views if _is_indexed(recipe) else ():
            if (point := loops[kernel].through(view, point, may_split)) is None:
                cause = "its reader's loops do not fit the way it is reshaped"
                raise FusionRefusedError(cause, kernel.nest.op)
        if not _is_indexed(recipe):
            point = ()
        elif isinstance(recipe, Nest):
            point = loop_point(recipe, result, point)
        points.append(point)
    sites = defaultdict[_Site, list[tuple[int, Access]]](list)
    for (result, (access, _)), point in zip(readings, points, strict=True):
        point = tuple(map(loops[access.kernel].current, point))
        sites[_Site(access.kernel, access.scope, point)].append((result, access))
    return sites


def _is_indexed(recipe: Recipe) -> bool:
    """False if all elements are the same."""
    if isinstance(recipe, Nest):
        return bool(recipe.work or _read_by(recipe))
    return isinstance(recipe, Assembly)
