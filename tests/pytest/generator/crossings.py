"""Tensors that are more than a snapshot of their memrefs, and other special cases."""

from . import memrefs, tensors
from .buffers import to_tensor
from .generics import pointwise
from .hazards import unshared
from .printing import observe
from .regions import counted_loop
from .slices import Slice, some_slice
from .values import Type, Var, listed


def _in_place(b, target, others):
    """Update only the newest version, so that the memref's contents are specified."""
    type, kind = target.type, b.below(7) if b.program.budget > 0 else 0
    alike = [var for var in others if var.type.shape == type.shape]
    if kind == 1:
        return b.fill(target)
    if kind == 2:
        return pointwise(b, alike[:1] or [target], target, reads=b.one_in(2))
    if kind == 3 and type.rank:
        part = some_slice(b, type.shape)
        tile = _in_place(b, part.extract(b, target), others)
        return part.insert(b, tile, target)
    if kind == 4:
        return counted_loop(b, [target], lambda a: [_in_place(b, a, others)])[0]
    if kind == 5:
        result = Var(b.op(f"scf.if {b.condition()} -> ({type}) {{"), type)
        with b.nested("} else {"):
            b.line(f"scf.yield {_in_place(b, target, others).typed}")
        with b.nested():
            b.line(f"scf.yield {target.typed}")
        return result
    if kind == 6 and alike and alike[0].type == type:
        text = f"materialize_in_destination {alike[0]} in {target} : ({type}, {type})"
        return b.tensor(f"bufferization.{text} -> {type}", type)
    return tensors.increment(b, target)


def write_through(b):
    """The memref gets each update of its tensor, whether or not the result is used."""
    if b.scope.silent:
        return
    other = b.ranked()
    buffer, start = memrefs.new(b, other.type.memref()), len(b.scope.tensors)
    tensor = first = to_tensor(b, buffer, " restrict writable")
    for _ in range(1 + b.below(3)):
        tensor = _in_place(b, tensor, [other])
    if b.one_in(2):
        observe(b, first if b.one_in(4) else tensor)
    del b.scope.tensors[start:]
    observe(b, buffer)


def filled_later(b):
    """As torch-mlir writes it: the stores come after the `to_tensor`."""
    if b.scope.silent:
        return
    like = b.ranked()
    buffer = memrefs.allocate(b, like.type.memref(), name=b.pick(["alloc", "alloca"]))
    tensor = to_tensor(b, buffer)
    if b.one_in(3):
        b.dim(tensor)
    b.scope.tensors.pop()
    memrefs.fill(b, buffer)
    memrefs.store(b, buffer)
    observe(b, b.keep(tensor))
    if b.one_in(2):
        memrefs.store(b, buffer)


def repeated_elements(b):
    """A slice of stride 0 is many elements in the place of one."""
    source = unshared(b, (4,)) if b.one_in(2) else b.shaped((4,))
    stride = b.hidden(0) if b.one_in(3) else 0
    part = Slice((4,), [b.index(3)], [4], [stride], b.static((4,)))
    updated = tensors.update(b, part.extract(b, source))
    if not b.scope.silent:
        observe(b, updated)


def guarded_table(b):
    """A table that no memory could hold, under a test that keeps it from being made."""
    if b.scope.silent:
        return
    size = b.hidden(b.pick([1 << 15, 3]))
    type = Type(b.element, (1, 1), (True, True))

    def step(current):
        is_small = b.compare("ult", size, 100)
        result = Var(b.op(f"scf.if {is_small} -> ({current.type}) {{"), current.type)
        with b.nested("} else {"):
            table = Var(b.op(f"tensor.empty({size}, {size}) : {type}"), type)
            b.extract(tensors.increment(b, b.fill(table)))
            b.line(f"vector.print {b.scope.scalars[-1]} : {b.element}")
            b.line(f"scf.yield {b.insert(current).typed}")
        with b.nested():
            b.line(f"scf.yield {current.typed}")
        return [result]

    b.keep_all(counted_loop(b, [b.any()], step))


_FLOATS = [
    "0.0",
    "-0.0",
    "0.0",
    "-0.0",
    "0x7FC00001",
    "0xFF800000",
    "0x00000001",
    "0.1",
]


def special_floats(b):
    """Floats that only their bits tell apart, in constants that look alike."""
    if b.scope.silent:
        return
    for _ in range(2):
        elements = listed(b.pick(_FLOATS) for _ in range(2))
        tensor = b.op(f"arith.constant dense<[{elements}]> : tensor<2xf32>")
        if b.one_in(2):
            value = b.op(f"arith.constant {b.pick(_FLOATS)} : f32")
            tensor = b.op(
                f"tensor.insert {value} into {tensor}[{b.index(1)}] : tensor<2xf32>"
            )
        value = b.op(f"tensor.extract {tensor}[{b.index(1)}] : tensor<2xf32>")
        b.line(f"vector.print {b.op(f'arith.bitcast {value} : f32 to i32')} : i32")
