"""PyTorch's tensors as NumPy's arrays, and back. Neither way copies."""

# pyright: basic, reportMissingImports=false

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.utils._sympy.numbers import int_oo

_INTEGERS = {1: torch.int8, 2: torch.int16}
"""The types that carry the bits of the narrow floats, which NumPy itself lacks."""


@cache
def _narrow_float(dtype: torch.dtype) -> Any:
    """The type of `ml_dtypes` that has this one's name, or None."""
    name = str(dtype).removeprefix("torch.")
    return getattr(ml_dtypes, name, None) if dtype.is_floating_point else None


def as_array(value: Any) -> Any:
    """A size or another number stays as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    if (narrow := _narrow_float(value.dtype)) is None:
        # `force` detaches the tensor, and applies a pending conjugation or negation.
        return value.numpy(force=True)
    bits = value.resolve_neg().view(_INTEGERS[value.dtype.itemsize])
    return bits.numpy().view(narrow)


def as_tensor(array: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
    """The `dtype` also restores the sign, which MLIR's integer types do not record."""
    if _narrow_float(dtype) is not None:
        array = array.view(f"i{dtype.itemsize}")
    return torch.from_numpy(array).view(dtype)


def bounds_of(traced: Any) -> list[int | None]:
    """For each open size of a traced tensor, the `max` that `mark_dynamic` gave it."""
    sizes = traced.shape if isinstance(traced, torch.Tensor) else ()
    return [_bound(size) for size in sizes]


def _bound(size: Any) -> int | None:
    if isinstance(size, int) or size.node.expr.is_number:
        return None
    upper = size.node.shape_env.bound_sympy(size.node.expr).upper
    return None if upper == int_oo else int(upper)
