"""Reading ops by MLIR's property names, whichever class declares them."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    ShapedType,
)
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.dense import held_bytes
from xdsl_bufferize.dialects.resources import inlined

from .faults import Fault, FaultKind
from .values import Tensor, Value, check_sizes, dtype_of, integers, narrowing


def attribute(op: Operation, name: str) -> Any:
    found = op.properties.get(name)
    return op.attributes.get(name) if found is None else found


def numbers(array: Any) -> list[int]:
    """
    Return the integers of a dense or a plain array attribute, or an empty list if it is
    absent.
    """
    if array is None:
        return []
    if hasattr(array, "get_values"):
        return list(array.get_values())
    return [item.value.data for item in array]


def segments(op: Operation, operands: Sequence[Value]) -> list[Sequence[Value]]:
    groups: list[Sequence[Value]] = []
    start = 0
    for size in numbers(attribute(op, "operandSegmentSizes")):
        groups.append(operands[start : start + size])
        start += size
    return groups


def mixed(op: Operation, name: str, dynamic: Sequence[Value]) -> list[int]:
    """
    Return the static list of this name, with its dynamic entries taken from `dynamic`.
    """
    return fill_in(numbers(attribute(op, name)), iter(integers(dynamic)))


def fill_in(static: Sequence[int], dynamic: Iterator[int]) -> list[int]:
    return [next(dynamic) if entry == DYNAMIC_INDEX else entry for entry in static]


def sizes_of(type: Attribute, dynamic: Sequence[Value] = ()) -> list[int]:
    assert isinstance(type, ShapedType)
    values = iter(integers(dynamic))
    return [next(values) if size < 0 else size for size in type.get_shape()]


def constant(literal: Any, type: Attribute) -> Value:
    dtype, narrow = dtype_of(type), narrowing(type)
    try:
        literal = inlined(literal)
    except ValueError as error:
        raise Fault(FaultKind.UNSUPPORTED, str(error)) from None
    if isinstance(literal, DenseIntOrFPElementsAttr):
        dense, sizes = cast(Any, literal), sizes_of(type)
        check_sizes(sizes)
        # Weights are neither decoded nor copied, and a splat stays one element.
        stored = np.int8 if dtype == np.bool_ else dtype
        data = narrow(np.frombuffer(held_bytes(dense), stored))
        if data.size == 1:
            return Tensor(np.broadcast_to(data[0], sizes))
        return Tensor(data.reshape(sizes))
    if isa(literal, FloatAttr):
        return np.frombuffer(literal.type.pack([literal.value.data]), dtype)[0]
    if not hasattr(literal, "value"):
        raise Fault(FaultKind.UNSUPPORTED, f"the constant {literal}")
    return narrow(np.array(literal.value.data))


def evaluate(expr: AffineExpr, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    """Evaluate an affine expression on integers, or on arrays of them."""
    if isinstance(expr, AffineDimExpr):
        return dims[expr.position]
    if isinstance(expr, AffineSymExpr):
        return symbols[expr.position]
    if isinstance(expr, AffineConstantExpr):
        return np.int64(expr.value)
    assert isinstance(expr, AffineBinaryOpExpr)
    lhs, rhs = evaluate(expr.lhs, dims, symbols), evaluate(expr.rhs, dims, symbols)
    match expr.kind:
        case AffineBinaryOpKind.Add:
            return lhs + rhs
        case AffineBinaryOpKind.Mul:
            return lhs * rhs
        case AffineBinaryOpKind.Mod:
            return lhs % rhs
        case AffineBinaryOpKind.FloorDiv:
            return lhs // rhs
        case AffineBinaryOpKind.CeilDiv:
            return -(-lhs // rhs)
