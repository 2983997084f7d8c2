"""
Turns the bounds on arguments into assertions, which is how all analyses learn them.

    func.func @f(%x: tensor<?x8xf32> {bufferize.bound = array<i64: 16, -1>}) {

becomes

    func.func @f(%x: tensor<?x8xf32>) {
      %n = tensor.dim %x, %c0
      %fits = arith.cmpi ule, %n, %c16
      cf.assert %fits, "dimension 0 of argument 0 (%x) of @f is over its bound of 16"

The assertions come first, so a call past a bound has done nothing when it stops.
"""

from collections.abc import Sequence

from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis import intervals
from xdsl_bufferize.analysis.symbolic_sizes import is_integer
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.ir.signature_marks import (
    BOUND,
    argument_label,
    bounds_of,
    set_bounds,
)
from xdsl_bufferize.prepare.sizes.options import (
    SizeRequest,
    defined_functions,
    requested_arguments,
    sizes_by_axis,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import Static, has_constants, is_tensor, shape_of


class BoundArguments(ModulePattern):
    """Asserts the marked bounds and the requested ones, and removes the marks."""

    def __init__(self, requests: Sequence[SizeRequest] = ()) -> None:
        self._requests = requests

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        assert_bounds(module, rewriter, self._requests)


def mark_bounds(module: ModuleOp, requests: Sequence[SizeRequest]) -> None:
    """Marks the requested bounds, which replace those that a dimension already has."""
    for request in requests:
        for function, argument in requested_arguments(module, request):
            new = _checked(function, argument, request.sizes, request.option)
            old = _marked_bounds(function, argument) or new
            merged = [a if b is None else b for a, b in zip(old, new, strict=True)]
            set_bounds(function, argument.index, merged)


def assert_bounds(
    module: ModuleOp, rewriter: PatternRewriter, requests: Sequence[SizeRequest] = ()
) -> None:
    """Replaces the marked and the requested bounds by assertions at each entry."""
    mark_bounds(module, requests)
    for function in defined_functions(module):
        rows = [row.data for row in function.arg_attrs or ()]
        if not any(BOUND in row for row in rows):
            continue
        builder = builder_at_entry(function, rewriter)
        for argument in function.args:
            label = argument_label(function, argument.index)
            require_within(builder, argument, _marked_bounds(function, argument), label)
        kept = [{k: v for k, v in row.items() if k != BOUND} for row in rows]
        function.arg_attrs = ArrayAttr(map(DictionaryAttr, kept))
        if not any(kept):
            del function.properties["arg_attrs"]
        rewriter.notify_op_modified(function)


def builder_at_entry(function: FuncOp, rewriter: PatternRewriter) -> IndexBuilder:
    first = function.body.blocks[0].first_op
    assert first is not None
    return IndexBuilder(rewriter, InsertPoint.before(first), plain_location(function))


def is_count(type_: Attribute) -> bool:
    """Whether a scalar of this type can be bounded, as one that gives a size may be."""
    return is_integer(type_) and has_constants(type_)


def require_within(
    builder: IndexBuilder, value: SSAValue, bounds: Sequence[Static], label: str
) -> None:
    """Asserts the bound of each open dimension, or the one bound of an integer."""
    for axis, bound in enumerate(bounds):
        if bound is None:
            continue
        if is_count(value.type):
            size, message = value, f"{label} is negative or over its bound of {bound}"
        elif shape_of(value.type)[axis] is None:
            measure = tensor.DimOp if is_tensor(value.type) else memref.DimOp
            size = builder.value(measure(value, builder.index(axis)))
            message = f"dimension {axis} of {label} is over its bound of {bound}"
        else:
            continue
        fits = builder.compare_values("ule", size, builder.constant(bound, size.type))
        require(builder, fits, Failure.LIMIT, message)


def _marked_bounds(function: FuncOp, argument: BlockArgument) -> list[Static]:
    """Returns the checked bounds in an argument's mark, or none if it has no mark."""
    rows = function.arg_attrs.data if function.arg_attrs else ()
    mark = rows[argument.index].data.get(BOUND) if argument.index < len(rows) else None
    if mark is None:
        return []
    bounds = bounds_of(mark)
    if bounds is None:
        message = (
            f"{BOUND} of {argument_label(function, argument.index)} must be a number "
            f"or a list such as array<i64: 16, -1>, where -1 is no bound, not {mark}"
        )
        raise BufferizationError(function, message)
    return _checked(function, argument, bounds, BOUND)


def _checked(
    function: FuncOp, argument: BlockArgument, bounds: Sequence[Static], option: str
) -> list[Static]:
    """Returns one entry for each dimension, or refuses bounds that do not fit."""
    type_, label = argument.type, argument_label(function, argument.index)
    if is_count(type_) and len(bounds) == 1:
        if (bounds[0] or 0) > intervals.of_type(type_).high:
            message = f"{option}: {bounds[0]} does not fit the type {type_} of {label}"
            raise BufferizationError(function, message)
        return list(bounds)
    by_axis = sizes_by_axis(function, argument, bounds, option)
    for axis, (size, bound) in enumerate(zip(shape_of(type_), by_axis, strict=True)):
        if size is not None and bound is not None and size > bound:
            message = f"dimension {axis} of {label} is {size}, which is over {bound}"
            raise BufferizationError(function, f"{option}: {message}")
    return by_axis
