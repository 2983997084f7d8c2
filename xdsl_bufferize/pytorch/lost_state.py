"""Refuses a module whose state an exported program would silently lose."""

# pyright: basic, reportMissingImports=false

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import keystr, tree_leaves_with_path

from xdsl_bufferize.pytorch.tensors import as_array
from xdsl_bufferize.utils.diagnostics import BufferizationError

_BOOKKEEPING = frozenset(vars(torch.nn.Module()))
"""The attributes that every module has, among them its parameters and buffers."""


@contextmanager
def refusing_lost_state(model: torch.nn.Module) -> Generator[None]:
    """
    Raise if a call of the model changes a plain attribute, as in `self.position += 1`.
    `torch.export` would freeze its first value. It also undoes the change, so hooks
    look at the attributes while it traces.
    """
    before: dict[str, Any] = {}

    def remember(*_: Any) -> None:
        before.update(_plain_attributes(model))

    def compare(*_: Any) -> None:
        for name, value in _plain_attributes(model).items():
            if not _is_same(before.get(name), value):
                raise BufferizationError(
                    None,
                    f"the model changes {name}, which an exported program would "
                    "forget; keep it in a tensor of `register_buffer`, or use "
                    "torch.compile",
                )

    with (
        model.register_forward_pre_hook(remember),
        model.register_forward_hook(compare),
    ):
        yield


def _plain_attributes(model: torch.nn.Module) -> dict[str, Any]:
    """Return the numbers and tensors, also those in lists and dicts, by their names."""
    found: dict[str, Any] = {}
    for prefix, module in model.named_modules(prefix="self"):
        # A hook such as that of `weight_norm` computes its attribute on every call.
        hooks = module._forward_pre_hooks.values()
        skipped = _BOOKKEEPING | {getattr(hook, "name", None) for hook in hooks}
        for name in sorted(vars(module).keys() - skipped):
            for path, leaf in tree_leaves_with_path(vars(module)[name]):
                is_data = isinstance(leaf, int | float | torch.SymInt | torch.Tensor)
                # A recurrent layer lists its parameters anew when it is traced.
                if is_data and not isinstance(leaf, torch.nn.Parameter):
                    found[f"{prefix}.{name}{keystr(path)}"] = leaf
    return found


def _is_same(old: Any, new: Any) -> bool:
    are_numbers = isinstance(old, int | float) and isinstance(new, int | float)
    return old is new or (are_numbers and old == new)


def refuse_shared_state(
    changed: Sequence[tuple[str, torch.Tensor]],
    used: Sequence[tuple[str, torch.Tensor]],
) -> None:
    """Each named tensor gets its own memory, so a write must not show in another."""
    for name, tensor in changed:
        for other, rival in used:
            if other != name and np.shares_memory(as_array(tensor), as_array(rival)):
                raise BufferizationError(
                    None,
                    f"the model changes {name}, which shares memory with {other}; "
                    "register one buffer, and take views of it in `forward`",
                )
