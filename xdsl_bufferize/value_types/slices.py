"""Indices and slices, whose numbers may be known only at run time."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

Index: TypeAlias = int | SSAValue


class Slice(NamedTuple):
    """A strided box of elements, as in `tensor.extract_slice`."""

    offsets: Sequence[Index]
    sizes: Sequence[Index]
    strides: Sequence[Index]
