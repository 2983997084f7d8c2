"""
Splitting a loop's body, so that work which cannot vectorize holds no other work back.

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
SHORTEST_CHUNK = 8
_LAST = sys.maxsize


class Stages(NamedTuple):
    ops: Sequence[Sequence[Operation]]
    """The ops of each stage. Constants and `linalg.index` are in all of them."""
    passed: Sequence[SSAValue]
    """The values that a later stage uses. Each of them has a buffer."""
    chunk: int


def _used_by(op: Operation) -> list[SSAValue]:
    return [value for inner in op.walk() for value in inner.operands]


def _vectorizes(op: Operation, has_borders: bool) -> bool:
    if op.regions and not has_borders:
        return False
    if op.regions:
        # Between two borders the branch is known, and so is the check of its index.
        leaves = (each for each in op.walk() if not each.regions)
        return total_cost(x for x in leaves if type(x) is not cf.AssertOp).vectorizes
    return cost_of(op).vectorizes


def _by_level(
    ops: Sequence[Operation], sums: Sequence[SSAValue], has_borders: bool
) -> dict[int, list[Operation]]:
    """
    Puts each op on the lowest level that its operands allow. The even levels vectorize
    and the odd ones do not. What depends on a running sum is on the level `_LAST`.
    """
    level_of = dict.fromkeys(sums, _LAST)
    levels = defaultdict[int, list[Operation]](list)
    last_check = 0
    for op in ops:
        level = max((level_of.get(value, 0) for value in _used_by(op)), default=0)
        is_check = any(isinstance(x, cf.AssertOp | func.CallOp) for x in op.walk())
        if is_check or op.regions or may_trap(op):
            level = max(level, last_check)
        if level != _LAST and (level % 2 == 0) != _vectorizes(op, has_borders):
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
    The stages of a body, or None if it is best as one. `sums` are the arguments that
    the loop carries, and `is_ordered` says that they cannot vectorize. `rows` copies of
    the loop run side by side.
    """
    *ops, _ = body.ops
    everywhere = [op for op in ops if isinstance(op, arith.ConstantOp | IndexOp)]
    levels = _by_level([op for op in ops if op not in everywhere], sums, has_borders)
    stages: list[list[Operation]] = []
    on_vectors: list[bool] = []
    # An ordered sum is so quick that a few simple ops already slow it down.
    least_cycles = COSTLY_CYCLES / 2 if is_ordered else COSTLY_CYCLES
    for level, own in sorted(levels.items()):
        cost = total_cost(own)
        is_vector = level % 2 == 0 and cost.scalar_cycles >= least_cycles
        is_free_sum = level == _LAST and cost.vectorizes and not is_ordered
        if stages and (is_free_sum or is_vector == on_vectors[-1]):
            stages[-1] += own
        else:
            stages.append(own)
            on_vectors.append(is_vector)
    if len(stages) < 2:
        return None
    stage_of: dict[SSAValue, int] = {
        v: n for n, own in enumerate(stages) for op in own for v in op.results
    }
    users = [*stages[:-1], [*stages[-1], terminator(body)]]
    passed = dict.fromkeys(
        value
        for n, own in enumerate(users)
        for op in own
        for value in _used_by(op)
        if stage_of.get(value, n) < n
    )
    if not all(is_number(value.type) or is_complex(value.type) for value in passed):
        return None
    per_iteration = rows * sum(element_bytes(value.type) or 8 for value in passed)
    chunk = _LONGEST_CHUNK
    while chunk * per_iteration > _STACK_BYTES:
        chunk //= 2
    if chunk < SHORTEST_CHUNK:
        return None
    return Stages([[*everywhere, *own] for own in stages], list(passed), chunk)
