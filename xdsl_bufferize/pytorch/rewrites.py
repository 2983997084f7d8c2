"""Rewrites of the graph that torch-mlir gets, for what it lowers wrongly or poorly."""

# pyright: basic, reportMissingImports=false

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

aten = torch.ops.aten

KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]
"""torch-mlir must not turn these back into views."""
_PLACE = ("stack_trace", "nn_module_stack", "fwd_nn_module_stack")
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.reshape.default)
_CONVERT = torch.ops.prims.convert_element_type.default
_HALVES = (torch.bfloat16, torch.float16)
_ACCUMULATING = (
    aten._softmax,
    aten.avg_pool2d,
    aten.avg_pool3d,
    aten.cumprod,
    aten.cumsum,
)
"""These ops combine many elements, though PyTorch does not tag them as reductions."""


def rewrite_for_torch_mlir(graph: Graph) -> None:
    _take_sizes_from_tensors(graph)
    for node in list(graph.nodes):
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor):
            continue
        with graph.inserting_before(node):
            if node.target in _RESHAPES and not _is_static(node):
                _replace(node, _join_and_split(node))
            elif value.dtype in (torch.int8, torch.uint8) and _is_arithmetic(node):
                # torch-mlir crashes on some arithmetic in 8 bits, such as `x // 3`.
                _replace(node, _widened(node, torch.int32))
            elif value.dtype in _HALVES and (
                _is_arithmetic(node) or _accumulates(node)
            ):
                # PyTorch rounds only an op's result. torch-mlir would also round its
                # constants and each partial sum, so a thousand ones would make 256.
                _replace(node, _widened(node, torch.float32))


def _replace(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)


def _call(origin: Node, target: Any, *arguments: Any, **options: Any) -> Node:
    """Inserts a call that has the line and layer of `origin`, and traces its value."""
    made = origin.graph.call_function(target, arguments, options)
    values, settings = map_arg((arguments, options), lambda node: node.meta["val"])
    made.meta = {key: origin.meta[key] for key in _PLACE if key in origin.meta}
    made.meta["val"] = target(*values, **settings)
    return made


def _sizes(node: Node) -> Sequence[str]:
    """They are compared as text, since comparing open sizes would add a guard."""
    return [str(size) for size in node.meta["val"].shape]


def _take_sizes_from_tensors(graph: Graph) -> None:
    """An open size comes as a number too, which nothing would tie to its tensor."""
    arguments = graph.find_nodes(op="placeholder")
    dimensions = {
        size: (node, axis)
        for node in reversed(arguments)
        if isinstance(node.meta["val"], torch.Tensor)
        for axis, size in enumerate(_sizes(node))
    }
    for node in arguments:
        value = node.meta["val"]
        if isinstance(value, torch.SymInt) and str(value) in dimensions:
            with graph.inserting_after(arguments[-1]):
                size = _call(node, aten.sym_size.int, *dimensions[str(value)])
            node.replace_all_uses_with(size)


def _is_static(reshape: Node) -> bool:
    return all(size.isdigit() for size in _sizes(reshape))


def _join_and_split(reshape: Node) -> Node:
    """
    torch-mlir guesses which open sizes a view joins, and may take one of them to be 1.
    From `batch x length x 8` to `batch * length x 8`, this joins the first two
    outright.
    """
    source, sizes = reshape.all_input_nodes[0], reshape.args[1]
    assert isinstance(sizes, Sequence)
    old, new = _sizes(source), _sizes(reshape)
    if old == new:
        return source
    # The dimensions at both ends stay, but at least one is left between them.
    first = after = 0
    spare = min(len(old), len(new)) - 1
    while first < spare and old[first] == new[first]:
        first += 1
    while first + after < spare and old[-1 - after] == new[-1 - after]:
        after += 1
    if (last := len(old) - 1 - after) > first:
        source = _call(reshape, aten.flatten.using_ints, source, first, last)
    if len(parts := list(sizes[first : len(new) - after])) > 1:
        source = _call(reshape, aten.unflatten.int, source, first, parts)
    return source


def _is_arithmetic(node: Node) -> bool:
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    is_copy = node.target in (aten.clone.default, _CONVERT)
    return (is_pointwise and not is_copy) or node.target is aten.floor_divide.default


def _accumulates(node: Node) -> bool:
    is_reduction = torch.Tag.reduction in getattr(node.target, "tags", ())
    return is_reduction or getattr(node.target, "overloadpacket", None) in _ACCUMULATING


def _widened(node: Node, wide: torch.dtype) -> Node:
    """Compute the op in the type `wide`, and convert only its result back."""
    narrow = node.meta["val"].dtype

    def converted(operand: Node) -> Node:
        if getattr(operand.meta["val"], "dtype", None) != narrow:
            return operand
        return _call(node, _CONVERT, operand, wide)

    arguments, options = map_arg((node.args, node.kwargs), converted)
    if options.get("dtype") == narrow:
        options = {**options, "dtype": wide}
    result = _call(node, node.target, *arguments, **options)
    return _call(node, _CONVERT, result, narrow)
