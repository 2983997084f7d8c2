"""What a size that is unknown until run time counts as, where choices are compared."""

from collections.abc import Iterable
from math import prod

from xdsl.ir import SSAValue

SIZE_FOR_MEMORY = 128
"""A `?` counts as this many elements where the bytes of buffers are compared."""
SIZE_FOR_TIME = 256
"""An unknown size, stride or trip count counts as this where times are compared."""


def guess_for_time(number: int | SSAValue | None) -> int:
    return number if isinstance(number, int) else SIZE_FOR_TIME


def guessed_iterations(sizes: Iterable[int | SSAValue | None]) -> int:
    """About how often the body of a nest of loops with these sizes runs."""
    return prod(map(guess_for_time, sizes))


def guessed_elements(shape: Iterable[int | None]) -> int:
    """About how many elements a buffer of this shape holds."""
    return prod(SIZE_FOR_MEMORY if size is None else size for size in shape)
