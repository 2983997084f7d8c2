"""Memrefs that the program frees itself. Their snapshots live on."""

from . import memrefs
from .buffers import use_buffer
from .regions import body, counted_loop, statements


def managed(b):
    start = len(b.scope.buffers)
    buffer = b.keep(memrefs.new(b, b.any().type.memref()))
    buffer.home = b.scope.depth
    use_buffer(b, buffer)
    statements(b, 2)
    b.line(f"memref.dealloc {buffer.typed}")
    # Any memref made since may be an alias of it.
    del b.scope.buffers[start:]


def replace_each_iteration(b):
    """A loop that frees the memref that it was handed, and hands on a new one."""
    init, start = b.any(), len(b.scope.buffers)
    first = memrefs.new(b, init.type.memref())

    def step(argument, old):
        old.home = b.scope.depth
        (value,) = body(b, [argument, old], [init.type], 1)
        following = memrefs.duplicate(b, old)
        b.line(f"memref.dealloc {old.typed}")
        return [value, following]

    _, last = b.keep_all(counted_loop(b, [init, first], step))
    last.home = b.scope.depth
    use_buffer(b, last)
    b.line(f"memref.dealloc {last.typed}")
    del b.scope.buffers[start:]
