"""Rare meetings of tensors and memrefs."""

from . import memrefs, tensors
from .buffers import holding, materialize, snapshot, to_buffer, to_tensor, use_buffer
from .generics import pointwise
from .hazards import carry, unshared
from .printing import observe
from .regions import counted_loop


def yield_snapshot(b):
    """The next iteration stores into the memref that it was handed a snapshot of."""
    if b.scope.silent:
        return
    init = b.ranked()
    shared = b.keep(holding(b, init))
    if b.one_in(2):
        init = to_tensor(b, shared)
    if b.one_in(3):
        use_buffer(b, shared)

    def step(argument):
        buffer = to_buffer(b, argument) if b.one_in(3) else shared
        taken = snapshot(b, buffer)
        if b.one_in(3):
            use_buffer(b, buffer)
        if b.one_in(2):
            observe(b, argument)
        return taken

    carry(b, init, step)


def lend_to_later_iterations(b):
    """A memref of an iter_arg outlives the iteration, and the tensors that were yielded."""
    if b.scope.silent:
        return
    first, scratch = b.shaped((4,)), unshared(b, (4,))
    type, memory = scratch.type, b.keep(memrefs.new(b, scratch.type.memref()))
    inits = [b.cast(first, type), to_buffer(b, b.dense((4,)), writable=False)]
    inits[1] = memrefs.cast(b, inits[1], inits[1].type.any_layout)
    outer = b.pick([lambda: to_tensor(b, memory), lambda: b.fill(scratch)])()

    def step(tensor, buffer):
        observe(b, buffer)
        lent = memrefs.cast(b, to_buffer(b, tensor, writable=False), buffer.type)
        return [b.pick([outer, outer, tensor, b.of(type)]), lent]

    _, last = counted_loop(b, inits, step)
    memrefs.change(b, memory)
    observe(b, b.fill(scratch))
    observe(b, last)


def store_while_reading(b):
    """An op's body stores into the memref that its input is a snapshot of."""
    if b.scope.silent:
        return
    buffer = b.keep(memrefs.new(b, b.static((4,)).memref()))
    taken = to_tensor(b, buffer)

    def body():
        at, value = b.compute("subi", 3, b.op("linalg.index 0 : index")), b.scalar()
        b.line(f"memref.store {value}, {buffer}[{at}] : {buffer.type}")
        return value

    observe(b, pointwise(b, [taken], b.destination(taken), body=body))


def reuse_restricted(b):
    """Each iteration lends one memref to a tensor, which is dead before the next iteration."""
    if b.scope.silent:
        return
    init = b.ranked()
    buffer = memrefs.allocate(b, init.type.memref())

    def step(argument):
        materialize(b, argument, buffer)
        lent = to_tensor(b, buffer, b.pick([" restrict writable", " restrict"]))
        kept = f"bufferization.alloc_tensor() copy({tensors.update(b, lent)})"
        return b.tensor(f"{kept} : {init.type}", init.type)

    carry(b, init, step)
