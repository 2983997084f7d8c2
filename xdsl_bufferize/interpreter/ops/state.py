"""The globals of `ml_program`, and the constraints of `shape`."""

import numpy as np
from xdsl.ir import Operation

from xdsl_bufferize.value_types.shaped import is_tensor

from ..attributes import attribute
from ..faults import Fault, FaultKind
from ..machine import Machine, semantics
from ..memory import Buffer, contents
from ..values import Value, observe
from .memref import global_buffer


def _global(machine: Machine, op: Operation) -> Buffer:
    name = attribute(op, "global") or attribute(op, "global_attr")
    return machine.once(machine.symbol(op, name), global_buffer)


@semantics("ml_program.global_load", "ml_program.global_load_const")
def load(machine: Machine, op: Operation, operands: list[Value]):
    buffer = _global(machine, op)
    return (contents(buffer) if is_tensor(op.results[0].type) else buffer.read(()),)


@semantics("ml_program.global_store")
def store(machine: Machine, op: Operation, operands: list[Value]):
    _global(machine, op).write(..., operands[0])
    return ()


@semantics("shape.const_witness", "shape.assuming_all", "shape.cstr_require")
def witness(machine: Machine, op: Operation, operands: list[Value]):
    if op.name == "shape.cstr_require" and not observe(operands[0]):
        raise Fault(FaultKind.INVALID, attribute(op, "msg").data)
    return (np.int64(0),)


@semantics("shape.assuming")
def assuming(machine: Machine, op: Operation, operands: list[Value]):
    return machine.run_region(op.regions[0])
