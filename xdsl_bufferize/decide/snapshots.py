"""When a tensor that is a snapshot of a memref has to be copied."""

from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.memref import AllocOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.analysis.memref_uses import Writes, base_of
from xdsl_bufferize.decide.buffers import AbstractBuffer, BufferPart
from xdsl_bufferize.decide.decisions import Cause
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.dialects.buffer_types import is_buffer
from xdsl_bufferize.ir.queries import op_name

_MAX_WATCHED = 32
_RESTRICT = "mark the to_tensor `restrict` if nothing else uses its memref"


class Snapshots:
    def __init__(self, state: State) -> None:
        self._state = state
        self.last_memory_write = -1

    def visit(self, op: Operation) -> None:
        effects = memory_effects(op)
        if isinstance(op, ToTensorOp) or not (effects.written or effects.unknown):
            return
        timeline = self._state.timeline
        self.last_memory_write = timeline.now
        watched = list(filter(self._is_pending, timeline.snapshots))
        for buffer in watched[:-_MAX_WATCHED]:
            cause = Cause("too many snapshots of memrefs are live at once", _RESTRICT)
            self._state.force_copy(buffer, cause)
        timeline.snapshots = dict.fromkeys(watched[-_MAX_WATCHED:])
        if not watched:
            return
        writes = Writes([op], in_place=True)
        for buffer in timeline.snapshots:
            if buffer.snapshot is None:
                continue
            if not writes.may_change(buffer.snapshot):
                continue
            conflicts = timeline.conflicts([BufferPart(buffer, ())], timeline.now - 1)
            if conflict := next(conflicts, None):
                reader = conflict.reading.reader
                text = (
                    f"{op_name(op)} may write the memref before "
                    f"{op_name(reader)} reads its snapshot"
                )
                self._state.force_copy(buffer, Cause(text, _RESTRICT, read=reader))

    def escape(self, buffer: AbstractBuffer, by: Operation) -> None:
        """A caller can write the memref, unless it is ours and is not returned too."""
        is_ours = buffer.snapshot and isinstance(
            base_of(buffer.snapshot).owner, AllocOp
        )
        if is_ours and not any(is_buffer(operand.type) for operand in by.operands):
            return
        cause = Cause(
            "the snapshot of a memref is returned, and outlives it", _RESTRICT
        )
        self._state.force_copy(buffer, cause)

    def _is_pending(self, buffer: AbstractBuffer) -> bool:
        now = self._state.timeline.now
        return buffer.snapshot is not None and any(
            o.until >= now for o in buffer.occupants
        )
