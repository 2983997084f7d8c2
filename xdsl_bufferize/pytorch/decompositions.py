"""The ops that are replaced by simpler ones while PyTorch traces a graph."""

# pyright: basic, reportMissingImports=false

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten


def decompositions() -> dict[Any, Callable[..., Any]]:
    """
    torch-mlir's own, and ours for random ops. Those of ours draw their numbers from a
    shape alone, so PyTorch can draw them before the compiled code runs.
    """
    return {
        **get_decomposition_table(),
        aten.native_dropout.default: _dropout,
        aten.bernoulli.p: _bernoulli,
        aten.rand_like.default: partial(_drawn_like, torch.rand),
        aten.randn_like.default: partial(_drawn_like, torch.randn),
    }


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(x, 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept.bool()


def _bernoulli(x: torch.Tensor, p: float, **options: Any) -> Any:
    return _drawn_like(torch.rand, x, dtype=torch.float32).lt(p).to(x.dtype)


def _drawn_like(draw: Callable[..., Any], x: torch.Tensor, **options: Any) -> Any:
    return draw(x.shape, dtype=options.get("dtype") or x.dtype, device=x.device)
