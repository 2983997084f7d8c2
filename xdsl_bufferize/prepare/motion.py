"""Says which tensor ops may move, and past what, for fusion and for scheduling."""

from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.memory_effects import is_pure_itself
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough


class Motion:
    """Answers those questions for one module, and remembers the answers."""

    def __init__(self, module: ModuleOp) -> None:
        shares_memory = any(type(op) is ToTensorOp for op in module.walk())
        self._write_through = WriteThrough(module) if shares_memory else None
        self._pure: dict[Operation, bool] = {}

    def is_movable(self, op: Operation) -> bool:
        """Whether the op may run later, more than once, or not at all."""
        through = self._write_through
        return self._is_pure(op) and not (through and through.happens_in(op))

    def _is_pure(self, op: Operation) -> bool:
        """
        Whether the op has no effects. The cache keeps nested loops linear in time.
        """
        if op not in self._pure:
            inner = (each for r in op.regions for b in r.blocks for each in b.ops)
            self._pure[op] = is_pure_itself(op) and all(map(self._is_pure, inner))
        return self._pure[op]

    def is_fence(self, op: Operation) -> bool:
        """Whether no read may move past the op, as it may change a tensor's memref."""
        return self._write_through is not None and not self.is_movable(op)
