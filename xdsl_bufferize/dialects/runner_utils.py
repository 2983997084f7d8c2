"""Recognizes the declarations of the printing functions in MLIR's runner library."""

import re
from enum import Enum, auto

from xdsl.dialects.builtin import AnyFloat, i64
from xdsl.dialects.func import FuncOp

from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

PUNCTUATION = {
    "printOpen": "( ",
    "printClose": " )",
    "printComma": ", ",
    "printNewline": "\n",
}
_MEMREF = re.compile(r"printMemref(Shape|\dd)?(B?F\d+|[IC]\d+|Ind)")


class Printing(Enum):
    PUNCTUATION = auto()
    NUMBER = auto()
    UNSIGNED = auto()
    SHAPE = auto()
    MEMREF = auto()


def printing_of(function: FuncOp) -> Printing | None:
    name, signature = function.sym_name.data, function.function_type
    if function.body.blocks or signature.outputs.data:
        return None
    match signature.inputs.data:
        case () if name in PUNCTUATION:
            return Printing.PUNCTUATION
        case (type_,) if is_buffer(type_) or is_tensor(type_):
            if found := _MEMREF.fullmatch(name):
                return Printing.SHAPE if found[1] == "Shape" else Printing.MEMREF
        case (type_,) if type_ == i64 and name == "printU64":
            return Printing.UNSIGNED
        case (type_,) if type_ == i64 or isinstance(type_, AnyFloat):
            if name == f"print{str(type_).upper()}":
                return Printing.NUMBER
        case _:
            pass
    return None
