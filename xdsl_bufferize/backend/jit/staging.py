"""Which arrays compiled code works on where they lie, and which through a copy."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from xdsl_bufferize.backend.jit.arrays import Array, Port

_OVERLAP = "overlaps another argument, and one of them does not have its type's layout"


def _view_of(array: Array) -> tuple[object, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype


class Staging:
    """The arrays of one call. A memref's copy goes back to its array afterwards."""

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
        """The memrefs whose arrays cannot take a write, and why."""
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
        given = self._given
        copied = [
            n
            for n in memrefs
            if not (given[n].flags.writeable and self._ports[n].takes(given[n]))
        ]
        for n in copied:  # It grows: what overlaps a copied array is copied too.
            if not given[n].flags.writeable and n not in self._donated:
                self._frozen[n] = "is read-only"
            for other in memrefs:
                if other != n and np.shares_memory(given[n], given[other]):
                    copied += [other] * (other not in copied)
                    if _view_of(given[n]) != _view_of(given[other]):
                        self._frozen[n] = _OVERLAP
        return copied

    def write_back(self) -> None:
        """If one array cannot take the function's writes, none does."""
        for n, reason in self._frozen.items():
            port = self._ports[n]
            if self.arrays[n].tobytes() != port.copy_of(self._given[n]).tobytes():
                raise ValueError(f"{port.label} is written, but its array {reason}")
        for n in self._copied:
            if n not in self._frozen and self._given[n].flags.writeable:
                self._given[n][...] = self.arrays[n]
