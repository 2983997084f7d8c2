"""Assertions that say which kind of failure they stand for."""

from enum import IntEnum

from xdsl.dialects import cf
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation

from xdsl_bufferize.ir.build.folding_builder import Flag, FoldingBuilder

FAILURE = "failure"
"""This attribute of a `cf.assert` holds its `Failure`."""


class Failure(IntEnum):
    """Why a run stopped. It decides which exception `jit` raises."""

    ASSERTION = 1
    SIZE = 2
    BOUNDS = 3
    DIVISION = 4
    MEMORY = 5
    STACK = 6
    LIMIT = 7
    """An argument is past its bound."""


def failure_of(op: Operation) -> int:
    kind = op.attributes.get(FAILURE)
    return kind.value.data if isinstance(kind, IntegerAttr) else Failure.ASSERTION


def is_size_check(op: Operation) -> bool:
    """
    Return whether the op is an assertion that the operands of some op have matching
    sizes.
    """
    return type(op) is cf.AssertOp and failure_of(op) == Failure.SIZE


def require(
    builder: FoldingBuilder, flag: Flag, failure: Failure, message: str
) -> None:
    """Insert an assertion that stops the program unless the flag holds."""
    if flag is not True:
        check = builder.insert(cf.AssertOp(builder.flag(flag), message))
        check.attributes[FAILURE] = IntegerAttr(failure.value, i32)
