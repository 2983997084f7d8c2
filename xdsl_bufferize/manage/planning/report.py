"""A memory plan as plain numbers, for tools that show or measure it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_bufferize.manage.loop_results import forward_buffer_results
from xdsl_bufferize.manage.planning.placement import place_module
from xdsl_bufferize.value_types.element_sizes import static_bytes


@dataclass(frozen=True)
class BufferReport:
    """Describes one buffer of a memory plan."""

    op: Operation
    """A copy of the allocation, with its type and its location."""
    size: int | None
    """Its size in bytes, or None if that is not known at compile time."""
    first: int
    last: int
    """
    It is live from `first` to `last` inclusive, in steps that rise through its
    function.
    """
    allocation: int
    """The number of the allocation that it lives in, within its function."""
    offset: int


@dataclass(frozen=True)
class FunctionMemory:
    """
    Describes one function's memory plan.

    The totals include callees but not arguments, and count a dynamic size as 128.
    """

    name: str
    buffers: tuple[BufferReport, ...]
    peak: int
    live_bytes: int
    """The most bytes that are live at once: no placement has a lower peak."""


def describe_memory(module: ModuleOp, arena: bool = True) -> list[FunctionMemory]:
    """Reports what `plan-memory` would do with each function, and changes nothing."""
    module = module.clone()
    forward_buffer_results(module)
    found: list[FunctionMemory] = []
    for function, (_, plan) in place_module(module, arena).items():
        buffers = [
            BufferReport(
                member.buffer.op,
                member.live.size
                if member.bounded and not member.extent.sizes
                else static_bytes(member.buffer.op.memref.type),
                member.live.first,
                member.live.last,
                number,
                allocation.offsets[i] if allocation.offsets else 0,
            )
            for number, allocation in enumerate(plan.allocations)
            for i, member in enumerate(allocation.members)
        ]
        buffers.sort(key=lambda buffer: buffer.first)
        name = function.sym_name.data
        found.append(FunctionMemory(name, tuple(buffers), plan.peak, plan.live_bytes))
    return found
