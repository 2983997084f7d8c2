"""How often each kind of statement is written."""

from . import hazards, tensors
from .buffers import use_buffer
from .builder import SHAPES
from .calls import call
from .control import (
    branch_loop,
    busy_generic,
    conditional,
    diamond,
    execute_region,
    for_loop,
    forall,
    generate,
    pad,
    while_loop,
)
from .printing import observe
from .tensors import extract, update


def change(b):
    if b.scope.tensors:
        update(b, b.recent(b.scope.tensors))


def create(b):
    type = b.type(b.pick(SHAPES))
    b.keep(b.empty(type)) if b.one_in(3) else b.new(type)


# Each statement with its weight, and the features that it needs.
FLAT = [
    (change, 14),
    (extract, 4),
    (observe, 2),
    (create, 2),
    (tensors.chain, 3),
    (tensors.view, 4),
    (tensors.select, 2),
    (tensors.concat, 1),
    (hazards.interleave, 1),
    (tensors.recast, 1, "dynamic"),
    (tensors.resize, 1, "dynamic", "ragged"),
    (tensors.reshape, 3, "reshape"),
    (use_buffer, 4, "buffers", "snapshots"),
]
NESTING = [
    (for_loop, 14),
    (while_loop, 4),
    (conditional, 5),
    (execute_region, 1),
    (generate, 1),
    (pad, 2),
    (hazards.sweep, 1),
    (hazards.overwrite_spent_init, 1),
    (hazards.yield_part_of_scratch, 1),
    (hazards.yield_snapshot, 1, "buffers", "snapshots"),
    (busy_generic, 1),
    (forall, 5, "forall"),
    (branch_loop, 6, "cf"),
    (diamond, 1, "cf"),
    (call, 7, "calls"),
]
