from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.costs import cycles_in_sequence
from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.loop_bodies import Reach, captured_by, is_constant
from xdsl_bufferize.backend.core.scalar_builder import known
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.vectors.lanes import is_vector
from xdsl_bufferize.dialects.scf import ForallOp
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.ir.workspace import may_take_workspace
from xdsl_bufferize.value_types.slices import Index

_MOST_CYCLES = 1 << 30


def _release_stack(op: Operation, rewriter: PatternRewriter) -> None:
    """After each iteration, or how many fit would depend on the number of threads."""
    if isinstance(op, ForallOp | scf.ParallelOp):
        body = op.body.block
        if any(isinstance(inner, memref.AllocaOp) for inner in body.walk()):
            code = KernelBuilder.before(terminator(body), rewriter)
            with code.at(InsertPoint.at_start(body)):
                top = code.call(runtime.SAVE_STACK).results
            code.call(runtime.RESTORE_STACK, *top)


def _allocates(op: Operation, seen: set[Operation]) -> bool:
    """Whether the op, or a function that it calls, takes memory from the heap."""
    seen.add(op)
    for inner in op.walk():
        if inner.name in ("memref.alloc", "memref.realloc", "bufferization.clone"):
            return True
        callee = callee_of(inner) if isinstance(inner, func.CallOp) else None
        if callee is not None and callee not in seen and _allocates(callee, seen):
            return True
    return False


@dataclass
class OutlineParallelLoop(RewritePattern):
    kernels: Kernels
    reach: Reach

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ForallOp | scf.ParallelOp, rewriter: PatternRewriter, /
    ):
        body = op.body.block
        captured = captured_by(body)
        passed = [value for value in captured if not is_constant(value)]
        if (
            op.results
            or any(is_vector(value.type) for value in passed)
            or not self.reach.may_share(body, writes=True)
            # A memory plan counts what one iteration allocates, and not each thread's.
            or (not may_take_workspace(op) and _allocates(op, set()))
        ):
            _release_stack(op, rewriter)
            return
        for each in list(op.walk()):
            _release_stack(each, rewriter)
        code = KernelBuilder.before(op, rewriter)
        if isinstance(op, ForallOp):
            bounds = op.lower_bounds, op.upper_bounds, op.steps
        else:
            bounds = op.lowerBound, op.upperBound, op.step
        starts, ends, steps = (list(map(known, each)) for each in bounds)
        positive = code.all(code.compare("sgt", step, 0) for step in steps)
        code.require(positive, Failure.SIZE, "a loop's step is not positive")
        sizes = [
            code.pieces(code.most(code.sub(end, start), 0), code.most(step, 1))
            for start, end, step in zip(starts, ends, steps, strict=True)
        ]
        numbers = [n for n in (*starts, *steps, *sizes) if not isinstance(n, int)]

        def fill(code: KernelBuilder, arguments: Sequence[SSAValue]) -> None:
            begin, end, _, *rest = arguments
            inner = dict(zip([*numbers, *passed], rest, strict=True))
            for value in captured:
                if value not in inner and isinstance(value.owner, Operation):
                    inner[value] = code.value(value.owner.clone())
            for each in body.walk():
                each.operands = [inner.get(value, value) for value in each.operands]

            def own(numbers: Sequence[Index]) -> list[Index]:
                return [n if isinstance(n, int) else inner[n] for n in numbers]

            with code.loop(begin, end) as flat:
                trips = code.unraveled(flat, own(sizes))
                moves = map(code.multiply, trips, own(steps))
                code.inline(body, list(map(code.add, own(starts), moves)))

        count = code.product(sizes)
        cycles = code.multiply(
            count, min(ceil(cycles_in_sequence(body.ops)) + 1, _MOST_CYCLES)
        )
        types = [INDEX] * 3 + [value.type for value in (*numbers, *passed)]
        name = self.kernels.get(op, op, types, fill)
        code.invoke_on_range(name, count, cycles, [*numbers, *passed])
        rewriter.erase(op)


@dataclass(frozen=True, kw_only=True)
class OutlineParallelLoopsPass(CheckedPass):
    """
    Turns an `scf.forall` or `scf.parallel` into a function of a range of its
    iterations, which threads can share. A loop that reduces, prints, calls C or has
    atomics stays, and runs in order. So does one that allocates, in a module marked
    `bufferize.no_workspace`.

        scf.forall (%i) in (%n) { ... }

    becomes

        func.call @__kernel(%c0, %n, %cycles, ...) {parallel}
    """

    name = "outline-parallel-loops"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        with Kernels(module).added() as kernels:
            rewrite_once(module, OutlineParallelLoop(kernels, Reach()))
