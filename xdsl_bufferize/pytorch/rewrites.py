"""Rewrites of the graph that torch-mlir gets, for what it lowers wrongly or poorly."""

# pyright: basic, reportMissingImports=false

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from xdsl_bufferize.pytorch.editing import replace_node, sizes_of, traced_call
from xdsl_bufferize.pytorch.products import read_factors_directly

aten = torch.ops.aten

KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]
"""torch-mlir must not turn these back into views."""
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.reshape.default)
_CONVERT = torch.ops.prims.convert_element_type.default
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
)
"""These ops compute, though PyTorch tags them as neither pointwise nor reductions."""
_UNFIT_FOR_UNSIGNED = (aten.bmm, aten.mm, aten.scatter_reduce)
"""On unsigned bytes, torch-mlir crashes on these ops or takes the bytes as signed."""
_ORDERING = (
    aten.sort,
    aten.topk,
    aten.kthvalue,
    aten.max_pool2d_with_indices,
    aten.max_pool3d_with_indices,
)
"""These ops compare elements, and return some of them with their indices."""
_SCATTERS = (aten.scatter, aten.scatter_add, aten.scatter_reduce)
_INDEX_SEARCHES = (aten.argmax.default, aten.argmin.default)
_COMPARISONS = [
    op.Scalar for op in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
]


def rewrite_for_torch_mlir(graph: Graph) -> None:
    _take_sizes_from_tensors(graph)
    read_factors_directly(graph)
    _count_scattered_dimensions_from_the_front(graph)
    _find_nans_first(graph)
    _order_bytes_as_unsigned(graph)
    _compare_in_one_type(graph)
    for node in list(graph.nodes):
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor):
            continue
        with graph.inserting_before(node):
            if node.target in _RESHAPES and not _is_static(node):
                replace_node(node, _join_and_split(node))
            elif node.target is aten.cat.default:
                _convert_parts(node)
            elif node.target is aten.add.Tensor and _adds_booleans(node):
                replace_node(
                    node, traced_call(node, aten.logical_or.default, *node.args)
                )
            elif _needs_widening(node):
                replace_node(node, _widened(node))


def _take_sizes_from_tensors(graph: Graph) -> None:
    """An open size comes as a number too, which nothing would tie to its tensor."""
    arguments = graph.find_nodes(op="placeholder")
    dimensions = {
        size: (node, axis)
        for node in reversed(arguments)
        if isinstance(node.meta["val"], torch.Tensor)
        for axis, size in enumerate(sizes_of(node))
    }
    for node in arguments:
        value = node.meta["val"]
        if isinstance(value, torch.SymInt) and str(value) in dimensions:
            with graph.inserting_after(arguments[-1]):
                size = traced_call(node, aten.sym_size.int, *dimensions[str(value)])
            node.replace_all_uses_with(size)


def _is_static(reshape: Node) -> bool:
    return all(size.isdigit() for size in sizes_of(reshape))


def _join_and_split(reshape: Node) -> Node:
    """
    torch-mlir guesses which open sizes a view joins, and may take one of them to be 1.
    From `batch x length x 8` to `batch * length x 8`, this joins the first two
    outright.
    """
    source, sizes = reshape.all_input_nodes[0], reshape.args[1]
    assert isinstance(sizes, Sequence)
    old, new = sizes_of(source), sizes_of(reshape)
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
        source = traced_call(reshape, aten.flatten.using_ints, source, first, last)
    if len(parts := list(sizes[first : len(new) - after])) > 1:
        source = traced_call(reshape, aten.unflatten.int, source, first, parts)
    return source


def _convert_parts(cat: Node) -> None:
    """torch-mlir would convert a part of unsigned bytes as if they had a sign."""
    for part in cat.all_input_nodes:
        if _dtype(part) != _dtype(cat):
            cat.replace_input_with(part, traced_call(cat, _CONVERT, part, _dtype(cat)))


def _adds_booleans(add: Node) -> bool:
    """torch-mlir would fold the sum of two true constants to false."""
    are_tensors = all(isinstance(operand, Node) for operand in add.args)
    return _dtype(add) == torch.bool and are_tensors and not add.kwargs


def _count_scattered_dimensions_from_the_front(graph: Graph) -> None:
    """torch-mlir crashes on a scatter along a negative dimension."""
    for node in graph.nodes:
        if getattr(node.target, "overloadpacket", None) in _SCATTERS:
            dimension = node.args[1]
            assert isinstance(dimension, int)
            node.update_arg(1, dimension % max(node.meta["val"].dim(), 1))


def _find_nans_first(graph: Graph) -> None:
    """To PyTorch, a NaN is the greatest and the least element. torch-mlir skips it."""
    for node in list(graph.nodes):
        is_index = node.target is operator.getitem and node.args[1] == 1
        search = node.all_input_nodes[0] if is_index else node
        searches = (aten.max.dim, aten.min.dim) if is_index else _INDEX_SEARCHES
        if search.target not in searches:
            continue
        source = search.all_input_nodes[0]
        if not source.meta["val"].is_floating_point():
            continue
        with graph.inserting_before(node.next):
            users, settings = list(node.users), search.args[1:]
            is_nan = traced_call(node, aten.isnan.default, source)
            marks = traced_call(node, _CONVERT, is_nan, torch.int32)
            first, has_nan = (
                traced_call(node, aten.argmax.default, marks, *settings),
                traced_call(node, aten.amax.default, marks, *_as_dimensions(settings)),
            )
            has_nan = traced_call(node, aten.ne.Scalar, has_nan, 0)
            index = traced_call(node, aten.where.self, has_nan, first, node)
        for user in users:
            user.replace_input_with(node, index)


def _as_dimensions(settings: Sequence[Any]) -> list[Any]:
    """Turn the `dim` and `keepdim` of `argmax` into those of `amax`."""
    dimension = settings[0] if settings else None
    return [[] if dimension is None else [dimension], *settings[1:]]


def _order_bytes_as_unsigned(graph: Graph) -> None:
    """torch-mlir sorts booleans and unsigned bytes as signed, so floats stand in."""
    for node in list(graph.nodes):
        is_ordering = getattr(node.target, "overloadpacket", None) in _ORDERING
        if not is_ordering or _dtype(node.args[0]) not in (torch.bool, torch.uint8):
            continue
        with graph.inserting_before(node):
            wide = traced_call(node, _CONVERT, node.args[0], torch.float32)
            pair = traced_call(node, node.target, wide, *node.args[1:], **node.kwargs)
            for user in list(node.users):
                item = traced_call(user, operator.getitem, pair, user.args[1])
                replace_node(user, traced_call(user, _CONVERT, item, _dtype(user)))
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
                tensor = traced_call(node, _CONVERT, tensor, dtype)
        if dtype.is_floating_point:
            with unset_fake_temporarily():
                number = torch.tensor(number, dtype=dtype).item()
        node.args = tensor, number


def _dtype(node: Node) -> torch.dtype | None:
    return getattr(node.meta.get("val"), "dtype", None)


def _needs_widening(node: Node) -> bool:
    """
    torch-mlir crashes on some arithmetic in 8 bits, such as `x // 3`. In 16-bit floats
    it rounds constants and each partial sum, so that a thousand ones add up to 256.
    """
    tags = getattr(node.target, "tags", ())
    packet = getattr(node.target, "overloadpacket", None)
    computes = (
        torch.Tag.pointwise in tags
        or torch.Tag.reduction in tags
        or packet in _UNTAGGED_ARITHMETIC
        or (packet in _UNFIT_FOR_UNSIGNED and _dtype(node) == torch.uint8)
    )
    if not computes or node.target in (aten.clone.default, _CONVERT):
        return False
    has_bytes = any(_dtype(each) in _BYTES for each in node.all_input_nodes)
    return has_bytes or _dtype(node) in _HALVES


def _widened(node: Node) -> Node:
    """Compute the op in 32 bits, as PyTorch does, and convert only its result back."""

    def converted(operand: Node) -> Node:
        if (wide := _WIDER.get(_dtype(operand))) is None:
            return operand
        return traced_call(node, _CONVERT, operand, wide)

    arguments, options = map_arg((node.args, node.kwargs), converted)
    if options.get("dtype") in _WIDER:
        options = {**options, "dtype": _WIDER[options["dtype"]]}
    result = traced_call(node, node.target, *arguments, **options)
    if _dtype(result) == _dtype(node):
        return result
    return traced_call(node, _CONVERT, result, _dtype(node))
