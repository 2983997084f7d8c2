"""Decomposes the ops that read or write at places which a tensor gives."""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten

_MEAN, _MAX = 1, 2
"""These are modes of `embedding_bag`. The third is the sum."""


def index(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    """torch-mlir fails on a mask, and may run out of memory on the way."""
    if (masked := _along_mask(x, indices)) is None:
        return NotImplemented
    flat, axis, is_set = masked
    return flat.index_select(axis, is_set.nonzero().squeeze(1))


def index_put(
    x: torch.Tensor, indices: Sequence[Any], values: Any, accumulate: bool = False
) -> Any:
    """Booleans are counted as in `scatter_add`, and a mask becomes a `where`."""
    if accumulate and x.dtype == torch.bool:
        return aten.index_put(x.long(), indices, values.long(), True) != 0
    if (masked := _along_mask(x, indices)) is None:
        return NotImplemented
    # torch-mlir would list the true places, and it fails where there are none.
    if values.numel() == 0:
        return x.clone()
    old, axis, is_set = masked
    if values.dim() >= -axis and values.size(axis) != 1:
        values = values.index_select(axis, (is_set.cumsum(0) - 1).clamp(min=0))
    is_set = is_set[(..., *[None] * (-axis - 1))]
    new = old + values if accumulate else values
    return torch.where(is_set, new, old).view(x.shape)


def _along_mask(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    """
    If the only index is a mask, join the dimensions that it covers. Return the joined
    tensor, the place of that dimension as a negative number, and the joined mask.
    """
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    axis, mask = given[0]
    if len(given) > 1 or mask.dtype not in (torch.bool, torch.uint8) or not mask.dim():
        return None
    flat = x.flatten(axis, axis + mask.dim() - 1)
    return flat, axis - flat.dim(), mask.flatten() != 0


def scatter_add(x: torch.Tensor, dim: int, index: Any, values: Any) -> Any:
    """torch-mlir adds booleans in one bit, so that two true ones would make false."""
    if x.dtype != torch.bool:
        return NotImplemented
    return x.long().scatter_add(dim, index, values.long()) != 0


def as_strided_scatter(
    base: torch.Tensor,
    part: torch.Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    offset: int | None = None,
) -> Any:
    """PyTorch writes this way to an input that shares its memory with another."""
    if not base.is_contiguous() or base.storage_offset() != 0:
        return NotImplemented
    places = torch.full((), offset or 0)
    for size, stride in zip(sizes, strides, strict=True):
        places = places.unsqueeze(-1) + torch.arange(size) * stride
    updated = base.flatten().index_put((places.flatten(),), part.flatten())
    return updated.view(base.shape)


def grid_sampler(x: torch.Tensor, *settings: Any) -> Any:
    """
    For a place outside the image, PyTorch's decomposition multiplies the first pixel
    by zero, which spreads a NaN or an infinity there. So that pixel is sampled apart.
    """
    sample = decomposition_table[aten.grid_sampler_2d.default]
    is_first = (torch.arange(x.size(2)).unsqueeze(1) + torch.arange(x.size(3))) == 0
    marker = is_first.to(x.dtype).expand(x.size(0), 1, -1, -1)
    sampled = sample(torch.cat([marker, torch.where(is_first, 0, x)], 1), *settings)
    weight, others = sampled[:, :1], sampled[:, 1:]
    return others + torch.where(weight == 0, 0, weight * x[:, :, :1, :1])


def embedding_bag(
    weight: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: torch.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """torch-mlir has only the sum, and leaves the weights of the samples out of it."""
    offsets, indices = offsets.long(), indices.long()
    starts = indices.new_zeros(indices.size(0) + 1)
    bags = starts.scatter_add(0, offsets, torch.ones_like(offsets)).cumsum(0)[:-1] - 1
    # One more bag takes the padding, and is cut off.
    count = offsets.size(0) - include_last_offset
    places = torch.where(indices == padding_idx, count, bags)
    sizes = bags.new_zeros(count + 1).scatter_add(0, places, torch.ones_like(places))
    rows = weight[indices].to(torch.promote_types(weight.dtype, torch.float32))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.unsqueeze(1)
    places, filled = places.unsqueeze(1).expand(rows.shape), sizes.unsqueeze(1)
    zeros = rows.new_zeros(count + 1, rows.size(1))
    if mode == _MAX:
        greatest = (zeros - torch.inf).scatter_reduce(0, places, rows, "amax")
        result = torch.where(filled == 0, 0, greatest)
    else:
        result = zeros.scatter_add(0, places, rows)
    if mode == _MEAN:
        result = result / filled.clamp(min=1)
    # The other results serve only the gradient's op, which torch-mlir refuses.
    return result[:count].to(weight.dtype), bags, sizes[:count], bags.new_empty(0)
