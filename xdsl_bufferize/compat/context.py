"""Contexts whose dialects have our ops and our patches."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import product

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect, Operation
from xdsl.universe import Universe

from xdsl_bufferize.compat.asking import ask
from xdsl_bufferize.utils.versions import NEWEST, XDSL

WITH_NEW_OPS = (
    "affine",
    "arith",
    "bufferization",
    "complex",
    "func",
    "gpu",
    "index",
    "iree_linalg_ext",
    "linalg",
    "math",
    "memref",
    "ml_program",
    "riscv",
    "scf",
    "shape",
    "tensor",
    "tm_tensor",
    "tosa",
    "util",
    "vector",
)
"""Each of these dialects has a module in `dialects` that adds ops to it."""


PATCHED = (
    "affine",
    "arith",
    "bufferization",
    "cf",
    "func",
    "gpu",
    "linalg",
    "memref",
    "ml_program",
    "scf",
    "tensor",
    "tosa",
    "vector",
)
"""Each of these dialects has a module in `compat`, which patches it when imported."""


_OLDER = ("older",) if XDSL < NEWEST else ()
_CORE = (*_OLDER, "core", "numbers", "dense", "resources", "affine_maps")
"""These modules of `compat` patch the code that all dialects share."""


EXTENDED = tuple(sorted({*WITH_NEW_OPS, *PATCHED}))


OP_HOOKS: list[Callable[[type[Operation]], None]] = []
"""
Each hook is called with every op class of an extended dialect. Higher layers use this
to attach traits and patterns.
"""


ADDED_OPS: set[str] = set()
"""This set holds the names of the ops that we have added to dialects so far."""


def stock_dialects() -> dict[str, Callable[[], Dialect]]:
    """
    Return the factories of xDSL's dialects, and of an empty dialect for each that only
    we define.
    """
    return {name: partial(Dialect, name) for name in EXTENDED} | get_all_dialects()


def extended(load_stock: Callable[[], Dialect]) -> Dialect:
    """
    Return one of xDSL's dialects with our ops added. If xDSL has an op of the same name
    as ours, xDSL's is kept.
    """
    dialect = load_stock()
    for name in _CORE:
        import_module(f"xdsl_bufferize.compat.{name}")
    if dialect.name in PATCHED:
        import_module(f"xdsl_bufferize.compat.{dialect.name}")
    if dialect.name in WITH_NEW_OPS:
        ours = import_module(f"xdsl_bufferize.dialects.{dialect.name}").ADDITIONS
        operations = {op.name: op for op in (*ours.operations, *dialect.operations)}
        ADDED_OPS.update(operations.keys() - {op.name for op in dialect.operations})
        attributes = {a.name: a for a in (*ours.attributes, *dialect.attributes)}
        dialect = replace(
            dialect,
            _operations=list(operations.values()),
            _attributes=list(attributes.values()),
        )
    for hook, op in product(OP_HOOKS, dialect.operations):
        hook(op)
    return dialect


@cache
def _patch(name: str) -> None:
    extended(get_all_dialects()[name])


def patch_imported_dialects() -> None:
    """
    Patch each dialect whose Python module has been imported. This covers ops that were
    built without any context.
    """
    for name in PATCHED:
        if f"xdsl.dialects.{name}" in sys.modules:
            _patch(name)


@cache
def _installed_dialects() -> dict[str, Callable[[], Dialect]]:
    """
    Return the factories of xDSL's dialects, without our additions, and those of other
    plugins.
    """
    return Universe.get_multiverse().all_dialects | stock_dialects()


def register_dialects(ctx: Context) -> None:
    """Add our ops to a context, and every installed dialect that it lacks."""
    ask()
    patch_imported_dialects()
    loaded = {dialect.name for dialect in ctx.loaded_dialects}
    factories = ctx._registered_dialects  # pyright: ignore[reportPrivateUsage]
    for name, factory in _installed_dialects().items():
        factories.setdefault(name, factory)
    for name in EXTENDED:
        if name not in loaded:
            factories[name] = partial(extended, factories[name])
            continue
        dialect = extended(partial(ctx.get_dialect, name))
        known = {each.name for each in (*ctx.loaded_ops, *ctx.loaded_attrs)}
        known.update(each.name for each in ctx.loaded_types)
        for op in dialect.operations:
            if op.name not in known:
                # An unregistered op of this name may have been recorded already.
                ctx._loaded_ops[op.name] = op  # pyright: ignore[reportPrivateUsage]
        for attr in dialect.attributes:
            if attr.name not in known:
                ctx.load_attr_or_type(attr)


def new_context(*, allow_unregistered: bool = False) -> Context:
    """
    Return a context that knows every installed dialect, and our additions to them.
    """
    ctx = Context(allow_unregistered=allow_unregistered)
    register_dialects(ctx)
    return ctx
