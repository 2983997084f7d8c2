"""NumPy values as the arguments and results of compiled functions."""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from numbers import Complex, Integral, Real
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import IndexType, IntegerType, f32, f64
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.backend.core.scalar_builder import is_unsigned, width_of
from xdsl_bufferize.backend.jit.engine import SLOT_BYTES, Allocation
from xdsl_bufferize.backend.llvm.builder import FLOATS
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    MOST_RANK,
    Layout,
    filled,
    is_unranked,
    padded_type,
)
from xdsl_bufferize.backend.lowering.numbers.float_formats import is_emulated
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, is_complex

Array: TypeAlias = NDArray[Any]


def dtype_of(type_: Attribute) -> np.dtype[Any] | None:
    if isinstance(type_, IndexType):
        return np.dtype(np.int64)
    if isinstance(type_, FLOATS):
        return np.dtype(f"float{type_.bitwidth}")
    if is_complex(type_) and type_.element_type in (f32, f64):
        return np.dtype(f"complex{2 * width_of(type_.element_type)}")
    if is_emulated(type_):
        name = (
            "bfloat16"
            if type_.name == "bf16"
            else f"float{type_.name[1:].lower().replace('e', '_e', 1)}"
        )
        return np.dtype(getattr(ml_dtypes, name)) if hasattr(ml_dtypes, name) else None
    bits = width_of(type_) if type_.name == IntegerType.name else 0
    if bits in (1, 8, 16, 32, 64):
        kind = "uint" if is_unsigned(type_) else "int"
        return np.dtype("bool" if bits == 1 else f"{kind}{bits}")
    return None


def _is_convertible(value: Any, dtype: np.dtype[Any]) -> bool:
    if isinstance(value, bool | np.bool_) or dtype.kind == "b":
        return isinstance(value, bool | np.bool_) and dtype.kind == "b"
    if type(value) is dtype.type:
        return True
    return isinstance(
        value, {"i": Integral, "u": Integral, "c": Complex}.get(dtype.kind, Real)
    )


def _slots(*numbers: int) -> bytes:
    return np.array(numbers, np.int64).tobytes()


def _row_major(sizes: list[int]) -> list[int]:
    return [prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


class _Memory:
    """What NumPy takes as the base of a result; it keeps the allocation alive."""

    def __init__(self, owner: Allocation | None, interface: dict[str, Any]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


@dataclass(frozen=True)
class Port:
    """One argument or result of a compiled function."""

    label: str
    dtype: np.dtype[Any]
    layout: Layout | None
    """None for a scalar; for an unranked memref, that of its padded form."""
    unranked: bool
    signless: bool

    @staticmethod
    def of(function: Operation, label: str, type_: Attribute) -> "Port":
        element = element_of(type_) if is_buffer(type_) else type_
        dtype, unranked = dtype_of(element), is_unranked(type_)
        assert dtype is not None
        ranked = padded_type(type_) if unranked else type_
        layout = Layout.of(function, ranked) if is_buffer(type_) else None
        signless = dtype.kind == "i" and not str(element).startswith("si")
        return Port(label, dtype, layout, unranked, signless)

    @property
    def slots(self) -> int:
        if self.layout is None:
            return 2 if self.dtype.kind == "c" else 1
        return self.unranked + 2 + len(self.layout.carried)

    def _without_sign(self, array: Array) -> Array:
        """A signless integer is its bits, so an unsigned one of its width will do."""
        dtype = array.dtype
        if self.signless and (dtype.kind, dtype.itemsize) == ("u", self.dtype.itemsize):
            return array.view(self.dtype.newbyteorder(dtype.byteorder))
        return array

    def _number(self, given: Any) -> Array:
        """It is converted if it fits."""
        value: Any = given
        if hasattr(given, "__array__"):
            value = self._without_sign(np.asarray(given))[()]
        wanted = f"{self.label} must be a scalar of dtype {self.dtype}"
        if not _is_convertible(value, self.dtype):
            raise TypeError(f"{wanted}, not {type(given).__name__}")
        try:
            with np.errstate(over="raise"):
                number = np.array(value, self.dtype)
            if self.dtype.kind in "iu" and int(number) != int(value):
                raise OverflowError
            if not np.isfinite(number) and cmath.isfinite(value):
                raise OverflowError
        except (OverflowError, FloatingPointError):
            raise ValueError(f"{wanted}, and {value} is out of its range") from None
        return number

    def scalar(self, given: Any) -> bytes:
        number: Any = self._number(given)
        parts = [number.real, number.imag] if self.dtype.kind == "c" else [number]
        return b"".join(part.tobytes().ljust(SLOT_BYTES, b"\0") for part in parts)

    def array(self, given: Any) -> Array:
        """The argument as an array, checked against the type."""
        assert self.layout is not None
        sizes = self.layout.sizes
        if (
            not sizes
            and isinstance(given, int | float | complex)
            and not hasattr(given, "dtype")
        ):
            return self._number(given)
        if not hasattr(given, "__array__"):
            raise TypeError(
                f"{self.label} must be an array, not {type(given).__name__}"
            )
        array = self._without_sign(np.asarray(given))
        if array.dtype not in (self.dtype, self.dtype.newbyteorder()):
            raise TypeError(
                f"{self.label} must have dtype {self.dtype}, not {array.dtype}"
            )
        if array.ndim > len(sizes) or (array.ndim < len(sizes) and not self.unranked):
            wanted = f"{'at most ' * self.unranked}rank {len(sizes)}"
            raise ValueError(f"{self.label} must have {wanted}, not {array.ndim}")
        if any(
            size not in (None, n) for size, n in zip(sizes, array.shape, strict=False)
        ):
            shape = str(tuple(sizes)).replace("None", "?")
            raise ValueError(f"{self.label} must have shape {shape}, not {array.shape}")
        return array

    def takes(self, array: Array) -> bool:
        """Whether compiled code can work on the array where it lies."""
        assert self.layout is not None
        if not (array.flags.aligned and array.dtype.isnative):
            return False
        if self.unranked or self.layout.identity:
            return array.flags.c_contiguous
        return all(
            size <= 1
            or (step % array.itemsize == 0 and stride in (None, step // array.itemsize))
            for size, step, stride in zip(
                array.shape, array.strides, self.layout.strides, strict=True
            )
        )

    def blank(self, alignment: int) -> Array:
        """A new array of the port's static shape."""
        assert self.layout is not None
        shape = [size or 0 for size in self.layout.sizes]
        length = prod(shape) * self.dtype.itemsize
        raw = np.empty(length + alignment, np.uint8)
        start = -raw.ctypes.data % alignment
        return raw[start : start + length].view(self.dtype).reshape(shape)

    def copy_of(self, array: Array) -> Array:
        return np.array(array, self.dtype, order="C")

    def described(self, array: Array) -> bytes:
        """The slots for an array."""
        layout = self.layout
        assert layout is not None
        if not self.takes(array):
            raise ValueError(
                f"{self.label} has a layout that is not row-major, nor the array's"
            )
        sizes = [1] * (len(layout.sizes) - array.ndim) + list(array.shape)
        strides = [step // array.itemsize for step in array.strides]
        strides = _row_major(sizes) if array.flags.c_contiguous else strides
        numbers = [layout.offset or 0, *sizes, *strides]
        start = array.ctypes.data - numbers[0] * array.itemsize
        rank = [array.ndim] * self.unranked
        return _slots(*rank, start, start, *(numbers[n] for n in layout.carried))

    def result(
        self, slots: Iterator[np.int64], live: dict[int, Allocation], home: Array | None
    ) -> Any:
        """`home` is the argument that the result is, if it is one."""
        item = self.dtype.itemsize
        if (layout := self.layout) is None:
            parts = [
                next(slots).tobytes()[: item // self.slots] for _ in range(self.slots)
            ]
            return np.frombuffer(b"".join(parts), self.dtype)[0]
        numbers = map(int, slots)
        padding = MOST_RANK - next(numbers) if self.unranked else 0
        allocated, start = next(numbers), next(numbers)
        offset, *sizes = filled([layout.offset, *layout.sizes], numbers)
        strides = (
            _row_major(sizes) if layout.identity else filled(layout.strides, numbers)
        )
        if home is not None:
            return home
        owner = live.pop(allocated, None)
        interface = {
            "version": 3,
            "typestr": f"|V{item}" if self.dtype.isbuiltin == 2 else self.dtype.str,
            "shape": tuple(sizes[padding:]),
            "strides": tuple(stride * item for stride in strides[padding:]),
            "data": (start + offset * item, False),
        }
        array: Array = np.asarray(_Memory(owner, interface))
        if array.dtype != self.dtype:  # The interface cannot name those of ml_dtypes.
            array = array.view(self.dtype)
        # Only memref code can return what it does not own.
        return array if owner else array.copy()
