"""Lowers `bufferization.clone` and `bufferization.dealloc` to memref ops."""

from xdsl.dialects import bufferization, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.dialects.bufferization import DeallocOp
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import Flag
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.manage.deallocation.heap_builder import HeapBuilder, can_clone
from xdsl_bufferize.utils.diagnostics import BufferizationError

_ASKED_FOR = Reason("the program asks for a copy with bufferization.clone")


class LowerClone(RewritePattern):
    """Turns `bufferization.clone` into an allocation and a copy."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: bufferization.CloneOp, rewriter: PatternRewriter, /
    ) -> None:
        if not can_clone(op.input):
            return
        builder = HeapBuilder.before(op, rewriter).because(reason_of(op) or _ASKED_FOR)
        rewriter.replace(
            op, (), [builder.cast(builder.clone(op.input), op.output.type)]
        )


class LowerDealloc(RewritePattern):
    """Turns `bufferization.dealloc` into comparisons of addresses and plain frees."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: DeallocOp, rewriter: PatternRewriter, /) -> None:
        builder = HeapBuilder.before(op, rewriter)
        buffers, conditions, retained = op.memrefs, op.conditions, op.retained
        count = len(buffers)
        # A single buffer with nothing retained needs no comparison.
        compared = (*buffers, *retained) if count and len(op.operands) > 2 else ()
        addresses = [builder.address(buffer) for buffer in compared]
        results: list[Flag] = [False] * len(retained)
        for i, buffer in enumerate(buffers):
            # A buffer is spared if it is retained, or is freed as an earlier operand.
            spared: Flag = False
            for k, other in enumerate(addresses[count:]):
                same = builder.equal(addresses[i], other)
                results[k] = builder.either(
                    results[k], builder.both(conditions[i], same)
                )
                spared = builder.either(spared, same)
            for earlier in range(i):
                same = builder.equal(addresses[i], addresses[earlier])
                spared = builder.either(spared, builder.both(conditions[earlier], same))
            when = builder.both(conditions[i], builder.negate(spared))
            whole = isinstance(
                buffer.owner, memref.AllocOp | memref.ExtractStridedMetaDataOp
            )
            builder.free(buffer, when, partial=not whole)
        rewriter.replace(op, (), [builder.flag(result) for result in results])


def lower_clones_and_deallocs(
    module: ModuleOp, within: PatternRewriter | None = None
) -> None:
    for op in module.walk():
        if isinstance(op, bufferization.CloneOp) and not can_clone(op.input):
            message = f"cannot allocate a copy of type {op.input.type}"
            raise BufferizationError(op, message)
    rewrite_once(module, LowerClone(), LowerDealloc(), within=within)
