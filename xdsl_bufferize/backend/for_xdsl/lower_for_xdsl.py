"""The pass that prepares bufferized IR for xDSL's own back ends."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import refuse_tensors
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.for_xdsl.carried_values import (
    SpillOverlappingValues,
    UnrollRotations,
)
from xdsl_bufferize.backend.for_xdsl.folded_views import (
    CopyAsGeneric,
    FoldViews,
    GenericOrLoops,
    is_plain_subview,
)
from xdsl_bufferize.backend.for_xdsl.scalars import (
    ExpandAffine,
    PropagateNaNs,
    UsePlainComparisons,
    miscompiled_for_riscv,
)
from xdsl_bufferize.backend.for_xdsl.typed_buffers import FOR_XDSL, TypedBuffers
from xdsl_bufferize.backend.lowering.control.expand_composite_ops import (
    ExpandCompositeOpsPass,
)
from xdsl_bufferize.backend.lowering.control.simplify_control_flow import (
    SimplifyControlFlowPass,
)
from xdsl_bufferize.backend.lowering.front_ends.lower_front_end_ops import (
    LowerFrontEndOpsPass,
)
from xdsl_bufferize.backend.vectors.lower_vectors_to_loops import (
    LowerVectorsToLoopsPass,
)
from xdsl_bufferize.compat.context import ADDED_OPS
from xdsl_bufferize.dialects.resources import inlined
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.failures import is_size_check
from xdsl_bufferize.ir.views import VIEWS
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.transforms.convert_bufferization_to_memref import (
    ConvertBufferizationToMemrefPass,
)


@dataclass(frozen=True, kw_only=True)
class LowerForXdslPass(CheckedPass):
    """
    Rewrites bufferized IR into what xDSL's own RISC-V passes, `convert-memref-to-ptr`
    and interpreter take: whole buffers of static size, `linalg.generic`, loops, loads
    and stores. A scratch argument gives way to one argument for each of its parts, in
    the order of their offsets.

        func.func @f(%a: memref<8xf32>, %scratch: memref<32xi8> {bufferize.scratch}) {
          %t = memref.view %scratch[%c0][] : memref<32xi8> to memref<8xf32>
          memref.copy %a, %t

    becomes

        func.func @f(%a: memref<8xf32>, %scratch: memref<8xf32> {bufferize.scratch}) {
          linalg.generic ins(%a) outs(%scratch) { linalg.yield %in }
    """

    name = "lower-for-xdsl"

    riscv: bool = True
    """Avoid or refuse what the RISC-V passes miscompile. Turn it off for other uses."""
    subviews: bool = False
    """Keep a linalg op on subviews of whole buffers. The interpreter has none."""

    def run(self, ctx: Context, module: ModuleOp) -> None:
        refuse_tensors(module)
        for step in (
            ConvertBufferizationToMemrefPass(),
            LowerFrontEndOpsPass(),
            ExpandCompositeOpsPass(),
            SimplifyControlFlowPass(),
            LowerVectorsToLoopsPass(),
        ):
            step.run(ctx, module)
        rewriter = PatternRewriter(InsertPoint.at_start(module.body.block))
        # xDSL's back ends check no op's sizes, and have no `cf.assert`.
        for check in list(filter(is_size_check, module.walk())):
            rewriter.erase(check)
        buffers = TypedBuffers(module, rewriter)
        buffers.split_all()
        for pattern in (
            UnrollRotations(),
            CopyAsGeneric(),
            GenericOrLoops(self.subviews),
            ExpandAffine(),
            FoldViews(),
            UsePlainComparisons(),
        ):
            rewrite_once(module, pattern, inner_first=True)
        for op in list(module.walk(reverse=True)):
            if op.name in VIEWS and all(each.first_use is None for each in op.results):
                rewriter.erase(op)
        erase_unused(module)
        if self.riscv:
            rewrite_once(module, PropagateNaNs())
            rewrite_once(module, SpillOverlappingValues(buffers), inner_first=True)
        for op in module.walk():
            self._finish(op)

    def _finish(self, op: Operation) -> None:
        """
        Refuses an op that xDSL cannot take, and tidies the attributes of the others.
        """
        if op.name in VIEWS and not (self.subviews and is_plain_subview(op.results[0])):
            raise unsupported(
                op, f"{FOR_XDSL}, unless only loads, stores and linalg ops use it"
            )
        if op.name in ADDED_OPS:
            raise unsupported(op, f"{FOR_XDSL}, which lack it")
        if isinstance(op, scf.ForOp) and "unsignedCmp" in op.properties:
            raise unsupported(op, f"with unsigned bounds {FOR_XDSL}")
        if self.riscv and (fault := miscompiled_for_riscv(op)):
            way_out = "for another target, pass lower-for-xdsl{riscv=false}"
            raise unsupported(op, f"for xDSL's RISC-V passes, since {fault}; {way_out}")
        op.attributes.pop(runtime.INDEPENDENT, None)
        if isinstance(op, memref.GlobalOp):
            op.properties.setdefault("sym_visibility", StringAttr("public"))
            if value := inlined(op.properties.get("initial_value")):
                op.properties["initial_value"] = value
