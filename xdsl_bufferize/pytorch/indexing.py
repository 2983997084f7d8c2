"""Decomposes the ops that read or write at places which a tensor gives."""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten

_SUM, _MEAN, _MAX = range(3)
"""These are the modes of `embedding_bag`."""


def index(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    """torch-mlir fails on a mask, and may run out of memory on the way."""
    if (masked := _only_mask(x, indices)) is None:
        return NotImplemented
    axis, mask = masked
    flat = x.flatten(axis, axis + mask.dim() - 1)
    return flat.index_select(axis, mask.flatten().nonzero().squeeze(1))


def index_put(
    x: torch.Tensor, indices: Sequence[Any], values: Any, accumulate: bool = False
) -> Any:
    """torch-mlir fails on a mask that selects nothing, so a mask becomes a `where`."""
    if accumulate and x.dtype == torch.bool:
        # In one bit, two true elements would add up to false.
        return aten.index_put(x.long(), indices, values.long(), True) != 0
    if (masked := _only_mask(x, indices)) is None:
        return NotImplemented
    axis, mask = masked
    after = x.dim() - axis - mask.dim()
    if values.dim() > after:
        values = _spread_over(mask, values, values.dim() - after - 1)
    new = x + values if accumulate else values
    # The result of `copy` has the strides of `x`.
    return aten.copy(x, torch.where(mask[(..., *[None] * after)], new, x))


def _only_mask(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    """If the only index is a mask, return its first dimension in `x`, and the mask."""
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    axis, mask = given[0]
    if len(given) > 1 or mask.dtype not in (torch.bool, torch.uint8) or not mask.dim():
        return None
    if mask.shape != x.shape[axis : axis + mask.dim()]:
        raise IndexError(
            f"a mask of shape {list(mask.shape)} does not fit a tensor of shape "
            f"{list(x.shape)} from dimension {axis} on"
        )
    return axis, mask != 0


def _spread_over(mask: torch.Tensor, values: torch.Tensor, axis: int) -> torch.Tensor:
    """
    Move the nth row of the values to the place of the mask's nth true element. A single
    row serves all of them.
    """
    if statically_known_true((rows := values.size(axis)) == 1):
        return values.unflatten(axis, [1] * mask.dim())
    is_set, count = mask.flatten(), torch.full((), rows)
    numbers = torch.where(is_set & (count != 1), is_set.cumsum(0) - 1, 0)
    # Too many values or too few stop the run, as an index that is out of bounds.
    numbers = torch.where((count == 1) | (count == is_set.sum()), numbers, count + 1)
    # The false elements read row 0, so there must be one even if there are no values.
    padded = aten.constant_pad_nd(values, [0, 0] * (values.dim() - 1 - axis) + [0, 1])
    return padded.index_select(axis, numbers).unflatten(axis, mask.shape)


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
    weight, others = (
        sample(marker, *settings),
        sample(torch.where(is_first, 0, x), *settings),
    )
    return others + torch.where(weight == 0, 0, weight * x[:, :, :1, :1])


def embedding_bag(
    weight: torch.Tensor,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: torch.Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """torch-mlir has only the plain sum, and silently ignores `per_sample_weights`."""
    is_plain = (
        per_sample_weights is None and padding_idx < 0 and not include_last_offset
    )
    if mode == _SUM and is_plain:
        return NotImplemented
    offsets, indices = offsets.long(), indices.long()
    starts = indices.new_zeros(indices.size(0) + 1)
    bags = starts.scatter_add(0, offsets, torch.ones_like(offsets)).cumsum(0)[:-1] - 1
    # One more bag takes the padding, and is cut off.
    count = offsets.size(0) - include_last_offset
    places = torch.where(indices == padding_idx, count, bags)
    sizes = bags.new_zeros(count + 1).scatter_add(0, places, torch.ones_like(places))
    rows = aten.embedding(weight, indices).to(
        torch.promote_types(weight.dtype, torch.float32)
    )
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
