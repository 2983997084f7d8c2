"""Gives each op the element types in which torch-mlir computes what PyTorch does."""

# pyright: basic, reportMissingImports=false

import operator
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from xdsl_bufferize.pytorch.editing import (
    CONVERT,
    op_of,
    replace_node,
    traced_call,
    traced_creation,
)

aten = torch.ops.aten

_BYTES, _HALVES = (torch.int8, torch.uint8), (torch.bfloat16, torch.float16)
_WIDER: dict[Any, torch.dtype] = {
    **dict.fromkeys(_BYTES, torch.int32),
    **dict.fromkeys(_HALVES, torch.float32),
}
_UNTAGGED_ARITHMETIC = (
    aten._softmax,
    aten.avg_pool2d,
    aten.avg_pool3d,
    aten.cumprod,
    aten.cumsum,
    aten.floor_divide,
    aten.scatter_add,
    aten.scatter_reduce,
)
"""These ops compute, though PyTorch tags them as neither pointwise nor reductions."""
_PRODUCTS = (aten.bmm, aten.mm)
"""torch-mlir crashes on these ops if their result is in bytes."""
_ORDERING = (aten.sort, aten.topk, aten.kthvalue)
"""These ops compare elements, and return some of them with their indices."""
_ARITHMETIC = [op.Tensor for op in (aten.add, aten.sub, aten.mul, aten.div)]
_COMPARISONS = [
    op.Scalar for op in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
]


def correct_types(graph: Graph) -> None:
    _order_bytes_as_unsigned(graph)
    _compare_in_one_type(graph)
    for node in list(graph.nodes):
        if not isinstance(node.meta.get("val"), torch.Tensor):
            continue
        with graph.inserting_before(node):
            _make_first_operand_a_tensor(node)
            if node.target is aten.cat.default:
                _convert_parts(node)
            elif node.target is aten.add.Tensor and _adds_booleans(node):
                replace_node(
                    node, traced_call(node, aten.logical_or.default, *node.args)
                )
            elif _needs_widening(node):
                replace_node(node, _widened(node))


def _dtype(node: Any) -> Any:
    return getattr(node.meta.get("val"), "dtype", None)


def _make_first_operand_a_tensor(node: Node) -> None:
    """In `length - places`, PyTorch passes an open size where a tensor belongs."""
    if node.target not in _ARITHMETIC or not isinstance(first := node.args[0], Node):
        return
    if _dtype(first) is None:
        dtype = _WIDER.get(_dtype(node), _dtype(node))
        tensor = traced_creation(node, aten.full.default, [], first, dtype=dtype)
        node.update_arg(0, tensor)


def _convert_parts(cat: Node) -> None:
    """torch-mlir would convert a part of unsigned bytes as if they had a sign."""
    for part in cat.all_input_nodes:
        if _dtype(part) != _dtype(cat):
            cat.replace_input_with(part, traced_call(cat, CONVERT, part, _dtype(cat)))


def _adds_booleans(add: Node) -> bool:
    """torch-mlir would fold the sum of two true constants to false."""
    are_tensors = all(isinstance(operand, Node) for operand in add.args)
    return _dtype(add) == torch.bool and are_tensors and not add.kwargs


def _order_bytes_as_unsigned(graph: Graph) -> None:
    """torch-mlir sorts booleans and unsigned bytes as signed, so floats stand in."""
    for node in list(graph.nodes):
        is_ordering = op_of(node) in _ORDERING
        if not is_ordering or _dtype(node.args[0]) not in (torch.bool, torch.uint8):
            continue
        with graph.inserting_before(node):
            wide = traced_call(node, CONVERT, node.args[0], torch.float32)
            pair = traced_call(node, node.target, wide, *node.args[1:], **node.kwargs)
            for user in list(node.users):
                item = traced_call(user, operator.getitem, pair, user.args[1])
                replace_node(user, traced_call(user, CONVERT, item, _dtype(user)))
        graph.erase_node(node)


def _compare_in_one_type(graph: Graph) -> None:
    """
    torch-mlir folds the comparison of a constant tensor with a number as if both had
    one type, and so finds that `full((), 0.1) < 0`. This gives them PyTorch's type.
    """
    for node in list(graph.nodes):
        if node.target not in _COMPARISONS:
            continue
        if not isinstance(number := node.args[1], int | float):
            continue
        tensor = node.all_input_nodes[0]
        dtype = torch.result_type(tensor.meta["val"], number)
        if dtype != _dtype(tensor):
            with graph.inserting_before(node):
                tensor = traced_call(node, CONVERT, tensor, dtype)
        if dtype.is_floating_point:
            with unset_fake_temporarily():
                number = torch.tensor(number, dtype=dtype).item()
        node.args = tensor, number


def _needs_widening(node: Node) -> bool:
    """
    torch-mlir crashes on some arithmetic in 8 bits, such as `x // 3`. In 16-bit floats
    it rounds constants and each partial sum, so that a thousand ones add up to 256.
    """
    tags = getattr(node.target, "tags", ())
    packet = op_of(node)
    computes = (
        torch.Tag.pointwise in tags
        or torch.Tag.reduction in tags
        or packet in _UNTAGGED_ARITHMETIC
        or (packet in _PRODUCTS and _dtype(node) in _BYTES)
    )
    if not computes or node.target in (aten.clone.default, CONVERT):
        return False
    has_bytes = any(_dtype(each) in _BYTES for each in node.all_input_nodes)
    return has_bytes or _dtype(node) in _HALVES


def _widened(node: Node) -> Node:
    """Compute the op in 32 bits, as PyTorch does, and convert only its result back."""

    def converted(operand: Node) -> Node:
        if (wide := _WIDER.get(_dtype(operand))) is None:
            return operand
        return traced_call(node, CONVERT, operand, wide)

    arguments, options = map_arg((node.args, node.kwargs), converted)
    if options.get("dtype") in _WIDER:
        options = {**options, "dtype": _WIDER[options["dtype"]]}
    result = traced_call(node, node.target, *arguments, **options)
    if _dtype(result) == _dtype(node):
        return result
    return traced_call(node, CONVERT, result, _dtype(node))
