"""
The two ways in from PyTorch. `torch.compile(model, backend="xdsl_bufferize")` finds
`backend.py` by its entry point, and `export` gives a model as MLIR text.
"""

# The type of `export` names PyTorch's classes, which are unknown without the extra.
# pyright: reportUnknownVariableType=false

from xdsl_bufferize.pytorch.exporting import export

__all__ = ["export"]
