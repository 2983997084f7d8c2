"""
The sizes of a part, taken from where they first appear. Its place must be known before
the part is computed, so they cannot be measured on the part itself.
"""

from functools import reduce

from xdsl.dialects import tensor
from xdsl.ir import SSAValue

from xdsl_bufferize.analysis.size_rules import Dimension, first_of_its_shape, size_rule
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.value_types.shaped import shape_of
from xdsl_bufferize.value_types.slices import Index

_MAX_RULES = 32
"""One size is followed through at most this many reshapes, pads and concatenations."""


def sizes_ahead(builder: TensorBuilder, part: SSAValue) -> list[Index]:
    """A size is a number just where the part's type has one."""
    shape = enumerate(shape_of(part.type))
    return [
        _open_size(builder, Dimension(part, axis)) if static is None else static
        for axis, static in shape
    ]


def _open_size(builder: TensorBuilder, size: Dimension) -> SSAValue:
    rules_left = _MAX_RULES

    def emit(factor: Index | Dimension) -> Index:
        nonlocal rules_left
        if not isinstance(factor, Dimension):
            return factor
        if (static := shape_of(factor.value.type)[factor.axis]) is not None:
            return static
        first = first_of_its_shape(factor.value)
        rules_left -= 1
        if rules_left < 0 or (rule := size_rule(first, factor.axis)) is None:
            return builder.value(tensor.DimOp(first, builder.index(factor.axis)))
        products = (reduce(builder.multiply, map(emit, factors)) for factors in rule)
        return reduce(builder.add, products)

    return builder.index(emit(size))
