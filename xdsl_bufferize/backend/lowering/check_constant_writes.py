from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.dialects.memref import GenericAtomicRMWOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.queries import has_buffers
from xdsl_bufferize.ir.views import viewed


@dataclass
class CheckConstantWrites(RewritePattern):
    constants: set[str]
    """The names of the module's constant globals."""
    is_checked: Callable[[Operation], bool]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not self.is_checked(op):
            return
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


def check_constant_writes(
    module: ModuleOp, is_checked: Callable[[Operation], bool] = lambda op: True
) -> None:
    constants = {
        op.sym_name.data
        for op in module.ops
        if isinstance(op, memref.GlobalOp) and op.constant is not None
    }
    if constants:
        rewrite_once(module, CheckConstantWrites(constants, is_checked))


def _is_vector_or_atomic(op: Operation) -> bool:
    is_atomic = isinstance(op, memref.AtomicRMWOp | GenericAtomicRMWOp)
    return is_atomic or op.dialect_name() == "vector"


def _written_by(op: Operation) -> list[SSAValue]:
    """Returns the memrefs that the op is known to write."""
    if isinstance(op, GenericAtomicRMWOp):
        return [op.operands[0]]
    if not has_buffers(op) or isinstance(op, memref.DeallocOp):
        return []
    effects = memory_effects(op)
    return [] if effects.unknown else list(effects.written)


@dataclass(frozen=True, kw_only=True)
class CheckConstantWritesPass(CheckedPass):
    """
    Stops the run before a vector op or an atomic update that would write to a constant
    global, or to a view of one. `insert-runtime-checks` does so for the other ops.

        %m = memref.get_global @fixed : memref<4xf32>
        vector.store %v, %m[%i] : memref<4xf32>, vector<2xf32>

    gains, before the store,

        cf.assert %false, "a constant global is written"
    """

    name = "check-constant-writes"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        # Other ops are checked once they are lowered, since some, such as a softmax,
        # are known only to write one of their operands.
        check_constant_writes(module, _is_vector_or_atomic)
