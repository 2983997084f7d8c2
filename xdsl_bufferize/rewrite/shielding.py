"""
Keeps each write in the memref that its tensor stands for.

    %t = bufferization.to_tensor %m restrict writable
    %u = tensor.insert %x into %t[%i]
    tensor.extract %t[%j]

The plan would write to a copy to protect the later read, and `%m` would miss the write.
So the reader gets a copy instead, which is called a shield.
"""

from collections.abc import Iterator

from xdsl.dialects.bufferization import AllocTensorOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.decide.decisions import Cause
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.refusals import cannot_write_through
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import Operand, defining_op, point_after
from xdsl_bufferize.ir.slots import set_operand

_KEEPS_TENSORS = Cause("the op is not bufferized here, so it would get a snapshot")


def _lost_writes(plan: ModulePlan) -> Iterator[tuple[Operand, Cause]]:
    """Yields each write that the plan would move out of its memref, with the cause."""
    bound = plan.write_through.bound
    for state in plan.states.values() if bound else ():
        for node in state.facts.program.nodes:
            for use in (Operand(node.op, i) for i in range(len(node.op.operands))):
                if use in bound and node.opaque:
                    maker = state.facts.program.node.get(
                        defining_op(use.value) or node.op
                    )
                    if maker is not None and not maker.opaque:
                        yield use, _KEEPS_TENSORS
                elif use in bound:
                    moved = state.decisions.get(use)
                    if cause := moved.cause if moved else state.detached.get(use.value):
                        yield use, cause


def shield_readers(plan: ModulePlan, rewriter: PatternRewriter) -> bool:
    """
    Gives a copy to each reader for whose sake a write would leave its memref.

    Returns whether that changed the module, which then needs a new plan.
    """
    lost = list(_lost_writes(plan))
    if not lost:
        return False
    needed = {use for s in plan.states.values() for use in s.facts.liveness.needed}
    shields: dict[SSAValue, tuple[list[Operand], Cause]] = {}
    for _, cause in lost:
        if cause.value is not None and cause.read is not None:
            uses = (Operand(use.operation, use.index) for use in cause.value.uses)
            if readers := [
                use
                for use in uses
                if use in needed
                and use not in plan.write_through.bound
                and not _is_shield(use)
            ]:
                shields[cause.value] = readers, cause
    if not shields:
        raise cannot_write_through(*lost[0])
    for tensor, (readers, cause) in shields.items():
        builder = FoldingBuilder(rewriter, point_after(tensor), readers[0].op.location)
        copy = builder.because(cause.reason()).value(
            AllocTensorOp(tensor.type, (), tensor)
        )
        for reader in readers:
            set_operand(reader, copy, rewriter)
    return True


def _is_shield(use: Operand) -> bool:
    """Whether the use is a copy that is made as soon as the tensor is."""
    return (
        isinstance(use.op, AllocTensorOp)
        and use.op is point_after(use.value).insert_before
    )
