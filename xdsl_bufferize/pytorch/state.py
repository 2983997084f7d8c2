"""
Makes sure that an export sees each change to a module's state, or else refuses it.

`torch.export` follows a write into a buffer. It mishandles an assignment, and freezes a
plain attribute. So hooks compare the module before and after the traced call, and turn
each assignment into a write at the end:

    old = self.total                    old = self.total
    self.total = old + x                new, result = (old + x).clone(), old.clone()
    return old                          self.total.copy_(new)
                                        return result
"""

# pyright: basic, reportMissingImports=false

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import _global_buffer_registration_hooks
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map_only

from xdsl_bufferize.pytorch.tensors import as_array
from xdsl_bufferize.utils.diagnostics import BufferizationError

_BOOKKEEPING = frozenset(vars(torch.nn.Module()))
"""The attributes that every module has, among them its parameters and buffers."""
_VALUES = int | float | str | bytes | Enum
"""These are compared by value. A tensor is the same only if it is the same object."""


@contextmanager
def tracking_state(model: torch.nn.Module) -> Generator[None]:
    """Use this around `torch.export.export`."""
    users_hooks, before = set(_global_buffer_registration_hooks), list[_Snapshot]()

    def enter(*_: Any) -> None:
        # PyTorch's own hook would take a layer's buffer for one of the root module's.
        for key in _global_buffer_registration_hooks.keys() - users_hooks:
            del _global_buffer_registration_hooks[key]
        before.append(_Snapshot(model))

    def leave(_module: Any, _inputs: Any, results: Any) -> Any:
        snapshot = before.pop()
        snapshot.refuse_changed_attributes()
        return snapshot.write_assignments(results)

    with model.register_forward_pre_hook(enter), model.register_forward_hook(leave):
        yield


class _Snapshot:
    """A module's attributes, buffers and parameters at the start of a traced call."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model, self._attributes = model, _plain_attributes(model)
        self._tensors = {
            name: home[key] for name, (home, key) in _tensor_slots(model).items()
        }
        self._storages = {
            name: tensor.untyped_storage() for name, tensor in self._tensors.items()
        }

    def refuse_changed_attributes(self) -> None:
        before, after = self._attributes, _plain_attributes(self._model)
        for name in after | before:
            if not _is_same(before.get(name), after.get(name)):
                raise _lost(name, "keep it in a tensor of `register_buffer`")

    def write_assignments(self, results: Any) -> Any:
        """Write each assigned tensor into the old one, and return the results."""
        slots, writes = _tensor_slots(self._model), list[Any]()
        if names := slots.keys() ^ self._tensors.keys():
            raise _lost(min(names), "let the buffer always hold a tensor, never None")
        for name, (home, key) in slots.items():
            old, new = self._tensors[name], home[key]
            if old.untyped_storage() is not self._storages[name]:
                raise _lost(f"{name}.data", "assign to the buffer itself")
            if new is old:
                continue
            # Sizes are compared as text, since comparing open ones would add a guard.
            if (new.dtype, str(new.shape)) != (old.dtype, str(old.shape)):
                raise _lost(
                    f"the shape or the dtype of {name}",
                    "give the buffer its final shape and dtype from the start",
                )
            writes.append((old, new.detach().clone()))
            home[key] = old
        if writes:
            results = tree_map_only(torch.Tensor, torch.clone, results)
        for old, new in writes:
            old.detach().copy_(new)
        return results


def _lost(what: str, remedy: str) -> BufferizationError:
    return BufferizationError(
        None,
        f"the model changes {what}, which an exported program cannot follow; "
        f"{remedy}, or use torch.compile",
    )


def _tensor_slots(model: torch.nn.Module) -> dict[str, tuple[dict[str, Any], str]]:
    """Map the name of each buffer and parameter to the dict and key that hold it."""
    return {
        f"{prefix}.{key}": (home, key)
        for prefix, module in model.named_modules(prefix="self")
        for home in (module._buffers, module._parameters)
        for key, tensor in home.items()
        if tensor is not None
    }


def _plain_attributes(model: torch.nn.Module) -> dict[str, Any]:
    """Return the values and tensors, also those in lists and dicts, by their names."""
    found: dict[str, Any] = {}
    for prefix, module in model.named_modules(prefix="self"):
        # A hook such as that of `weight_norm` computes its attribute on every call.
        hooks = module._forward_pre_hooks.values()
        skipped = _BOOKKEEPING | {getattr(hook, "name", None) for hook in hooks}
        for name in sorted(vars(module).keys() - skipped):
            for path, leaf in tree_leaves_with_path(vars(module)[name]):
                if isinstance(leaf, np.ndarray | np.generic):
                    leaf = leaf.tobytes()
                is_data = isinstance(leaf, _VALUES | torch.SymInt | torch.Tensor)
                # A recurrent layer lists its parameters anew when it is traced.
                if is_data and not isinstance(leaf, torch.nn.Parameter):
                    found[f"{prefix}.{name}{keystr(path)}"] = leaf
    return found


def _is_same(old: Any, new: Any) -> bool:
    are_values = isinstance(old, _VALUES) and isinstance(new, _VALUES)
    return old is new or (are_values and old == new)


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
