"""Reference semantics on NumPy, for tensors and memrefs, with a checked heap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from xdsl_bufferize.interpreter.seeded import blank
from xdsl_bufferize.ir.signature_marks import (
    SCRATCH,
    marked,
    results_in_arguments,
    sizes_in_arguments,
    supplied,
)

from . import ops as ops
from .attributes import attribute
from .faults import Fault, FaultKind
from .machine import Machine, semantics
from .memory import Buffer, Counts, contents, destination
from .seeded import open_result, passed
from .values import Tensor, Value, dtype_of

__all__ = [
    "Buffer",
    "Counts",
    "Execution",
    "Fault",
    "FaultKind",
    "Machine",
    "Tensor",
    "Value",
    "destination",
    "interpret",
    "semantics",
]


@dataclass(frozen=True)
class Execution:
    """A run that reached its end."""

    output: str
    """This is the text that the program printed."""
    results: Sequence[Value]
    """
    A scalar result is a NumPy scalar. A tensor, a vector or a memref is a `Tensor`.
    """
    counts: Counts
    leak: Fault | None
    """This is set if some heap memory was neither freed nor returned."""


def interpret(
    module: ModuleOp,
    function: str = "main",
    arguments: Sequence[ArrayLike] = (),
    *,
    max_steps: int | None = None,
    write: Callable[[str], object] | None = None,
) -> Execution:
    """Run a function on copies of `arguments`; raise `Fault` if it goes wrong.

    Results and scratch that `static-memory` has made arguments may be left out.
    With `write`, printed text goes there as it comes, and not into `output`.
    """
    named = (op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks)
    entry = next((op for op in named if op.sym_name.data == function), None)
    if entry is None:
        raise Fault(FaultKind.INVALID, f"there is no function @{function}", op=module)
    machine = Machine(max_steps, write)
    try:
        wanted = len(entry.args) - len(supplied(entry))
        if not wanted <= len(arguments) <= len(entry.args):
            detail = f"@{function} takes {wanted} argument(s), not {len(arguments)}"
            raise Fault(FaultKind.INVALID, detail)
        blanks = [blank(value.type) for value in entry.args[len(arguments) :]]
        values = passed(machine.heap, entry, [*map(Tensor, arguments), *blanks])
        results = list(machine.start(entry, values))
        for index, at in results_in_arguments(entry):
            result = values[at]
            if (sizes_at := sizes_in_arguments(entry).get(index)) is not None:
                result = open_result(result, values[sizes_at])
            results.insert(index, result)
        snapshots = [contents(result) for result in results]
        scratch = (entry.args[at].type for at in marked(entry, SCRATCH))
        off_heap = _off_heap(module, machine) + sum(blank(t).data.size for t in scratch)
    except Fault as fault:
        fault.op = fault.op or entry
        raise
    counts = machine.heap.counts
    counts = replace(counts, peak_bytes=counts.peak_bytes + off_heap)
    return Execution(
        "".join(machine.output), snapshots, counts, machine.heap.leak(results)
    )


def _off_heap(module: ModuleOp, machine: Machine) -> int:
    """
    Return the bytes of the stack buffers and mutable globals, which count as always
    live.
    """
    total = 0
    for op in module.walk():
        if op in machine.stack_bytes:
            total += machine.stack_bytes[op]
        elif op.name == "memref.alloca" or (
            op.name == "memref.global" and attribute(op, "constant") is None
        ):
            type = op.results[0].type if op.results else attribute(op, "type")
            shape = [max(size, 0) for size in getattr(type, "get_shape", tuple)()]
            total += math.prod(shape) * dtype_of(type).itemsize
    return total
