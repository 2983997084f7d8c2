"""
Replaces tensors of rank 0, here called boxes, by the scalars in them.

A loop that carries a `tensor<f32>` then carries an `f32`, and needs no buffer. Where a
tensor is still needed, the scalar is boxed again by `tensor.from_elements`.
"""

from functools import cache

from xdsl.dialects import arith, linalg, scf, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import point_after
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.shaped import (
    NO_SPACE,
    element_of,
    has_constants,
    is_buffer,
    is_ranked,
    is_tensor,
    shape_of,
)

_BOXED = Reason("a tensor of one element is computed as a scalar, but used as a tensor")


def _is_boxed(type_: Attribute) -> bool:
    return (
        is_tensor(type_)
        and is_ranked(type_)
        and not shape_of(type_)
        and has_constants(element_of(type_))
    )


def _unbox(value: SSAValue, builder: FoldingBuilder) -> SSAValue:
    """Returns the scalar in a box, without an extraction if it is known."""
    match op := value.owner:
        case tensor.FromElementsOp():
            return op.elements[0]
        case arith.ConstantOp(value=DenseIntOrFPElementsAttr() as elements):
            return builder.constant_op(next(iter(elements.iter_attrs())))
        case _:
            return builder.value(tensor.ExtractOp(value, [], element_of(value.type)))


def _box(scalar: SSAValue, type_: Attribute, builder: FoldingBuilder) -> SSAValue:
    return builder.because(_BOXED).value(
        tensor.FromElementsOp.create(operands=[scalar], result_types=[type_])
    )


class _Scalarization(RewritePattern):
    """Leaves alone the tensors that stand for memrefs, or have a memory space."""

    def __init__(self) -> None:
        self._write_through, self._spaces = cache(WriteThrough), cache(MemorySpaces)

    def must_stay(self, op: Operation) -> bool:
        """Whether one of the op's boxes must stay a tensor."""
        arguments = (a for r in op.regions for b in r.blocks for a in b.args)
        boxes = [v for v in (*op.results, *arguments) if _is_boxed(v.type)]
        top = op.get_toplevel_object()
        return any(
            box in self._write_through(top).backed or self._spaces(top)[box] != NO_SPACE
            for box in boxes
        )


class FoldExtractOfScalar(_Scalarization):
    """Folds an extraction from a known box, and turns an insertion into a new box."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tensor.ExtractOp | tensor.InsertOp, rewriter: PatternRewriter, /
    ) -> None:
        if isinstance(op, tensor.ExtractOp) and _is_boxed(op.tensor.type):
            if isinstance(op.tensor.owner, tensor.FromElementsOp | arith.ConstantOp):
                builder = builder_before(op, rewriter)
                rewriter.replace(op, (), [_unbox(op.tensor, builder)])
        elif (
            isinstance(op, tensor.InsertOp)
            and _is_boxed(op.dest.type)
            and not self.must_stay(op)
        ):
            builder = builder_before(op, rewriter)
            rewriter.replace(op, (), [_box(op.scalar, op.dest.type, builder)])


class ScalarizeLinalg(_Scalarization):
    """
    Replaces a linalg op without loops by its body, and unboxes a generic's inputs.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        types = op.operand_types if op.regions else ()
        if not any(map(_is_boxed, types)) or any(map(is_buffer, types)):
            return
        if (view := structured(op)) is None or self.must_stay(op):
            return
        builder = builder_before(op, rewriter)
        if view.iterator_types or not all(map(_is_boxed, filter(is_tensor, types))):
            inputs = view.inputs if isinstance(op, linalg.ops.GenericOp) else ()
            for index, value in enumerate(inputs):
                if _is_boxed(value.type):
                    op.operands[index] = _unbox(value, builder)
                    rewriter.notify_op_modified(op)
            return
        scalars = {
            argument: _unbox(value, builder) if is_tensor(value.type) else value
            for argument, value in zip(view.body.args, op.operands, strict=False)
            if argument.uses
        }
        mapping: dict[SSAValue, SSAValue] = dict(scalars.items())
        *body, last = view.body.ops
        for inner in body:
            builder.insert(inner.clone(mapping))
        yielded = (mapping.get(value, value) for value in last.operands)
        boxes = [
            _box(value, r.type, builder)
            for value, r in zip(yielded, op.results, strict=True)
        ]
        rewriter.replace(op, (), boxes)


class ScalarizeControlFlow(_Scalarization):
    """Loops and branches carry the scalar instead of a rank-0 tensor."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: scf.ForOp | scf.WhileOp | scf.IfOp, rewriter: PatternRewriter, /
    ) -> None:
        """Makes loops and branches carry a scalar instead of a box."""
        if self.must_stay(op):
            return
        # The terminators change at once, so that other patterns meet only valid IR.
        lasts = (block.last_op for region in op.regions for block in region.blocks)
        for sender in filter(None, (op, *lasts)):
            if any(_is_boxed(value.type) for value in sender.operands):
                builder = builder_before(sender, rewriter)
                sender.operands = [
                    _unbox(v, builder) if _is_boxed(v.type) else v
                    for v in sender.operands
                ]
                rewriter.notify_op_modified(sender)
        arguments = (
            a for region in op.regions for block in region.blocks for a in block.args
        )
        for value in [v for v in (*arguments, *op.results) if _is_boxed(v.type)]:
            point = point_after(value)
            scalar = rewriter.replace_value_with_new_type(value, element_of(value.type))
            uses = set(scalar.uses)
            box = _box(scalar, value.type, FoldingBuilder(rewriter, point, op.location))
            rewriter.replace_uses_with_if(scalar, box, uses.__contains__)
