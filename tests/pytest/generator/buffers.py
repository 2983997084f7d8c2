"""Statements that cross between tensors and memrefs."""

from .builder import Var


def _store(b, buffer):
    value, position = b.scalar(), b.position(buffer.type)
    b.line(
        f"memref.store {value}, {buffer}[{position}] : {buffer.type.spelled('memref')}"
    )


def _load(b, buffer):
    position, memref = b.position(buffer.type), buffer.type.spelled("memref")
    b.scope.scalars.append(b.op(f"memref.load {buffer}[{position}] : {memref}"))
    b.line(f"vector.print {b.scope.scalars[-1]} : {b.element}")


def _to_tensor(b, buffer, flags=""):
    types = f"{buffer.type.spelled('memref')} to {buffer.type}"
    return b.tensor(f"bufferization.to_tensor {buffer}{flags} : {types}", buffer.type)


def _to_buffer(b, source):
    """A writable buffer that holds `source`."""
    type, memref = source.type, source.type.spelled("memref")
    if b.below(3):
        return Var(b.op(f"bufferization.to_buffer {source.typed} to {memref}"), type)
    buffer = Var(b.op(f"memref.alloc({b.sizes(type, source)}) : {memref}"), type)
    b.line(
        f"bufferization.materialize_in_destination {source} in writable {buffer} : ({type}, {memref}) -> ()"
    )
    return buffer


def through_buffer(b, target):
    if not b.has("buffers") or b.scope.silent or not target.defined:
        return b.insert(target)
    type = target.type
    kind = b.below(4)
    if kind == 2:
        # Nothing else uses the destination, so it can always be written in place.
        into = b.empty(type, target)
        text = f"bufferization.materialize_in_destination {target} in {into} : ({type}, {type}) -> {type}"
        return b.tensor(text, type)
    if kind == 3:
        text = f"bufferization.to_buffer {target} read_only : {type} to {type.spelled('memref')}"
        _load(b, Var(b.op(text), type))
        return b.insert(target)
    buffer = _to_buffer(b, target)
    if b.below(4):
        _store(b, buffer)
    if b.has("snapshots") and kind == 1:
        if not type.ragged:
            b.scope.buffers.append(buffer)
        return _to_tensor(b, buffer)
    return _to_tensor(b, buffer, b.pick([" restrict", " restrict writable"]))


def share_buffer(b, source):
    """Put a buffer in scope, for a loop to store into and take snapshots of."""
    if b.has("buffers") and b.has("snapshots") and not b.scope.silent:
        b.scope.buffers.append(_to_buffer(b, source))


def snapshot(b, buffer):
    _store(b, buffer)
    return _to_tensor(b, buffer)


def use_buffer(b):
    """Snapshots of a buffer that goes on being written."""
    if b.scope.silent:
        return
    if not b.scope.buffers:
        b.scope.buffers.append(_to_buffer(b, b.any()))
    buffer = b.recent(b.scope.buffers)
    for _ in range(1 + b.below(3)):
        b.pick([_to_tensor, _store, _load])(b, buffer)
