"""Which tensor ops may move, and past what. Fusion and scheduling both ask here."""

from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.write_through import WriteThrough


class Motion:
    def __init__(self, module: ModuleOp) -> None:
        self._shares_memory = any(type(op) is ToTensorOp for op in module.walk())
        self._write_through = WriteThrough(module)

    def is_movable(self, op: Operation) -> bool:
        """Whether it may run later, more than once, or not at all."""
        return is_pure(op) and not self._write_through.happens_in(op)

    def is_fence(self, op: Operation) -> bool:
        """Whether no read may be put off past it, since a tensor may be a memref."""
        return self._shares_memory and not self.is_movable(op)
