"""Lets `explain` speak of a PyTorch model: its layers' names, and its graphs' page."""

# pyright: basic, reportMissingImports=false, reportAttributeAccessIssue=false

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch.fx import GraphModule, Node
from torch_mlir.extras.fx_importer import ContextCache, FxImporter
from torch_mlir.ir import Context, Location

from xdsl_bufferize.backend.donation import alias_results, protect_arguments
from xdsl_bufferize.explainer import Peak, explain
from xdsl_bufferize.explainer.page import render_graphs
from xdsl_bufferize.ir.read.inputs import text_of
from xdsl_bufferize.ir.read.source import parse_module
from xdsl_bufferize.prepare.sizes.options import size_words
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.utils.files import replacing
from xdsl_bufferize.utils.options import OptionError

_DYNAMO_MODEL = re.compile(r"^L\['(self|fn)'\]\.?")
_DYNAMO_VARIABLE = re.compile(r"^[LG]\['(\w+)'\]")
_DYNAMO_CHILD = re.compile(r"(\._modules\[|, )'([^']*)'[\])]")
"""This matches a child in `a._modules['b']`, and at the end of `getattr(a, 'b')`."""
_INDEX = re.compile(r"(?:^|\.)(\d+)(?=$|[.\[])")

_pages: dict[str, list[tuple[str, Sequence[Peak], str]]] = {}
"""
These are the graphs on each page so far. PyTorch compiles them one by one as it needs
them, and never says which is the last.
"""


def _layer_of(node: Node) -> str:
    """Return the module that runs the node as Python names it: `blocks[1].mlp[0]`."""
    # A node of a backward graph knows the layer whose gradient it computes.
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    path, _ = list(stack.values())[-1]
    # `torch.export` says `mlp.0`, and `torch.compile` says `L['self'].mlp.0`. It calls
    # the model `fn` if that is one of PyTorch's own classes.
    path = _DYNAMO_CHILD.sub(r".\2", path.replace("getattr(", ""))
    path = _DYNAMO_MODEL.sub("", path)
    path = _DYNAMO_VARIABLE.sub(r"\1", path)
    path = _INDEX.sub(r"[\1]", path)
    return f"model{path}" if path.startswith("[") else path


class _NamingCache(ContextCache):
    def get_node_location(self, node: Node) -> Any:
        frames = super().get_node_location(node)
        if not (layer := _layer_of(node)):
            return frames
        frames = frames or Location.unknown(self._c)
        return Location.name(f"{layer}/{node.name}", frames, context=self._c)


class LayerImporter(FxImporter):
    """
    torch-mlir's importer records only the Python frames of an op. This one also records
    its layer, in the form that JAX uses: `loc("mlp[0]/addmm"(FRAMES))`.
    """

    def __init__(self, *, context: Context) -> None:
        super().__init__(context=context)
        self._cc = _NamingCache(self._c, py_attr_tracker=self._py_attr_tracker)


def add_to_page(
    path: object, graph: GraphModule, lowered: Any, settings: Mapping[str, Any]
) -> None:
    """Write the page again, now with what `jit(lowered, **settings)` has compiled."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise OptionError(f"the option 'explain' takes a page's path, not {path!r}")
    key = os.path.realpath(path)
    earlier, arguments = _pages.get(key, []), graph.graph.find_nodes(op="placeholder")
    is_backward = any(node.name.startswith("tangents") for node in arguments)
    name = f"graph {len(earlier) + 1} ({'backward' if is_backward else 'forward'})"
    # These steps are `jit`'s own. They decide which arguments may be overwritten.
    module = parse_module(text_of(lowered), name=name)
    alias_results(module, settings["input_output_aliases"])
    protect_arguments(module, ())
    bufferize = BufferizePass(
        fuse=settings.get("fuse", True),
        memory_limit=settings.get("memory_limit"),
        bounds=size_words(settings["bounds"]),
    )
    found = explain(module, [bufferize], name=name)
    graphs = [*earlier, (name, found.peaks, found._repr_html_())]
    with replacing(path) as file:
        file.write(render_graphs(graphs).encode())
    _pages[key] = graphs
