"""
Lets a product read its right factor where it lies.

Attention scales its keys, and repeats them for each head of a group. Both would copy
the whole cache for every token. The scale can go to the queries instead, and the heads
of a group can be more rows of one product:

    bmm(q: 6x1x8, repeat(k: 2x8x100, 3) * s)      bmm(q * s as 2x3x8, k) as 6x1x100
"""

# pyright: basic, reportMissingImports=false

from typing import NamedTuple

import torch
from torch.fx import Graph, Node

from xdsl_bufferize.pytorch.editing import CONVERT, replace_node, sizes_of, traced_call

aten = torch.ops.aten

_SAME_ELEMENTS = (aten.view.default, aten._unsafe_view.default, aten.clone.default)


class _Factor(NamedTuple):
    """A batch of matrices, as it is made from `source`."""

    source: Node
    repeats: int = 1
    """Each matrix of the source occurs this many times in a row."""
    is_transposed: bool = False
    scale: float = 1.0


def read_factors_directly(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.bmm.default):
        left, right = node.args
        factor = _factor(right)
        is_empty = "0" in (*sizes_of(left), *sizes_of(right))
        if (factor.repeats > 1 or factor.scale != 1) and not is_empty:
            with graph.inserting_before(node):
                replace_node(node, _product(node, left, factor))
    for node in graph.find_nodes(op="call_function", target=aten.mm.default):
        _widen_before_transposing(node)


def _widen_before_transposing(product: Node) -> None:
    """
    A linear layer of 16 bits with a bias multiplies by `widen(transpose(weight))`.
    Fusion takes both ops into the product only if the weight itself is what is widened.
    """
    left, right = product.args
    assert isinstance(right, Node)
    if right.target is not CONVERT:
        return
    transpose, dtype = right.all_input_nodes[0], right.args[1]
    if transpose.target is aten.permute.default:
        weight, order = transpose.args
        with product.graph.inserting_before(product):
            wide = traced_call(right, CONVERT, weight, dtype)
            product.args = left, traced_call(right, aten.permute.default, wide, order)


def _factor(node: Node) -> _Factor:
    """Follow a batch of matrices back through the ops that need not be run."""
    if len(node.all_input_nodes) == 0 or not isinstance(source := node.args[0], Node):
        return _Factor(node)
    if not isinstance(source.meta.get("val"), torch.Tensor):
        return _Factor(node)
    old, new = sizes_of(source), sizes_of(node)
    if min(len(old), len(new)) < 3:
        return _Factor(node)
    dtypes = source.meta["val"].dtype, node.meta["val"].dtype
    if node.target in _SAME_ELEMENTS and old[-2:] == new[-2:]:
        return _factor(source)
    if node.target is aten.expand.default and old == new:
        return _factor(source)
    if node.target is aten.expand.default and new[-3].isdigit():
        if old == [*new[:-3], "1", *new[-2:]]:
            found = _factor(source)
            return found._replace(repeats=found.repeats * int(new[-3]))
    if node.target is aten.permute.default:
        *batch, rows, columns = range(len(old))
        if node.args[1] == [*batch, columns, rows]:
            found = _factor(source)
            return found._replace(is_transposed=not found.is_transposed)
    # In a narrower type, the rounding of the scaled factor would show in the result.
    if node.target is aten.mul.Scalar and dtypes == (torch.float32, torch.float32):
        # A scale above 1 could make the other factor overflow.
        if isinstance(scale := node.args[1], float) and 0 < scale < 1:
            found = _factor(source)
            return found._replace(scale=found.scale * scale)
    if node.target is CONVERT and dtypes[0].is_floating_point:
        if dtypes[0].itemsize == 2 and dtypes[1] == torch.float32:
            return _factor(source)
    return _Factor(node)


def _product(origin: Node, left: Node, factor: _Factor) -> Node:
    def call(target: object, *arguments: object) -> Node:
        return traced_call(origin, target, *arguments)

    flatten, unflatten = aten.flatten.using_ints, aten.unflatten.int
    right, dtype = factor.source, left.meta["val"].dtype
    if (rank := right.meta["val"].dim()) > 3:
        right = call(flatten, right, 0, rank - 3)
    if right.meta["val"].dtype != dtype:
        right = call(CONVERT, right, dtype)
    if factor.is_transposed:
        right = call(aten.permute.default, right, [0, 2, 1])
    if factor.scale != 1:
        left = call(aten.mul.Scalar, left, factor.scale)
    if factor.repeats == 1:
        return call(aten.bmm.default, left, right)
    rows = call(flatten, call(unflatten, left, 0, [-1, factor.repeats]), 1, 2)
    product = call(aten.bmm.default, rows, right)
    return call(flatten, call(unflatten, product, 1, [factor.repeats, -1]), 0, 1)
