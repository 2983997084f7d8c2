"""The attributes that say what a function's arguments are for."""

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

DONATED_TO = "tf.aliasing_output"
"""JAX sets this to ask that the result of this number be put in the argument."""
IREE_DONATED_TO = "iree.abi.output"
"""IREE's input pipeline renames `tf.aliasing_output` to this."""
IREE_ENCODING = "iree.abi.encoding"
"""This holds the type of an argument or a result before IREE made it signless."""
HOLDS = "bufferize.holds_result"
"""The argument is returned as the result of this number, which nobody frees."""
RESULT = "bufferize.result"
"""The argument stands for the result of this number."""
SCRATCH = "bufferize.scratch"
"""The argument is scratch memory, which needs this alignment."""


def marked(function: FuncOp, mark: str) -> dict[int, int]:
    """Map the index of each argument that has this mark to the mark's number."""
    values = (each.data.get(mark) for each in function.arg_attrs or ())
    return {i: v.value.data for i, v in enumerate(values) if isa(v, IntegerAttr)}


def donated_to(function: FuncOp) -> dict[int, int]:
    """Map the index of each donated argument to the result that should be put in it."""
    return marked(function, IREE_DONATED_TO) | marked(function, DONATED_TO)


def unsigned_results(function: FuncOp) -> list[int]:
    """
    Return the indices of the signless results that were unsigned in the front end.
    """
    found: list[int] = []
    results = zip(
        function.function_type.outputs, function.res_attrs or (), strict=False
    )
    for index, (type_, attributes) in enumerate(results):
        now, before = (
            scalar_of(type_),
            scalar_of(attributes.data.get(IREE_ENCODING, type_)),
        )
        if isa(now, IntegerType) and now.bitwidth > 1 and now != before:
            if before == IntegerType(now.bitwidth, Signedness.UNSIGNED):
                found.append(index)
    return found


def set_mark(function: FuncOp, index: int, mark: str, number: int) -> None:
    rows = [dict[str, Attribute](each.data) for each in function.arg_attrs or ()]
    rows += ({} for _ in function.function_type.inputs.data[len(rows) :])
    rows[index][mark] = IntegerAttr(number, i64)
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, rows))


def supplied(function: FuncOp) -> list[int]:
    """
    Return the indices of the last arguments, which `static-memory` added and which our
    tools can supply by themselves.
    """
    added, found = marked(function, RESULT) | marked(function, SCRATCH), list[int]()
    while (index := len(function.function_type.inputs) - len(found) - 1) in added:
        found.insert(0, index)
    return found


def results_in_arguments(function: FuncOp) -> list[tuple[int, int]]:
    """
    Return each result that `static-memory` has removed, in order, with the argument
    that now holds it.
    """
    homes = marked(function, RESULT)
    if not any(is_buffer(t) or is_tensor(t) for t in function.function_type.outputs):
        homes |= marked(function, HOLDS)
    return sorted((index, at) for at, index in homes.items())
