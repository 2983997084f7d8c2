"""
Gives public functions a C interface on plain pointers, and writes its header.

With the name `model`, the function

    @main(%x: memref<?x4xi8>, %y: memref<4xf32> {bufferize.result = 0})

is exported as

    void model_main(const int8_t *arg0, intptr_t arg0_size0, float *result0);
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    Signedness,
    StringAttr,
    f32,
    f64,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.program import is_defined, public_functions
from xdsl_bufferize.backend.lowering.memrefs.descriptors import (
    Layout,
    item_bytes,
)
from xdsl_bufferize.ir.failures import Failure
from xdsl_bufferize.ir.signature_marks import (
    RESULT,
    SCRATCH,
    SIZES,
    marked,
    set_mark,
    unsigned_arguments,
    unsigned_results,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    element_of,
    has_identity_layout,
    is_buffer,
    is_complex,
    is_tensor,
)

_CONST = "bufferize.c_const"
"""Marks an argument that the function never writes."""


def _c_type(type_: Attribute, was_unsigned: bool = False) -> str | None:
    """
    Return C's name for a scalar type, or None if it has none. `was_unsigned` is for a
    type that a front end made signless.
    """
    if isa(type_, IntegerType) and type_.bitwidth in (8, 16, 32, 64):
        is_unsigned = was_unsigned or type_.signedness.data is Signedness.UNSIGNED
        sign = "u" if is_unsigned else ""
        return f"{sign}int{type_.bitwidth}_t"
    names: dict[Attribute, str] = {
        IntegerType(1): "bool",
        IndexType(): "intptr_t",
        f32: "float",
        f64: "double",
    }
    return names.get(type_)


def _check_signature(function: func.FuncOp) -> None:
    """Refuse a function that C cannot call with plain pointers and scalars."""
    inputs, outputs = function.function_type.inputs, function.function_type.outputs
    problem = None
    if any(is_buffer(type_) or is_tensor(type_) for type_ in outputs):
        problem = "it returns a buffer; use -p 'bufferize{fuse static-memory}'"
    elif len(outputs) > 1:
        problem = "it returns several scalars"
    for type_ in (*inputs, *outputs):
        if is_buffer(type_):
            if not isa(type_, MemRefType) or not has_identity_layout(type_):
                problem = problem or f"{type_} is not a plain array"
        elif _c_type(type_) is None:
            problem = problem or f"C has no type for {type_}"
    if problem:
        message = f"@{function.sym_name.data} cannot take plain pointers: {problem}"
        raise BufferizationError(function, message)


def name_exports(
    module: ModuleOp, prefix: str, unchanged: Mapping[str, set[int]]
) -> None:
    """
    Mark each public function of a bufferized module with its name in C.

    Nothing else stays visible, so that modules with different prefixes link together.
    `unchanged` has the arguments of each function that the header may call `const`.
    """
    taken = {
        op.sym_name.data
        for op in module.ops
        if isinstance(op, func.FuncOp | memref.GlobalOp)
    }
    for name, function in public_functions(module).items():
        _check_signature(function)
        c_name = prefix + "_" + re.sub(r"\W", "_", name, flags=re.ASCII)
        if c_name in taken:
            message = f"@{name} would be exported as {c_name}, which is taken"
            raise BufferizationError(function, message)
        taken.add(c_name)
        function.attributes[runtime.C_NAME] = StringAttr(c_name)
        for position in unchanged.get(name, ()):
            set_mark(function, position, _CONST, 1)
    for op in module.ops:
        if isinstance(op, memref.GlobalOp) and is_defined(op):
            op.sym_visibility = StringAttr("private")


@dataclass(frozen=True)
class _Argument:
    name: str
    type: Attribute
    is_read_only: bool
    was_unsigned: bool
    alignment: int | None
    """This is set for scratch. Any other buffer is aligned as its elements are."""


def _arguments(function: func.FuncOp) -> Iterator[_Argument]:
    results, scratches = marked(function, RESULT), marked(function, SCRATCH)
    constants, sizes = marked(function, _CONST), marked(function, SIZES)
    unsigned = unsigned_arguments(function)
    for n, type_ in enumerate(function.function_type.inputs):
        name = f"arg{n}"
        if n in results:
            name = f"result{results[n]}"
        elif n in sizes:
            name = f"result{sizes[n]}_sizes"
        elif n in scratches:
            name = f"scratch{list(scratches).index(n) or ''}"
        yield _Argument(name, type_, n in constants, n in unsigned, scratches.get(n))


def _declaration(function: func.FuncOp, c_name: str, index_bits: int) -> Sequence[str]:
    """Return the lines that declare one function, and the sizes of its buffers."""
    lines, parameters = list[str](), list[str]()
    for argument in _arguments(function):
        name, type_ = argument.name, argument.type
        if not is_buffer(type_):
            parameters.append(f"{_c_type(type_, argument.was_unsigned)} {name}")
            continue
        element, sizes = element_of(type_), Layout.of(function, type_).sizes
        named = _c_type(element, argument.was_unsigned)
        pointee = "void" if argument.alignment else named or "void"
        const = "const " if argument.is_read_only else ""
        parameters.append(f"{const}{pointee} *{name}")
        parameters += (
            f"intptr_t {name}_size{dim}" for dim, n in enumerate(sizes) if n is None
        )
        item, macro = (
            item_bytes(function, type_, index_bits),
            f"{c_name}_{name}".upper(),
        )
        shape = "".join(f"[{'?' if size is None else size}]" for size in sizes)
        lines.append(f"/* {name}: {element}{shape} */")
        if None not in sizes:
            count = prod(size or 0 for size in sizes)
            lines.append(f"#define {macro}_COUNT {count}")
            lines.append(f"#define {macro}_BYTES {count * item}")
        natural = item // 2 if is_complex(element) else item
        alignment = argument.alignment or 1 << (natural - 1).bit_length()
        lines.append(f"#define {macro}_ALIGNMENT {alignment}")
    outputs = function.function_type.outputs.data
    result = _c_type(outputs[0], 0 in unsigned_results(function)) if outputs else "void"
    return [*lines, "", f"{result} {c_name}({', '.join(parameters) or 'void'});", ""]


def header_of(module: ModuleOp, prefix: str, index_bits: int, has_hook: bool) -> str:
    """Return the header of a module that `name_exports` has marked."""
    guard = f"XDSL_BUFFERIZE_{prefix.upper()}_H"
    lines = [
        "/* Written by xdsl-bufferize. Compile the code with the same options. */",
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        "#include <stdbool.h>",
        "#include <stdint.h>",
        "",
        "#ifdef __cplusplus",
        'extern "C" {',
        "#endif",
        "",
    ]
    for function in public_functions(module).values():
        c_name = function.attributes[runtime.C_NAME]
        assert isinstance(c_name, StringAttr)
        lines += _declaration(function, c_name.data, index_bits)
    if has_hook:
        kinds = ", ".join(f"{kind.value} {kind.name.lower()}" for kind in Failure)
        lines += [
            "/* Define this. A failed check calls it, and it must not return.",
            f"   The kinds are {kinds}. */",
            f"void {runtime.FAIL}(int kind, const char *message);",
            "",
        ]
    return "\n".join([*lines, "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""])
