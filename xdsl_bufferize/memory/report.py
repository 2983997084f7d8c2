"""A memory plan as plain numbers, for tools that show or measure it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_bufferize.memory.placement import place_module
from xdsl_bufferize.memory.rotation import forward_buffer_results
from xdsl_bufferize.memory.sizes import static_bytes


@dataclass(frozen=True)
class PlacedBuffer:
    op: Operation
    """A copy of the allocation, with its type and its location."""
    size: int | None
    """In bytes. None if it is not known at compile time."""
    first: int
    last: int
    """Its live range, both ends included, in steps that rise through its function."""
    allocation: int
    """The number of the allocation that it lives in, within its function."""
    offset: int


@dataclass(frozen=True)
class FunctionMemory:
    """Totals include callees, not arguments; they count a `?` as 128."""

    name: str
    buffers: tuple[PlacedBuffer, ...]
    peak: int
    live_bytes: int
    """The most bytes that are live at once: no placement has a lower peak."""


def describe_memory(module: ModuleOp, arena: bool = True) -> list[FunctionMemory]:
    """What `plan-memory` would do with each function. The module is not changed."""
    module = module.clone()
    forward_buffer_results(module)
    found: list[FunctionMemory] = []
    for function, (_, plan) in place_module(module, arena).items():
        buffers = [
            PlacedBuffer(
                tenant.buffer.op,
                tenant.live.size
                if tenant.bounded
                else static_bytes(tenant.buffer.op.memref.type),
                tenant.live.first,
                tenant.live.last,
                number,
                slab.offsets[i] if slab.offsets else 0,
            )
            for number, slab in enumerate(plan.slabs)
            for i, tenant in enumerate(slab.tenants)
        ]
        buffers.sort(key=lambda buffer: buffer.first)
        name = function.sym_name.data
        found.append(FunctionMemory(name, tuple(buffers), plan.peak, plan.live_bytes))
    return found
