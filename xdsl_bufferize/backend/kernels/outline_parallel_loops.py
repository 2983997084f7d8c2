"""The pass that turns parallel loops into kernels, which threads can share."""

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

_MAX_CYCLES = 1 << 30
"""The estimate for one iteration is capped, so that the total cannot overflow."""


def _release_stack(op: Operation, rewriter: PatternRewriter) -> None:
    """
    Makes each iteration of a parallel loop give back the stack that it takes.

    Otherwise the number of threads would decide whether the stack overflows.
    """
    if isinstance(op, ForallOp | scf.ParallelOp):
        body = op.body.block
        if any(isinstance(inner, memref.AllocaOp) for inner in body.walk()):
            builder = KernelBuilder.before(terminator(body), rewriter)
            with builder.at(InsertPoint.at_start(body)):
                top = builder.call(runtime.SAVE_STACK).results
            builder.call(runtime.RESTORE_STACK, *top)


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
    """Moves a parallel loop's body into a kernel, if threads may share the loop."""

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
        builder = KernelBuilder.before(op, rewriter)
        if isinstance(op, ForallOp):
            bounds = op.lower_bounds, op.upper_bounds, op.steps
        else:
            bounds = op.lowerBound, op.upperBound, op.step
        starts, ends, steps = (list(map(known, each)) for each in bounds)
        positive = builder.all(builder.compare("sgt", step, 0) for step in steps)
        builder.require(positive, Failure.SIZE, "a loop's step is not positive")
        sizes = [
            builder.ceil_div(
                builder.maximum(builder.subtract(end, start), 0),
                builder.maximum(step, 1),
            )
            for start, end, step in zip(starts, ends, steps, strict=True)
        ]
        # The kernel takes the dynamic bounds as arguments, and has the static ones
        # built in.
        numbers = [n for n in (*starts, *steps, *sizes) if not isinstance(n, int)]

        def fill(builder: KernelBuilder, arguments: Sequence[SSAValue]) -> None:
            """Emits the kernel, which runs the iterations from `begin` to `end`."""
            begin, end, _, *rest = arguments
            inner = dict(zip([*numbers, *passed], rest, strict=True))
            for value in captured:
                if value not in inner and isinstance(value.owner, Operation):
                    inner[value] = builder.value(value.owner.clone())
            for each in body.walk():
                each.operands = [inner.get(value, value) for value in each.operands]

            def in_kernel(numbers: Sequence[Index]) -> list[Index]:
                return [n if isinstance(n, int) else inner[n] for n in numbers]

            with builder.loop(begin, end) as flat:
                trips = builder.unraveled(flat, in_kernel(sizes))
                distances = map(builder.multiply, trips, in_kernel(steps))
                builder.inline(
                    body, list(map(builder.add, in_kernel(starts), distances))
                )

        count = builder.product(sizes)
        cycles = builder.multiply(
            count, min(ceil(cycles_in_sequence(body.ops)) + 1, _MAX_CYCLES)
        )
        types = [INDEX] * 3 + [value.type for value in (*numbers, *passed)]
        name = self.kernels.get(op, op, types, fill)
        builder.invoke_on_range(name, count, cycles, [*numbers, *passed])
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
