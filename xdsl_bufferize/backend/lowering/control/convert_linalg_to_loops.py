"""MLIR's `convert-linalg-to-loops`, for pipelines that name it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.lowering.control.lower_linalg_to_loops import (
    LowerLinalgToLoops,
)
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.value_types.shaped import is_tensor


class _LowerOnMemRefs(LowerLinalgToLoops):
    """Lowers the linalg ops that have no tensor operand."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not any(is_tensor(operand.type) for operand in op.operands):
            super().match_and_rewrite(op, rewriter)


@dataclass(frozen=True, kw_only=True)
class ConvertLinalgToLoopsPass(CheckedPass):
    """
    Turns linalg ops on memrefs into `scf.for` nests. As in MLIR, ops on tensors and
    `memref.copy` stay. xDSL's pass of this name takes only some `linalg.generic` ops.

        linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)

    becomes

        scf.for %i = %c0 to %c4 step %c1 {
          memref.store %x, %m[%i] : memref<4xf32>
        }
    """

    name = "convert-linalg-to-loops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, _LowerOnMemRefs(), inner_first=True)
        for op in module.walk():
            # Only our own back ends know this mark.
            op.attributes.pop(runtime.INDEPENDENT, None)
