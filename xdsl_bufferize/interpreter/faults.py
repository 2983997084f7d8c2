"""Lists what can go wrong while a program runs."""

from collections.abc import Sequence
from enum import Enum

from xdsl.ir import Operation

from xdsl_bufferize.utils.diagnostics import place


class FaultKind(Enum):
    UNDEFINED = "read of uninitialized memory"
    USE_AFTER_FREE = "use after free"
    DOUBLE_FREE = "double free"
    INVALID_FREE = "invalid free"
    LEAK = "leak"
    OUT_OF_BOUNDS = "out-of-bounds access"
    READ_ONLY = "write to read-only memory"
    OVERLAP = "overlapping copy"
    RACE = "race"
    SHAPE = "shape mismatch"
    LAYOUT = "layout mismatch"
    CONVENTION = "broken calling convention"
    PLAN = "wrong plan"
    INVALID = "invalid operation"
    LIMIT = "limit reached"
    UNSUPPORTED = "cannot interpret"


class Fault(Exception):
    """A run that had to stop. The machine fills in `op` when the raiser does not."""

    def __init__(
        self,
        kind: FaultKind,
        detail: str,
        notes: Sequence[tuple[Operation | None, str]] = (),
        op: Operation | None = None,
    ) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail
        self.notes = [(at, note) for at, note in notes if at is not None]
        self.op = op

    def __str__(self) -> str:
        culprit = f"{self.op.name}: " if self.op else ""
        lines = [f"{place(self.op)}: error: {self.kind.value}: {culprit}{self.detail}"]
        lines += [f"{place(at)}: note: {note}" for at, note in self.notes]
        return "\n".join(lines)
