"""Bufferizing from Python, and asking what would be decided."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.manage.allocator import Allocator, UseAllocator
from xdsl_bufferize.manage.planning.limits import MemoryLimit
from xdsl_bufferize.prepare.sizes.options import ArgumentSizes, size_words
from xdsl_bufferize.transforms.bufferize import BufferizePass


@dataclass(frozen=True, kw_only=True)
class _WithAllocator(BufferizePass):
    """
    Runs `bufferize` and the user's allocator as one pass, so that the module is
    restored if the allocator raises an exception.
    """

    allocator: Allocator | None = None

    def run(self, ctx: Context, module: ModuleOp) -> None:
        super().run(ctx, module)
        if self.allocator is not None:
            UseAllocator(self.allocator).apply(module)
            validate(module)


@in_passing()
def bufferize(
    module: ModuleOp,
    *,
    arena: bool = True,
    fuse: bool = False,
    inline: bool = True,
    allow_unknown_ops: bool = False,
    static_memory: bool = False,
    memory_limit: MemoryLimit = None,
    bounds: ArgumentSizes = None,
    shapes: ArgumentSizes = None,
    allocator: Allocator | None = None,
) -> None:
    """Run the pass `bufferize` on a module. If it raises, the module is as it was."""
    _WithAllocator(
        arena=arena,
        fuse=fuse,
        inline=inline,
        allow_unknown_ops=allow_unknown_ops,
        static_memory=static_memory,
        memory_limit=memory_limit,
        bounds=size_words(bounds),
        shapes=size_words(shapes),
        allocator=allocator,
    ).apply(new_context(), module)
