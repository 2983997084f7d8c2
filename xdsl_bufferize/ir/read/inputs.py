"""The forms in which `jit`, `check`, `explain` and their like take a program."""

from typing import Any, Protocol, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.ir.read.source import parse_module


class FrontEndModule(Protocol):
    """
    A module or an op of MLIR's Python bindings. torch-mlir, IREE and jaxlib each ship
    their own copy of those classes, so they are known by this member alone.
    """

    @property
    def operation(self) -> Any: ...


Source: TypeAlias = ModuleOp | str | bytes | FrontEndModule


def text_of(source: object) -> str | bytes:
    """Return MLIR text as it is, or print a front end's module with its locations."""
    if isinstance(source, str | bytes):
        return source
    operation: Any = getattr(source, "operation", None)
    if not hasattr(operation, "get_asm"):
        raise TypeError(
            "expected MLIR text, a ModuleOp or a front end's MLIR module, not "
            f"{type(source).__name__}; docs/models.md shows how to export a model"
        )
    return operation.get_asm(enable_debug_info=True)


def module_of(source: Source, ctx: Context) -> ModuleOp:
    """Return a `ModuleOp` as it is, and parse any other source."""
    if isinstance(source, ModuleOp):
        return source
    return parse_module(text_of(source), ctx=ctx)
