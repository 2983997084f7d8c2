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
    """
    The memref behind some tensors. Each element has a version, which counts how often
    it has been the destination of an op.
    """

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
        """
        Make the memref's contents undefined, because from now on they depend on the
        bufferizer's choices.
        """
        everything = np.arange(self.versions.size)
        self.store(everything, Tensor.empty((), self.buffer.data.dtype))
        self.stores = False

    def invalidate(self, changed: Array) -> bool:
        """
        Make the tensors undefined if `changed` marks a byte of the memref, and return
        whether it does.
        """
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
        """This gives each element's row-major position in the memref."""
        self.versions = None if versions is None else np.array(versions)
        """
        This gives the version of each cell that the tensor holds. It is None if we
        cannot know whether the tensor is in the memref.
        """
        if versions is not None:
            backing.tensors.add(self)

    def is_in_memref(self) -> bool:
        return self.versions is not None and np.array_equal(
            self.versions, self.backing.versions[self.cells]
        )

    def view(self, move: Callable[[Array], Any]) -> "Backed":
        cells, versions = move(self.cells), None
        # A view in which several elements share a cell cannot be written in place.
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
        """
        Insert a slice. Putting a slice back where it was computed does not count as a
        second write.
        """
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
    """
    Return the values as the other side of a call sees them. A call may pass the buffer
    or a copy, so a later write makes the memref undefined.
    """
    return [
        Backed(value, value.backing, value.cells, None)
        if isinstance(value, Backed)
        else value
        for value in values
    ]


def from_call(results: Iterable[Value], operands: Iterable[Value]) -> list[Value]:
    """
    Return a call's results as the caller sees them. `restrict` holds within one
    function, so a tensor that the callee tied to a memref becomes a plain one.
    """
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
    """
    Make the memref of an iter_arg undefined if the loop yields another tensor in its
    place, since the bufferizer may or may not copy that into the memref.
    """
    for before, after in zip(old, new, strict=True):
        if isinstance(before, Backed) and not (
            isinstance(after, Backed)
            and after.backing is before.backing
            and np.array_equal(after.cells, before.cells)
        ):
            before.backing.spoil()
