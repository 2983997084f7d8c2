"""Constraints and questions about types that several ops' verifiers share."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import base
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import have_compatible_shape

from xdsl_bufferize.value_types.shaped import element_of, is_tensor

ANY_TENSOR = base(TensorType) | base(UnrankedTensorType)
ANY_MEMREF = base(MemRefType) | base(UnrankedMemRefType)

_CONTAINERS = VectorType, TensorType, MemRefType, UnrankedTensorType, UnrankedMemRefType


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def scalar_of(type_: Attribute) -> Attribute:
    """
    Return the element type of a container, or the type itself. Unlike xDSL's
    `get_element_type_or_self`, this takes a complex number for a scalar.
    """
    return element_of(type_) if type(type_) in _CONTAINERS else type_


def dimensions_of(type_: Attribute) -> tuple[int, ...]:
    """
    Return the sizes of a ranked type, with `DYNAMIC_INDEX` for `?`. A scalar has none.
    """
    ranked = isinstance(type_, (TensorType, MemRefType, VectorType))
    return type_.get_shape() if ranked else ()


def booleans_like(type_: Attribute) -> Attribute:
    """Return the type of an elementwise test of a scalar, a vector or a tensor."""
    if isa(type_, VectorType):
        return VectorType(i1, type_.shape, type_.scalable_dims)
    if isa(type_, TensorType):
        return TensorType(i1, type_.shape, type_.encoding)
    return UnrankedTensorType(i1) if is_tensor(type_) else i1


def compatible_shapes(first: Sequence[int], second: Sequence[int]) -> bool:
    return len(first) == len(second) and all(
        a == b or DYNAMIC_INDEX in (a, b) for a, b in zip(first, second, strict=True)
    )


def compatible(first: Attribute, second: Attribute) -> bool:
    """
    Return whether two tensors or memrefs have one element type and may have one shape.
    """
    return element_of(first) == element_of(second) and have_compatible_shape(
        first, second
    )


def verify_compatible(op: Operation) -> None:
    """Check an op whose operands and results all hold the same contents."""
    first, *others = *op.operand_types, *op.result_types
    for other in others:
        if not compatible(first, other):
            raise VerifyException(
                f"{first} and {other} differ in shape or element type"
            )


def tensor_types(outputs: Sequence[SSAValue]) -> list[Attribute]:
    """Return the result types of an op with these destinations."""
    return [output.type for output in outputs if is_tensor(output.type)]


def verify_results(op: Operation, outputs: Sequence[SSAValue]) -> None:
    require(
        list(op.result_types) == tensor_types(outputs),
        "expected one result for each tensor output, of the same type",
    )
