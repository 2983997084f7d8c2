"""The checked heap, and memrefs as views of its allocations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineMap

from xdsl_bufferize.value_types.shaped import is_buffer

from .faults import Fault, FaultKind
from .values import (
    Array,
    DType,
    Index,
    Tensor,
    Value,
    check_same_shape,
    check_shape,
    check_sizes,
    dtype_of,
    element_type,
    observe,
    parts,
    value_of,
)

_UNSIGNED: dict[int, DType] = {n: np.dtype(f"u{n}") for n in (1, 2, 4, 8)}
_UNSIGNED[16] = np.dtype(np.complex128)  # NumPy has no integer of this size.
_ALL_BYTES = {n: np.frombuffer(b"\1" * n, dtype)[0] for n, dtype in _UNSIGNED.items()}


class Storage(Enum):
    HEAP = "a heap buffer"
    STACK = "a stack buffer"
    GLOBAL = "a global"
    ARGUMENT = "an argument"
    BORROWED = "a borrowed buffer"


@dataclass
class Counts:
    """Counts what a run cost."""

    allocations: int = 0
    """This counts the heap allocations."""
    loop_allocations: int = 0
    """
    This counts the heap allocations inside loops, including those of called functions.
    """
    peak_bytes: int = 0
    """
    This is the heap's peak, plus every stack buffer and mutable global of the module.
    """
    bytes_copied: int = 0
    bytes_written: int = 0
    """This counts the bytes that were copied or stored."""


@dataclass(eq=False)
class Allocation:
    heap: "Heap"
    storage: Storage
    address: int
    data: Array
    undefined: Array
    """
    There is one flag for each byte, so that views of any element type can share them.
    """
    made_by: Operation | None
    freed_by: Operation | None = None
    writable: bool = True
    memrefs: "list[Buffer] | None" = None
    """If the elements are memrefs, each is stored as an index into this table."""
    watchers: Sequence[Callable[[Array], bool]] = ()
    """
    Each watcher is called with a mask of the bytes that change, until it returns true.
    """

    def notify(self, changed: Array) -> None:
        self.watchers = [watch for watch in self.watchers if not watch(changed)]


class Buffer:
    """The value of a memref: a strided view of an allocation."""

    __slots__ = ("_flags", "_start", "allocation", "data", "offset", "shift", "strides")

    def __init__(
        self,
        allocation: Allocation,
        dtype: DType,
        offset: int,
        sizes: Sequence[int],
        strides: Sequence[int],
        shift: int = 0,
    ) -> None:
        self.allocation = allocation
        self.offset = offset
        self.strides = tuple(strides)
        self.shift = shift
        """`offset` counts from this many bytes after the start of the allocation."""
        check_sizes(sizes)
        width = dtype.itemsize
        self._start = start = 0 if 0 in sizes else shift + offset * width
        steps = [stride * width for stride in strides]
        reach = [(size - 1) * step for size, step in zip(sizes, steps, strict=True)]
        low = start + sum(min(distance, 0) for distance in reach)
        high = start + sum(max(distance, 0) for distance in reach) + width
        if 0 not in sizes and (low < 0 or high > allocation.data.size):
            raise Fault(
                FaultKind.OUT_OF_BOUNDS,
                f"a view of bytes {low} to {high} of {allocation.data.size}",
                [(allocation.made_by, "allocated here")],
            )
        self.data: Array = np.ndarray(sizes, dtype, allocation.data, start, steps)
        self._flags: Array = np.ndarray(
            sizes, _UNSIGNED[width], allocation.undefined, start, steps
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def view(
        self, offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> "Buffer":
        return Buffer(
            self.allocation, self.data.dtype, offset, sizes, strides, self.shift
        )

    def check_alive(self) -> None:
        allocation = self.allocation
        if allocation.freed_by is not None:
            raise Fault(
                FaultKind.USE_AFTER_FREE,
                f"{allocation.storage.value} that no longer exists",
                [
                    (allocation.made_by, "allocated here"),
                    (allocation.freed_by, "freed here"),
                ],
            )

    def read(self, index: Index = ...) -> Value:
        self._access(index, writes=False)
        value = value_of(self.data[index].copy(), self._flags[index] != 0)
        table = self.allocation.memrefs
        if table is not None and index is not ... and not value.shape:
            return table[int(observe(value))]
        return value

    def write(self, index: Index, value: Value) -> None:
        self._access(index, writes=True)
        written = self.data[index].nbytes
        if written and not self.allocation.writable:
            raise Fault(
                FaultKind.READ_ONLY,
                f"{self.allocation.storage.value} that is constant or not writable",
                [(self.allocation.made_by, "defined here")],
            )
        if self.allocation.watchers:
            changed = np.zeros(self.allocation.data.size, np.bool_)
            self.by_byte(changed)[(slice(None), *np.index_exp[index])] = True
            self.allocation.notify(changed)
        self.initialize(value, index)
        self.allocation.heap.counts.bytes_written += written

    def initialize(self, value: Value, index: Index = ...) -> None:
        """
        Set the contents from outside the program. The write is neither checked nor
        counted.
        """
        if isinstance(value, Buffer):
            self.allocation.heap.memrefs.append(value)
            value = len(self.allocation.heap.memrefs) - 1
        data, undefined = parts(value)
        self.data[index] = data
        self._flags[index] = (
            0 if undefined is None else undefined * _ALL_BYTES[self.data.itemsize]
        )

    def copy_from(self, source: "Buffer") -> None:
        check_same_shape(source.shape, self.shape)
        if self.overlaps(source) and not self.is_same_view(source):
            raise Fault(FaultKind.OVERLAP, "its source and its target share elements")
        self.write(..., source.read())
        self.allocation.heap.counts.bytes_copied += self.data.nbytes

    def overlaps(self, other: "Buffer") -> bool:
        return self.allocation is other.allocation and np.shares_memory(
            self.data, other.data
        )

    def is_same_view(self, other: "Buffer") -> bool:
        return self.allocation is other.allocation and self._layout() == other._layout()

    def _layout(self) -> tuple[object, ...]:
        steps = [s for s, n in zip(self.data.strides, self.shape, strict=True) if n > 1]
        return self._start, self.data.dtype, self.shape, steps

    def by_byte(self, table: Array) -> Array:
        """
        Return this view's part of a table that has an entry for each byte of the
        allocation.
        """
        shape = (self.data.itemsize, *self.shape)
        steps = [step * table.itemsize for step in (1, *self.data.strides)]
        return np.ndarray(
            shape, table.dtype, table, self._start * table.itemsize, steps
        )

    def fitted(self, type: Attribute) -> "Buffer":
        """Return the buffer, if its sizes, offset and strides are as `type` says."""
        check_shape(self.shape, type)
        offset, strides = static_layout(type, self.shape)
        # A dimension of size 1 never uses its stride, so any stride will do there.
        if self.data.size and (
            offset not in (None, self.offset)
            or any(
                size > 1 and want not in (None, got)
                for size, want, got in zip(
                    self.shape, strides, self.strides, strict=True
                )
            )
        ):
            raise Fault(
                FaultKind.LAYOUT,
                f"offset {self.offset} and strides {list(self.strides)} "
                f"do not fit {type}",
            )
        return self

    def _access(self, index: Index, writes: bool) -> None:
        self.check_alive()
        for loop in self.allocation.heap.parallel_loops:
            loop.access(self, index, writes)


def row_major(sizes: Sequence[int]) -> list[int]:
    return [math.prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


def static_layout(
    type: Attribute, sizes: Sequence[int]
) -> tuple[int | None, Sequence[int | None]]:
    """
    Return the offset and the strides that a type requires, with None where any will do.
    """
    if isinstance(type, MemRefType):
        if isinstance(type.layout, NoneAttr):
            return 0, row_major(sizes)
        if isinstance(type.layout, StridedLayoutAttr):
            return type.layout.get_offset(), type.layout.get_strides()
        if isinstance(type.layout, AffineMapAttr):
            layout = type.layout.data
            if layout == AffineMap.identity(len(sizes)):
                return 0, row_major(sizes)
            if len(layout.results) == 1 and not layout.num_symbols:
                steps = np.eye(len(sizes) + 1, len(sizes), -1, dtype=int).tolist()
                offset, *moved = (layout.eval(point, ())[0] for point in steps)
                return offset, [address - offset for address in moved]
    return None, [None] * len(sizes)


def contents(value: Value) -> Value:
    """
    Return what a value holds now, in a form that can be compared. Memrefs that are
    stored in memory have no bits to compare.
    """
    if not isinstance(value, Buffer):
        is_tensor = isinstance(value, Tensor)
        return Tensor(value.data, value.undefined) if is_tensor else value
    held = value.read()
    return held if value.allocation.memrefs is None else Tensor(held.data, np.True_)


def destination(value: Value) -> Any:
    """
    Return what a destination-passing op writes into: a buffer itself, or a copy of a
    tensor.
    """
    return value.draft() if isinstance(value, Tensor) else value


@dataclass
class ParallelLoop:
    """
    Detects races, by recording which iteration of a running parallel loop touched each
    byte that was allocated outside it.
    """

    op: Operation
    first_private_address: int
    iteration: int = 0
    _touched: dict[Allocation, Array] = field(default_factory=dict[Allocation, Array])

    def access(self, buffer: Buffer, index: Index, writes: bool) -> None:
        allocation = buffer.allocation
        is_new = allocation.address >= self.first_private_address
        if (
            is_new and allocation.storage is not Storage.GLOBAL
        ) or not allocation.writable:
            return
        if allocation not in self._touched:
            self._touched[allocation] = np.zeros((2, allocation.data.size), np.int32)
        # Iterations run in order, so the first to touch a byte stands for all others.
        first_any, first_write = map(buffer.by_byte, self._touched[allocation])
        where: Index = (slice(None), *np.index_exp[index])
        rivals = (first_any if writes else first_write)[where]
        rivals = rivals[(rivals != 0) & (rivals != self.iteration)]
        if rivals.size:
            raise Fault(
                FaultKind.RACE,
                f"iteration {self.iteration - 1} {'writes' if writes else 'reads'} "
                "an element "
                f"that iteration {rivals[0] - 1} {'uses' if writes else 'writes'}",
                [(self.op, "the iterations of this loop may run at the same time")],
            )
        first_any[where] = np.where(first_any[where], first_any[where], self.iteration)
        if writes:
            first_write[where] = self.iteration


class Heap:
    def __init__(self) -> None:
        self.counts = Counts()
        self.live: dict[Allocation, None] = {}
        """These heap allocations have not been freed yet. The oldest comes first."""
        self.parallel_loops: list[ParallelLoop] = []
        self.loop_depth = 0
        self.next_address = 4096
        self.memrefs: list[Buffer] = []
        """These memrefs have been stored in memory."""
        self._addressed: dict[Allocation, None] = {}
        self._live_bytes = 0

    def allocate(
        self,
        op: Operation | None,
        type: Attribute,
        sizes: Sequence[int],
        storage: Storage = Storage.HEAP,
        scattered: bool = False,
    ) -> Buffer:
        """
        Allocate a buffer with undefined contents. If `scattered` is set, it has gaps
        between its elements wherever `type` allows them.
        """
        check_sizes(sizes)
        dtype = dtype_of(type)
        offset, wanted = static_layout(type, sizes)
        if offset is None:
            offset = 3 if scattered else 0
        strides = list(wanted)
        extent = 1 + sum(
            abs(stride or 0) * max(size - 1, 0)
            for stride, size in zip(wanted, sizes, strict=True)
        )
        for dim in reversed(range(len(sizes))):
            if wanted[dim] is None:
                strides[dim] = stride = extent + scattered
                extent += stride * max(sizes[dim] - 1, 0)
        size = 0 if 0 in sizes else (offset + extent) * dtype.itemsize
        allocation = Allocation(
            self,
            storage,
            self.next_address,
            np.zeros(size, np.uint8),
            np.ones(size, np.uint8),
            op,
        )
        if is_buffer(element_type(type)):
            allocation.memrefs = self.memrefs
        self.next_address += (size // 64 + 1) * 64
        if storage is Storage.HEAP:
            self.live[allocation] = None
            self._live_bytes += size
            self.counts.allocations += 1
            if self.loop_depth > 0:
                self.counts.loop_allocations += 1
            self.counts.peak_bytes = max(self.counts.peak_bytes, self._live_bytes)
        return Buffer(allocation, dtype, offset, sizes, [s or 0 for s in strides])

    def free(self, op: Operation, allocation: Allocation) -> None:
        made = (allocation.made_by, "allocated here")
        if allocation.storage is not Storage.HEAP:
            raise Fault(
                FaultKind.INVALID_FREE, f"it frees {allocation.storage.value}", [made]
            )
        if allocation.freed_by is not None:
            raise Fault(
                FaultKind.DOUBLE_FREE,
                "the buffer is already freed",
                [made, (allocation.freed_by, "first freed here")],
            )
        if allocation.watchers:
            allocation.notify(np.ones(allocation.data.size, np.bool_))
        allocation.freed_by = op
        del self.live[allocation]
        self._live_bytes -= allocation.data.size

    def address_of(self, buffer: Buffer) -> int:
        self._addressed[buffer.allocation] = None
        return buffer.allocation.address + buffer.shift

    def at(self, address: int, dtype: DType) -> Buffer:
        """Return the element at a raw address."""
        for allocation in reversed(self._addressed):
            if 0 <= (shift := address - allocation.address) < allocation.data.size:
                return Buffer(allocation, dtype, 0, (), (), shift)
        raise Fault(FaultKind.OUT_OF_BOUNDS, f"no memref has the address {address}")

    def leak(self, results: Sequence[Value] = ()) -> Fault | None:
        """Return the first allocation that is neither freed nor among `results`."""
        kept = {value.allocation for value in results if isinstance(value, Buffer)}
        lost = [allocation for allocation in self.live if allocation not in kept]
        if not lost:
            return None
        total = sum(allocation.data.size for allocation in lost)
        return Fault(
            FaultKind.LEAK,
            f"never freed ({total} bytes in {len(lost)} allocation(s) in all)",
            op=lost[0].made_by,
        )
