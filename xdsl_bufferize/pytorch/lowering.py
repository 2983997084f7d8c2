"""Lowers a graph of ATen ops to linalg on tensors, through torch-mlir."""

# pyright: basic, reportMissingImports=false

import re
from collections.abc import Mapping
from typing import Any

from torch.fx import Graph, GraphModule
from torch_mlir.compiler_utils import TorchMlirCompilerError
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.fx import stateless_fx_import
from torch_mlir.ir import Context  # pyright: ignore[reportAttributeAccessIssue]

from xdsl_bufferize.pytorch.explaining import LayerImporter
from xdsl_bufferize.pytorch.rewrites import KEPT_OPS, rewrite_for_torch_mlir
from xdsl_bufferize.utils.diagnostics import BufferizationError


def as_linalg(graph: GraphModule) -> Any:
    """Return torch-mlir's module object. The graph is changed on the way."""
    return lower_functions({"main": graph.graph})


def lower_functions(graphs: Mapping[str, Graph]) -> Any:
    """Return one module that has a function for each graph, under the graph's name."""
    for graph in graphs.values():
        rewrite_for_torch_mlir(graph)
    context, complaints = Context(), list[str]()
    register_dialect(context)

    def record(diagnostic: Any) -> bool:
        complaints.append(diagnostic.message)
        frames = re.findall(r'"([^"]+)":(\d+)', str(diagnostic.location))
        complaints.extend(
            f'  File "{file}", line {line}' for file, line in frames[::-1]
        )
        return True

    # Otherwise the op and its line would go to standard error, and not in the
    # exception.
    handler = context.attach_diagnostic_handler(record)
    try:
        importer = LayerImporter(context=context)
        *others, (last_name, last) = graphs.items()
        for name, graph in others:
            importer.import_stateless_graph(graph, func_name=name)
        # This imports one more graph, and then lowers all that the importer has.
        module = stateless_fx_import(
            last.owning_module or GraphModule({}, last),
            model_name=last_name,
            output_type="linalg-on-tensors",
            fx_importer=importer,
            backend_legal_ops=KEPT_OPS,
        )
    except TorchMlirCompilerError as error:
        message = "\n".join(["torch-mlir cannot lower this graph:", *complaints])
        raise BufferizationError(None, message) from error
    finally:
        handler.detach()
    return module
