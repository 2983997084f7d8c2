"""
Computes the offsets in an arena whose buffers have open, that is dynamic, sizes.

The packer chooses which buffer lies above which, at typical sizes. At run time a buffer
starts at the greatest end of those below it that are live with it, which is right for
all sizes. If `%a` and `%b` are never live together, and `%c` lies above both:

    offset(%a) = offset(%b) = 0
    offset(%c) = max(bytes(%a), bytes(%b))
    bytes(arena) = offset(%c) + bytes(%c)
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.manage.planning.limits import pack_within
from xdsl_bufferize.manage.planning.packing import aligned, neighbours_of
from xdsl_bufferize.utils.spans import Span
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.slices import Index


class Extent(NamedTuple):
    """The bytes of a buffer: a constant, times each of its open sizes."""

    unit: int
    sizes: tuple[Linear, ...] = ()


def pack_open(
    spans: Sequence[Span], alignment: int, limit: int | None
) -> tuple[list[int], int, list[list[int]]]:
    """
    Packs buffers at their typical sizes.

    Returns their offsets, the arena's bytes, and the buffers that each one must stay
    clear of. With smaller sizes the arena is never larger.
    """
    rounded = [
        Span(s.first, s.last, aligned(s.size, alignment), alignment) for s in spans
    ]
    if (neighbours := neighbours_of(rounded)) is not None:
        return *pack_within(rounded, limit), neighbours
    # So many buffers are live at once that each just lies on the one before it.
    *offsets, size = accumulate((span.size for span in rounded), initial=0)
    return offsets, size, [[], *([below] for below in range(len(spans) - 1))]


def stacking(
    neighbours: Sequence[Sequence[int]], offsets: Sequence[int]
) -> tuple[dict[int, list[int]], list[int]]:
    """
    Turns the offsets at typical sizes into an order that holds at all sizes.

    Returns the buffers that each one lies directly on, from the lowest buffer up, and
    the buffers on which none lies.
    """
    supports: dict[int, list[int]] = {}
    # Bit j of `beneath[i]` says that buffer j is somewhere under buffer i.
    beneath = [0] * len(offsets)
    for buffer in sorted(range(len(offsets)), key=offsets.__getitem__):
        lower = [other for other in neighbours[buffer] if other in supports]
        for other in lower:
            beneath[buffer] |= beneath[other]
        supports[buffer] = [each for each in lower if not beneath[buffer] >> each & 1]
        for other in lower:
            beneath[buffer] |= 1 << other
    covered = {other for lower in supports.values() for other in lower}
    return supports, [buffer for buffer in supports if buffer not in covered]


class OpenLayout:
    """Emits the offsets and the size of an arena, once each."""

    def __init__(self, forms: FormBuilder, alignment: int) -> None:
        self._forms, self._builder, self._alignment = forms, forms.builder, alignment
        self._sizes: dict[Linear, SSAValue] = {}
        self._bytes: dict[Extent, Index] = {}
        self._sums: dict[tuple[Index, Index], Index] = {}
        self._maxima: dict[frozenset[Index], Index] = {}

    def build(
        self,
        extents: Sequence[Extent],
        neighbours: Sequence[Sequence[int]],
        typical_offsets: Sequence[int],
    ) -> tuple[list[Index], Index]:
        """Emits each buffer's offset and the arena's bytes, and returns both."""
        self._refuse_overflow(extents)
        supports, tops = stacking(neighbours, typical_offsets)
        offsets: list[Index] = [0] * len(extents)
        ends: dict[int, Index] = {}
        for buffer, lower in supports.items():
            offsets[buffer] = self._maximum([ends[other] for other in lower])
            summands = offsets[buffer], self._rounded_bytes(extents[buffer])
            if summands not in self._sums:
                self._sums[summands] = self._builder.add(*summands)
            ends[buffer] = self._sums[summands]
        return offsets, self._maximum([ends[top] for top in tops])

    def _size(self, form: Linear) -> SSAValue:
        """Emits a size, clamped to 0. A negative one is reported at its own buffer."""
        if form not in self._sizes:
            self._sizes[form] = self._forms.natural(form)
        return self._sizes[form]

    def _rounded_bytes(self, extent: Extent) -> Index:
        """Emits a buffer's bytes, rounded up to the arena's alignment."""
        if not extent.sizes:
            return aligned(extent.unit, self._alignment)
        if extent not in self._bytes:
            builder, sizes = self._builder, map(self._size, extent.sizes)
            total = reduce(builder.multiply, sizes, extent.unit)
            if extent.unit % self._alignment:
                raised = builder.index(builder.add(total, self._alignment - 1))
                total = builder.value(
                    arith.AndIOp(raised, builder.index(-self._alignment))
                )
            self._bytes[extent] = total
        return self._bytes[extent]

    def _maximum(self, ends: Sequence[Index]) -> Index:
        """Emits the greatest of some offsets, with the constant ones folded."""
        key = frozenset(ends)
        if key not in self._maxima:
            builder = self._builder
            greatest: Index = max((e for e in ends if isinstance(e, int)), default=0)
            for end in dict.fromkeys(ends):
                if isinstance(end, int):
                    continue
                if greatest != 0:
                    end = builder.value(arith.MaxUIOp(builder.index(greatest), end))
                greatest = end
            self._maxima[key] = greatest
        return self._maxima[key]

    def _refuse_overflow(self, extents: Sequence[Extent]) -> None:
        """
        Emits a check that the arena's size does not overflow.

        No sum wraps around if each buffer takes at most its share of half the address
        space. The test divides, since a product could itself wrap.
        """
        builder, units = (
            IndexBuilder.beside(self._builder),
            dict[tuple[Linear, ...], int](),
        )
        for unit, sizes in extents:
            if not self._is_surely_small(Extent(unit * len(extents), sizes)):
                units[sizes] = max(unit, units.get(sizes, 1))
        fitting: list[SSAValue] = []
        for forms, unit in units.items():
            # All ones is the greatest index, whatever width the target gives it.
            share = builder.index(2 * len(extents) * unit)
            room = builder.value(arith.DivUIOp(builder.index(-1), share))
            *outer, last = map(self._size, forms)
            for size in outer:
                divisor = builder.value(arith.MaxUIOp(size, builder.index(1)))
                room = builder.value(arith.DivUIOp(room, divisor))
            fitting.append(builder.compare_values("ule", last, room))
        message = "out of memory: the sizes of the temporary buffers overflow"
        require(builder, builder.all(fitting), Failure.MEMORY, message)

    def _is_surely_small(self, extent: Extent) -> bool:
        """Whether the extent is static, or is known to be below 2 GiB."""
        bounds = [self._forms.bounds.bound(form) for form in extent.sizes]
        known = [bound for bound in bounds if bound is not None]
        is_bounded = len(known) == len(bounds)
        return not bounds or (is_bounded and extent.unit * prod(known) < 1 << 31)
