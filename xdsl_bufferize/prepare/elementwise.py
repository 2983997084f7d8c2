"""Scalar ops that are applied to whole tensors, as linalg ops."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.ir.queries import is_elementwise_on_tensors
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.shaped import element_of, is_tensor, shape_of


class ElementwiseToGeneric(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not is_elementwise_on_tensors(op):
            return
        emit = builder_before(op, rewriter)
        sizes = emit.sizes(next(each for each in op.operands if is_tensor(each.type)))
        anew = emit.because(Reason(f"{op.name} makes a new tensor"))
        outputs = [anew.empty(type_, sizes) for type_ in op.result_types]
        rank = len(shape_of(outputs[0].type))
        maps = [
            AffineMap.identity(rank) if is_tensor(each.type) else AffineMap(rank, 0, ())
            for each in (*op.operands, *outputs)
        ]

        def on_scalars(elements: Sequence[SSAValue]) -> Sequence[SSAValue]:
            scalar = op.create(
                operands=elements[: len(op.operands)],
                result_types=list(map(element_of, op.result_types)),
                properties=op.properties,
                attributes=op.attributes,
            )
            return emit.insert(scalar).results

        generic = emit.generic(op.operands, outputs, maps, on_scalars)
        rewriter.replace(op, (), generic.results)
