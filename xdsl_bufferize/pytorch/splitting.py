"""
Dividing a traced graph into an *inner* one, which is compiled, and an *outer* one,
which PyTorch runs around it. The outer graph keeps what computes nothing, and what only
PyTorch can do:

    def forward(weight, total, x):         def outer(weight, total, x):
        noise = rand(8)                        noise = rand(8)
        y = mm(x, t(weight)) + noise           y, new = inner(weight, total, x, noise)
        new = add(total, y)                    update(total, new)
        copy_(total, new)                      return y, t(weight), None
        return y, t(weight), None

So a view of a weight is not copied, and random numbers come from PyTorch's generator.
`new` is computed in the memory of `total`, where that is contiguous.
"""

# pyright: basic, reportMissingImports=false

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from xdsl_bufferize.utils.diagnostics import BufferizationError

aten = torch.ops.aten


class Split:
    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._nodes: list[Node] = list(module.graph.nodes)
        for node in self._nodes:
            _refuse_if_unfit(node)
        self._writes = [n for n in self._nodes if n.target is aten.copy_.default]
        written = [write.all_input_nodes[-1] for write in self._writes]
        # A write stands for the input that it updates, which the outer graph has.
        returned = [
            node
            for node in self._nodes[-1].all_input_nodes
            if base_of(node) not in self._writes
        ]
        sharing = Counter(map(base_of, returned))

        def made_inside(node: Node) -> Node:
            # Views of one tensor must share its memory, so the outer graph takes them.
            base = base_of(node)
            return base if _is_given(base) or sharing[base] > 1 else node

        # The value that an input is updated to gets a result of its own, since a later
        # call overwrites it.
        computed = dict.fromkeys(map(made_inside, filter(_is_tensor, returned)))
        self.results = [*written, *(n for n in computed if not _is_given(n))]
        """The nodes that the inner graph returns."""
        self._needed = _needed_for(self.results)
        targets = [write.all_input_nodes[0] for write in self._writes]
        given = {*filter(_is_given, self._needed), *targets}
        self._arguments = [node for node in self._nodes if node in given]
        self.updates = {
            self._arguments.index(target): number
            for number, target in enumerate(targets)
            if _layout(target) == _layout(written[number])
        }
        """The inner graph's result, for each argument that it is computed in."""

    def argument_values(self) -> list[Any]:
        """The traced value of each argument of the inner graph."""
        return [_in_memory_order(node) for node in self._arguments]

    def inner(self) -> GraphModule:
        """Its tensors come and go with their dimensions in the order of the memory."""
        graph, copies = Graph(), dict[Node, Node]()
        for node in self._arguments:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta = {**node.meta, "val": _in_memory_order(node)}
            copies[node].meta.pop("tensor_meta", None)
        for node in filter(_is_tensor, self._arguments):
            copies[node] = _permuted(graph, copies[node], _inverse(_order(node)))
        for node in self._nodes:
            if node in self._needed and node not in copies:
                copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output(
            tuple(_permuted(graph, copies[n], _order(n)) for n in self.results)
        )
        return GraphModule(self._module, graph)

    def outer(self, inner: Callable[..., Sequence[torch.Tensor]]) -> GraphModule:
        graph, copies = Graph(), dict[Node, Node]()

        symbols = {
            node.meta["val"].node.expr: node
            for node in self._nodes
            if node.op == "placeholder" and isinstance(node.meta["val"], torch.SymInt)
        }

        def copied(node: Node) -> Node:
            if node in copies:
                return copies[node]
            size = node.meta["val"].node.expr if _is_size_of_tensor(node) else None
            if size is not None and size.free_symbols <= symbols.keys():
                # The tensor exists only in the inner graph, so its size is worked out.
                known = {
                    each: Proxy(copied(symbols[each])) for each in size.free_symbols
                }
                made = sympy_interp(PythonReferenceAnalysis, known, size)
                copies[node] = made.node if isinstance(made, Proxy) else made
            else:
                copies[node] = graph.node_copy(node, copied)
            return copies[node]

        def permuted(node: Node, order: Sequence[int]) -> Node:
            if list(order) == sorted(order):
                return node
            return graph.call_method("permute", (node, order))

        for node in filter(_is_given, self._nodes):
            copied(node)
        arguments = (permuted(copies[node], _order(node)) for node in self._arguments)
        call = graph.call_function(inner, tuple(arguments))
        for number, node in enumerate(self.results):
            result = graph.call_function(operator.getitem, (call, number))
            result = permuted(result, _inverse(_order(node)))
            if number < len(self._writes):
                write = self._writes[number]
                target = copies[write.all_input_nodes[0]]
                copies[write] = graph.call_function(_update, (target, result))
            else:
                copies[node] = result
        copied(self._nodes[-1])
        return GraphModule(self._module, graph)


def _update(target: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    if target.data_ptr() != value.data_ptr():
        target.detach().copy_(value)
    return target


def _is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _is_size_of_tensor(node: Node) -> bool:
    is_size = isinstance(node.meta.get("val"), torch.SymInt)
    return is_size and any(map(_is_tensor, node.all_input_nodes))


def _is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _is_given(node: Node) -> bool:
    """Whether the outer graph has the node's value before it calls the inner one."""
    # torch-mlir cannot import these two, which the strides of open sizes bring in.
    if node.target in (torch.sym_max, torch.sym_min):
        return True
    return node.op in ("placeholder", "get_attr") or _is_random(node)


def _refuse_if_unfit(node: Node) -> None:
    value, place = node.meta.get("val"), (node.stack_trace or "").rstrip()
    if isinstance(value, torch.Tensor) and value.device.type != "cpu":
        raise BufferizationError(
            None,
            f"{node.name} is on the device {value.device}, but this back end compiles "
            f"for the CPU\n{place}",
        )
    if _is_random(node):
        tensors = filter(_is_tensor, node.all_input_nodes)
        if any(each.all_input_nodes and not _is_given(each) for each in tensors):
            raise BufferizationError(
                None,
                f"{node.target} draws random numbers from a tensor that the graph "
                f"computes; call it outside the compiled function\n{place}",
            )


def base_of(node: Node) -> Node:
    """The node whose memory this one is a view of, or else itself."""
    while True:
        is_item = node.target is operator.getitem
        view = node.all_input_nodes[0] if is_item else node
        if not getattr(view.target, "is_view", False):
            return node
        node = view.all_input_nodes[0]


def _needed_for(results: Iterable[Node]) -> set[Node]:
    found, waiting = set[Node](), list(results)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            if not _is_given(node):
                waiting += node.all_input_nodes
    return found


def _order(node: Node) -> Sequence[int]:
    """A tensor's dimensions, from the longest stride to the shortest."""
    if not _is_tensor(node):
        return ()
    value = node.meta["val"]
    return tuple(range(value.dim()) if value.is_contiguous() else value.dim_order())


def _inverse(order: Sequence[int]) -> Sequence[int]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _in_memory_order(node: Node) -> Any:
    value = node.meta["val"]
    return value.permute(_order(node)) if _is_tensor(node) else value


def _layout(node: Node) -> tuple[torch.dtype, str, Sequence[int]]:
    """Sizes are compared as text, since comparing open ones would add a guard."""
    value = node.meta["val"]
    return value.dtype, str(value.shape), _order(node)


def _permuted(graph: Graph, node: Node, order: Sequence[int]) -> Node:
    if list(order) == sorted(order):
        return node
    made = graph.call_function(aten.permute.default, (node, list(order)))
    made.meta["val"] = node.meta["val"].permute(order)
    return made
