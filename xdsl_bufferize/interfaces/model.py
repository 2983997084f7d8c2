"""Defines what an op tells the bufferizer, and how it registers."""

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Runs, Write
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.value_types.shaped import BufferType, is_tensor

OpT = TypeVar("OpT", bound=Operation)


class Model(Generic[OpT]):
    """
    Says how one kind of op is analysed and bufferized. Only `effects` is required.
    """

    runs: Runs = Runs.ONCE
    sealed: bool = False
    """If this is true, no ops, such as copies, may be added to the op's regions."""

    def applies(self, op: OpT) -> bool:
        """Return False for a form of the op that cannot be bufferized."""
        return True

    def effects(self, op: OpT) -> Iterable[Effect]:
        """
        Say what the op, and the terminators of its regions, do with their tensors.
        """
        raise NotImplementedError(f"the model of {op.name} does not define `effects`")

    def tilings(self, op: OpT) -> Iterable[Tiling]:
        """
        Return the ways in which the op can be computed tile by tile, with the same
        bits. Unless the op's traits say otherwise, offering one promises that the op
        has no side effects, so that it may also be moved, run twice or erased.
        """
        return ()

    def result_type(
        self, op: OpT, result: SSAValue, layouts: Layouts
    ) -> BufferType | None:
        """
        Return the buffer type of a new tensor or a view, or None for the usual one.
        """
        return None

    def operand_type(self, op: OpT, index: int, layouts: Layouts) -> BufferType | None:
        """
        Return the type that an operand's buffer must have, or None if any layout will
        do.

        A buffer that cannot be cast to it is copied.
        """
        return None

    def rewrite(self, op: OpT, builder: BufferBuilder) -> Sequence[SSAValue] | None:
        """Emit the memref form of `op`, whose operands are buffers by now.

        Return what replaces each result, or None to keep the op and give its tensor
        results their buffer types. By default an op is kept, and loses the results
        that are its destinations.
        """
        written = {
            effect.result: effect.operand
            for effect in builder.effects
            if isinstance(effect, Write) and effect.result is not None
        }
        if not written:
            return None
        kept: list[OpResult] = [r for r in op.results if r not in written]
        types = [builder.type_of(r) if is_tensor(r.type) else r.type for r in kept]
        new = dict(zip(kept, builder.recreate(op, types).results, strict=True))
        return [op.operands[written[r]] if r in written else new[r] for r in op.results]
