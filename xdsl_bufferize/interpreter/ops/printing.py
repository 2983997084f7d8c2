"""`vector.print`, and the printing functions of MLIR's runner library."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, ShapedType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from xdsl_bufferize.dialects.runner_utils import PUNCTUATION, Printing, printing_of

from ..attributes import attribute
from ..machine import Event, Machine, semantics
from ..memory import Buffer, contents
from ..values import Value, element_type, is_container, is_float, observe, width_of
from .numerics import unsigned

_MARKS = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _number(x: Any) -> str:
    if x.dtype.kind == "c":
        return f"({_number(x.real)},{_number(x.imag)})"
    return f"{float(x):g}" if is_float(x.dtype) else str(int(x))


def _lanes(data: Any) -> str:
    return f"( {', '.join(map(_lanes, data))} )" if np.ndim(data) else _number(data)


def _numbers(op: Operation, value: Value, index_is_unsigned: bool) -> Any:
    data, element = observe(value), element_type(op.operands[0].type)
    if str(element).startswith("ui") or (index_is_unsigned and element == IndexType()):
        return unsigned(data, width_of(element))
    return data


@semantics("vector.print")
def print_(machine: Machine, op: Operation, operands: list[Value]):
    literal, punctuation = attribute(op, "stringLiteral"), attribute(op, "punctuation")
    end = _MARKS.get(str(punctuation.data), "") if punctuation else "\n"
    text = ""
    if operands:
        data = _numbers(op, operands[0], index_is_unsigned=True)
        text = _lanes(
            np.atleast_1d(data) if is_container(op.operands[0].type) else data
        )
    elif literal is not None:
        text, end = literal.data, ""
    machine.events.append(
        Event(op, "print" if operands else repr(text + end), operands)
    )
    machine.write(text + end)
    return ()


def _rows(data: Any, depth: int = 1) -> str:
    if not data.size:
        return "[" * data.ndim + "]" * data.ndim
    if data.ndim == 1:
        return f"[{(', ' + ' ' * depth).join(map(_number, data))}]"
    return (
        "[" + (", \n" + " " * depth).join(_rows(row, depth + 1) for row in data) + "]"
    )


def _header(machine: Machine, op: Operation, value: Value) -> str:
    shape = list(value.shape)
    address, offset = 0, 0
    strides = [int(np.prod(shape[dim + 1 :])) for dim in range(len(shape))]
    if isinstance(value, Buffer):
        address, offset = machine.heap.address_of(value), value.offset
        strides = list(value.strides)
    kind = (
        "Memref" if isinstance(op.operands[0].type, ShapedType) else "Unranked Memref"
    )
    return (
        f"{kind} base@ = {address:#x} rank = {len(shape)} offset = {offset} "
        f"sizes = {shape} strides = {strides}"
    )


def call_runner_utils(
    machine: Machine, op: Operation, function: FuncOp, operands: Sequence[Value]
) -> bool:
    """
    Run a function of MLIR's runner library. Return False if `function` is not one.
    """
    if (kind := printing_of(function)) is None:
        return False
    name, seen = function.sym_name.data, list[Value]()
    if kind is Printing.PUNCTUATION:
        text = PUNCTUATION[name]
    elif kind is Printing.SHAPE:
        text = f"{_header(machine, op, operands[0])}\n"
    else:
        seen.append(contents(operands[0]))
        data = _numbers(op, seen[0], index_is_unsigned=False)
        if kind is Printing.MEMREF:
            header = _header(machine, op, operands[0])
            text = f"{header} data = \n{_rows(np.atleast_1d(data))}\n"
        else:
            text = _number(unsigned(data) if kind is Printing.UNSIGNED else data)
    machine.events.append(Event(op, f"@{name}", seen))
    machine.write(text)
    return True
