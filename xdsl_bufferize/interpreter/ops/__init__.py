"""The semantics of the built-in ops, one module a family. Importing registers them."""

from . import (
    affine,
    control,
    front_ends,
    linalg,
    memref,
    pointers,
    scalar,
    state,
    tensor,
    vector,
)

__all__ = [
    "affine",
    "control",
    "front_ends",
    "linalg",
    "memref",
    "pointers",
    "scalar",
    "state",
    "tensor",
    "vector",
]
