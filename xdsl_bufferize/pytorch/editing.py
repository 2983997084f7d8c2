"""Helpers that change a traced graph, and keep its nodes' values and places right."""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

CONVERT = torch.ops.prims.convert_element_type.default
_PLACE = ("stack_trace", "nn_module_stack", "fwd_nn_module_stack")


def replace_node(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


def traced_call(origin: Node, target: Any, *arguments: Any, **options: Any) -> Node:
    """Inserts a call that has the line and layer of `origin`, and traces its value."""
    made = origin.graph.call_function(target, arguments, options)
    values, settings = map_arg((arguments, options), lambda node: node.meta["val"])
    made.meta = {key: origin.meta[key] for key in _PLACE if key in origin.meta}
    made.meta["val"] = target(*values, **settings)
    return made


def traced_creation(origin: Node, target: Any, *arguments: Any, dtype: Any) -> Node:
    """A call without a fake tensor among its operands would make a real tensor."""
    with origin.meta["val"].fake_mode:
        return traced_call(origin, target, *arguments, dtype=dtype)


def sizes_of(node: Node) -> Sequence[str]:
    """They are compared as text, since comparing open sizes would add a guard."""
    return [str(size) for size in node.meta["val"].shape]


def op_of(node: Node) -> Any:
    """Return the op without its overload, such as `aten.add` for `aten.add.Tensor`."""
    return getattr(node.target, "overloadpacket", None)
