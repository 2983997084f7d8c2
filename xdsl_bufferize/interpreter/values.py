"""Run-time values: NumPy scalars, and arrays that know their undefined elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    BFloat16Type,
    ComplexType,
    ContainerType,
    FixedBitwidthType,
    Float16Type,
    Float32Type,
    Float64Type,
    IntegerType,
    ReducedPrecisionFloatType,
    ShapedType,
    VectorType,
)
from xdsl.ir import Attribute

from .faults import Fault, FaultKind

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Value: TypeAlias = Any
"""A value is a NumPy scalar, a `Tensor` or a `Buffer`."""
Index: TypeAlias = Any
"""An index is anything that NumPy takes as a subscript."""

MAX_ELEMENTS = 1 << 28

_FLOATS: dict[type[Attribute], DType] = {
    BFloat16Type: np.dtype(ml_dtypes.bfloat16),
    Float16Type: np.dtype(np.float16),
    Float32Type: np.dtype(np.float32),
    Float64Type: np.dtype(np.float64),
}
_FLOATS.update(
    {
        kind: np.dtype(
            getattr(ml_dtypes, f"float{kind.name[1]}_{kind.name[2:].lower()}")
        )
        for kind in ReducedPrecisionFloatType.__subclasses__()
        if kind.name.startswith("f")
    }
)
_COMPLEX: dict[Attribute, DType] = {
    ComplexType(Float32Type()): np.dtype(np.complex64),
    ComplexType(Float64Type()): np.dtype(np.complex128),
}
_INTEGERS: dict[int, DType] = {1: np.dtype(np.bool_)} | {
    width: np.min_scalar_type(-(1 << width - 1)) for width in range(2, 65)
}


class Tensor:
    """
    The value of a tensor or a vector. An undefined scalar is a `Tensor` of rank 0.
    """

    __slots__ = ("__weakref__", "data", "undefined")

    def __init__(self, data: Any, undefined: Any = None) -> None:
        self.data: Array = np.asarray(data)
        self.undefined: Array | None = None
        """This marks the elements that hold no value. It is None if all are defined."""
        if undefined is not None and undefined.any():
            self.undefined = np.empty(self.data.shape, np.bool_)
            self.undefined[...] = undefined

    @staticmethod
    def empty(shape: Sequence[int], dtype: DType) -> "Tensor":
        check_sizes(shape)
        return Tensor(np.zeros(shape, dtype), np.True_)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def holes(self) -> Array:
        """
        Return the mask of undefined elements, as an array even if all are defined.
        """
        if self.undefined is None:
            return np.zeros(self.shape, np.bool_)
        return self.undefined

    def read(self, index: Index = ...) -> Value:
        return value_of(
            self.data[index], None if self.undefined is None else self.undefined[index]
        )

    def rearranged(self, move: Callable[[Array], Any]) -> "Tensor":
        """Apply a function that moves elements without looking at them."""
        holes = None if self.undefined is None else move(self.undefined)
        return Tensor(move(self.data), holes)

    def view(self, move: Callable[[Array], Any]) -> "Tensor":
        """
        Move elements as `rearranged` does, for an op whose result may be in its
        operand's buffer.
        """
        return self.rearranged(move)

    def draft(self) -> "Draft":
        """
        Return a copy to write into, for an op that has this tensor as its destination.
        """
        return Draft(self.data.copy(), self.undefined)

    def with_slice(self, index: Index, part: "Tensor") -> "Draft":
        result = self.draft()
        result.write(index, part)
        return result

    def __repr__(self) -> str:
        return str(np.ma.masked_array(self.data, self.holes()))


class Draft(Tensor):
    """A tensor that its op is still computing. Nothing writes it afterwards."""

    __slots__ = ()

    def write(self, index: Index, value: Value) -> None:
        data, undefined = parts(value)
        self.data[index] = data
        if undefined is not None:
            self.undefined = self.holes()
            self.undefined[index] = undefined
        elif self.undefined is not None:
            self.undefined[index] = False


def value_of(data: Any, undefined: Any) -> Value:
    if not isinstance(data, np.ndarray) and not undefined:
        return data
    return Tensor(data, undefined)


def parts(value: Value) -> tuple[Any, Array | None]:
    if isinstance(value, Tensor):
        return value.data, value.undefined
    return value, None


def as_tensor(value: Value) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)


def observe(value: Value) -> Any:
    """
    Return the numbers in a value that decides how the run goes on. It is a fault if
    they are undefined.
    """
    if not isinstance(value, Tensor):
        return value
    if value.undefined is not None and value.undefined.any():
        raise Fault(FaultKind.UNDEFINED, "it depends on a value that was never written")
    return value.data


def integers(values: Sequence[Value]) -> tuple[int, ...]:
    return tuple([int(observe(value)) for value in values])


def check_sizes(shape: Sequence[int]) -> None:
    if any(size < 0 for size in shape):
        raise Fault(FaultKind.SHAPE, f"negative size in {list(shape)}")
    if math.prod(shape) > MAX_ELEMENTS:
        raise Fault(FaultKind.LIMIT, f"{list(shape)} has over {MAX_ELEMENTS} elements")


def check_same_shape(first: Sequence[int], second: Sequence[int]) -> None:
    if tuple(first) != tuple(second):
        raise Fault(FaultKind.SHAPE, f"{list(first)} against {list(second)}")


def check_shape(shape: Sequence[int], type: Attribute) -> None:
    """Check run-time sizes against the static ones of a type."""
    if not isinstance(type, ShapedType):
        return
    static = type.get_shape()
    if len(static) != len(shape) or any(
        0 <= want != got for want, got in zip(static, shape, strict=True)
    ):
        raise Fault(FaultKind.SHAPE, f"sizes {list(shape)} do not fit {type}")


def subscript(shape: Sequence[int], indices: Sequence[Value]) -> Index:
    """
    Check indices, or arrays of them, against a shape, and return them as a subscript.
    """
    index = tuple([observe(value) for value in indices])
    for at, size in zip(index, shape, strict=True):
        low = high = at
        if np.ndim(at):
            if not at.size:
                continue
            low, high = at.min(), at.max()
        if low < 0 or high >= size:
            raise Fault(
                FaultKind.OUT_OF_BOUNDS,
                f"index {low if low < 0 else high} in a dimension of size {size}",
            )
    return index


def element_type(type: Attribute) -> Attribute:
    if isinstance(type, ContainerType) and not isinstance(type, ComplexType):
        return cast(ContainerType[Attribute], type).get_element_type()
    return cast(Attribute, type)


def is_container(type: Attribute) -> bool:
    return element_type(type) is not type


def dtype_of(attribute: Attribute) -> DType:
    """
    Return the dtype in which elements are stored. An element of an unknown type is an
    opaque 64-bit token.
    """
    element = element_type(attribute)
    if found := _FLOATS.get(type(element)):
        return found
    if type(element) is ComplexType and element in _COMPLEX:
        return _COMPLEX[element]
    if (width := integer_width(element)) in _INTEGERS:
        return _INTEGERS[width]
    has_bits = isinstance(element, FixedBitwidthType | VectorType)
    if has_bits and not isinstance(element, ComplexType):
        raise Fault(FaultKind.UNSUPPORTED, f"elements of type {element}")
    return _INTEGERS[64]


def is_float(dtype: DType) -> bool:
    """Return whether the dtype is a float. NumPy's own test leaves out `bfloat16`."""
    return dtype in _FLOATS.values()


def integer_width(element: Attribute) -> int:
    """Return the width of an integer type, or 0 for `index` and every other type."""
    return element.bitwidth if isinstance(element, IntegerType) else 0


def width_of(type: Attribute) -> int:
    """
    Return the width in bits of an integer or an `index`, or of a container's elements.
    """
    return integer_width(element_type(type)) or 64


def narrowing(type: Attribute) -> Callable[[Any], Any]:
    """Return a function that wraps or rounds numbers to fit a type."""
    dtype, width = dtype_of(type), integer_width(element_type(type))
    spare = dtype.itemsize * 8 - width if width else 0

    def narrow(x: Any) -> Any:
        if width == 1:
            return x & 1 != 0
        if x.dtype != dtype:
            x = x.astype(dtype)
        return (x << spare >> spare if spare else x)[()]

    return narrow
