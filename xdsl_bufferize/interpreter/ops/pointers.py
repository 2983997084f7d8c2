"""Raw addresses of memrefs, and the llvm ops that use them. A pointer is an i64."""

import numpy as np
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.dialects.llvm import GEP_USE_SSA_VAL
from xdsl.ir import Attribute, Operation

from ..attributes import attribute, numbers
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..values import DType, Value, dtype_of, integers, narrowing, observe


def _scalar(type: Attribute) -> DType:
    dtype = dtype_of(type)
    if not isinstance(type, IntegerType | IndexType | AnyFloat):
        raise Fault(FaultKind.UNSUPPORTED, f"a pointer to {type}")
    return dtype


@semantics("memref.extract_aligned_pointer_as_index")
def extract_pointer(machine: Machine, op: Operation, operands: list[Value]):
    return (np.int64(machine.heap.address_of(operands[0])),)


@semantics("llvm.inttoptr", "llvm.ptrtoint")
def convert(machine: Machine, op: Operation, operands: list[Value]):
    return (narrowing(op.results[0].type)(observe(operands[0])),)


@semantics("llvm.getelementptr")
def advance(machine: Machine, op: Operation, operands: list[Value]):
    width = _scalar(attribute(op, "elem_type")).itemsize
    address, *dynamic = integers(operands)
    (count,) = numbers(attribute(op, "rawConstantIndices"))
    count = dynamic[0] if count == GEP_USE_SSA_VAL else count
    return (np.int64(address + count * width),)


@semantics("llvm.load")
def load(machine: Machine, op: Operation, operands: list[Value]):
    (address,) = integers(operands)
    return (machine.heap.at(address, _scalar(op.results[0].type)).read(()),)


@semantics("llvm.store")
def store(machine: Machine, op: Operation, operands: list[Value]):
    (address,) = integers(operands[1:])
    machine.heap.at(address, _scalar(op.operands[0].type)).write((), operands[0])
    return ()
