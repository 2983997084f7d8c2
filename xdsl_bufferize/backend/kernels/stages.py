"""
Splits a loop's body, so that work which cannot vectorize holds no other work back.

A sum of floats keeps its order, so one loop over `sum += exp(x[i])` would compute `exp`
on scalars too. It runs in two stages instead, a chunk of iterations at a time:

    for i in chunk:  buffer[i] = exp(x[i])      # This loop vectorizes.
    for i in chunk:  sum += buffer[i]

The same goes for a call of the C library, or a check, among other arithmetic.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, cf, func
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Block, Operation, SSAValue

from xdsl_bufferize.analysis.costs import COSTLY_CYCLES, cost_of, total_cost
from xdsl_bufferize.analysis.memory_effects import may_trap
from xdsl_bufferize.ir.queries import terminator
from xdsl_bufferize.value_types.element_sizes import element_bytes
from xdsl_bufferize.value_types.shaped import is_complex, is_number

_STACK_BYTES = 1024
"""All buffers of a kernel together take at most this much of the stack."""
_LONGEST_CHUNK = 128
"""A chunk has at most this many iterations."""
SHORTEST_CHUNK = 8
"""Stages do not pay if a chunk has fewer iterations than this."""
_SUM_LEVEL = sys.maxsize
"""The ops that depend on a running sum are on this level, after all others."""


class Stages(NamedTuple):
    """A loop's body, split into parts that each run as a loop over a chunk."""

    ops: Sequence[Sequence[Operation]]
    """The ops of each stage. Constants and `linalg.index` are in all of them."""
    passed: Sequence[SSAValue]
    """The values that a later stage uses. Each of them has a buffer."""
    chunk: int
    """The number of iterations that each stage runs before the next stage starts."""


def _used_by(op: Operation) -> list[SSAValue]:
    """Returns the operands of the op and of all ops inside it."""
    return [value for inner in op.walk() for value in inner.operands]


def _vectorizes(op: Operation, has_borders: bool) -> bool:
    """
    Whether LLVM can vectorize a loop that holds this op.

    `has_borders` says that the loop is split at the borders of a pad (see
    `borders.py`).
    """
    if op.regions and not has_borders:
        return False
    if op.regions:
        # Between two borders the branch is known, and so is the check of its index.
        leaves = (each for each in op.walk() if not each.regions)
        return total_cost(x for x in leaves if type(x) is not cf.AssertOp).vectorizes
    return cost_of(op).vectorizes


def _ops_by_level(
    ops: Sequence[Operation], sums: Sequence[SSAValue], has_borders: bool
) -> dict[int, list[Operation]]:
    """
    Puts each op on the lowest level that its operands allow.

    Even levels hold ops that vectorize, and odd levels hold those that do not. If `sin`
    is a call of the C library, `sum += sin(x * 2) + 1` has `*` on level 0, `sin` on
    level 1, `+ 1` on level 2 and `+=` on `_SUM_LEVEL`.
    """
    level_of = dict.fromkeys(sums, _SUM_LEVEL)
    levels = defaultdict[int, list[Operation]](list)
    last_check = 0
    for op in ops:
        level = max((level_of.get(value, 0) for value in _used_by(op)), default=0)
        is_check = any(isinstance(x, cf.AssertOp | func.CallOp) for x in op.walk())
        if is_check or op.regions or may_trap(op):
            # An op that may fail must not run ahead of a check that guards it.
            level = max(level, last_check)
        level_vectorizes = level % 2 == 0
        if level != _SUM_LEVEL and level_vectorizes != _vectorizes(op, has_borders):
            level += 1
        if is_check:
            last_check = level
        level_of.update(dict.fromkeys(op.results, level))
        levels[level].append(op)
    return levels


def stages_of(
    body: Block,
    sums: Sequence[SSAValue],
    is_ordered: bool,
    rows: int,
    has_borders: bool,
) -> Stages | None:
    """
    Splits a body into stages, or returns None if it runs best in one piece.

    `sums` are the arguments that the loop carries, and `is_ordered` says that they must
    be added in order, and so cannot vectorize. `rows` copies of the loop run side by
    side, and each needs its own buffers.
    """
    *ops, _ = body.ops
    everywhere = [op for op in ops if isinstance(op, arith.ConstantOp | IndexOp)]
    levels = _ops_by_level(
        [op for op in ops if op not in everywhere], sums, has_borders
    )
    # Neighbouring levels share a stage unless just one of them gains from vectors.
    stages: list[list[Operation]] = []
    on_vectors: list[bool] = []
    # An ordered sum is so quick that a few simple ops already slow it down.
    min_cycles = COSTLY_CYCLES / 2 if is_ordered else COSTLY_CYCLES
    for level, stage_ops in sorted(levels.items()):
        cost = total_cost(stage_ops)
        is_vector = level % 2 == 0 and cost.scalar_cycles >= min_cycles
        is_vector_sum = level == _SUM_LEVEL and cost.vectorizes and not is_ordered
        if stages and (is_vector_sum or is_vector == on_vectors[-1]):
            stages[-1] += stage_ops
        else:
            stages.append(stage_ops)
            on_vectors.append(is_vector)
    if len(stages) < 2:
        return None
    stage_of: dict[SSAValue, int] = {
        result: stage
        for stage, stage_ops in enumerate(stages)
        for op in stage_ops
        for result in op.results
    }
    users = [*stages[:-1], [*stages[-1], terminator(body)]]
    passed = dict.fromkeys(
        value
        for stage, stage_ops in enumerate(users)
        for op in stage_ops
        for value in _used_by(op)
        if stage_of.get(value, stage) < stage
    )
    if not all(is_number(value.type) or is_complex(value.type) for value in passed):
        return None
    bytes_per_iteration = rows * sum(element_bytes(value.type) or 8 for value in passed)
    chunk = _LONGEST_CHUNK
    while chunk * bytes_per_iteration > _STACK_BYTES:
        chunk //= 2
    if chunk < SHORTEST_CHUNK:
        return None
    return Stages(
        [[*everywhere, *stage_ops] for stage_ops in stages], list(passed), chunk
    )
