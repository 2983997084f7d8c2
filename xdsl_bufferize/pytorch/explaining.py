"""Lets `explain` speak of a PyTorch model: its layers' names, and its graphs' page."""

# pyright: basic, reportMissingImports=false, reportAttributeAccessIssue=false

import re
from typing import Any

from torch.fx import Node
from torch_mlir.extras.fx_importer import ContextCache, FxImporter
from torch_mlir.ir import Context, Location

_DYNAMO_MODEL = re.compile(r"^L\['(self|fn)'\]\.?")
_DYNAMO_VARIABLE = re.compile(r"^[LG]\['(\w+)'\]")
_DYNAMO_CHILD = re.compile(r"\._modules\['([^']*)'\]")
_INDEX = re.compile(r"(?:^|\.)(\d+)(?=$|[.\[])")


def _layer_of(node: Node) -> str:
    """Return the module that runs the node as Python names it: `blocks[1].mlp[0]`."""
    # A node of a backward graph knows the layer whose gradient it computes.
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    path, _ = list(stack.values())[-1]
    # `torch.export` says `mlp.0`, and `torch.compile` says `L['self'].mlp.0`. It calls
    # the model `fn` if that is one of PyTorch's own classes.
    path = _DYNAMO_MODEL.sub("", _DYNAMO_CHILD.sub(r".\1", path))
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
