"""The semantics of the built-in ops, one module a family. Importing registers them."""

from . import affine, control, linalg, memref, pointers, scalar, tensor, vector

__all__ = [
    "affine",
    "control",
    "linalg",
    "memref",
    "pointers",
    "scalar",
    "tensor",
    "vector",
]
