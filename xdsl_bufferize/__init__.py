"""Bufferization for xDSL. See docs/api.md for these names."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl_bufferize.allocator import Allocator
    from xdsl_bufferize.analysis.decisions import Action, Cause, Decision
    from xdsl_bufferize.analysis.layouts import Layouts
    from xdsl_bufferize.api import Plan, bufferize
    from xdsl_bufferize.backend.llvm.jit import CompiledFunction, CompiledModule, jit
    from xdsl_bufferize.builder import BufferBuilder
    from xdsl_bufferize.checker import check
    from xdsl_bufferize.diagnostics import BufferizationError
    from xdsl_bufferize.dialects import new_context, register_dialects
    from xdsl_bufferize.explainer import explain
    from xdsl_bufferize.interface import Model, register_model
    from xdsl_bufferize.options import OptionError
    from xdsl_bufferize.pipeline import apply_passes
    from xdsl_bufferize.source import parse_module

__all__ = [
    "Action",
    "Allocator",
    "BufferBuilder",
    "BufferizationError",
    "Cause",
    "CompiledFunction",
    "CompiledModule",
    "Decision",
    "Layouts",
    "Model",
    "OptionError",
    "Plan",
    "apply_passes",
    "bufferize",
    "check",
    "explain",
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
    "Cause": "analysis.decisions",
    "CompiledFunction": "backend.llvm.jit",
    "CompiledModule": "backend.llvm.jit",
    "Decision": "analysis.decisions",
    "Layouts": "analysis.layouts",
    "Model": "interface",
    "OptionError": "options",
    "Plan": "api",
    "apply_passes": "pipeline",
    "bufferize": "api",
    "check": "checker",
    "explain": "explainer",
    "jit": "backend.llvm.jit",
    "new_context": "dialects",
    "parse_module": "source",
    "register_dialects": "dialects",
    "register_model": "interface",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
