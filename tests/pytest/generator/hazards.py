"""Statements that bring together parts which rarely meet by chance."""

from . import tensors
from .generics import pointwise
from .printing import observe
from .regions import counted_loop
from .slices import Slice, box, some_slice


def unshared(b, shape):
    """A writable tensor that no other statement will use."""
    tensor = tensors.increment(b, b.fill(b.empty(b.static(shape))))
    del b.scope.tensors[-2:]
    return tensor


def carry(b, init, step):
    """A loop of one tensor; `step` gives the next from the iter_arg."""
    b.keep_all(counted_loop(b, [init], lambda argument: [step(argument)]))


def _show(b, tensor):
    if not b.scope.silent:
        observe(b, tensor)


def sweep(b):
    """Each iteration overwrites one window of a tensor from above, and reads another."""
    whole = unshared(b, (8,))

    def step(argument):
        index, _ = b.scope.indices[-1]
        shifts = b.pick([(0, 2), (2, 0), (0, 1), (1, 1)])
        starts = [
            b.op(f"arith.addi {index}, {b.index_constant(n)} : index") for n in shifts
        ]
        read, written = (box(b, (8,), [start], (2,)) for start in starts)
        old = read.extract(b, whole)
        _show(b, b.fill(written.extract(b, whole)))
        _show(b, old)
        return argument

    carry(b, b.shaped((2,)), step)


def yield_part_of_scratch(b):
    """The next iteration overwrites the tensor from above that it was handed a part of."""
    scratch, part = unshared(b, (4,)), some_slice(b, (4,), [2])

    def step(argument):
        written = b.fill(scratch)
        _show(b, argument)
        return part.extract(b, written)

    carry(b, b.of(part.type), step)


def interleave(b):
    """What lies between the elements of a strided slice outlives its insertion."""
    whole, start = unshared(b, (6,)), b.below(2)
    comb = Slice((6,), [start], [3], [2], b.static((3,)))
    inner = box(b, (6,), [b.below(4)], (b.pick([1, 2]),))
    if b.one_in(2):
        _show(b, b.fill(inner.extract(b, whole)))
    combed = comb.insert(b, b.of(comb.type), whole)
    _show(b, inner.extract(b, combed) if b.one_in(2) else combed)


def overwrite_spent_init(b):
    """An init that is dead as a value is written, while a result may be in its buffer."""
    first, second = unshared(b, (2,)), unshared(b, (2,))
    results = counted_loop(
        b, [first, second], lambda this, other: [other, tensors.increment(b, this)]
    )
    _show(b, b.fill(b.pick([first, second])))
    for result in results:
        _show(b, b.keep(result))


def in_memory_space(b):
    """Tensors of two spaces cannot meet in a branch, so these stay out of scope."""
    source, start = b.ranked(), len(b.scope.tensors)
    type = source.type

    def moved(var, space):
        text = (
            f"bufferization.alloc_tensor() copy({var}) {{memory_space = {space} : i64}}"
        )
        return b.tensor(f"{text} : {type}", type)

    def step(argument):
        if b.one_in(2):
            return pointwise(b, [argument, b.shaped(type.shape)], argument, reads=True)
        part = some_slice(b, type.shape)
        new = part.insert(b, tensors.increment(b, part.extract(b, argument)), argument)
        _show(b, b.pick([new, argument]))
        return new

    first = moved(source, 1)
    carry(b, first, step) if b.one_in(2) else step(first)
    last = b.scope.tensors[-1]
    if b.one_in(2):
        _show(b, first)
    del b.scope.tensors[start:]
    moved(last, 0)
