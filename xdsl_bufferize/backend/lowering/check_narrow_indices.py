"""Refuses programs whose indices do not fit the `index` of a 32-bit target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import affine, arith, func, memref, scf
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
)
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.insert_runtime_checks import check_new_buffer
from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.dialects.memref import ReallocOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import element_of, shape_of, strides_and_offset


def check_index(op: Operation, number: int) -> None:
    """Refuse the op if the number does not fit a signed 32-bit index."""
    if not -(1 << 31) <= number < 1 << 31:
        raise unsupported(op, f"for this target: {number} does not fit a 32-bit index")


def _extents(type_: MemRefType) -> Iterator[int]:
    """Yield the static count, bytes, strides and offset of a memref type."""
    count = prod(size for size in shape_of(type_) if size is not None)
    yield count
    yield count * (element_bytes(element_of(type_), 32) or 1)
    strides, offset = strides_and_offset(type_) or ((), None)
    yield from (number for number in (*strides, offset) if number is not None)


def _literals(literal: Attribute | None) -> Iterator[int]:
    """Yield the numbers in a constant, if its elements are of the type `index`."""
    if isinstance(literal, IntegerAttr):
        typed = cast(IntegerAttr, literal)
        if isinstance(typed.type, IndexType):
            yield typed.value.data
    elif isinstance(literal, DenseIntOrFPElementsAttr):
        dense = cast(DenseIntOrFPElementsAttr, literal)
        if isinstance(element_of(dense.type), IndexType):
            yield from cast(Sequence[int], dense.get_values())


def _indices(op: Operation) -> Iterator[int]:
    """Yield each static number of the op that must fit an index."""
    types = list(op.result_types)
    match op:
        case arith.ConstantOp():
            yield from _literals(literal_of(op))
        case memref.GlobalOp():
            yield from _literals(literal_of(op))
            types.append(op.type)
        case func.FuncOp():
            types += op.function_type.inputs
        case scf.IndexSwitchOp():
            yield from op.cases.get_values()
        case affine.ForOp():
            yield op.step.value.data
        case _:
            pass
    for type_ in types:
        if isa(type_, MemRefType):
            yield from _extents(type_)


class CheckDynamicSizes(RewritePattern):
    """Asserts before each allocation of a dynamic size that its bytes fit an index."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: memref.AllocOp | memref.AllocaOp | ReallocOp,
        rewriter: PatternRewriter,
        /,
    ):
        if sizes := op.operands[1:] if isinstance(op, ReallocOp) else op.dynamic_sizes:
            check_new_buffer(ScalarBuilder.before(op, rewriter), op, sizes, 32)


@dataclass(frozen=True, kw_only=True)
class CheckNarrowIndicesPass(CheckedPass):
    """
    Refuses an `index` constant, or a memref's static size or stride, that does not fit
    32 bits as a signed number. An allocation of a dynamic size gets a `cf.assert` that
    its bytes do.
    """

    name = "check-narrow-indices"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for op in module.walk():
            for number in _indices(op):
                check_index(op, number)
        rewrite_once(module, CheckDynamicSizes())
