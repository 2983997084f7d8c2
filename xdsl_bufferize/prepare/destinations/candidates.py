"""An op's request for a destination, and the answers to it."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.decide.buffers import Storage
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.value_types.slices import Slice


class Request(NamedTuple):
    """An operand whose contents do not matter."""

    use: Operand
    result: SSAValue
    elementwise: Sequence[int] = ()
    overwrites: bool = False
    """If not, the op is taken to read the tensor that stands in."""


class Choice(NamedTuple):
    """A destination: `part` of `base`, or a new tensor if there is no base."""

    base: SSAValue | None
    part: Slice | None = None
    hoisted: Sequence[Operation] = ()
    """Ops that have to move above the op for that, in order."""


class PlacedEmpty(NamedTuple):
    """A `tensor.empty` that is placed early, by an op that fills a part of it."""

    empty: SSAValue
    storage: Storage
    stand_in: SSAValue


class Candidate(NamedTuple):
    storage: Storage
    choice: Choice
    placed: PlacedEmpty | None = None
