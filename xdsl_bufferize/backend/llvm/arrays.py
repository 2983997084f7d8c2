"""NumPy values as the arguments and results of compiled functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.backend.llvm.builder import FLOATS
from xdsl_bufferize.backend.llvm.engine import SLOT_BYTES, Allocation
from xdsl_bufferize.backend.lowering.descriptors import Layout, filled
from xdsl_bufferize.backend.lowering.scalar_builder import is_unsigned, width_of
from xdsl_bufferize.dialects.buffer_types import element_of, is_buffer

Array: TypeAlias = NDArray[Any]


def dtype_of(type_: Attribute) -> np.dtype[Any] | None:
    if isinstance(type_, IndexType):
        return np.dtype(np.int64)
    if isinstance(type_, FLOATS):
        return np.dtype(f"float{type_.bitwidth}")
    bits = width_of(type_) if type_.name == IntegerType.name else 0
    if bits in (1, 8, 16, 32, 64):
        kind = "uint" if is_unsigned(type_) else "int"
        return np.dtype("bool" if bits == 1 else f"{kind}{bits}")
    return None


def _kinds_for(value: object) -> str:
    """The kinds of dtype to which a scalar may be converted."""
    if isinstance(value, bool | np.bool_):
        return "b"
    if isinstance(value, Integral):
        return "iuf"
    return "f" if isinstance(value, Real) else ""


def _slots(*numbers: int) -> bytes:
    return np.array(numbers, np.int64).tobytes()


def is_direct(array: Array) -> bool:
    """Whether compiled code can read the array where it lies."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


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
    """None for a scalar."""

    @staticmethod
    def of(function: Operation, label: str, type_: Attribute) -> "Port":
        dtype = dtype_of(element_of(type_) if is_buffer(type_) else type_)
        assert dtype is not None
        return Port(
            label, dtype, Layout.of(function, type_) if is_buffer(type_) else None
        )

    @property
    def slots(self) -> int:
        return 2 + len(self.layout.carried) if self.layout else 1

    def scalar(self, given: Any) -> bytes:
        """The slot for a number, which is converted if it fits."""
        value: Any = np.asarray(given)[()] if hasattr(given, "__array__") else given
        wanted = f"{self.label} must be a scalar of dtype {self.dtype}"
        if self.dtype.kind not in _kinds_for(value):
            raise TypeError(f"{wanted}, not {type(given).__name__}")
        try:
            with np.errstate(over="raise"):
                number = np.array(value, self.dtype)
            if self.dtype.kind != "f" and int(number) != int(value):
                raise OverflowError
        except (OverflowError, FloatingPointError):
            raise ValueError(f"{wanted}, and {value} is out of its range") from None
        return number.tobytes().ljust(SLOT_BYTES, b"\0")

    def array(self, given: Any) -> Array:
        """The argument as an array, checked against the type."""
        assert self.layout is not None
        sizes = self.layout.sizes
        if not sizes and isinstance(given, int | float) and not hasattr(given, "dtype"):
            return np.frombuffer(self.scalar(given), self.dtype)[:1].reshape(())
        if not hasattr(given, "__array__"):
            raise TypeError(
                f"{self.label} must be an array, not {type(given).__name__}"
            )
        array: Array = np.asarray(given)
        if array.dtype not in (self.dtype, self.dtype.newbyteorder()):
            raise TypeError(
                f"{self.label} must have dtype {self.dtype}, not {array.dtype}"
            )
        if array.ndim != len(sizes):
            raise ValueError(
                f"{self.label} must have rank {len(sizes)}, not {array.ndim}"
            )
        if any(
            size not in (None, n) for size, n in zip(sizes, array.shape, strict=True)
        ):
            shape = str(tuple(sizes)).replace("None", "?")
            raise ValueError(f"{self.label} must have shape {shape}, not {array.shape}")
        return array

    def described(self, array: Array) -> bytes:
        """The slots for a contiguous array."""
        layout = self.layout
        assert layout is not None
        sizes = list(array.shape)
        numbers = [layout.offset or 0, *sizes, *_row_major(sizes)]
        if any(
            a not in (None, b) for a, b in zip(layout.numbers, numbers, strict=True)
        ):
            raise ValueError(f"{self.label} has a layout that is not row-major")
        start = array.ctypes.data - numbers[0] * array.itemsize
        return _slots(start, start, *(numbers[position] for position in layout.carried))

    def result(self, slots: Iterator[np.int64], live: dict[int, Allocation]) -> Any:
        if (layout := self.layout) is None:
            return np.frombuffer(next(slots).tobytes(), self.dtype)[0]
        numbers = map(int, slots)
        allocated, start, item = next(numbers), next(numbers), self.dtype.itemsize
        offset, *sizes = filled([layout.offset, *layout.sizes], numbers)
        strides = (
            _row_major(sizes) if layout.identity else filled(layout.strides, numbers)
        )
        owner = live.pop(allocated, None)
        interface = {
            "version": 3,
            "typestr": self.dtype.str,
            "shape": tuple(sizes),
            "strides": tuple(stride * item for stride in strides),
            "data": (start + offset * item, False),
        }
        array: Array = np.asarray(_Memory(owner, interface))
        # Only memref code can return what it does not own.
        return array if owner else array.copy()
