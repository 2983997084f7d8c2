"""Bufferization for xDSL. See docs/api.md for these names."""

from importlib import import_module
from typing import TYPE_CHECKING

from xdsl_bufferize.utils.versions import UNSUPPORTED

if TYPE_CHECKING:
    from xdsl_bufferize.api import bufferize
    from xdsl_bufferize.backend.jit.compiled_module import (
        CompiledFunction,
        CompiledModule,
        jit,
    )
    from xdsl_bufferize.checker import check
    from xdsl_bufferize.compat.context import new_context, register_dialects
    from xdsl_bufferize.decide.decisions import Action, Cause, Decision
    from xdsl_bufferize.driver.pipeline import apply_passes
    from xdsl_bufferize.explainer import explain
    from xdsl_bufferize.interfaces.builder import BufferBuilder
    from xdsl_bufferize.interfaces.layouts import Layouts
    from xdsl_bufferize.interfaces.model import Model
    from xdsl_bufferize.ir.read.source import parse_module
    from xdsl_bufferize.manage.allocator import Allocator
    from xdsl_bufferize.models.registry import register_model
    from xdsl_bufferize.transforms.plan_query import Plan
    from xdsl_bufferize.utils.diagnostics import BufferizationError
    from xdsl_bufferize.utils.options import OptionError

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

if not UNSUPPORTED:
    from xdsl_bufferize.analysis.write_through_effect import attach_write_through_effect
    from xdsl_bufferize.compat.context import OP_HOOKS
    from xdsl_bufferize.transforms.canonicalization_patterns import attach_patterns

    OP_HOOKS.extend((attach_write_through_effect, attach_patterns))

# `xdsl-opt` imports this package on every start, so each name loads on first use.
_HOMES = {
    "Action": "decide.decisions",
    "Allocator": "manage.allocator",
    "BufferBuilder": "interfaces.builder",
    "BufferizationError": "utils.diagnostics",
    "Cause": "decide.decisions",
    "CompiledFunction": "backend.jit.compiled_module",
    "CompiledModule": "backend.jit.compiled_module",
    "Decision": "decide.decisions",
    "Layouts": "interfaces.layouts",
    "Model": "interfaces.model",
    "OptionError": "utils.options",
    "Plan": "transforms.plan_query",
    "apply_passes": "driver.pipeline",
    "bufferize": "api",
    "check": "checker",
    "explain": "explainer",
    "jit": "backend.jit.compiled_module",
    "new_context": "compat.context",
    "parse_module": "ir.read.source",
    "register_dialects": "compat.context",
    "register_model": "models.registry",
}

# This is hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if UNSUPPORTED:
            raise ImportError(UNSUPPORTED)
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
