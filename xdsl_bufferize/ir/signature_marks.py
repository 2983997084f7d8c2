"""The attributes that say what a function's arguments are for."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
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
from xdsl_bufferize.value_types.shaped import Static, is_buffer, is_tensor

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
SIZES = "bufferize.result_sizes"
"""The argument receives the sizes of the open result of this number."""
BOUND = "bufferize.bound"
"""This holds the most that each size of the argument, or an integer's value, may be."""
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
    return _unsigned(function.function_type.outputs, function.res_attrs or ())


def unsigned_arguments(function: FuncOp) -> list[int]:
    """Return the same for the arguments, of which some may stand for results."""
    return _unsigned(function.function_type.inputs, function.arg_attrs or ())


def _unsigned(types: Iterable[Attribute], rows: Iterable[DictionaryAttr]) -> list[int]:
    found: list[int] = []
    for index, (type_, attributes) in enumerate(zip(types, rows, strict=False)):
        now = scalar_of(type_)
        before = scalar_of(attributes.data.get(IREE_ENCODING, type_))
        if isa(now, IntegerType) and now.bitwidth > 1 and now != before:
            if before == IntegerType(now.bitwidth, Signedness.UNSIGNED):
                found.append(index)
    return found


def inherit_encoding(function: FuncOp, index: int, result: int) -> None:
    """Let the argument that takes a result's place keep the front end's type for it."""
    rows = list(function.res_attrs or ())
    if result < len(rows) and IREE_ENCODING in rows[result].data:
        _set_attribute(function, index, IREE_ENCODING, rows[result].data[IREE_ENCODING])


def argument_label(function: FuncOp, index: int) -> str:
    """Return the words by which a message names an argument."""
    name = function.args[index].name_hint
    hint = f" (%{name})" if name else ""
    return f"argument {index}{hint} of @{function.sym_name.data}"


def bounds_of(mark: Attribute) -> list[Static] | None:
    """Read the value of a `BOUND`, or return None if it is malformed."""
    if isa(mark, IntegerAttr):
        numbers = [mark.value.data]
    elif isa(mark, DenseArrayBase[IntegerType]):
        numbers = list(mark.get_values())
    elif isa(mark, ArrayAttr[IntegerAttr]):
        numbers = [each.value.data for each in mark]
    else:
        return None
    if any(number < -1 for number in numbers):
        return None
    return [None if number == -1 else number for number in numbers]


def set_bounds(function: FuncOp, index: int, bounds: Sequence[Static]) -> None:
    numbers = [-1 if bound is None else bound for bound in bounds]
    _set_attribute(function, index, BOUND, DenseArrayBase.from_list(i64, numbers))


def set_mark(function: FuncOp, index: int, mark: str, number: int) -> None:
    _set_attribute(function, index, mark, IntegerAttr(number, i64))


def _set_attribute(function: FuncOp, index: int, name: str, value: Attribute) -> None:
    rows = [dict[str, Attribute](each.data) for each in function.arg_attrs or ()]
    rows += ({} for _ in function.function_type.inputs.data[len(rows) :])
    rows[index][name] = value
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, rows))


def supplied(function: FuncOp) -> list[int]:
    """
    Return the indices of the last arguments, which `static-memory` added and which our
    tools can supply by themselves.
    """
    added = (
        marked(function, RESULT) | marked(function, SIZES) | marked(function, SCRATCH)
    )
    found: list[int] = []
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


def sizes_in_arguments(function: FuncOp) -> dict[int, int]:
    """Map each open result that is in a flat buffer to the argument with its sizes."""
    return {index: at for at, index in marked(function, SIZES).items()}
