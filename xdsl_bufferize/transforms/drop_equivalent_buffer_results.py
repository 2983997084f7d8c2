from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.memory.calls import RELAXED, CallGraph
from xdsl_bufferize.memory.control import is_buffer
from xdsl_bufferize.memory.emitter import Emitter
from xdsl_bufferize.memory.rotation import ForwardBufferResults
from xdsl_bufferize.memory.signatures import keep_results, replace_call, returns_of
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.queries import is_private


def _argument(function: func.FuncOp, value: SSAValue) -> int | None:
    """Which argument the value is, casts apart."""
    while isinstance(value.owner, memref.CastOp):
        value = value.owner.source
    if isinstance(value, BlockArgument) and value.block is function.body.first_block:
        return value.index if is_buffer(value) else None
    return None


@dataclass
class DropEquivalentResults(RewritePattern):
    """Drops the results of a function that are its arguments, also at its calls."""

    graph: CallGraph
    private_only: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        if (
            (self.private_only and not is_private(op))
            or RELAXED in op.attributes
            or not self.graph.is_only_called(op)
        ):
            return
        returns, count = returns_of(op), len(op.function_type.outputs)
        dropped: dict[int, int] = {}
        for index in range(count):
            found = {_argument(op, each.operands[index]) for each in returns}
            if len(found) == 1 and (argument := found.pop()) is not None:
                dropped[index] = argument
        if not dropped:
            return
        keep_results(op, [i for i in range(count) if i not in dropped], rewriter)
        for call in self.graph.calls_to[op]:
            emit = Emitter.before(call, rewriter)
            known = {
                index: emit.cast(call.operands[argument], call.results[index].type)
                for index, argument in dropped.items()
            }
            replace_call(call, call.operands, known, rewriter)


@dataclass(frozen=True)
class DropEquivalentBufferResultsPass(CheckedPass):
    """
    Drops each memref result that is, on every return, one of the function's arguments.

    Callers use that argument instead. As in MLIR 22, public functions keep their
    results, unless `private-only=false` is given.
    """

    name = "drop-equivalent-buffer-results"
    REFUSES_AFTER_CHANGES = False

    private_only: bool = True

    def run(self, ctx: Context, module: ModuleOp) -> None:
        graph = CallGraph(module)
        drop = DropEquivalentResults(graph, self.private_only)
        forward = PatternRewriteWalker(
            ForwardBufferResults(), walk_regions_first=True, apply_recursively=False
        )
        # Callees go first: a dropped result can show that a caller's is an argument.
        for function in (function for group in graph.groups for function in group):
            if any(is_buffer(v) for op in returns_of(function) for v in op.operands):
                forward.rewrite_region(function.body)
                drop.match_and_rewrite(function, PatternRewriter(function))
