"""Moves allocations, along with the computation of their sizes."""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.manage.planning.lifetimes import Lifetime, Lifetimes


def move_before(op: Operation, point: Operation, rewriter: PatternRewriter) -> None:
    if point is not op and op.next_op is not point:
        op.detach()
        rewriter.insert(op, InsertPoint.before(point))


def hoist(
    lifetimes: Lifetimes, buffer: Lifetime, point: Operation, rewriter: PatternRewriter
) -> None:
    """Moves an allocation up to `point`, and computes its sizes there."""
    op = buffer.op
    builder = FoldingBuilder(rewriter, InsertPoint.before(point), op.location)
    forms = FormBuilder(lifetimes.sizes, builder, lifetimes.flow.start[point])
    # If the loop has no iterations, nothing says that the sizes make sense.
    op.operands = [*map(forms.natural, buffer.sizes), *op.symbol_operands]
    move_before(op, point, rewriter)
