"""Turns named linalg ops into `linalg.generic`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, is_tensor


def as_generic(
    op: Operation, view: Structured, operands: Sequence[SSAValue]
) -> GenericOp:
    """Builds a generic that computes what `op` does, on these operands."""
    types = (operand.type for operand in operands)
    body = Block(
        arg_types=[element_of(t) if is_buffer(t) or is_tensor(t) else t for t in types]
    )
    # The body of a `linalg.map` may lack the argument for its output.
    names = dict[SSAValue, SSAValue](zip(view.body.args, body.args, strict=False))
    body.add_ops(each.clone(names) for each in view.body.ops)
    made = GenericOp(
        operands[: len(view.inputs)],
        operands[len(view.inputs) :],
        Region(body),
        list(map(AffineMapAttr, view.indexing_maps)),
        list(map(IteratorTypeAttr, view.iterator_types)),
        op.result_types,
    )
    made.location = op.location
    return made


class Generalize(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, GenericOp) and (view := structured(op)):
            rewriter.replace(op, as_generic(op, view, op.operands))
