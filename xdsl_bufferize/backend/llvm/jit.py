"""Stored pickles of a `CompiledModule` name `unpickle` in this module."""

from xdsl_bufferize.backend.jit.compiled_module import unpickle

__all__ = ["unpickle"]
