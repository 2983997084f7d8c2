"""Tensors that `to_tensor restrict` has tied to a memref.

They are values like any other. If the memref was `writable`, an op that has one as
its destination also stores its result there.
"""

from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakSet

import numpy as np

from .memory import Buffer
from .values import Array, Draft, Index, Tensor, Value


class Backing:
    """The memref, and how often each of its elements has been a destination."""

    def __init__(self, buffer: Buffer, writable: bool) -> None:
        self.buffer = buffer if buffer.shape else buffer.view(buffer.offset, [1], [1])
        self.stores = writable
        self.versions = np.zeros(buffer.data.size, np.int64)
        self.tensors = WeakSet[Backed]()

    def tensor(self, value: Tensor) -> "Backed":
        cells = np.arange(value.data.size).reshape(value.shape)
        return Backed(value, self, cells, np.zeros_like(cells))

    def store(self, cells: Array, value: Value) -> None:
        if self.stores and cells.size and self.buffer.allocation.freed_by is None:
            self.buffer.initialize(value, np.unravel_index(cells, self.buffer.shape))

    def spoil(self) -> None:
        """From now on it is the bufferizer's choice what the memref holds."""
        everything = np.arange(self.versions.size)
        self.store(everything, Tensor.empty((), self.buffer.data.dtype))
        self.stores = False

    def invalidate(self, changed: Array) -> bool:
        """Undefine the tensors if `changed` marks one of the memref's bytes."""
        if not self.buffer.by_byte(changed).any():
            return False
        self.stores = False
        for tensor in self.tensors:
            tensor.undefined = np.ones(tensor.shape, np.bool_)
        return True


class Backed(Draft):
    __slots__ = ("backing", "cells", "versions")

    def __init__(
        self, value: Tensor, backing: Backing, cells: Array, versions: Array | None
    ) -> None:
        super().__init__(value.data, value.undefined)
        self.backing = backing
        self.cells = np.asarray(cells)
        """For each element, its row-major position in the memref."""
        self.versions = None if versions is None else np.array(versions)
        """None if the tensor may or may not be in the memref."""
        if versions is not None:
            backing.tensors.add(self)

    def is_in_memref(self) -> bool:
        return self.versions is not None and np.array_equal(
            self.versions, self.backing.versions[self.cells]
        )

    def view(self, move: Callable[[Array], Any]) -> "Backed":
        cells, versions = move(self.cells), None
        # Elements that share a cell cannot be written there.
        if self.versions is not None and np.unique(cells).size == cells.size:
            versions = move(self.versions)
        return Backed(self.rearranged(move), self.backing, cells, versions)

    def draft(self) -> Draft:
        backing, copy = self.backing, super().draft()
        if not self.is_in_memref():
            backing.spoil()
        if not backing.stores:
            return copy
        backing.versions[self.cells] += 1
        return Backed(copy, backing, self.cells, backing.versions[self.cells])

    def write(self, index: Index, value: Value) -> None:
        super().write(index, value)
        self.backing.store(self.cells[index], self.read(index))

    def with_slice(self, index: Index, part: Tensor) -> Draft:
        """Putting a slice back where it was computed is no second write."""
        if not (
            isinstance(part, Backed)
            and part.backing is self.backing
            and part.versions is not None
            and self.versions is not None
            and part.is_in_memref()
            and np.array_equal(part.cells, self.cells[index])
        ):
            return super().with_slice(index, part)
        versions = self.versions.copy()
        versions[index] = part.versions
        value = Tensor(self.data, self.undefined).with_slice(index, part)
        return Backed(value, self.backing, self.cells, versions)


def across_call(values: Iterable[Value]) -> list[Value]:
    """A call may pass the buffer or a copy, so a later write spoils the memref."""
    return [
        Backed(value, value.backing, value.cells, None)
        if isinstance(value, Backed)
        else value
        for value in values
    ]


def from_call(results: Iterable[Value], operands: Iterable[Value]) -> list[Value]:
    """`restrict` holds in one function: a tie that the callee made ends with it."""
    lent = {value.backing for value in operands if isinstance(value, Backed)}
    return across_call(
        Tensor(value.data, value.undefined)
        if isinstance(value, Backed) and value.backing not in lent
        else value
        for value in results
    )


def spoil(value: Value) -> None:
    if isinstance(value, Backed):
        value.backing.spoil()


def next_iteration(old: Iterable[Value], new: Iterable[Value]) -> None:
    """A tensor of another origin may be copied into an iter_arg's buffer, or not."""
    for before, after in zip(old, new, strict=True):
        if isinstance(before, Backed) and not (
            isinstance(after, Backed)
            and after.backing is before.backing
            and np.array_equal(after.cells, before.cells)
        ):
            before.backing.spoil()
