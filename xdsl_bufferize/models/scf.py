from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects.buffer_types import is_tensor
from xdsl_bufferize.dialects.scf import ForallOp, InParallelOp
from xdsl_bufferize.dialects.tensor import ParallelInsertSliceOp
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Carry, Effect, Runs, Share
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.ir.queries import Operand, slice_of, terminator, trip_count
from xdsl_bufferize.models.common import forwards


class For(Model[scf.ForOp]):
    runs = Runs.REPEATEDLY

    def effects(self, op: scf.ForOp) -> Iterable[Effect]:
        body = op.body.block
        may_skip = not trip_count(op)
        for index, result in enumerate(op.results):
            if is_tensor(result.type):
                following = Operand(terminator(body), index)
                yield Carry(
                    3 + index,
                    body.args[1 + index],
                    following,
                    result,
                    may_skip=may_skip,
                )


class While(Model[scf.WhileOp]):
    runs = Runs.REPEATEDLY

    def effects(self, op: scf.WhileOp) -> Iterable[Effect]:
        before, after = op.before_region.block, op.after_region.block
        for index, argument in enumerate(before.args):
            if is_tensor(argument.type):
                yield Carry(index, argument, Operand(terminator(after), index))
        yield from forwards(terminator(before), 1, after.args)
        yield from forwards(terminator(before), 1, op.results)


class Yielding(Model[Operation]):
    """The results are what a region yields."""

    def effects(self, op: Operation) -> Iterable[Effect]:
        for block in (block for region in op.regions for block in region.blocks):
            if (last := block.last_op) is not None and not last.successors:
                yield from forwards(last, 0, op.results[: len(last.operands)])


class Choice(Yielding):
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
    scf.ForOp.name: For(),
    scf.WhileOp.name: While(),
    "scf.if": Choice(),
    "scf.index_switch": Choice(),
    "scf.execute_region": Yielding(),
    ForallOp.name: Forall(),
    InParallelOp.name: InParallel(),
}
