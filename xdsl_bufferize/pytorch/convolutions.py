"""
Decomposes the convolutions, average pools and pads that torch-mlir cannot lower.

Most are gradients: torch-mlir has none for an average pool, or for a convolution that
is grouped or transposed. Without these rules, no MobileNet or U-Net could be trained.
"""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten


class _Window(NamedTuple):
    """How a convolution slides. Each list has a number for each spatial dimension."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    def convolve(self, x: Any, weight: Any, sizes: Sequence[int]) -> torch.Tensor:
        """Return the first `sizes` places of the convolution."""
        *settings, groups = self
        y = aten.convolution(
            x, weight, None, *settings, False, [0] * len(sizes), groups
        )
        for dimension, size in enumerate(sizes, 2):
            y = _first_places(y, dimension, size)
        return y

    def input_gradient(self, given: Any, weight: Any, sizes: Sequence[int]) -> Any:
        """Put zeros where the stride skipped, and slide the mirrored weight over it."""
        for axis, stride in enumerate(self.stride):
            dimension, dilation = axis + 2, self.dilation[axis]
            if stride != 1:
                gaps = given.unsqueeze(dimension + 1)
                gaps = _pad_along(gaps, dimension + 1, 0, stride - 1)
                given = gaps.flatten(dimension, dimension + 1)
            margin = dilation * (weight.size(dimension) - 1) - self.padding[axis]
            # An `output_padding` may be as large as the dilation allows.
            spare = max(dilation - stride, 0)
            given = _pad_along(given, dimension, margin, margin + spare)
        mirrored = weight.flip(list(range(2, weight.dim())))
        swapped = mirrored.unflatten(0, (self.groups, -1)).transpose(1, 2).flatten(0, 1)
        dense = self._replace(stride=[1] * len(sizes), padding=[0] * len(sizes))
        return dense.convolve(given, swapped, sizes)

    def weight_gradient(self, given: Any, x: Any, sizes: Sequence[int]) -> Any:
        """Slide the gradient over the input. The batch stands in for the channels."""
        images = x.unflatten(1, (self.groups, -1)).transpose(0, 2).flatten(1, 2)
        swapped = self._replace(stride=self.dilation, dilation=self.stride)
        return swapped.convolve(images, given.transpose(0, 1), sizes).transpose(0, 1)


def convolution(x: torch.Tensor, weight: torch.Tensor, bias: Any, *rest: Any) -> Any:
    """torch-mlir fails on a transposed convolution with a group for each channel."""
    *settings, transposed, output_padding, groups = rest
    if not transposed or groups == 1:
        return NotImplemented
    rank = x.dim() - 2
    window = _Window(*(for_each_axis(each, rank) for each in settings), groups=groups)
    sizes = [
        (x.size(axis + 2) - 1) * window.stride[axis]
        - 2 * window.padding[axis]
        + window.dilation[axis] * (weight.size(axis + 2) - 1)
        + extra
        + 1
        for axis, extra in enumerate(for_each_axis(output_padding, rank))
    ]
    y = window.input_gradient(x, weight, sizes)
    return in_layout_of(x, y if bias is None else y + bias.view(-1, *[1] * rank))


def convolution_gradients(
    given: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias_sizes: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> Any:
    rank = x.dim() - 2
    # torch-mlir's own rule takes an empty batch, and in one dimension any open length.
    if x.size(0) == 0 or (rank == 1 and groups == 1 and not transposed):
        return NotImplemented
    settings = (for_each_axis(each, rank) for each in (stride, padding, dilation))
    window = _Window(*settings, groups=groups)
    # A transposed convolution is the gradient of an ordinary one, so the roles swap.
    if transposed:
        of_input = window.convolve(given, weight, x.shape[2:])
        of_weight = window.weight_gradient(x, given, weight.shape[2:])
    else:
        of_input = window.input_gradient(given, weight, x.shape[2:])
        of_weight = window.weight_gradient(given, x, weight.shape[2:])
    gradients = of_input, of_weight, given.sum([0, *range(2, given.dim())])
    return tuple(
        gradient.contiguous() if is_wanted else None
        for gradient, is_wanted in zip(gradients, wanted, strict=True)
    )


def average_pool(
    x: torch.Tensor, size: Sequence[int], stride: Sequence[int] = (), *rest: Any
) -> Any:
    """With no stride, windows lie side by side. torch-mlir does not know that."""
    return NotImplemented if stride else aten.avg_pool2d(x, size, size, *rest)


def average_pool_gradient(
    given: torch.Tensor,
    x: torch.Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    """The pool is a convolution with ones, and then a division of each window's sum."""
    size, stride, padding = (
        for_each_axis(s, 2) for s in (size, stride or size, padding)
    )
    ones = x.new_ones(1, 1, *x.shape[-2:])
    pool = ones, size, stride, padding, ceil_mode, count_include_pad
    shares = aten.avg_pool2d(*pool, divisor_override) / aten.avg_pool2d(*pool, 1)
    planes = (given * shares).flatten(0, 1).unsqueeze(1)
    window = _Window(stride, padding, [1, 1], groups=1)
    return window.input_gradient(planes, x.new_ones(1, 1, *size), x.shape[-2:]).view(
        x.shape
    )


def pad(x: torch.Tensor, widths: Sequence[int], value: Any = 0) -> Any:
    """A negative width cuts the tensor, as in a pad's gradient. `tensor.pad` cannot."""
    if all(width >= 0 for width in widths):
        return NotImplemented
    for number in range(len(widths) // 2):
        before, after = (max(-width, 0) for width in widths[2 * number :][:2])
        x = x.narrow(-1 - number, before, x.size(-1 - number) - before - after)
    return aten.constant_pad_nd(x, [max(width, 0) for width in widths], value)


def for_each_axis(setting: Sequence[int], rank: int) -> list[int]:
    """A window's setting may be one number that holds for all dimensions."""
    return [*setting] * (rank // len(setting))


def in_layout_of(x: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """PyTorch's kernels keep the channels last, and a later view may rely on that."""
    return result.contiguous(memory_format=suggest_memory_format(x))


def _first_places(x: torch.Tensor, dimension: int, count: int) -> torch.Tensor:
    """A slice would compare open sizes, and so tie the graph to certain values."""
    if statically_known_true(count <= x.size(dimension)):
        return x.narrow(dimension, 0, count)
    return x.index_select(dimension, torch.arange(count))


def _pad_along(x: torch.Tensor, dimension: int, before: int, after: int) -> Any:
    return aten.constant_pad_nd(x, [0, 0] * (x.dim() - 1 - dimension) + [before, after])
