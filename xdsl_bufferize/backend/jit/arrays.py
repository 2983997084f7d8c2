"""
Converts between NumPy values and the arguments and results of compiled functions.

A call passes them in a *frame*: an array with one word of 8 bytes for each lowered
argument, and then for each lowered result.
"""

import cmath
import struct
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
from xdsl_bufferize.backend.jit.engine import WORD_BYTES, Allocation
from xdsl_bufferize.backend.llvm.builder import FLOATS
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    MAX_RANK,
    Layout,
    filled,
    is_unranked,
    padded_type,
)
from xdsl_bufferize.backend.lowering.numbers.float_formats import is_emulated
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, is_complex

Array: TypeAlias = NDArray[Any]


def dtype_of(type_: Attribute) -> np.dtype[Any] | None:
    """Return NumPy's dtype for an element type, or None if it has none."""
    if isinstance(type_, IndexType):
        return np.dtype(np.int64)
    if isinstance(type_, FLOATS):
        return np.dtype(f"float{type_.bitwidth}")
    if is_complex(type_) and type_.element_type in (f32, f64):
        return np.dtype(f"complex{2 * width_of(type_.element_type)}")
    if is_emulated(type_):
        # MLIR's `f8E4M3FN` is `float8_e4m3fn` in ml_dtypes.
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
    """
    Whether the dtype takes this kind of number. A float is no integer, and a boolean
    goes only with `bool`.
    """
    if isinstance(value, bool | np.bool_) or dtype.kind == "b":
        return isinstance(value, bool | np.bool_) and dtype.kind == "b"
    if type(value) is dtype.type:
        return True
    return isinstance(
        value, {"i": Integral, "u": Integral, "c": Complex}.get(dtype.kind, Real)
    )


def _as_words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _row_major(sizes: list[int]) -> list[int]:
    return [prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


class _Memory:
    """The `base` of a result array. It keeps the result's allocation alive."""

    def __init__(self, owner: Allocation | None, interface: dict[str, Any]) -> None:
        self._owner = owner
        self.__array_interface__ = interface


@dataclass(frozen=True)
class Port:
    """One argument or result of a compiled function."""

    label: str
    """The name by which error messages call it."""
    dtype: np.dtype[Any]
    layout: Layout | None
    """The memref's layout, padded if it is unranked, or None for a scalar."""
    unranked: bool
    signless: bool
    """Whether the elements are integers without a sign, so unsigned arrays fit too."""

    @staticmethod
    def of(function: Operation, label: str, type_: Attribute) -> "Port":
        """
        Make the port for a type in the function's signature, which must have a dtype.
        """
        element = element_of(type_) if is_buffer(type_) else type_
        dtype, unranked = dtype_of(element), is_unranked(type_)
        assert dtype is not None
        ranked = padded_type(type_) if unranked else type_
        layout = Layout.of(function, ranked) if is_buffer(type_) else None
        signless = dtype.kind == "i" and not str(element).startswith("si")
        return Port(label, dtype, layout, unranked, signless)

    @property
    def words(self) -> int:
        """
        The number of words that it takes in a frame.

        A scalar takes one, or two if it is complex. A memref takes its rank if it is
        unranked, its allocated and aligned pointers, and whichever of its offset, sizes
        and strides are passed at run time.
        """
        if self.layout is None:
            return 2 if self.dtype.kind == "c" else 1
        rank_words = 1 if self.unranked else 0
        return rank_words + 2 + len(self.layout.carried)

    def _without_sign(self, array: Array) -> Array:
        """View an unsigned array as signed, if the port is signless and as wide."""
        dtype = array.dtype
        if self.signless and (dtype.kind, dtype.itemsize) == ("u", self.dtype.itemsize):
            return array.view(self.dtype.newbyteorder(dtype.byteorder))
        return array

    def _number(self, given: Any) -> Array:
        """
        Convert a number to the port's dtype, or raise an error if it does not fit.
        """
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
        """Check a scalar argument, and return its words for the frame."""
        number: Any = self._number(given)
        parts = [number.real, number.imag] if self.dtype.kind == "c" else [number]
        return b"".join(part.tobytes().ljust(WORD_BYTES, b"\0") for part in parts)

    def array(self, given: Any) -> Array:
        """Check an argument's dtype, rank and shape, and return it as an array."""
        assert self.layout is not None
        sizes = self.layout.sizes
        # This is the usual case, and a model's call has hundreds of arguments.
        is_typed = type(given) is np.ndarray and given.dtype == self.dtype
        if is_typed and given.shape == tuple(sizes):
            return given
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
            wanted = f"rank {len(sizes)}"
            if self.unranked:
                wanted = f"at most {wanted}"
            raise ValueError(f"{self.label} must have {wanted}, not {array.ndim}")
        if any(
            size not in (None, n) for size, n in zip(sizes, array.shape, strict=False)
        ):
            shape = str(tuple(sizes)).replace("None", "?")
            raise ValueError(f"{self.label} must have shape {shape}, not {array.shape}")
        return array

    def takes(self, array: Array) -> bool:
        """Whether the array has the byte order and the strides that the code needs."""
        assert self.layout is not None
        if not array.dtype.isnative:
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
        """Return an aligned, uninitialized array of the port's static shape."""
        assert self.layout is not None
        shape = [size or 0 for size in self.layout.sizes]
        length = prod(shape) * self.dtype.itemsize
        raw = np.empty(length + alignment, np.uint8)
        start = -raw.ctypes.data % alignment
        return raw[start : start + length].view(self.dtype).reshape(shape)

    def copy_of(self, array: Array) -> Array:
        """Return a contiguous copy of the array, in this machine's byte order."""
        return np.array(array, self.dtype, order="C")

    def described(self, array: Array) -> bytes:
        """
        Return the words that describe an array argument in the frame.

        They come in the order that `words` lists. An unranked memref is passed at the
        greatest rank, so its shape is padded with leading sizes of 1.
        """
        layout = self.layout
        assert layout is not None
        if not self.takes(array):
            raise ValueError(
                f"{self.label} has a layout that is not row-major, nor the array's"
            )
        if not layout.carried and not layout.offset:
            start = array.ctypes.data
            return _as_words(start, start)
        sizes = [1] * (len(layout.sizes) - array.ndim) + list(array.shape)
        strides = [step // array.itemsize for step in array.strides]
        strides = _row_major(sizes) if array.flags.c_contiguous else strides
        numbers = [layout.offset or 0, *sizes, *strides]
        start = array.ctypes.data - numbers[0] * array.itemsize
        rank = [array.ndim] if self.unranked else []
        return _as_words(*rank, start, start, *(numbers[n] for n in layout.carried))

    def result(
        self,
        words: Iterator[np.int64],
        live: dict[int, Allocation],
        argument: Array | None,
    ) -> Any:
        """
        Consume one result's words from the frame, and return its NumPy value.

        `live` has the allocations that the call has left, by address. An array takes
        its own out of there, and frees it when it dies. If the result was computed in
        an argument, `argument` is that array, and is returned.
        """
        item = self.dtype.itemsize
        if (layout := self.layout) is None:
            parts = [
                next(words).tobytes()[: item // self.words] for _ in range(self.words)
            ]
            return np.frombuffer(b"".join(parts), self.dtype)[0]
        numbers = map(int, words)
        padding = MAX_RANK - next(numbers) if self.unranked else 0
        allocated, start = next(numbers), next(numbers)
        offset, *sizes = filled([layout.offset, *layout.sizes], numbers)
        strides = (
            _row_major(sizes) if layout.identity else filled(layout.strides, numbers)
        )
        if argument is not None:
            return argument
        owner = live.pop(allocated, None)
        interface = {
            "version": 3,
            "typestr": f"|V{item}" if self.dtype.isbuiltin == 2 else self.dtype.str,
            "shape": tuple(sizes[padding:]),
            "strides": tuple(stride * item for stride in strides[padding:]),
            "data": (start + offset * item, False),
        }
        array: Array = np.asarray(_Memory(owner, interface))
        # NumPy's array interface cannot name the dtypes of ml_dtypes.
        if array.dtype != self.dtype:
            array = array.view(self.dtype)
        # Code written on memrefs may return memory that it does not own, such as an
        # argument. That is copied.
        return array if owner else array.copy()
