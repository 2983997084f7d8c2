from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.queries import has_buffers
from xdsl_bufferize.ir.views import viewed


@dataclass
class CheckConstantWrites(RewritePattern):
    constants: set[str]
    """The names of the module's constant globals."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for buffer in filter(self._is_constant, _written_by(op)):
            builder = ScalarBuilder.before(op, rewriter)
            empty = builder.any(
                builder.compare("eq", n, 0) for n in builder.sizes(buffer)
            )
            builder.require(empty, Failure.ASSERTION, "a constant global is written")

    def _is_constant(self, buffer: SSAValue) -> bool:
        while (source := viewed(buffer)) is not None:
            buffer = source
        maker = buffer.owner
        return (
            isinstance(maker, memref.GetGlobalOp)
            and maker.name_.string_value() in self.constants
        )


def check_constant_writes(module: ModuleOp) -> None:
    constants = {
        op.sym_name.data
        for op in module.ops
        if isinstance(op, memref.GlobalOp) and op.constant is not None
    }
    if constants:
        rewrite_once(module, CheckConstantWrites(constants))


def _written_by(op: Operation) -> list[SSAValue]:
    """Returns the memrefs that the op is known to write."""
    if not has_buffers(op) or isinstance(op, memref.DeallocOp):
        return []
    effects = memory_effects(op)
    return [] if effects.unknown else list(effects.written)


@dataclass(frozen=True, kw_only=True)
class CheckConstantWritesPass(CheckedPass):
    """
    Stops the run before an op that would write to a constant global, or to a view of
    one. `insert-runtime-checks` includes this, but may come too late for vector ops and
    atomic updates, which no longer show what they write once they are lowered.

        %m = memref.get_global @fixed : memref<4xf32>
        vector.store %v, %m[%i] : memref<4xf32>, vector<2xf32>

    gains, before the store,

        cf.assert %false, "a constant global is written"
    """

    name = "check-constant-writes"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        check_constant_writes(module)
