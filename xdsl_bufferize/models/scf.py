from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects.scf import ForallOp, InParallelOp
from xdsl_bufferize.dialects.tensor import ParallelInsertSliceOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Carry, Effect, Runs, Share
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.queries import slice_of, trip_count
from xdsl_bufferize.ir.slots import region_successors
from xdsl_bufferize.models.common import forwards
from xdsl_bufferize.value_types.shaped import is_tensor


class RegionBranch(Model[Operation]):
    """Passes tensors through its regions, as `region_successors` says."""

    def effects(self, op: Operation) -> Iterable[Effect]:
        may_skip = not (isinstance(op, scf.ForOp) and trip_count(op))
        for successor in region_successors(op):
            if successor.senders and successor.senders[0].op is op:
                for (init, following), (argument, *result) in successor.slots():
                    if is_tensor(argument.type):
                        yield Carry(
                            init.number, argument, following, *result, may_skip=may_skip
                        )
                continue
            for sender, first in successor.senders:
                yield from forwards(sender, first, successor.arguments)
                yield from forwards(sender, first, successor.results)


class Loop(RegionBranch):
    runs = Runs.REPEATEDLY


class Choice(RegionBranch):
    runs = Runs.ONE_OF


class Forall(Model[ForallOp]):
    runs = Runs.IN_PARALLEL

    def effects(self, op: ForallOp) -> Iterable[Effect]:
        first = len(op.operands) - len(op.outputs)
        for index, (shared, result) in enumerate(
            zip(op.shared_outputs, op.results, strict=True), first
        ):
            writes = (use.operation for use in shared.uses if use.index == 1)
            parts = [
                (slice_of(w), w.source)
                for w in writes
                if isinstance(w, ParallelInsertSliceOp)
            ]
            yield Share(index, shared, result, op.terminator, parts)

    def rewrite(self, op: ForallOp, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffers, rewriter = tuple(op.outputs), builder.rewriter
        for shared, buffer in reversed(
            list(zip(op.shared_outputs, buffers, strict=True))
        ):
            rewriter.replace_all_uses_with(shared, buffer)
            rewriter.erase_block_argument(shared)
        body = rewriter.move_region_contents_to_new_regions(op.body)
        loop = ForallOp(
            op.lower_bounds, op.upper_bounds, op.steps, (), body, op.mapping
        )
        builder.insert(loop).attributes.update(op.attributes)
        return buffers


class Plain(Model[Operation]):
    """Carries no tensors, and runs its regions once."""

    def effects(self, op: Operation) -> Iterable[Effect]:
        return ()


class InParallel(Plain):
    sealed = True


MODELS: dict[str, Model[Any]] = {
    scf.ForOp.name: Loop(),
    scf.WhileOp.name: Loop(),
    "scf.if": Choice(),
    "scf.index_switch": Choice(),
    "scf.execute_region": RegionBranch(),
    "affine.for": Loop(),
    "affine.if": Choice(),
    "shape.assuming": RegionBranch(),
    "memref.alloca_scope": RegionBranch(),
    ForallOp.name: Forall(),
    InParallelOp.name: InParallel(),
}
