"""
Decomposes the max pools that return indices, which their gradients need.

torch-mlir searches a padded window for an element that equals the maximum. That finds
nothing where the maximum is a NaN, and may find the padding where it is `-inf`. Here a
window is a list of places in the input, in which a place of the input stands in for
each one of the padding. With a size of 3, a stride of 2 and a padding of 1:

    input    a b c d e
    windows  0 0 1    1 2 3    3 4 4
"""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import decompose

from xdsl_bufferize.pytorch.convolutions import for_each_axis, in_layout_of

aten = torch.ops.aten


def max_pool(
    rank: int,
    x: torch.Tensor,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Any:
    """The last `rank` dimensions are pooled."""
    settings = [
        for_each_axis(each, rank) for each in (size, stride or size, padding, dilation)
    ]
    windows = [
        _sliding_windows(length, *numbers, ceil_mode=ceil_mode)
        for length, *numbers in zip(x.shape[-rank:], *settings, strict=True)
    ]
    if not x.is_floating_point():
        return _maxima_and_indices(x, windows)
    # torch-mlir's values are right, and linalg's pooling op is faster than a gather.
    op = {2: aten.max_pool2d_with_indices, 3: aten.max_pool3d_with_indices}[rank]
    batch = x if x.dim() == rank + 2 else x.unsqueeze(0)
    with decompose({}):
        maxima = op.default(batch, *settings, ceil_mode)[0]
    return _maxima_and_indices(x, windows, maxima if batch is x else maxima.squeeze(0))


def adaptive_max_pool(x: torch.Tensor, counts: Sequence[int]) -> Any:
    lengths = x.shape[-len(counts) :]
    return _maxima_and_indices(x, list(map(_adaptive_windows, lengths, counts)))


def max_pool_gradient(
    rank: int, given: torch.Tensor, x: torch.Tensor, *rest: Any
) -> Any:
    """Each maximum passes its gradient on to its index, which is the last argument."""
    indices, zeros = rest[-1].flatten(-rank), given.new_zeros(x.shape).flatten(-rank)
    total = zeros.scatter_add(-1, indices, given.flatten(-rank))
    return total.unflatten(-1, x.shape[-rank:])


def _sliding_windows(
    length: int, size: int, stride: int, padding: int, dilation: int, ceil_mode: bool
) -> torch.Tensor:
    """Return the places along one dimension, with a row for each window."""
    room = length + 2 * padding - dilation * (size - 1) - 1
    count = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= length + padding:
        count -= 1
    starts = torch.arange(count).unsqueeze(1) * stride - padding
    places = starts + torch.arange(size) * dilation
    first = torch.where(starts < 0, starts % dilation, starts)
    last = length - 1 - (length - 1 - starts) % dilation
    return torch.maximum(torch.minimum(places, last), first).clamp(max=length - 1)


def _adaptive_windows(length: int, count: int) -> torch.Tensor:
    """Return the places along one dimension. A short window repeats its last one."""
    numbers = torch.arange(count).unsqueeze(1)
    first, last = numbers * length // count, ((numbers + 1) * length - 1) // count
    longest = (length + 2 * count - 2) // count
    return torch.minimum(first + torch.arange(longest), last)


def _maxima_and_indices(
    x: torch.Tensor, windows: Sequence[torch.Tensor], maxima: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """An index counts through the pooled dimensions of the input, row by row."""
    rank = len(windows)
    lengths, within = x.shape[-rank:], list(range(-rank, 0))
    coordinates, places = list[torch.Tensor](), torch.zeros((), dtype=torch.int64)
    for axis, (length, along) in enumerate(zip(lengths, windows, strict=True)):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = along.shape
        coordinates.append(along.view(shape))
        places = places * length + coordinates[-1]
    elements = x[(..., *coordinates)]
    if maxima is None:
        maxima = elements.amax(within)
    # PyTorch takes the last NaN of a window, or else the first of its maxima. So a NaN
    # scores its place, a maximum the negative of its place, and the highest score wins.
    is_maximum = elements == maxima[(..., *[None] * rank)]
    scores = torch.where(is_maximum, -places, -prod(lengths))
    best = torch.where(elements.isnan(), places, scores).amax(within)
    return in_layout_of(x, maxima), in_layout_of(x, best.abs())
