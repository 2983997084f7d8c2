"""
Estimates how long an op takes, and whether the back end can vectorize it.

The unit is a cycle of a desktop core. An addition costs half of one, `math.exp` costs
12, and a loop of either runs `VECTOR_SPEEDUP` times faster than that. `math.sin` calls
the C library, so a loop of it takes its full 20 cycles for each element.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Block, Operation, OpResult

from xdsl_bufferize.analysis.size_guesses import SIZE_FOR_TIME, guessed_iterations
from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.ir.queries import constant_of, trip_count

VECTOR_SPEEDUP = 8
SIMPLE_OP_CYCLES = 0.5
"""An addition, a comparison, a conversion, a load and their like take this long."""
COSTLY_CYCLES = 4
"""From this much work on, it matters more than memory whether a loop vectorizes."""
MAX_STRETCHES = 10
"""
The back end cuts a loop into at most this many stretches, to be rid of the tests by
which a fused pad or concatenation finds the part that an index is in.
"""


class Cost(NamedTuple):
    scalar_cycles: float
    """The time that it takes on scalars."""
    vectorizes: bool = True

    @property
    def cycles(self) -> float:
        """The time that it takes in a long loop, on vectors if it can."""
        if self.vectorizes:
            return self.scalar_cycles / VECTOR_SPEEDUP
        return self.scalar_cycles


_FREE, _SIMPLE = Cost(0), Cost(SIMPLE_OP_CYCLES)
_LIBRARY_CALL, _INTEGER_DIVISION = Cost(20, False), Cost(6, False)
_UNKNOWN_WORK = Cost(4096, False)
_INTEGER_DIVISIONS = (
    *(arith.CeilDivSIOp, arith.CeilDivUIOp, arith.DivSIOp, arith.DivUIOp),
    *(arith.FloorDivSIOp, arith.RemSIOp, arith.RemUIOp),
)
_SIMPLE_MATH = (
    *("absf", "absi", "ceil", "copysign", "floor", "fma", "isfinite", "isinf"),
    *("isnan", "roundeven", "trunc"),
)
_BY_NAME = {
    **{f"math.{name}": _SIMPLE for name in _SIMPLE_MATH},
    # The back end computes these four with inline polynomials.
    **{f"math.{name}": Cost(12) for name in ("erf", "exp", "log", "tanh")},
    **{f"math.{name}": Cost(4) for name in ("ctlz", "ctpop", "cttz", "round", "sqrt")},
    "math.rsqrt": Cost(8),
    "arith.constant": _FREE,
    "arith.divf": Cost(4),
    "arith.remf": _LIBRARY_CALL,
    "cf.assert": Cost(SIMPLE_OP_CYCLES, False),
    **{f"complex.{name}": _SIMPLE for name in ("conj", "create", "im", "neg", "re")},
    **{f"complex.{name}": Cost(2) for name in ("add", "constant", "mul", "sub")},
}
_REORDERABLE = (
    *(arith.AddiOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
    *(arith.MinimumfOp, arith.MaximumfOp, arith.MinnumfOp, arith.MaxnumfOp),
)


def total_cost(ops: Iterable[Operation]) -> Cost:
    """The cost of one run of these ops. It vectorizes only if all of them do."""
    costs = list(map(cost_of, ops))
    cycles = sum(cost.scalar_cycles for cost in costs)
    return Cost(cycles, all(cost.vectorizes for cost in costs))


def cost_of(op: Operation) -> Cost:
    """The cost of one run of an op, with all the iterations of its regions."""
    if (known := _BY_NAME.get(op.name)) is not None:
        return known
    if op.regions:
        return _cost_with_regions(op)
    if isinstance(op, _INTEGER_DIVISIONS):
        # A division by a constant becomes a multiplication and some shifts.
        return Cost(2) if constant_of(op.rhs) else _INTEGER_DIVISION
    if op.dialect_name() in ("math", "complex"):
        return _LIBRARY_CALL
    if isinstance(op, func.CallOp | memref.CopyOp):
        return _UNKNOWN_WORK
    return _FREE if op.name.endswith(".yield") else _SIMPLE


def _cost_with_regions(op: Operation) -> Cost:
    if (view := structured(op)) is not None:
        body = iteration_cost(view)
        iterations = guessed_iterations(view.loop_sizes() or [None])
        return Cost(body.scalar_cycles * iterations, body.vectorizes)
    inner = [each for r in op.regions for block in r.blocks for each in block.ops]
    if not op.name.endswith((".for", ".while", ".forall", ".parallel")):
        body = total_cost(inner)
        return Cost(body.scalar_cycles + SIMPLE_OP_CYCLES, body.vectorizes)
    trips = trip_count(op) if isinstance(op, scf.ForOp) else None
    if trips is None:
        trips = SIZE_FOR_TIME
    return Cost(trips * (1 + cycles_in_sequence(inner)), False)


def cycles_in_sequence(ops: Iterable[Operation]) -> float:
    """The time of ops that run in turn. Only the linalg ops among them use vectors."""
    cycles = 0.0
    for op in ops:
        cost = cost_of(op)
        is_loop_nest = bool(op.regions) and structured(op) is not None
        cycles += cost.cycles if is_loop_nest else cost.scalar_cycles
    return cycles


def iteration_cost(view: Structured) -> Cost:
    """The cost of one iteration of a structured op, with its loads and stores."""
    body = total_cost(view.body.ops)
    accesses = SIMPLE_OP_CYCLES * len(view.indexing_maps)
    # A sum that must keep its order vectorizes only along one of the other loops.
    is_one_sum = IteratorType.PARALLEL not in view.iterator_types
    is_ordered = is_one_sum and not may_reorder(view.body)
    return Cost(body.scalar_cycles + accesses, body.vectorizes and not is_ordered)


def may_reorder(body: Block) -> bool:
    """Whether a reduction with this body may combine its terms in any order."""
    return all(
        op is not None and (isinstance(op, _REORDERABLE) or has_flag(op, "reassoc"))
        for op in accumulators(body)
    )


def accumulators(block: Block) -> Iterator[Operation | None]:
    """
    Yields the accumulating op for each value that a loop's or linalg op's body yields.

    That is the op which combines the old value with something else, as in `%new =
    arith.addf %old, %x`. It is None if anything else sees `%old` or `%new`.
    """
    end = block.last_op
    assert end is not None
    carried = block.args[len(block.args) - len(end.operands) :]
    if len(carried) != len(end.operands) or isinstance(end, scf.ReduceOp):
        return
    for old, new in zip(carried, end.operands, strict=True):
        alone = old.has_one_use() and new.has_one_use()
        combines = isinstance(new, OpResult) and old in new.op.operands
        yield new.op if alone and combines and isinstance(new, OpResult) else None


def has_flag(op: Operation, flag: str) -> bool:
    """Whether the op has the fast-math flag of this name."""
    flags = op.properties.get("fastmath")
    return isinstance(flags, arith.FastMathFlagsAttr) and any(
        each.value == flag for each in flags.data
    )
