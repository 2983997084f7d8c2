"""Statements that cross between tensors and memrefs.

A memref that is promised `restrict` is never put in scope, so nothing else can use it.
"""

from . import memrefs
from .printing import observe
from .values import Buffer


def to_tensor(b, buffer, flags=""):
    type = buffer.type.tensor
    text = f"bufferization.to_tensor {buffer}{flags} : {buffer.type} to {type}"
    return b.tensor(text, type)


def materialize(b, source, buffer, flags="writable"):
    b.line(
        f"bufferization.materialize_in_destination {source} in {flags} {buffer} "
        f": ({source.type}, {buffer.type}) -> ()"
    )


def to_buffer(b, source, writable=True):
    type = source.type.memref(writable=writable)
    if b.has("memrefs") and b.one_in(4):
        type = type.any_layout
    flag = "" if writable else " read_only"
    name = b.op(f"bufferization.to_buffer {source}{flag} : {source.type} to {type}")
    # Those that are read-only may share their memory.
    return Buffer(name, type, base=name if writable else "read-only")


def holding(b, source):
    """A writable buffer that holds `source`."""
    if b.below(3):
        return to_buffer(b, source)
    buffer = memrefs.allocate(b, source.type.memref(), source)
    materialize(b, source, buffer)
    return buffer


def through_buffer(b, target):
    if not b.has("buffers") or b.scope.silent or not target.defined:
        return b.insert(target)
    type = target.type
    kind = b.below(5)
    if kind == 2:
        # Nothing else uses the destination, so it can always be written in place.
        into = b.empty(type, target)
        if b.one_in(3):
            buffer = memrefs.allocate(b, type.memref(), target)
            into = to_tensor(b, buffer, " restrict writable")
            b.scope.tensors.pop()
        text = f"bufferization.materialize_in_destination {target} in {into} : ({type}, {type}) -> {type}"
        return b.tensor(text, type)
    if kind == 3:
        buffer = to_buffer(b, target, writable=False)
        memrefs.load(b, buffer)
        return b.insert(target)
    if kind == 4 and b.has("snapshots") and not type.ragged:
        return _through_shared(b, target)
    buffer = holding(b, target)
    if b.below(4):
        memrefs.store(b, buffer)
    if b.has("snapshots") and kind == 1:
        return to_tensor(b, buffer if type.ragged else b.keep(buffer))
    return to_tensor(b, buffer, b.pick([" restrict", " restrict writable"]))


def _through_shared(b, target):
    """Through a memref that others use too, and that `target` may be a snapshot of."""
    buffer = memrefs.of(b, target.type.memref().any_layout)
    materialize(b, target, buffer)
    return snapshot(b, buffer)


def share_buffer(b, source):
    """Put a buffer in scope, for a loop to store into and take snapshots of."""
    if b.has("buffers") and b.has("snapshots") and not b.scope.silent:
        b.keep(holding(b, source))


def lend(b, source=None):
    """A read-only memref of a tensor, which must outlast updates of that tensor."""
    buffer = b.keep(to_buffer(b, source or b.any(), writable=False))
    if b.has("memrefs") and b.one_in(3):
        memrefs.alias(b, buffer)
    return buffer


def snapshot(b, buffer):
    memrefs.change(b, buffer)
    return to_tensor(b, buffer)


def round_trip(b):
    """A memref of a snapshot of a memref, which only some writes allow to be folded."""
    first = memrefs.some(b) if b.has("memrefs") else b.keep(to_buffer(b, b.any()))
    taken = to_tensor(b, first)
    if b.one_in(3):
        use_buffer(b)
    second = b.keep(to_buffer(b, taken, writable=b.one_in(2)))
    for _ in range(b.below(3)):
        use_buffer(b, b.pick([first, second]))
    _show(b, second)


def glance(b, buffer):
    """Read a memref that may not be used after this."""
    if b.has("buffers") and b.has("snapshots") and b.one_in(2):
        to_tensor(b, buffer)
    else:
        memrefs.load(b, buffer)


def _receive(b, buffer):
    if buffer.type.writable:
        materialize(b, b.of(buffer.type.tensor), buffer)


def _show(b, buffer):
    (memrefs.load if b.scope.silent or b.one_in(2) else observe)(b, buffer)


def use_buffer(b, buffer=None):
    """Snapshots of a buffer that goes on being written."""
    if buffer is None and b.has("memrefs") and b.below(4):
        buffer = memrefs.some(b)
    elif buffer is None:
        found = b.scope.buffers
        buffer = b.recent(found) if found else b.keep(to_buffer(b, b.any()))
    steps = [memrefs.change, _show]
    if b.has("buffers") and b.has("snapshots"):
        steps += [to_tensor, to_tensor, memrefs.change, _receive]
    for _ in range(1 + b.below(3)):
        b.pick(steps)(b, buffer)
