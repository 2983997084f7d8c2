"""Decides which arrays compiled code works on directly, and which through a copy."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from xdsl_bufferize.backend.jit.arrays import Array, Port

_OVERLAP = "overlaps another argument, and one of them does not have its type's layout"


def _view_of(array: Array) -> tuple[object, ...]:
    """
    Return a key that is equal for arrays that show the same memory in the same way.
    """
    return array.ctypes.data, array.shape, array.strides, array.dtype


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
        self._ports, self._given, self._donated = ports, given, donated
        self.arrays = dict(given)
        self._frozen: dict[int, str] = {}
        """The copied memrefs whose arrays cannot take a write, each with the reason."""
        for n, array in given.items():
            if n not in memrefs:
                rivals = given if n in donated else memrefs
                shared = any(
                    np.may_share_memory(array, given[k]) for k in rivals if k != n
                )
                locked = n in donated and not array.flags.writeable
                if shared or locked or not ports[n].takes(array):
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
        copied = [
            n
            for n in memrefs
            if not (given[n].flags.writeable and self._ports[n].takes(given[n]))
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
