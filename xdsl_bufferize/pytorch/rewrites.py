"""Rewrites of the graph that torch-mlir gets, for what it lowers wrongly or poorly."""

# pyright: basic, reportMissingImports=false

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from xdsl_bufferize.pytorch.editing import (
    CONVERT,
    op_of,
    replace_node,
    sizes_of,
    traced_call,
    traced_creation,
)
from xdsl_bufferize.pytorch.products import read_factors_directly
from xdsl_bufferize.pytorch.type_corrections import correct_types

aten = torch.ops.aten

KEPT_OPS = ["aten.flatten.using_ints", "aten.unflatten.int"]
"""torch-mlir must not turn these back into views."""
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.reshape.default)
_SCATTERS = (aten.scatter, aten.scatter_add, aten.scatter_reduce)
_INDEX_SEARCHES = (aten.argmax.default, aten.argmin.default)


def rewrite_for_torch_mlir(graph: Graph) -> None:
    _take_sizes_from_tensors(graph)
    _make_empty_tensors_outright(graph)
    read_factors_directly(graph)
    _count_scattered_dimensions_from_the_front(graph)
    _find_nans_first(graph)
    correct_types(graph)
    for node in list(graph.nodes):
        if node.target in _RESHAPES and not _is_static(node):
            with graph.inserting_before(node):
                replace_node(node, _join_and_split(node))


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


def _make_empty_tensors_outright(graph: Graph) -> None:
    """torch-mlir divides by zero in some ops on tensors without elements."""
    for node in list(graph.nodes):
        value = node.meta.get("val")
        if node.op != "call_function" or not isinstance(value, torch.Tensor):
            continue
        if _is_static(node) and "0" in sizes_of(node):
            shape = list(map(int, value.shape))
            with graph.inserting_before(node):
                made = traced_creation(
                    node, aten.empty.memory_format, shape, dtype=value.dtype
                )
            replace_node(node, made)


def _is_static(node: Node) -> bool:
    return all(size.isdigit() for size in sizes_of(node))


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


def _count_scattered_dimensions_from_the_front(graph: Graph) -> None:
    """torch-mlir crashes on a scatter along a negative dimension."""
    for node in graph.nodes:
        if op_of(node) in _SCATTERS:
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
            marks = traced_call(node, CONVERT, is_nan, torch.int32)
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
