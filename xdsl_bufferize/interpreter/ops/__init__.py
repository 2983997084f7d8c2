"""The semantics of the built-in ops, one module a family."""

from importlib import import_module


def load() -> None:
    families = ("scalar", "control", "tensor", "memref", "linalg", "vector", "affine")
    for family in families:
        import_module(f"{__name__}.{family}")
