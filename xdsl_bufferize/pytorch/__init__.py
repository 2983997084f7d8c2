"""
The two ways in from PyTorch. `torch.compile(model, backend="xdsl_bufferize")` finds
`backend.py` by its entry point, and `export` gives a model as MLIR text.
"""

from xdsl_bufferize.pytorch.exporting import export

__all__ = ["export"]
