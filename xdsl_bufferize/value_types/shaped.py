"""Shapes, layouts and casts of memref types."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import TypeAlias, TypeGuard, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    ComplexType,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    NoneAttr,
    Signedness,
    StridedLayoutAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from xdsl_bufferize.value_types.slices import Index, Slice

BufferType: TypeAlias = MemRefType | UnrankedMemRefType[Attribute]
AnyTensorType: TypeAlias = TensorType | UnrankedTensorType[Attribute]
Static: TypeAlias = int | None
"""
This is a size, a stride or an offset. None means that it is known only at run time.
"""

_TENSORS = (TensorType, UnrankedTensorType)
_BUFFERS = (MemRefType, UnrankedMemRefType)
NO_SPACE = NoneAttr()
_SPACE_0 = (IntegerAttr(0, 32), IntegerAttr(0, 64))


# These tests compare exact classes, since isinstance on xDSL's abstract bases is slow.
def is_tensor(type_: Attribute) -> TypeGuard[AnyTensorType]:
    return type(type_) in _TENSORS


def is_buffer(type_: Attribute) -> TypeGuard[BufferType]:
    return type(type_) in _BUFFERS


def is_ranked(type_: Attribute) -> bool:
    return type(type_) in (TensorType, MemRefType)


def shape_of(type_: Attribute) -> tuple[Static, ...]:
    """Return the sizes of a ranked tensor or memref type."""
    sizes = cast(TensorType, type_).shape.data
    return tuple([None if s.data == DYNAMIC_INDEX else s.data for s in sizes])


def is_static(type_: Attribute) -> bool:
    return is_ranked(type_) and None not in shape_of(type_)


def element_of(type_: Attribute) -> Attribute:
    return cast(TensorType, type_).element_type


def dimensions(shape: Iterable[Index | None]) -> list[int]:
    """
    Convert a shape to the form that xDSL's types take, with `DYNAMIC_INDEX` for `?`.
    """
    return [size if isinstance(size, int) else DYNAMIC_INDEX for size in shape]


def all_sizes(type_: Attribute, dynamic: Iterable[Index]) -> list[Index]:
    """Return the sizes of a ranked type, with `dynamic` in the places of its `?`s."""
    rest = iter(dynamic)
    return [next(rest) if size is None else size for size in shape_of(type_)]


def times(a: Static, b: Static) -> Static:
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None else a * b


def plus(a: Static, b: Static) -> Static:
    return None if a is None or b is None else a + b


# xDSL takes a fraction of a millisecond to make a type, and programs use the same few
# types many times.
@lru_cache(maxsize=1024)
def contiguous(like: Attribute, space: Attribute = NO_SPACE) -> BufferType:
    """Return the identity-layout buffer type for a tensor or buffer type."""
    if not is_ranked(like):
        return UnrankedMemRefType(element_of(like), space)
    return MemRefType(element_of(like), cast(TensorType, like).shape, NO_SPACE, space)


def byte_type(size: int, space: Attribute) -> MemRefType:
    """Return the type of a flat buffer of `size` bytes, such as an arena."""
    return MemRefType(IntegerType(8), [size], NO_SPACE, space)


def strided(
    like: Attribute, strides: Sequence[Static], offset: Static, space: Attribute
) -> MemRefType:
    return _strided(element_of(like), shape_of(like), tuple(strides), offset, space)


@lru_cache(maxsize=1024)
def _strided(
    element: Attribute,
    shape: tuple[Static, ...],
    strides: tuple[Static, ...],
    offset: Static,
    space: Attribute,
) -> MemRefType:
    return MemRefType(
        element, dimensions(shape), StridedLayoutAttr(strides, offset), space
    )


def fully_dynamic(like: Attribute, space: Attribute = NO_SPACE) -> BufferType:
    """Return the buffer type to which every strided layout can be cast."""
    if not is_ranked(like):
        return contiguous(like, space)
    return strided(like, [None] * len(shape_of(like)), None, space)


def with_shape_of(like: Attribute, buffer: BufferType) -> BufferType:
    """Return the type of `buffer` after a cast to the static sizes of `like`."""
    if not (is_ranked(like) and isinstance(buffer, MemRefType)):
        return fully_dynamic(like, buffer.memory_space)
    shape = cast(TensorType, like).shape
    if shape == buffer.shape:
        return buffer
    return MemRefType(buffer.element_type, shape, buffer.layout, buffer.memory_space)


def has_identity_layout(buffer: MemRefType) -> bool:
    layout = buffer.layout
    return isinstance(layout, NoneAttr) or (
        isinstance(layout, AffineMapAttr)
        and layout.data == AffineMap.identity(len(buffer.shape))
    )


def row_major_strides(shape: Sequence[Static]) -> tuple[Static, ...]:
    strides: list[Static] = []
    stride: Static = 1
    for size in reversed(shape):
        strides.append(stride)
        stride = times(stride, size)
    return tuple(reversed(strides))


def _add_terms(expr: AffineExpr, scale: Static, terms: list[Static]) -> bool:
    """
    Add `scale * expr` to `terms`, which holds a stride for each dimension and then the
    offset. For example, `d0 * 4 + d1 + 2` adds `[4, 1, 2]`. Return False if the
    expression is not linear.
    """
    match expr:
        case AffineDimExpr(position):
            terms[position] = plus(terms[position], scale)
        case AffineConstantExpr(value):
            terms[-1] = plus(terms[-1], times(value, scale))
        case AffineBinaryOpExpr(AffineBinaryOpKind.Add, left, right):
            return _add_terms(left, scale, terms) and _add_terms(right, scale, terms)
        case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, left, right):
            if right.used_dims():
                left, right = right, left
            factor = right.value if isinstance(right, AffineConstantExpr) else None
            return _add_terms(left, times(scale, factor), terms)
        case _:
            terms[-1] = None
            return not expr.used_dims()
    return True


def strides_and_offset(buffer: MemRefType) -> tuple[tuple[Static, ...], Static] | None:
    """
    Return the strides and the offset of a memref type, or None if its layout is not
    strided.
    """
    layout = buffer.layout
    if has_identity_layout(buffer):
        # MLIR makes a stride dynamic if it steps over a dimension of size 0.
        return row_major_strides([size or None for size in shape_of(buffer)]), 0
    if isinstance(layout, StridedLayoutAttr):
        return tuple(layout.get_strides()), layout.get_offset()
    if isinstance(layout, AffineMapAttr) and len(layout.data.results) == 1:
        terms: list[Static] = [0] * (len(buffer.shape) + 1)
        if _add_terms(layout.data.results[0], 1, terms):
            return tuple(terms[:-1]), terms[-1]
    return None


def has_strides(buffer: Attribute) -> bool:
    """Return False for a tiled or a custom layout, which no subview can express."""
    return type(buffer) is not MemRefType or strides_and_offset(buffer) is not None


def can_cast(source: BufferType, target: BufferType) -> bool:
    """
    Return whether every buffer of type `source` has the layout that `target` claims.
    """
    if source.memory_space != target.memory_space:
        return False
    if not isinstance(target, MemRefType):
        return True
    if not isinstance(source, MemRefType):
        return target == fully_dynamic(target, target.memory_space)
    if source.layout == target.layout:
        return True
    have, want = strides_and_offset(source), strides_and_offset(target)
    if have is None or want is None:
        return False
    if has_identity_layout(target):
        packed = row_major_strides(shape_of(source))
        return has_identity_layout(source) or (
            None not in packed and have == (packed, 0)
        )
    pairs = zip((*have[0], have[1]), (*want[0], want[1]), strict=True)
    return all(claimed in (None, actual) for actual, claimed in pairs)


def common_type(a: BufferType, b: BufferType) -> BufferType:
    """
    Return the most static type to which both types, which have one shape, can be cast.
    """
    if can_cast(b, a) or not (isinstance(a, MemRefType) and isinstance(b, MemRefType)):
        return a
    if can_cast(a, b):
        return b
    first, second = strides_and_offset(a), strides_and_offset(b)
    if first is None or second is None:
        return fully_dynamic(a, a.memory_space)
    pairs = zip((*first[0], first[1]), (*second[0], second[1]), strict=True)
    *strides, offset = (x if x == y else None for x, y in pairs)
    return strided(a, strides, offset, a.memory_space)


def kept_dimensions(
    sizes: Sequence[Index | None], reduced: Sequence[Static]
) -> list[int]:
    """Return the dimensions of a slice that remain in its rank-reduced shape."""
    if len(sizes) == len(reduced):
        return list(range(len(sizes)))
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        if len(kept) < len(reduced) and (size != 1 or reduced[len(kept)] == 1):
            kept.append(dimension)
    return kept


def is_past_end(offset: Index | None, size: Static) -> bool:
    """
    Return whether a static offset is at or past the end of its dimension. An empty
    slice may start there, but MLIR accepts that only with a dynamic offset.
    """
    return isinstance(offset, int) and size is not None and offset >= size


def subview_type(source: Attribute, part: Slice, like: Attribute) -> MemRefType:
    """Return the type of a slice of a strided buffer, rank-reduced as `like` is."""
    buffer = cast(MemRefType, source)
    layout = strides_and_offset(buffer)
    assert layout is not None
    strides, offset = layout
    starts, sizes, steps = (
        [i if isinstance(i, int) else None for i in row] for row in part
    )
    for start, stride, size in zip(starts, strides, shape_of(buffer), strict=True):
        offset = plus(
            offset, times(None if is_past_end(start, size) else start, stride)
        )
    kept = kept_dimensions(sizes, shape_of(like))
    shape = tuple(sizes[i] for i in kept)
    view = tuple(times(strides[i], steps[i]) for i in kept)
    return _strided(buffer.element_type, shape, view, offset, buffer.memory_space)


def can_reshape(a: Attribute, b: Attribute) -> bool:
    return (
        is_static(a)
        and is_static(b)
        and element_of(a) == element_of(b)
        and prod(dimensions(shape_of(a))) == prod(dimensions(shape_of(b))) > 0
    )


def plain_space(space: Attribute) -> Attribute:
    """
    Return the memory space, with 0 replaced by the default space, which it stands for.
    """
    return NO_SPACE if space in _SPACE_0 else space


def is_number(type_: Attribute) -> bool:
    """Return whether `linalg.fill` takes a scalar of this type."""
    return isinstance(type_, IntegerType | IndexType | AnyFloat)


def is_complex(type_: Attribute) -> TypeGuard[ComplexType]:
    return type(type_) is ComplexType


@cache
def is_plain_data(kind: type[Attribute]) -> bool:
    """Return whether types of this class cannot refer to a buffer."""
    return issubclass(
        kind, IntegerType | IndexType | AnyFloat | VectorType | ComplexType
    )


def has_constants(type_: Attribute) -> bool:
    """Return whether `arith.constant` can make a scalar of this type."""
    if isinstance(type_, IntegerType):
        return cast(IntegerType, type_).signedness.data is Signedness.SIGNLESS
    return is_number(type_)
