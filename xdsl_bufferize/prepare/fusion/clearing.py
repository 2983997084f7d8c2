"""
Clears the way for fusion, past the slices, gathers and reshapes that are dynamic.

The plan follows an index through a view only if the view's numbers are constants. Other
views are moved from between the two ops beforehand, where that costs neither memory nor
work. This file decides where; `parts.py` and `open_reshapes.py` do the moving.
"""

from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects import scf, tensor
from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.costs import VECTOR_SPEEDUP
from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.queries import (
    Operand,
    all_ops,
    ancestor_in,
    few_users,
    slice_of,
    visits_each_once,
)
from xdsl_bufferize.ir.slots import is_from_above, set_operand
from xdsl_bufferize.prepare.footprints import is_always_there, nominal_bytes
from xdsl_bufferize.prepare.fusion.contiguity import transposes
from xdsl_bufferize.prepare.fusion.copies import (
    has_plain_maps,
    loops_of,
    require_agreeing_sizes,
)
from xdsl_bufferize.prepare.fusion.loops import is_plain_view
from xdsl_bufferize.prepare.fusion.open_reshapes import (
    keeps_sizes_open,
    lift_expansion,
    sink_collapse,
)
from xdsl_bufferize.prepare.fusion.parts import (
    compute_element,
    compute_slice,
    share_taken,
    unread_axes,
)
from xdsl_bufferize.prepare.fusion.recipes import Nest, nest_of
from xdsl_bufferize.prepare.sizes.simplifying import simplify_all_sizes
from xdsl_bufferize.value_types.shaped import is_tensor, shape_of

_MAX_COPIES = 8
"""An op is copied for at most this many slices or reads."""
_MAX_GATHER_OPS = 256
_MAX_DISTANCE = 64
"""The ops between a producer and its reader are examined only if they are this few."""


class ClearTheWay(ModulePattern):
    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        if _Clearing(module, rewriter).run():
            # The new ops measure their operands, and compare sizes that are mostly
            # known to be equal.
            simplify_all_sizes(module, rewriter)


class _Clearing:
    def __init__(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        self._module, self._rewriter = module, rewriter
        self._checked: dict[Operation, set[int]] = {}
        self._has_changed = False

    def run(self) -> bool:
        """Returns whether anything has changed. Unused ops may be left."""
        ops = all_ops(self._module)
        # A read may not move past a write to the memref that its tensor stands for.
        if any(type(op) is ToTensorOp for op in ops):
            return False
        for op in reversed(ops):
            if op.regions and len(op.results) == 1:
                self._visit_producer(op)
        for op in all_ops(self._module) if self._has_changed else ops:
            if type(op) is tensor.CollapseShapeOp and op.parent is not None:
                self._visit_collapse(op)
        return self._has_changed

    @cached_property
    def _has_spaces(self) -> bool:
        return MemorySpaces(self._module).is_used

    def _elementwise(self, op: object) -> Nest | None:
        """Describes an op that computes each element of its one result by itself."""
        if not isinstance(op, Operation) or len(op.results) != 1:
            return None
        nest = nest_of(op, {0})
        if nest is None or not nest.is_pointwise or not has_plain_maps(nest):
            return None
        if not visits_each_once(nest.view.indexing_maps[-1]) or not is_pure(op):
            return None
        return None if self._has_spaces else nest

    def _visit_producer(self, op: Operation) -> None:
        users = _readers(op.results[0])
        if not _are_obstacles(users) or (nest := self._elementwise(op)) is None:
            return
        slices = [user for user in users if type(user) is tensor.ExtractSliceOp]
        reads = [user for user in users if type(user) is tensor.ExtractOp]
        if not all(_may_run_at(nest, user) for user in users):
            return
        if slices and not _are_worth_computing(nest, slices):
            return
        if reads and not self._is_worth_gathering(nest, reads):
            return
        require_agreeing_sizes(TensorBuilder.before(op, self._rewriter), nest)
        made = [compute_slice(nest, each, self._rewriter) for each in slices]
        for read in reads:
            compute_element(nest, read, self._checked, self._rewriter)
        if type(users[0]) is tensor.ExpandShapeOp:
            made.append(lift_expansion(nest, users[0], self._rewriter))
        # Only `tensor.dim`s are left, for which the destination will do.
        for use in list(op.results[0].uses):
            operand = Operand(use.operation, use.index)
            set_operand(operand, nest.view.outputs[0], self._rewriter)
        self._rewriter.erase(op)
        self._has_changed = True
        for each in made:
            self._visit_producer(each)

    def _is_worth_gathering(
        self, nest: Nest, reads: Sequence[tensor.ExtractOp]
    ) -> bool:
        runs, is_open = 0, None in nest.sizes
        for read in reads:
            gather = ancestor_in(read, nest.op.parent)
            if gather is None or (sizes := _loop_sizes(gather, read)) is None:
                return False
            if len(all_ops(gather)) > _MAX_GATHER_OPS:
                return False
            checked = self._checked.get(read, range(len(read.indices)))
            if any(axis in checked for axis in unread_axes(nest)):
                return False
            runs, is_open = runs + guessed_iterations(sizes), is_open or None in sizes
        # A gather may have to compute on scalars what the op computes on vectors.
        count = guessed_iterations(nest.sizes)
        if runs * VECTOR_SPEEDUP <= count:
            return True
        is_fewer = runs <= count if is_open else 2 * runs <= count
        return is_fewer and nest.is_cheap and not transposes(nest)

    def _visit_collapse(self, collapse: tensor.CollapseShapeOp) -> None:
        waiting = [collapse]
        for each in waiting:
            if reader := self._reader_to_split(each):
                results = sink_collapse(each, reader, self._rewriter)
                if each.result.first_use is None:
                    self._rewriter.erase(each)
                owners = (result.owner for result in results)
                waiting += (op for op in owners if type(op) is tensor.CollapseShapeOp)
                self._has_changed = True

    def _reader_to_split(self, collapse: tensor.CollapseShapeOp) -> Nest | None:
        """The collapse's one reader, if the op before it could fuse into that."""
        if is_plain_view(collapse) or not keeps_sizes_open(collapse):
            return None
        users = _readers(collapse.result)
        if len(users) != 1 or _readers(collapse.src) != [collapse]:
            return None
        op, producer = users[0], self._elementwise(collapse.src.owner)
        if producer is None or op.parent is not producer.op.parent or not is_pure(op):
            return None
        reader = nest_of(op, {*range(len(op.results))})
        if reader is None or reader.contraction or not has_plain_maps(reader):
            return None
        loops = loops_of(reader, op.operands.index(collapse.result))
        if None in loops or len({*loops}) < len(loops):
            return None
        # Behind a collapse, the reader could no longer be computed where it is wanted.
        later = (use.operation for result in op.results for use in result.uses)
        if any(isinstance(user, tensor.InsertSliceOp | scf.YieldOp) for user in later):
            return None
        return reader


def _readers(value: SSAValue) -> list[Operation]:
    """The ops that need more of a tensor than its sizes, or none if they are many."""
    users = dict.fromkeys(few_users(value) or ())
    return [user for user in users if type(user) is not tensor.DimOp]


def _are_obstacles(users: Sequence[Operation]) -> bool:
    """Whether the users are all views or gathers that the plan cannot follow."""
    if len(users) == 1 and type(users[0]) is tensor.ExpandShapeOp:
        readers = _readers(users[0].result)
        is_read_by_ops = bool(readers) and all(map(structured, readers))
        is_in_the_way = is_read_by_ops and not is_plain_view(users[0])
        return (is_in_the_way or _take_parts(readers)) and keeps_sizes_open(users[0])
    return _take_parts(users)


def _take_parts(users: Sequence[Operation]) -> bool:
    kinds = (tensor.ExtractSliceOp, tensor.ExtractOp)
    if len(users) > _MAX_COPIES or not all(type(user) in kinds for user in users):
        return False
    return not all(map(is_plain_view, users))


def _loop_sizes(gather: Operation, read: Operation) -> Sequence[int | None] | None:
    """The loops of the op whose body has the read, unless a further loop does."""
    around = read.parent_op()
    while type(around) is scf.IfOp:
        around = around.parent_op()
    if around is not gather:
        return None
    if type(gather) is GenerateOp:
        return shape_of(gather.result.type)
    view = structured(gather)
    return view.loop_sizes() if view else None


def _may_run_at(nest: Nest, user: Operation) -> bool:
    """Whether the op can wait for its user, without keeping more memory alive."""
    if (anchor := ancestor_in(user, nest.op.parent)) is None:
        return False
    if type(user) is tensor.ExpandShapeOp and anchor is not user:
        return False
    operands = {nest.op.operands[number] for number in nest.operands}
    kept = (v for v in operands if is_tensor(v.type) and not is_always_there(v))
    if sum(map(nominal_bytes, kept)) <= nominal_bytes(nest.op.results[0]):
        return True
    between = nest.op.next_op
    for _ in range(_MAX_DISTANCE):
        if between is None or between is anchor or between.regions:
            break
        between = between.next_op
    return between is anchor


def _are_worth_computing(nest: Nest, slices: Sequence[tensor.ExtractSliceOp]) -> bool:
    """Whether computing each slice by itself takes no more work than the whole does."""
    for part in slices:
        if any(slice_of(part).strides[axis] != 1 for axis in unread_axes(nest)):
            return False
        if part.parent is nest.op.parent:
            continue
        # A loop that walks over the tensor may come to an element again, so the op has
        # to be cheap.
        loop = part.parent_op()
        if type(loop) is not scf.ForOp or loop.parent is not nest.op.parent:
            return False
        if not nest.is_cheap or all(is_from_above(v, loop) for v in part.offsets):
            return False
    return sum(map(share_taken, slices)) <= 1
