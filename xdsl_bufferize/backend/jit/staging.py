"""Decides which arrays compiled code works on directly, and which through a copy."""

import platform
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from xdsl_bufferize.backend.jit.arrays import Array, Port

_OVERLAP = "overlaps another argument, and one of them does not have its type's layout"
_LOADS_UNALIGNED = platform.machine() in ("x86_64", "aarch64", "arm64")
"""
Whether this processor reads a number at any address. Weights that are mapped from a
file often lie at odd addresses, and copying them would cost more than the call.
"""


def _view_of(array: Array) -> tuple[object, ...]:
    """
    Return a key that is equal for arrays that show the same memory in the same way.
    """
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _span_of(array: Array) -> tuple[int, int]:
    """Return the address of the array's lowest byte, and the one after its highest."""
    start = array.ctypes.data
    if array.flags.c_contiguous:
        return start, start + array.nbytes
    steps = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    low = start + sum(step for step in steps if step < 0)
    return low, low + sum(map(abs, steps)) + array.itemsize


def _near_another(arrays: Mapping[int, Array]) -> set[int]:
    """
    Return the positions of the arrays whose spans overlap another's. A model has
    hundreds of arguments, so this sorts them instead of comparing all pairs.
    """
    found, reach, farthest = set[int](), 0, 0
    for start, end, n in sorted((*_span_of(each), n) for n, each in arrays.items()):
        if start < reach:
            found.update((n, farthest))
        if end > reach:
            reach, farthest = end, n
    return found


class Staging:
    """
    Holds the arrays that one call works on, in `arrays`, by argument position.

    A tensor is copied if its layout does not fit, if a write to another argument could
    change it, or if it is donated but read-only or shared. A memref is copied if its
    layout does not fit or it is read-only, and `write_back` returns the copy's
    contents.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        given: Mapping[int, Array],
        memrefs: Collection[int],
        donated: Collection[int],
    ) -> None:
        donated = set(donated)
        self._ports, self._given, self._donated = ports, given, donated
        self.arrays = dict(given)
        self._frozen: dict[int, str] = {}
        """The copied memrefs whose arrays cannot take a write, each with the reason."""
        near = _near_another(given) if donated or memrefs else set[int]()
        for n, array in given.items():
            if n not in memrefs:
                rivals = near if n in donated else memrefs
                shared = n in near and any(
                    np.may_share_memory(array, given[k]) for k in rivals if k != n
                )
                locked = n in donated and not array.flags.writeable
                is_only_read = n not in donated
                is_placed = array.flags.aligned or (is_only_read and _LOADS_UNALIGNED)
                if shared or locked or not (is_placed and ports[n].takes(array)):
                    self.arrays[n] = ports[n].copy_of(array)
        self._copied = self._memrefs_to_copy(memrefs)
        copies: dict[object, Array] = {}
        for n in self._copied:
            if (view := _view_of(given[n])) not in copies:
                copies[view] = ports[n].copy_of(given[n])
            self.arrays[n] = copies[view]

    def _memrefs_to_copy(self, memrefs: Collection[int]) -> list[int]:
        """Return the positions of the memrefs to copy, and fill in `_frozen`."""
        given = self._given
        # NumPy calls an array "behaved" if it is aligned and writeable.
        copied = [
            n
            for n in memrefs
            if not (given[n].flags.behaved and self._ports[n].takes(given[n]))
        ]
        # The list grows during the loop: what overlaps a copied array is copied too.
        for n in copied:
            if not given[n].flags.writeable and n not in self._donated:
                self._frozen[n] = "is read-only"
            for other in memrefs:
                if other != n and np.shares_memory(given[n], given[other]):
                    if other not in copied:
                        copied.append(other)
                    if _view_of(given[n]) != _view_of(given[other]):
                        self._frozen[n] = _OVERLAP
        return copied

    def write_back(self) -> None:
        """
        Copy each copied memref back to its array. If one of them was changed and its
        array cannot take the write, raise an error and copy none.
        """
        for n, reason in self._frozen.items():
            port = self._ports[n]
            if self.arrays[n].tobytes() != port.copy_of(self._given[n]).tobytes():
                raise ValueError(f"{port.label} is written, but its array {reason}")
        for n in self._copied:
            if n not in self._frozen and self._given[n].flags.writeable:
                self._given[n][...] = self.arrays[n]
