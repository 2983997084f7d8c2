"""Bufferization for xDSL. See docs/api.md for these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl_bufferize.allocator import Allocator
    from xdsl_bufferize.analysis.decisions import Action, Decision
    from xdsl_bufferize.analysis.layouts import Layouts
    from xdsl_bufferize.api import Plan, bufferize
    from xdsl_bufferize.backend.llvm.jit import jit
    from xdsl_bufferize.builder import BufferBuilder
    from xdsl_bufferize.checker import check
    from xdsl_bufferize.diagnostics import BufferizationError
    from xdsl_bufferize.dialects import new_context, register_dialects
    from xdsl_bufferize.interface import Model, register_model
    from xdsl_bufferize.pipeline import apply_passes
    from xdsl_bufferize.source import parse_module

__all__ = [
    "Action",
    "Allocator",
    "BufferBuilder",
    "BufferizationError",
    "Decision",
    "Layouts",
    "Model",
    "Plan",
    "apply_passes",
    "bufferize",
    "check",
    "jit",
    "new_context",
    "parse_module",
    "register_dialects",
    "register_model",
]

# `xdsl-opt` imports this package on every start, so each name loads on first use.
_HOMES = {
    "Action": "analysis.decisions",
    "Allocator": "allocator",
    "BufferBuilder": "builder",
    "BufferizationError": "diagnostics",
    "Decision": "analysis.decisions",
    "Layouts": "analysis.layouts",
    "Model": "interface",
    "Plan": "api",
    "apply_passes": "pipeline",
    "bufferize": "api",
    "check": "checker",
    "jit": "backend.llvm.jit",
    "new_context": "dialects",
    "parse_module": "source",
    "register_dialects": "dialects",
    "register_model": "interface",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
