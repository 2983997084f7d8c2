"""Builds copies of a structured op that run on other operands, or at other indices."""

from collections.abc import Callable, Sequence

from xdsl.dialects import tensor
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import op_name, terminator
from xdsl_bufferize.prepare.fusion.recipes import Nest
from xdsl_bufferize.value_types.shaped import shape_of
from xdsl_bufferize.value_types.slices import Index


def has_plain_maps(nest: Nest) -> bool:
    """Whether each index of each operand is one loop, or a constant."""
    return all(
        isinstance(expr, AffineDimExpr | AffineConstantExpr)
        for map_ in nest.view.indexing_maps
        for expr in map_.results
    )


def loops_of(nest: Nest, operand: int) -> list[int | None]:
    """The loop that indexes each axis of an operand, or None for a constant index."""
    exprs = nest.view.indexing_maps[operand].results
    return [e.position if isinstance(e, AffineDimExpr) else None for e in exprs]


def size_of(builder: TensorBuilder, value: SSAValue, axis: int) -> Index:
    if (static := shape_of(value.type)[axis]) is not None:
        return static
    return builder.value(tensor.DimOp(value, builder.index(axis)))


def require_agreeing_sizes(builder: TensorBuilder, nest: Nest) -> None:
    """
    Asserts that the operands' open sizes fit together, which a copy of the op on parts
    of them would not notice. `simplify-sizes` erases the assertions that must hold.
    """
    message = f"the sizes of the operands of {op_name(nest.op)} do not fit together"
    for size, indexed in zip(nest.sizes, nest.view.loop_dimensions(), strict=True):
        if size is None:
            first, *others = (
                size_of(builder, *each) for each in dict.fromkeys(indexed)
            )
            agree = builder.all(builder.compare("eq", first, n) for n in others)
            require(builder, agree, Failure.SIZE, message)


def copy_body(
    builder: TensorBuilder,
    nest: Nest,
    element: Callable[[int], SSAValue],
    index: Callable[[int], Index],
) -> Sequence[SSAValue]:
    """
    Inserts a copy of the op's body, and returns what it yields.

    `element` gives the element of an operand, and `index` the value of a loop. Both
    take a number, and may insert ops with the builder.
    """
    arguments = nest.view.body.args
    mapping: dict[SSAValue, SSAValue] = {
        arguments[n]: element(n) for n in nest.operands
    }
    for op in nest.body:
        if type(op) is IndexOp:
            mapping[op.result] = builder.index(index(op.dim.value.data))
            continue
        made = builder.builder.insert(op.clone(mapping), builder.point)
        for inner in [each for each in made.walk() if type(each) is IndexOp]:
            with builder.at(InsertPoint.before(inner)):
                value = builder.index(index(inner.dim.value.data))
            inner.result.replace_all_uses_with(value)
            inner.detach()
    return [mapping.get(v, v) for v in terminator(nest.view.body).operands]
