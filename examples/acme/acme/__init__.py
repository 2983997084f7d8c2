"""The entry point through which `xdsl-opt` and `xdsl-bufferize` find the dialect."""

from importlib import import_module

from xdsl.ir import Dialect
from xdsl.universe import Universe


def load_dialect() -> Dialect:
    """Called when a program first names an acme op. The imports register the rest."""
    import_module("acme.models")
    import_module("acme.semantics")
    return import_module("acme.dialect").ACME


UNIVERSE = Universe(all_dialects={"acme": load_dialect})
