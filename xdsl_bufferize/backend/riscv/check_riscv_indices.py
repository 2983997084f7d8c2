from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
)
from xdsl.ir import Attribute, Operation

from xdsl_bufferize.backend.translation import unsupported
from xdsl_bufferize.buffer_types import element_of, shape_of
from xdsl_bufferize.passes import CheckedPass


def check_index(op: Operation, number: int) -> None:
    if not -(1 << 31) <= number < 1 << 31:
        raise unsupported(op, f"for RISC-V: {number} does not fit a 32-bit index")


def _literals(literal: Attribute | None) -> Iterator[int]:
    if isinstance(literal, IntegerAttr):
        typed: IntegerAttr = literal
        if isinstance(typed.type, IndexType):
            yield typed.value.data
    elif isinstance(literal, DenseIntOrFPElementsAttr):
        dense: DenseIntOrFPElementsAttr = literal
        if isinstance(element_of(dense.type), IndexType):
            yield from map(int, dense.get_values())


def _indices(op: Operation) -> Iterator[int]:
    types = list(op.result_types)
    match op:
        case arith.ConstantOp():
            yield from _literals(op.properties["value"])
        case memref.GlobalOp():
            yield from _literals(op.properties.get("initial_value"))
            types.append(op.type)
        case scf.IndexSwitchOp():
            yield from op.cases.get_values()
        case affine.ForOp():
            yield op.step.value.data
        case _:
            pass
    for type_ in filter(lambda each: isinstance(each, MemRefType), types):
        yield prod(size for size in shape_of(type_) if size is not None)


@dataclass(frozen=True)
class CheckRiscvIndicesPass(CheckedPass):
    """
    Refuses an `index` constant, or a static number of elements, that does not fit 32
    bits as a signed number. Changes nothing.
    """

    name = "check-riscv-indices"

    REFUSES_AFTER_CHANGES: ClassVar[bool] = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for op in module.walk():
            for number in _indices(op):
                check_index(op, number)
