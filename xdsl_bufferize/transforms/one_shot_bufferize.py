from dataclasses import dataclass, fields
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.decide import annotations
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.interfaces.settings import LayoutChoice, Settings
from xdsl_bufferize.ir.calls import modules_in
from xdsl_bufferize.rewrite.globals import convert_globals
from xdsl_bufferize.rewrite.one_shot import one_shot_bufferize, solve
from xdsl_bufferize.utils.diagnostics import BufferizationError


@dataclass(frozen=True, kw_only=True)
class OneShotBufferizePass(CheckedPass):
    """
    Gives each tensor a buffer and turns each op into its memref form, with the options
    and defaults of MLIR 22. It copies only where a write would otherwise be seen by a
    later read. It frees nothing: see `buffer-deallocation-pipeline`.

        %u = tensor.insert %x into %t[%i]
        %y = tensor.extract %u[%j]

    becomes

        memref.store %x, %t[%i]
        %y = memref.load %t[%j]
    """

    name = "one-shot-bufferize"

    allow_return_allocs_from_loops: bool = False
    """Accept loops that yield another buffer than their iter_arg's."""
    allow_return_allocs: bool = False
    """This is the older name of `allow-return-allocs-from-loops`."""
    allow_unknown_ops: bool = False
    """Let ops without a model keep their tensors."""
    analysis_fuzzer_seed: int = 0
    """This has no effect, since it only steers MLIR's search order."""
    analysis_heuristic: Literal[
        "bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer"
    ] = "bottom-up"
    """This has no effect, since it only steers MLIR's search order."""
    buffer_alignment: int = 64
    bufferize_function_boundaries: bool = False
    check_parallel_regions: bool = True
    copy_before_write: bool = False
    """Skip the analysis, and give each write a new buffer."""
    dialect_filter: tuple[str, ...] = ()
    """Bufferize only the ops of these dialects."""
    dump_alias_sets: bool = False
    function_boundary_type_conversion: LayoutChoice = "infer-layout-map"
    must_infer_memory_space: bool = False
    no_analysis_func_filter: tuple[str, ...] = ()
    """These functions are treated as under `copy-before-write`."""
    print_conflicts: bool = False
    test_analysis_only: bool = False
    """Write the decisions onto the IR, and rewrite nothing."""
    unknown_type_conversion: LayoutChoice = "fully-dynamic-layout-map"
    use_encoding_for_memory_space: bool = False

    infer_private_layouts: bool = False
    """
    Give private functions the layouts that their callers pass. MLIR lacks this option.
    """
    move_pinned_writes: bool = False
    """
    Let `materialize_in_destination` copy instead of being refused. MLIR lacks this
    option.
    """

    def settings(self) -> Settings:
        given = {field.name: getattr(self, field.name) for field in fields(Settings)}
        given["allow_return_allocs_from_loops"] |= self.allow_return_allocs
        given["allow_unknown_ops"] |= self.test_analysis_only
        return Settings(**given)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        OneShotBufferize(self).apply(module)


class OneShotBufferize(ModulePattern):
    """Does all of `one-shot-bufferize`, as one pattern."""

    def __init__(self, options: OneShotBufferizePass | None = None) -> None:
        self._options = options or OneShotBufferizePass()

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        options = self._options
        if mistake := _mistake(options):
            raise BufferizationError(module, f"{options.name}: {mistake}")
        if not options.test_analysis_only:
            if not options.dialect_filter or "ml_program" in options.dialect_filter:
                convert_globals(module, rewriter)
            one_shot_bufferize(module, options.settings(), rewriter)
            return
        plans = [solve(each, options.settings()).plan for each in modules_in(module)]
        names = annotations.printed_names(module) if options.dump_alias_sets else {}
        for plan in plans:
            annotations.mark_decisions(plan)
            if options.print_conflicts:
                annotations.mark_conflicts(plan)
            if options.dump_alias_sets:
                annotations.mark_alias_sets(plan, names)


def _mistake(options: OneShotBufferizePass) -> str | None:
    alignment = options.buffer_alignment
    if alignment < 0 or alignment & (alignment - 1):
        return f"buffer-alignment must be a power of two or 0, not {alignment}"
    if options.unknown_type_conversion == "infer-layout-map":
        return "unknown-type-conversion cannot be infer-layout-map"
    if options.must_infer_memory_space and options.use_encoding_for_memory_space:
        return "must-infer-memory-space excludes use-encoding-for-memory-space"
    if options.test_analysis_only:
        if options.copy_before_write:
            return "copy-before-write skips the analysis that test-analysis-only shows"
    elif options.print_conflicts or options.dump_alias_sets:
        option = "print-conflicts" if options.print_conflicts else "dump-alias-sets"
        return f"{option} needs test-analysis-only"
    return None
