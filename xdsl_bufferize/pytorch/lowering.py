"""Lowers a graph of ATen ops to linalg on tensors, through torch-mlir."""

# pyright: basic, reportMissingImports=false

from typing import Any

from torch.fx import GraphModule
from torch_mlir.compiler_utils import TorchMlirCompilerError
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.fx import stateless_fx_import
from torch_mlir.ir import Context  # pyright: ignore[reportAttributeAccessIssue]

from xdsl_bufferize.pytorch.explaining import LayerImporter
from xdsl_bufferize.pytorch.rewrites import KEPT_OPS, rewrite_for_torch_mlir
from xdsl_bufferize.utils.diagnostics import BufferizationError


def as_linalg(graph: GraphModule) -> Any:
    """Return torch-mlir's module object. The graph is changed on the way."""
    rewrite_for_torch_mlir(graph.graph)
    context, complaints = Context(), list[str]()
    register_dialect(context)

    def record(diagnostic: Any) -> bool:
        complaints.append(f"{diagnostic.location}: {diagnostic.message}")
        return True

    # Otherwise the op and its line would go to standard error, and not in the
    # exception.
    handler = context.attach_diagnostic_handler(record)
    try:
        module = stateless_fx_import(
            graph,
            output_type="linalg-on-tensors",
            fx_importer=LayerImporter(context=context),
            backend_legal_ops=KEPT_OPS,
        )
    except TorchMlirCompilerError as error:
        message = "\n".join(["torch-mlir cannot lower this graph:", *complaints])
        raise BufferizationError(None, message) from error
    finally:
        handler.detach()
    return module
