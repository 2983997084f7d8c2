"""Turns structured control flow into blocks and branches."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, cf, func, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import known
from xdsl_bufferize.backend.core.translation import (
    OneToOne,
    RebuildFunctions,
    unsupported,
)
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once


def _less(loop: scf.ForOp) -> str:
    """Return the predicate with which a loop compares its index to its end."""
    return "ult" if "unsignedCmp" in loop.properties else "slt"


class _Branches(OneToOne):
    """Translates one function, moving the blocks of all regions into its body."""

    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self.exits: dict[Operation | None, Block] = {}
        """Maps each op with regions to the block after it, which takes its results."""

    def first(self, region: Region) -> Block:
        """Return the new block that stands for a region's entry."""
        return self.blocks[region.blocks[0]]

    def branch(
        self,
        flag: SSAValue,
        then: tuple[Block, Sequence[SSAValue]],
        otherwise: tuple[Block, Sequence[SSAValue]],
    ) -> Operation:
        """Emit a conditional branch. Each side is a block and its arguments."""
        return self.builder.insert(cf.ConditionalBranchOp(flag, *then, *otherwise))

    def enter(self, op: Operation, exit_: Block) -> None:
        """Emit the branch into an op's regions, or past them to `exit_`."""
        builder, operands = self.builder, self.send_all(op.operands)
        match op:
            case scf.ForOp():
                start, end, _, *carried = operands
                body = self.first(op.body), [start, *carried]
                self.branch(
                    builder.flag(builder.compare(_less(op), start, end)),
                    body,
                    (exit_, carried),
                )
            case scf.IfOp():
                then, otherwise = (
                    (self.first(region) if region.blocks else exit_, ())
                    for region in op.regions
                )
                self.branch(operands[0], then, otherwise)
            case scf.WhileOp() | scf.ExecuteRegionOp():
                builder.insert(cf.BranchOp(self.first(op.regions[0]), *operands))
            case _:
                raise unsupported(op)

    def next_iteration(self, loop: scf.ForOp, carried: Sequence[SSAValue]) -> None:
        """Emit the end of a loop's body: step the index, and branch back or leave."""
        builder = self.builder
        index, end, step = self.send_all((loop.body.block.args[0], loop.ub, loop.step))
        following = builder.apply(arith.AddiOp, index, step)
        if known(step) == 1:
            more = builder.compare(_less(loop), following, end)
        else:
            # The next index may wrap around, but the distance to the end cannot.
            more = builder.compare("ugt", builder.apply(arith.SubiOp, end, index), step)
        body = self.first(loop.body), [following, *carried]
        latch = self.branch(builder.flag(more), body, (self.exits[loop], carried))
        if runtime.INDEPENDENT in loop.attributes:
            latch.attributes[runtime.INDEPENDENT] = UnitAttr()

    def leave(self, op: scf.YieldOp | scf.ConditionOp) -> None:
        """Emit the branch that stands for the terminator of a region."""
        parent, operands = op.parent_op(), self.send_all(op.operands)
        if isinstance(parent, scf.ForOp):
            self.next_iteration(parent, operands)
        elif not isinstance(parent, scf.WhileOp):
            self.builder.insert(cf.BranchOp(self.exits[parent], *operands))
        elif isinstance(op, scf.YieldOp):
            self.builder.insert(
                cf.BranchOp(self.first(parent.before_region), *operands)
            )
        else:
            flag, *carried = operands
            body = self.first(parent.after_region), carried
            self.branch(flag, body, (self.exits[parent], carried))

    def translate(self, op: Operation) -> None:
        if isinstance(op, scf.YieldOp | scf.ConditionOp):
            return self.leave(op)
        if not op.regions:
            return self.copy(op)
        here, exit_ = self.builder.point.block, Block(arg_types=op.result_types)
        inner = [block for region in op.regions for block in self.new_blocks(region)]
        assert here.parent is not None
        here.parent.insert_block_after(
            [*map(self.blocks.__getitem__, inner), exit_], here
        )
        self.exits[op] = exit_
        self.enter(op, exit_)
        self.fill(inner)
        self.builder.point = InsertPoint.at_end(exit_)
        self.receive_all(op.results, exit_.args)


@dataclass(frozen=True, kw_only=True)
class LowerLoopsToBranchesPass(CheckedPass):
    """
    Turns `scf.for`, `scf.while`, `scf.if` and `scf.execute_region` into `cf.br` and
    `cf.cond_br`. A loop's mark `independent_iterations` goes to its branch back.

        scf.if %flag { ... }

    becomes

          cf.cond_br %flag, ^then, ^after
        ^then:
          ...
          cf.br ^after
        ^after:
    """

    name = "lower-loops-to-branches"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, RebuildFunctions(lambda op: [_Branches(op).rebuilt()]))
