"""The `xdsl-opt` entry point. It imports nothing heavy."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from importlib import import_module
from typing import Any, NoReturn

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import XDSL_UNIVERSE, Universe

from xdsl_bufferize.utils.collection import collect_rarely
from xdsl_bufferize.utils.versions import UNSUPPORTED

PASSES = {
    "transforms": (
        "assign-static-memory",
        "bound-arguments",
        "buffer-deallocation",
        "buffer-deallocation-pipeline",
        "buffer-deallocation-simplification",
        "buffer-hoisting",
        "buffer-loop-hoisting",
        "buffer-results-to-out-params",
        "bufferization-lower-deallocations",
        "bufferize",
        "choose-destinations",
        "compose-slices",
        "convert-bufferization-to-memref",
        "convert-elementwise-to-linalg",
        "convert-tensor-to-linalg",
        "drop-equivalent-buffer-results",
        "eliminate-empty-tensors",
        "expand-realloc",
        "fix-shapes",
        "fold-views",
        "forward-unchanged-buffers",
        "fuse-elementwise",
        "fuse-tensor-ops",
        "hoist-conflicting-reads",
        "inline-tensor-calls",
        "linalg-fuse-elementwise-ops",
        "materialize-aliased-results",
        "one-shot-bufferize",
        "optimize-allocation-liveness",
        "ownership-based-buffer-deallocation",
        "plan-memory",
        "promote-buffers-to-stack",
        "read-through-pads",
        "rotate-loop-buffers",
        "scalarize-rank-zero-tensors",
        "schedule-for-memory",
        "scf-loop-bufferization-preprocessing",
        "simplify-sizes",
        "split-public-functions",
        "tile-for-memory",
    ),
    "backend": ("lower-to-loops",),
    "backend.lowering": (
        "check-constant-writes",
        "check-narrow-indices",
        "insert-runtime-checks",
        "merge-size-arithmetic",
    ),
    "backend.lowering.control": (
        "expand-composite-ops",
        "guard-overlapping-ops",
        "lower-atomics",
        "lower-function-values",
        "lower-linalg-to-loops",
        "lower-loops-to-branches",
        "simplify-control-flow",
    ),
    "backend.lowering.front_ends": ("lower-front-end-ops",),
    "backend.lowering.memrefs": ("lower-memrefs-to-pointers", "lower-unranked-memrefs"),
    "backend.lowering.numbers": (
        "emulate-narrow-floats",
        "expand-scalar-ops",
        "lower-complex-to-reals",
    ),
    "backend.vectors": ("lower-vectors-to-loops", "lower-vectors-to-rows"),
    "backend.kernels": (
        "allow-fastmath",
        "approximate-math",
        "decompose-softmax",
        "outline-kernels",
        "outline-parallel-loops",
        "outline-scalar-kernels",
    ),
    "backend.llvm": ("convert-branches-to-llvm", "lower-to-llvm"),
    "backend.for_xdsl": ("lower-for-xdsl",),
    "backend.riscv": (
        "check-riscv-indices",
        "convert-branches-to-riscv",
        "lower-to-riscv",
        "spill-riscv-registers",
    ),
}

STAND_INS = {
    "transforms": (
        "canonicalize",
        "empty-tensor-to-alloc-tensor",
        "linalg-generalize-named-ops",
    ),
    "backend.lowering.control": ("convert-linalg-to-loops",),
}
"""xDSL has other passes of these names, so only `xdsl-bufferize-opt` runs ours."""

_ARGUMENTS = re.compile(r"""\[[^]]*]|\{(?:"(?:\\.|[^"\\])*"|\{[^{}]*}|[^{}"])*}""")


def _refuse(*_: object) -> NoReturn:
    raise ImportError(UNSUPPORTED)


def _pass_factory(package: str, name: str) -> Callable[[], type[ModulePass]]:
    def load() -> type[ModulePass]:
        if UNSUPPORTED:
            # Some tools load every pass, so only running one may fail.
            return type(name, (ModulePass,), {"name": name, "apply": _refuse})
        module = import_module(f"xdsl_bufferize.{package}.{name.replace('-', '_')}")
        return getattr(module, name.title().replace("-", "") + "Pass")

    return load


def pass_factories(
    packages: Mapping[str, Collection[str]],
) -> dict[str, Callable[[], type[ModulePass]]]:
    return {
        name: _pass_factory(package, name)
        for package, names in packages.items()
        for name in names
    }


_UNIVERSE = Universe(
    all_passes={
        name: factory
        for name, factory in pass_factories(PASSES).items()
        # A name that is taken twice would break `xdsl-opt` for everyone.
        if name not in XDSL_UNIVERSE.all_passes
    }
)

if not UNSUPPORTED:
    from xdsl_bufferize.compat.context import EXTENDED, extended

    # A plugin cannot add to a dialect, but all plugins load before xDSL reads this.
    for _name in EXTENDED:
        XDSL_UNIVERSE.all_dialects[_name] = partial(
            extended, XDSL_UNIVERSE.all_dialects.get(_name, partial(Dialect, _name))
        )


def _is_meant_for_us(words: list[str], passes: Collection[str]) -> bool:
    """
    Return whether an unknown word is nearer to one of our passes than to any other.
    """
    from difflib import get_close_matches

    return any(
        name in _UNIVERSE.all_passes
        for word in words
        for name in get_close_matches(word, passes, n=1, cutoff=0.8)
    )


@cache
def _hook(tool_type: Any) -> None:
    """Let `opt_driver` run the pipelines that name, or misspell, one of our passes."""
    set_up = tool_type.setup_pipeline

    def setup_pipeline(tool: Any) -> None:
        # A word in the arguments of a pass, as in `mlir-opt[...]`, does not ask for us.
        words = re.findall(r"[\w-]+", _ARGUMENTS.sub("", tool.args.passes))
        if _UNIVERSE.all_passes.keys().isdisjoint(words):
            try:
                return set_up(tool)
            except ValueError as error:
                is_unknown = str(error).startswith("Unrecognized passes")
                if not (is_unknown and _is_meant_for_us(words, tool.available_passes)):
                    raise
        if UNSUPPORTED:
            sys.exit(f"xdsl-opt: error: {UNSUPPORTED}")
        collect_rarely()
        import_module("xdsl_bufferize.commands.opt_driver").take_over(tool, set_up)

    tool_type.setup_pipeline = setup_pipeline


def __getattr__(name: str) -> Universe:
    """
    Return `UNIVERSE`, and hook into `xdsl-opt`, which asks for it each time just before
    it sets up its pipeline.
    """
    if name != "UNIVERSE":
        raise AttributeError(name)
    if tool := getattr(sys.modules.get("xdsl.xdsl_opt_main"), "xDSLOptMain", None):
        _hook(tool)
    return _UNIVERSE
