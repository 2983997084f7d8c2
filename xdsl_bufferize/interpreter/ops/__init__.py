"""The semantics of the built-in ops, one module a family."""

from importlib import import_module


def load() -> None:
    for family in ("scalar", "control", "tensor", "memref", "linalg", "vector"):
        import_module(f"{__name__}.{family}")
