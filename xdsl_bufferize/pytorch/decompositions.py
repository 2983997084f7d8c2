"""The ops that are replaced by simpler ones while PyTorch traces a graph."""

# pyright: basic, reportMissingImports=false

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.ir import Context  # pyright: ignore[reportAttributeAccessIssue]

from xdsl_bufferize.pytorch import convolutions, indexing
from xdsl_bufferize.pytorch.editing import CONVERT
from xdsl_bufferize.pytorch.max_pools import (
    adaptive_max_pool,
    max_pool,
    max_pool_gradient,
)

aten = torch.ops.aten

_RANGES = (aten.arange.default, aten.arange.start, aten.arange.start_step)


def decompositions() -> dict[Any, Callable[..., Any]]:
    """
    torch-mlir's own, and ours for random ops and for what it lacks or gets wrong.
    Ours draw random numbers from a shape alone, so that PyTorch can draw them before
    the compiled code runs. One that returns `NotImplemented` leaves its op as it is.
    """
    return {
        **_for_unknown_ops(),
        **get_decomposition_table(),
        aten._embedding_bag.default: indexing.embedding_bag,
        aten._embedding_bag_forward_only.default: indexing.embedding_bag,
        aten.as_strided_scatter.default: indexing.as_strided_scatter,
        aten.index.Tensor: indexing.index,
        aten.index_put.default: indexing.index_put,
        aten.scatter_add.default: indexing.scatter_add,
        aten.max_pool2d_with_indices.default: partial(max_pool, 2),
        aten.max_pool3d_with_indices.default: partial(max_pool, 3),
        aten.adaptive_max_pool2d.default: adaptive_max_pool,
        aten.adaptive_max_pool3d.default: adaptive_max_pool,
        aten.max_pool3d_with_indices_backward.default: partial(max_pool_gradient, 3),
        aten.adaptive_max_pool2d_backward.default: partial(max_pool_gradient, 2),
        aten.adaptive_max_pool3d_backward.default: partial(max_pool_gradient, 3),
        aten.grid_sampler_2d.default: indexing.grid_sampler,
        aten.avg_pool2d.default: convolutions.average_pool,
        aten.avg_pool2d_backward.default: convolutions.average_pool_gradient,
        aten.constant_pad_nd.default: convolutions.pad,
        aten.convolution.default: convolutions.convolution,
        aten.convolution_backward.default: convolutions.convolution_gradients,
        aten.neg.default: _negative,
        CONVERT: _to_complex,
        **{op: partial(_range, op) for op in _RANGES},
        aten.clamp.default: _clamp,
        aten.clamp.Tensor: _clamp_to_tensors,
        aten.eq.Tensor: _equal,
        aten.hardtanh.default: _hardtanh,
        aten.logcumsumexp.default: _logcumsumexp,
        aten.maximum.default: partial(_extreme, torch.gt),
        aten.minimum.default: partial(_extreme, torch.lt),
        aten.div.Scalar_mode: _rounded_division,
        aten.div.Tensor_mode: _rounded_division,
        aten.floor_divide.default: _floor_divide,
        aten.fmod.Scalar: _fmod,
        aten.fmod.Tensor: _fmod,
        aten.remainder.Scalar: _integer_remainder,
        aten.reciprocal.default: _reciprocal,
        aten.pow.Tensor_Scalar: _integer_power,
        aten.native_group_norm.default: _group_norm,
        aten.native_dropout.default: _dropout,
        aten.bernoulli.p: _bernoulli,
        aten.rand_like.default: partial(_drawn_like, torch.rand),
        aten.randn_like.default: partial(_drawn_like, torch.randn),
    }


@cache
def _for_unknown_ops() -> dict[Any, Callable[..., Any]]:
    """Return PyTorch's decompositions of the ops that torch-mlir has no name for."""
    context = Context()
    register_dialect(context)

    def is_unknown(op: Any) -> bool:
        name = f"torch.{op}".removesuffix(".default")
        return not context.is_registered_operation(name)

    # Random ops stay whole, since PyTorch runs them, and so do views and writes.
    return {
        op: rule
        for op, rule in decomposition_table.items()
        if op.namespace == "aten"
        and torch.Tag.nondeterministic_seeded not in op.tags
        and not any(each.alias_info for each in op._schema.arguments)
        and is_unknown(op)
    }


def _negative(x: torch.Tensor) -> Any:
    """torch-mlir would negate an integer as a float, and lose its low digits."""
    if x.is_floating_point() or x.is_complex():
        return NotImplemented
    return torch.zeros_like(x) - x


def _to_complex(x: torch.Tensor, dtype: torch.dtype) -> Any:
    """On the way to a complex number, torch-mlir takes every integer as signed."""
    if x.dtype.is_signed or not dtype.is_complex:
        return NotImplemented
    return x.to(dtype.to_real()).to(dtype)


def _range(op: Any, *bounds: Any, dtype: Any = None, **options: Any) -> Any:
    """torch-mlir crashes when it counts in unsigned bytes."""
    if dtype != torch.uint8:
        return NotImplemented
    return op(*bounds, dtype=torch.int64, **options).to(dtype)


def _clamp(x: torch.Tensor, min: Any = None, max: Any = None) -> Any:
    """torch-mlir would turn a NaN into one of the bounds."""
    if not x.is_floating_point():
        return NotImplemented
    if min is not None:
        x = torch.where(x < min, min, x)
    return x if max is None else torch.where(x > max, max, x)


def _clamp_to_tensors(x: torch.Tensor, min: Any = None, max: Any = None) -> Any:
    if min is not None:
        x = torch.maximum(x, min)
    return x if max is None else torch.minimum(x, max)


def _equal(x: torch.Tensor, y: Any) -> Any:
    """torch-mlir folds `x == x` to true, and so would take a NaN for finite."""
    return torch.logical_not(x != y) if x.is_floating_point() else NotImplemented


def _logcumsumexp(x: torch.Tensor, dim: int) -> Any:
    """
    torch-mlir sums `exp(x)`, which overflows from 89 on. Here each round doubles the
    number of terms that an element holds, and adds them without leaving logarithms.
    """
    total, held = x.to(torch.promote_types(x.dtype, torch.float32), copy=True), 1
    while x.dim() and held < (length := x.size(dim)):
        earlier = total.narrow(dim, 0, length - held)
        later = total.narrow(dim, held, length - held)
        gap = torch.where(earlier == later, 0, (earlier - later).abs())
        joined = torch.maximum(earlier, later) + torch.log1p(torch.exp(-gap))
        total, held = torch.cat([total.narrow(dim, 0, held), joined], dim), 2 * held
    return total.to(x.dtype)


def _hardtanh(x: torch.Tensor, min_val: Any = -1, max_val: Any = 1) -> Any:
    return _clamp(x, min_val, max_val)


def _extreme(beats: Callable[..., Any], x: torch.Tensor, y: torch.Tensor) -> Any:
    """torch-mlir would lose a NaN in `x`."""
    if not x.is_floating_point():
        return NotImplemented
    return torch.where(beats(x, y) | x.isnan(), x, y)


def _rounded_division(x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    """
    torch-mlir takes the floor of a float quotient, which is rounded already. That loses
    an integer's low digits, and makes `1.0 // 0.1` ten, where PyTorch gives nine.
    """
    dtype = torch.result_type(x, y)
    if rounding_mode != "floor":
        # Between tensors, PyTorch rounds a float quotient to their type, and only
        # then truncates it. In 16 bits that can give another integer.
        rounds_first = (
            rounding_mode and dtype.is_floating_point and getattr(y, "ndim", 0)
        )
        return (x / y).trunc() if rounds_first else NotImplemented
    if dtype.is_floating_point:
        x, y = _as_tensors(torch.promote_types(dtype, torch.float32), x, y)
        rest = torch.fmod(x, y)
        was_rounded_up = (rest != 0) & ((rest < 0) != (y < 0))
        quotient = ((x - rest) / y).round() - was_rounded_up.to(x.dtype)
        return torch.where(y == 0, x / y, quotient).to(dtype)
    quotient = torch.div(x, y, rounding_mode="trunc")
    was_rounded_up = (quotient * y != x) & ((x < 0) != (y < 0))
    return quotient - was_rounded_up.to(quotient.dtype)


def _floor_divide(x: Any, y: Any) -> Any:
    return torch.div(x, y, rounding_mode="floor")


def _fmod(x: Any, y: Any) -> Any:
    """torch-mlir's `remainder` is exact, but its `fmod(1e9, 7.0)` is 48."""
    if not (dtype := torch.result_type(x, y)).is_floating_point:
        return x - torch.div(x, y, rounding_mode="trunc") * y
    x, y = _as_tensors(dtype, x, y)
    rest = torch.remainder(x.abs(), y.abs())
    return torch.where(x < 0, -rest, rest)


def _integer_remainder(x: torch.Tensor, y: Any) -> Any:
    """Where `x` is a constant, torch-mlir would fold `-7 % 3` to -1."""
    if x.is_floating_point() or type(y) is not int:
        return NotImplemented
    return torch.remainder(x, torch.full((), y))


def _as_tensors(dtype: torch.dtype, *operands: Any) -> list[torch.Tensor]:
    return [
        each.to(dtype)
        if isinstance(each, torch.Tensor)
        else torch.full((), each, dtype=dtype)
        for each in operands
    ]


def _reciprocal(x: torch.Tensor) -> Any:
    """torch-mlir would stop the run at a zero, where PyTorch gives an infinity."""
    return torch.ones_like(x) / x


def _integer_power(x: torch.Tensor, exponent: Any) -> Any:
    """torch-mlir raises only floats to a power."""
    is_integer = not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)
    if not is_integer or type(exponent) is not int or exponent < 0:
        return NotImplemented
    if exponent == 0:
        return torch.ones_like(x)
    root = _integer_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _group_norm(
    x: torch.Tensor,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> Any:
    """PyTorch's own takes a strided view, whose sizes torch-mlir needs to be static."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    grouped = wide.unflatten(1, (groups, channels // groups))
    axes = list(range(2, grouped.dim()))
    mean = grouped.mean(axes, keepdim=True)
    centered = grouped - mean
    scale = torch.rsqrt((centered * centered).mean(axes, keepdim=True) + eps)
    y = (centered * scale).flatten(1, 2)
    each_channel = (channels, *[1] * (x.dim() - 2))
    if weight is not None:
        y = y * weight.view(each_channel)
    if bias is not None:
        y = y + bias.view(each_channel)
    return y.to(x.dtype), mean.flatten(1).to(x.dtype), scale.flatten(1).to(x.dtype)


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(x, 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept.bool()


def _bernoulli(x: torch.Tensor, p: float, **options: Any) -> Any:
    return _drawn_like(torch.rand, x, dtype=torch.float32).lt(p).to(x.dtype)


def _drawn_like(draw: Callable[..., Any], x: torch.Tensor, **options: Any) -> Any:
    return draw(x.shape, dtype=options.get("dtype") or x.dtype, device=x.device)
