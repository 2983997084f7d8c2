"""
Finds a *home* for each value that xDSL's register allocator cannot handle.

That allocator takes straight-line code and cannot spill. So it gets only the values
that cross no label or call, and only as many as fit the temporary registers. The home
of any other value is a register that calls preserve, or a slot on the stack.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import pairwise

from xdsl.dialects import riscv_cf, riscv_func
from xdsl.dialects.riscv import Registers, RISCVRegisterType
from xdsl.ir import Block, SSAValue

from xdsl_bufferize.backend.riscv.instructions import FLOAT, INT

Assignment = RISCVRegisterType | int
"""A register that calls preserve, or the number of a slot in the frame."""

# Each class has a register type, a number of temporaries to hand out, and the registers
# that calls preserve. A few temporaries stay free, to load one instruction's operands
# from their slots.
_CLASSES = (
    (INT, len(Registers.T) - 2, Registers.S[1:]),
    (FLOAT, len(Registers.FT) - 3, Registers.FS),
)
_LARGEST_GROUP = 32
"""At most this many values share a home, which bounds the time to group them."""


@dataclass(eq=False)
class Lifetime:
    """The positions of a value's definition and its last use, in the laid-out code."""

    value: SSAValue
    start: int
    end: int
    is_local: bool = True
    """Whether no label and no call lies between the definition and the last use."""


def _lifetimes(order: Sequence[Block]) -> list[Lifetime]:
    """Number the ops of these blocks, and return each virtual register's lifetime."""
    lifetimes: dict[SSAValue, Lifetime] = {}
    starts: dict[Block, int] = {}
    last_jump_back: dict[int, int] = {}
    position = barrier = 0
    for block in order:
        starts[block] = barrier = position = position + 1
        for argument in block.args:
            if argument.first_use is not None:
                lifetimes[argument] = Lifetime(argument, position, position, False)
        for op in block.ops:
            position += 1
            for operand in op.operands:
                if lifetime := lifetimes.get(operand):
                    lifetime.end = position
                    if lifetime.start <= barrier:
                        lifetime.is_local = False
            for result in op.results:
                if result.type in (INT, FLOAT):
                    lifetimes[result] = Lifetime(result, position, position)
            if isinstance(op, riscv_func.CallOp):
                barrier = position
            for target in op.successors:
                if target in starts:
                    last_jump_back[starts[target]] = position
    _extend_over_loops(lifetimes.values(), last_jump_back)
    return list(lifetimes.values())


def _extend_over_loops(lifetimes: Iterable[Lifetime], ends: dict[int, int]) -> None:
    """
    Keep each value that is live at a loop's head live until the loop's end.

    `ends` maps the position of each head to that of the last jump back to it. With a
    loop from 10 to 30, the lifetime from 5 to 12 is extended to 30.
    """
    heads = sorted(ends)
    # This is a sparse table, which gives the latest end of any range of loops in two
    # look-ups. Row k holds the latest end of each 2**k neighbouring loops.
    latest = [[ends[head] for head in heads]]
    while (step := 1 << len(latest) - 1) < len(latest[-1]):
        latest.append(list(map(max, latest[-1], latest[-1][step:])))
    for lifetime in lifetimes:
        first = bisect_right(heads, lifetime.start)
        while first < (stop := bisect_left(heads, lifetime.end + 1)):
            level = (stop - first).bit_length() - 1
            row = latest[level]
            lifetime.end = max(lifetime.end, row[first], row[stop - (1 << level)])
            first = stop


def _passed_values(order: Sequence[Block]) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Yield each value that a branch passes, with the block argument that takes it."""
    for block in order:
        match op := block.last_op:
            case riscv_cf.JOp():
                yield from zip(op.block_arguments, op.successor.args, strict=True)
            case riscv_cf.BnezOp() | riscv_cf.BltOp():
                yield from zip(op.then_arguments, op.then_block.args, strict=True)
            case _:
                pass


def _coalesce(
    order: Sequence[Block], lifetimes: Sequence[Lifetime]
) -> dict[Lifetime, list[Lifetime]]:
    """
    Group the values that should share a home, so that passing them takes no move.

        ^loop(%p):  %x = lb %p;  %next = addi %p, 1;  blt ..., ^loop(%next)

    `%p` is dead once `%next` is made, so the `addi` can work in place. Each key of the
    result spans the lifetimes of one group, and the keys are sorted by their starts.
    """
    groups = {each.value: [each] for each in lifetimes}
    for value, argument in _passed_values(order):
        a, b = groups.get(value), groups.get(argument)
        if a is None or b is None or a is b or len(a) + len(b) > _LARGEST_GROUP:
            continue
        both = sorted(a + b, key=lambda each: each.start)
        if all(first.end <= second.start for first, second in pairwise(both)):
            groups.update((each.value, both) for each in both)
    spans: dict[Lifetime, list[Lifetime]] = {}
    for each in lifetimes:
        if (group := groups[each.value])[0] is each:
            is_local = each.is_local and len(group) == 1
            spans[Lifetime(each.value, each.start, group[-1].end, is_local)] = group
    return spans


def _linear_scan(lifetimes: Iterable[Lifetime], registers: int) -> dict[Lifetime, int]:
    """
    Give register numbers to lifetimes, which come in the order of their starts.

    If all registers are taken, the lifetime that ends last goes without one, and is
    left out of the result.
    """
    numbers: dict[Lifetime, int] = {}
    holders: list[Lifetime | None] = [None] * registers
    for new in lifetimes:
        ends = [-1 if holder is None else holder.end for holder in holders]
        number = next((n for n, end in enumerate(ends) if end <= new.start), None)
        if number is None:
            if max(ends) <= new.end:
                continue
            number = ends.index(max(ends))
            evicted = holders[number]
            assert evicted is not None
            del numbers[evicted]
        holders[number], numbers[new] = new, number
    return numbers


def find_homes(order: Sequence[Block]) -> dict[SSAValue, Assignment]:
    """
    Return a home for each value, except local ones that fit the temporaries.

    Each block of `order` comes after those that dominate it. A block's arguments are
    written on the way into it, so their lifetimes start there.
    """
    homes: dict[SSAValue, Assignment] = {}
    lifetimes = _coalesce(order, _lifetimes(order))
    placed: set[Lifetime] = set()
    for class_, temporaries, preserved in _CLASSES:
        own = [each for each in lifetimes if each.value.type == class_]
        placed.update(_linear_scan((e for e in own if e.is_local), temporaries))
        kept = _linear_scan([e for e in own if e not in placed], len(preserved))
        homes.update((each.value, preserved[number]) for each, number in kept.items())
        placed.update(kept)
    # The rest go to the stack. This heap has each slot, by when it becomes free.
    slots: list[tuple[int, int]] = []
    for each in lifetimes:
        if each not in placed:
            reusable = slots and slots[0][0] <= each.start
            homes[each.value] = slot = heappop(slots)[1] if reusable else len(slots)
            heappush(slots, (each.end, slot))
    return {
        member.value: homes[span.value]
        for span, group in lifetimes.items()
        if span.value in homes
        for member in group
    }
