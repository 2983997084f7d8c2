"""
Whether the iterations of a linalg op may be reordered, as far as its memory goes.

    linalg.add ins(%a, %b) outs(%b)

Each iteration reads an element of `%b` only to write that element, which is harmless.
But if `%a` is `%b` shifted by one, it reads what the iteration before has written.
Bufferization never makes such an op, but hand-written memrefs may overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from xdsl_bufferize.backend.core.program import is_public
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.arenas import is_arena
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.ir.queries import constant_of, slice_of
from xdsl_bufferize.ir.signature_marks import RESULT, SCRATCH, marked
from xdsl_bufferize.ir.views import viewed
from xdsl_bufferize.value_types.element_sizes import static_bytes
from xdsl_bufferize.value_types.shaped import is_buffer, is_ranked, shape_of

_MAX_CALL_DEPTH = 4
"""Arguments are followed through this many levels of calls."""


@dataclass(frozen=True)
class Access:
    """
    One memref that an op reads or writes, with the map from its loops to elements.
    """

    buffer: SSAValue
    map: AffineMap | None
    """This is None for a memref that the op's body uses directly, at any indices."""


def _accesses(op: Operation) -> tuple[list[Access], list[Access]]:
    """Return the accesses that only read, and those that write."""
    if isinstance(op, memref.CopyOp):
        if not all(map(is_ranked, op.operand_types)):
            return [], []
        identity = AffineMap.identity(len(shape_of(op.source.type)))
        return [Access(op.source, identity)], [Access(op.destination, identity)]
    if (view := structured(op)) is None:
        return [], []
    given = list(map(Access, (*view.inputs, *view.outputs), view.indexing_maps))
    first = len(view.inputs)
    reads = [
        each
        for each, argument in zip(given[:first], view.body.args, strict=False)
        if argument.first_use and is_buffer(each.buffer.type)
    ]
    used = (
        value
        for inner in view.body.walk()
        if not isinstance(inner, memref.DimOp)
        for value in inner.operands
    )
    reads += (Access(value, None) for value in used if is_buffer(value.type))
    return reads, given[first:]


def _views(buffer: SSAValue) -> list[SSAValue]:
    """Return the buffer, then the buffer that it views, and so on to their base."""
    chain = [buffer]
    while (source := viewed(chain[-1])) is not None:
        chain.append(source)
    return chain


def _extents(op: object) -> list[range | None] | None:
    """
    Return the range that a view covers along each dimension of its source. A range that
    is not static is None, and so is the result for other ops.
    """
    if isinstance(op, memref.ViewOp):
        start, size = constant_of(op.byte_shift), static_bytes(op.result.type)
        return None if start is None or size is None else [range(start, start + size)]
    if not isinstance(op, memref.SubviewOp):
        return None
    found: list[range | None] = []
    for numbers in zip(*slice_of(op), strict=True):
        start, size, step = (
            n if isinstance(n, int) else constant_of(n) for n in numbers
        )
        if start is None or size is None or step is None or step < 1:
            found.append(None)
        else:
            found.append(range(start, start + (size - 1) * step + 1))
    return found


def parting_views(a: SSAValue, b: SSAValue) -> tuple[Operation, Operation] | None:
    """
    Find where two views of one memref part, and return the op on each side.

        %left = subview %m[0]     %a = cast %left
        %right = subview %m[8]    %b = cast %right

    For `%a` and `%b`, these are the two subviews. The result is None if the two ops are
    of different kinds, or if a later view may reach outside its source.
    """
    chains = _views(a), _views(b)
    shared = set(chains[0]) & set(chains[1])
    left, right = ([v.owner for v in chain if v not in shared] for chain in chains)
    if not (shared and left and right) or type(left[-1]) is not type(right[-1]):
        return None
    unbounded = memref.ReinterpretCastOp | memref.ExtractStridedMetaDataOp
    if any(isinstance(op, unbounded) for op in (*left, *right)):
        return None
    assert isinstance(left[-1], Operation)
    assert isinstance(right[-1], Operation)
    return left[-1], right[-1]


def _are_disjoint_parts(a: SSAValue, b: SSAValue) -> bool:
    """Whether two views of one memref are known to share no element."""
    if (parts := parting_views(a, b)) is None:
        return False
    whole = parts[0].operands[0].owner
    if isinstance(whole, Operation) and is_arena(whole):
        # The planner keeps apart the buffers that one op uses in an arena, even where
        # their offsets are not static.
        return isinstance(parts[0], memref.ViewOp)
    left, right = map(_extents, parts)
    return any(
        x is not None and y is not None and (x.stop <= y.start or y.stop <= x.start)
        for x, y in zip(left or (), right or (), strict=False)
    )


def _are_same(a: SSAValue, b: SSAValue) -> bool:
    """Whether two memrefs are one value, or the same slice of one memref."""
    first, second = a.owner, b.owner
    if type(first) is not memref.SubviewOp or type(second) is not memref.SubviewOp:
        return a is b
    is_same_slice = a.type == b.type and slice_of(first) == slice_of(second)
    return is_same_slice and first.source is second.source


def _function_of(base: SSAValue) -> func.FuncOp | None:
    """Return the function that has this value as an argument, if there is one."""
    if isinstance(base, BlockArgument) and base.block.prev_block is None:
        if isinstance(function := base.block.parent_op(), func.FuncOp):
            return function
    return None


class Overlaps:
    """
    Proves at compile time that memrefs are apart, looking through views and calls.
    """

    def __init__(self, module: ModuleOp) -> None:
        self._calls = CallGraph(module)
        self._constants = {
            op.sym_name.data
            for op in module.ops
            if isinstance(op, memref.GlobalOp) and op.constant is not None
        }
        self._arguments: dict[tuple[SSAValue, SSAValue], bool] = {}

    def doubts(self, op: Operation) -> Iterator[tuple[Access, Access]]:
        """Yield each pair of a write and another access that may overlap harmfully."""
        reads, writes = _accesses(op)
        pairs = [(write, read) for write in writes for read in reads]
        for write, other in (*pairs, *combinations(writes, 2)):
            is_alike = write.map == other.map and _are_same(write.buffer, other.buffer)
            is_in_place = is_alike and is_one_to_one(write.map)
            if not (is_in_place or self._are_apart(write.buffer, other.buffer)):
                yield write, other

    def _are_apart(self, a: SSAValue, b: SSAValue, depth: int = 0) -> bool:
        """
        Whether two memrefs are known to share no element. Two arguments of a private
        function are apart if they are at every call.
        """
        x, y = _views(a)[-1], _views(b)[-1]
        if x is y:
            return _are_disjoint_parts(a, b)
        if self._stands_alone(x, y) or self._stands_alone(y, x):
            return True
        function = _function_of(x)
        if function is None or function is not _function_of(y) or is_public(function):
            return False
        if (x, y) not in self._arguments and depth < _MAX_CALL_DEPTH:
            i, j = map(function.args.index, (x, y))
            self._arguments[x, y] = self._calls.is_only_called(function) and all(
                self._are_apart(call.operands[i], call.operands[j], depth + 1)
                for call in self._calls.calls_to[function]
            )
        return self._arguments.get((x, y), False)

    def _stands_alone(self, base: SSAValue, other: SSAValue) -> bool:
        """
        Whether `base` is known to have memory that `other` cannot reach. The two are
        different values, and neither is a view.
        """
        allocations = memref.AllocOp | memref.AllocaOp
        maker, other_maker = base.owner, other.owner
        if isinstance(maker, memref.GetGlobalOp):
            # No valid program writes to a constant.
            return maker.name_.string_value() in self._constants or (
                isinstance(other_maker, memref.GetGlobalOp)
                and other_maker.name_ != maker.name_
            )
        # What a loop, a branch or a call gives may be any buffer.
        if not (
            isinstance(other_maker, allocations | memref.GetGlobalOp)
            or _function_of(other)
        ):
            return False
        if function := _function_of(base):
            exclusive = marked(function, RESULT) | marked(function, SCRATCH)
            return is_public(function) and function.args.index(base) in exclusive
        return isinstance(maker, allocations)


def is_one_to_one(map_: AffineMap | None) -> bool:
    """Whether the map gives each iteration an element of its own."""
    if map_ is None:
        return False
    return all(dim in map_.results for dim in AffineMap.identity(map_.num_dims).results)
