"""Offsets, sizes and strides, as tensor slices and memref subviews share them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Operation

from .attributes import attribute, fill_in, numbers
from .faults import Fault, FaultKind
from .values import Index, Tensor, Value, check_sizes, integers


def offsets_sizes_strides(op: Operation, dynamic: Sequence[Value]) -> list[list[int]]:
    values = iter(integers(dynamic))
    return [
        fill_in(numbers(attribute(op, f"static_{name}")), values)
        for name in ("offsets", "sizes", "strides")
    ]


@dataclass(frozen=True)
class Slice:
    offsets: Sequence[int]
    sizes: Sequence[int]
    strides: Sequence[int]

    @staticmethod
    def of(op: Operation, dynamic: Sequence[Value], shape: Sequence[int]) -> "Slice":
        """Return the slice that `op` names, checked against the shape of the whole."""
        offsets, sizes, strides = offsets_sizes_strides(op, dynamic)
        check_sizes(sizes)
        for first, size, stride, whole in zip(
            offsets, sizes, strides, shape, strict=True
        ):
            last = first + (size - 1) * stride
            if size and not (0 <= first < whole and 0 <= last < whole):
                raise Fault(
                    FaultKind.OUT_OF_BOUNDS,
                    f"elements {first} to {last} of a dimension of size {whole}",
                )
        return Slice(offsets, sizes, strides)

    @property
    def repeats(self) -> bool:
        """Return whether a stride of zero maps several elements to one."""
        return any(
            n > 1 and not s for n, s in zip(self.sizes, self.strides, strict=True)
        )

    @property
    def index(self) -> Index:
        rows = zip(self.offsets, self.sizes, self.strides, strict=True)
        if self.repeats:
            return np.ix_(*(first + np.arange(n) * stride for first, n, stride in rows))
        spans: list[slice] = []
        for first, size, stride in rows:
            stride = stride or 1
            end = first + size * stride
            spans.append(slice(first, None if size and end < 0 else end, stride))
        return (*spans, ...)

    def kept_dimensions(self, op: Operation) -> tuple[int, ...]:
        """
        Return the dimensions that the result keeps. Only one of static size 1 may be
        dropped.
        """
        type = op.results[0].type
        assert isinstance(type, ShapedType)
        static, rank = type.get_shape(), len(self.sizes)
        declared = numbers(attribute(op, "static_sizes"))
        ways = [
            kept
            for kept in itertools.combinations(range(rank), len(static))
            if all(declared[dim] == 1 for dim in range(rank) if dim not in kept)
            and all(
                n < 0 or n == self.sizes[d] for n, d in zip(static, kept, strict=True)
            )
        ]
        if not ways:
            raise Fault(FaultKind.SHAPE, f"sizes {list(self.sizes)} do not fit {type}")
        return max(ways, key=lambda kept: tuple(declared[d] for d in kept) == static)

    def expanded(self, source: Tensor) -> Tensor:
        """
        Return `source` with the dimensions of size 1 that it lacks, ready to be
        inserted.
        """
        if self.repeats:
            raise Fault(FaultKind.INVALID, "a stride of zero")
        if [n for n in source.shape if n != 1] != [n for n in self.sizes if n != 1]:
            raise Fault(
                FaultKind.SHAPE, f"{list(source.shape)} against {list(self.sizes)}"
            )
        return source.view(lambda data: data.reshape(self.sizes))
