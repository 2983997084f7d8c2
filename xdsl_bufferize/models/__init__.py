"""The models of the ops that the package knows. Importing this registers them."""

from xdsl_bufferize.models import (
    arith,
    bufferization,
    cf,
    func,
    linalg,
    scf,
    tensor,
    tensor_makers,
    tensor_views,
    vector,
)

__all__ = [
    "arith",
    "bufferization",
    "cf",
    "func",
    "linalg",
    "scf",
    "tensor",
    "tensor_makers",
    "tensor_views",
    "vector",
]
