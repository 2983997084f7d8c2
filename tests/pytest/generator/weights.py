"""How often each kind of statement is written."""

from . import (
    buffer_hazards,
    buffers,
    crossings,
    escapes,
    fusion,
    guards,
    hazards,
    leftovers,
    lifetimes,
    memrefs,
    ragged,
    rare,
    tensors,
)
from .branches import branch_loop, diamond, tangle
from .builder import SHAPES, Builder
from .calls import call, returned_twice
from .control import (
    busy_generic,
    conditional,
    effects_only,
    execute_region,
    for_loop,
    generate,
    pad,
    while_loop,
)
from .parallel import forall
from .printing import observe
from .tensors import update


def change(b):
    if b.scope.tensors and (latest := b.recent(b.scope.tensors)).defined:
        update(b, latest)


def create(b):
    type = b.type(b.pick(SHAPES))
    b.keep(b.empty(type)) if b.one_in(3) else b.new(type)


_MIXED = ("buffers", "snapshots", "memrefs")
# Each statement with its weight, and the features that it needs.
FLAT = [
    (change, 14),
    (Builder.extract, 4),
    (observe, 2),
    (create, 2),
    (tensors.chain, 3),
    (tensors.assemble, 2),
    (tensors.view, 4),
    (tensors.select, 2),
    (tensors.concat, 1),
    (hazards.interleave, 1),
    (tensors.recast, 1, "dynamic"),
    (ragged.resize, 2, "dynamic", "ragged"),
    (ragged.paste, 2, "dynamic", "ragged"),
    (tensors.reshape, 3, "reshape"),
    (rare.rare_value, 6, "rare-ops"),
    (buffers.use_buffer, 6, "buffers", "snapshots"),
    (buffers.lend, 2, "buffers", "snapshots"),
    (buffers.round_trip, 2, "buffers", "snapshots"),
    (memrefs.alias, 2, "memrefs"),
    (memrefs.change, 2, "memrefs"),
    (crossings.filled_later, 1, "buffers", "snapshots"),
    (crossings.repeated_elements, 1),
    (crossings.special_floats, 1, "float"),
    (escapes.external_call, 1, "calls", "externals"),
    (leftovers.unregistered_op, 2, "unregistered"),
]
NESTING = [
    (for_loop, 14),
    (while_loop, 4),
    (conditional, 5),
    (execute_region, 1),
    (generate, 1),
    (pad, 2),
    (fusion.graph, 3, "fusion"),
    (fusion.store_between, 1, "fusion", "buffers", "memrefs"),
    (fusion.open_graph, 3, "open-fusion", "dynamic"),
    (leftovers.dead_code, 2, "dead-code", "dynamic"),
    (leftovers.unregistered_op_in_loop, 1, "unregistered"),
    (hazards.sweep, 1),
    (hazards.overwrite_spent_init, 1),
    (hazards.yield_part_of_scratch, 1),
    (buffer_hazards.yield_snapshot, 2, "buffers", "snapshots"),
    (buffer_hazards.lend_to_later_iterations, 1, "buffers", "snapshots", "memrefs"),
    (buffer_hazards.store_while_reading, 1, "buffers", "snapshots", "memrefs"),
    (buffer_hazards.reuse_restricted, 1, "buffers"),
    (crossings.write_through, 1, "buffers", "write-through"),
    (crossings.guarded_table, 1, "guards", "dynamic"),
    (escapes.stored_memref, 1, *_MIXED, "escapes"),
    (escapes.raw_address, 1, *_MIXED, "escapes"),
    (escapes.indirect_call, 1, *_MIXED, "calls", "escapes"),
    (escapes.returned_alias, 1, *_MIXED, "calls"),
    (escapes.returned_global, 1, "memrefs", "calls"),
    (escapes.returned_as_tensor, 1, *_MIXED, "calls"),
    (hazards.in_memory_space, 1, "spaces"),
    (guards.guarded, 3, "guards"),
    (guards.guarded_size, 1, "guards", "dynamic", "ragged"),
    (lifetimes.managed, 2, "memrefs"),
    (lifetimes.replace_each_iteration, 1, "memrefs"),
    (effects_only, 3),
    (busy_generic, 1),
    (forall, 5, "forall"),
    (branch_loop, 6, "cf"),
    (diamond, 2, "cf"),
    (tangle, 1, "cf"),
    (returned_twice, 1, "calls"),
    (call, 7, "calls"),
]

_FAVOUR = 20


def weighted(table, features, below):
    """The statements for one program, each as often as its weight.

    A few get more weight at random, so that rare ones meet each other.
    """
    rows = [row for row in table if row[1] and features.issuperset(row[2:])]
    favourites = [rows[below(len(rows))][0] for _ in range(below(3))]
    usual = [write for write, weight, *_ in rows for _ in range(weight)]
    return usual + favourites * _FAVOUR
