"""Attaches our patterns to stock `canonicalize`, without importing them yet."""

from importlib import import_module

from xdsl.irdl import IRDLOperation
from xdsl.pattern_rewriter import RewritePattern

from xdsl_bufferize.compat.patching import add_canonicalization

_PACKAGE = "xdsl_bufferize.transforms.canonicalization_patterns"
ERASE_UNREAD = "unused.EraseUnreadValues"


def canonicalize_with(
    cls: type[IRDLOperation],
    *names: str,
    instead_of: type[RewritePattern] | None = None,
) -> None:
    """Each name is `module.Class`, in the package of canonicalization patterns."""

    def patterns() -> tuple[RewritePattern, ...]:
        places = (f"{_PACKAGE}.{name}".rpartition(".") for name in names)
        return tuple(getattr(import_module(at), name)() for at, _, name in places)

    add_canonicalization(cls, patterns, without=instead_of or ())
