"""Statements that bring together parts which rarely meet by chance."""

from . import tensors
from .buffers import share_buffer, snapshot
from .builder import Var
from .printing import observe
from .regions import trip_count


def _unshared(b, shape):
    """A writable tensor that no other statement will use."""
    tensor = tensors.increment(b, b.fill(b.empty(b.static(shape))))
    del b.scope.tensors[-2:]
    return tensor


def _carry(b, init, step):
    """A loop of one tensor; `step` gives the next from the iter_arg."""
    type, (bound, _, most), index = init.type, trip_count(b), b.fresh("%i")
    argument, result = Var(b.fresh("%a"), type), Var(b.fresh(), type)
    b.line(
        f"{result.name} = scf.for {index} = {b.index_constant(0)} to {bound} step {b.index_constant(1)} "
        f"iter_args({argument.name} = {init}) -> ({type}) {{"
    )
    with b.nested():
        b.scope.indices.append((index, max(most - 1, 0)))
        b.line(f"scf.yield {step(argument, index).typed}")
    b.keep(result)


def _show(b, tensor):
    if not b.scope.silent:
        observe(b, tensor)


def sweep(b):
    """Each trip overwrites one window of a tensor from above, and reads another."""
    whole = _unshared(b, (8,))

    def step(argument, index):
        shifts = b.pick([(0, 2), (2, 0), (0, 1), (1, 1)])
        starts = [
            b.op(f"arith.addi {index}, {b.index_constant(n)} : index") for n in shifts
        ]
        read, written = (tensors.box(b, (8,), [start], (2,)) for start in starts)
        old = read.extract(b, whole)
        _show(b, b.fill(written.extract(b, whole)))
        _show(b, old)
        return argument

    _carry(b, b.shaped((2,)), step)


def yield_part_of_scratch(b):
    """The next trip overwrites the tensor from above that it was handed a part of."""
    scratch, part = _unshared(b, (4,)), tensors.some_slice(b, (4,), [2])

    def step(argument, index):
        written = b.fill(scratch)
        _show(b, argument)
        return part.extract(b, written)

    _carry(b, b.of(part.type), step)


def yield_snapshot(b):
    """The next trip stores into the memref that it was handed a snapshot of."""
    if b.scope.silent:
        return
    init = tensors.ranked(b)
    share_buffer(b, init)
    buffer = b.scope.buffers.pop()

    def step(argument, index):
        taken = snapshot(b, buffer)
        observe(b, argument)
        return taken

    _carry(b, init, step)


def interleave(b):
    """What lies between the elements of a strided slice outlives its insertion."""
    whole, start = _unshared(b, (6,)), b.below(2)
    comb = tensors.Slice((6,), f"[{start}] [3] [2]", b.static((3,)))
    inner = tensors.box(b, (6,), [b.below(4)], (b.pick([1, 2]),))
    if b.one_in(2):
        _show(b, b.fill(inner.extract(b, whole)))
    combed = comb.insert(b, b.of(comb.type), whole)
    _show(b, inner.extract(b, combed) if b.one_in(2) else combed)


def overwrite_spent_init(b):
    """An init that is dead as a value is written, while a result may be in its buffer."""
    first, second = _unshared(b, (2,)), _unshared(b, (2,))
    type, (bound, _, _) = first.type, trip_count(b)
    arguments, results = b.variables([type, type], "%a"), b.variables([type, type])
    b.line(
        f"{results[0].name}, {results[1].name} = scf.for {b.fresh('%i')} = {b.index_constant(0)} to {bound} "
        f"step {b.index_constant(1)} iter_args({arguments[0].name} = {first}, {arguments[1].name} = {second}) -> ({type}, {type}) {{"
    )
    with b.nested():
        b.line(
            f"scf.yield {tensors.typed_list([arguments[1], tensors.increment(b, arguments[0])])}"
        )
    _show(b, b.fill(b.pick([first, second])))
    for result in results:
        _show(b, b.keep(result))
