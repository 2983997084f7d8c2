"""
The options `bounds` and `shapes`, which give sizes to the arguments of functions.

Each word is `[FUNCTION:]ARGUMENT:SIZES`. So `main:0:16x?x80` speaks of the first and
the third dimension of argument 0 of `@main`, and `tokens:4` of the first dimension of
`%tokens` in every public function.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from xdsl_bufferize.analysis.size_bounds import NO_BOUND
from xdsl_bufferize.ir.calls import modules_in
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.signature_marks import argument_label
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.options import OptionError, suggestion
from xdsl_bufferize.value_types.shaped import Static, is_ranked, is_static, shape_of

_ByArgument: TypeAlias = Mapping[int | str, int | Sequence[int | None]]
ArgumentSizes: TypeAlias = (
    _ByArgument | Mapping[str, _ByArgument] | str | Sequence[str] | None
)
"""
In Python the option may also be a mapping, such as `{0: (16, None, 80)}`, or one such
mapping for each function, by its name.
"""


class SizeRequest(NamedTuple):
    """One word of an option."""

    option: str
    function: str | None
    argument: str
    """The argument's position or its name, as the user wrote it."""
    sizes: tuple[Static, ...]
    """The sizes of the first dimensions, with None for each that is left as it is."""


def size_words(given: ArgumentSizes) -> tuple[str, ...]:
    """Spells an option from Python as words, which `read_sizes` then checks."""
    if not isinstance(given, Mapping):
        is_list = isinstance(given, list | tuple)
        return () if given is None else tuple(map(str, given if is_list else [given]))
    words: list[str] = []
    for key, value in cast(Mapping[object, object], given).items():
        if isinstance(value, Mapping):
            words += (f"{key}:{word}" for word in size_words(cast(_ByArgument, value)))
        else:
            sizes: Iterable[object] = [value]
            if isinstance(value, Iterable) and not isinstance(value, str):
                sizes = cast(Iterable[object], value)
            words.append(
                f"{key}:{'x'.join('?' if n is None else str(n) for n in sizes)}"
            )
    return tuple(words)


def read_sizes(option: str, words: Sequence[str]) -> list[SizeRequest]:
    """Parses the words of an option, whose name is used in the errors."""
    requests: list[SizeRequest] = []
    size = r"(?:[0-9]{1,19}|\?)"
    for word in size_words(words):
        found = re.fullmatch(rf"(?:@?(.+):)?%?([^:]+):({size}(?:x{size})*)", word)
        if not found:
            raise OptionError(
                f"{option} takes [FUNCTION:]ARGUMENT:SIZES, not '{word}'; for example, "
                "0:16x?x80 gives two sizes of argument 0, and leaves the second open"
            )
        sizes = tuple(None if n == "?" else int(n) for n in found[3].split("x"))
        if any(n is not None and n >= NO_BOUND for n in sizes):
            raise OptionError(f"{option} takes sizes below {NO_BOUND}, not '{word}'")
        requests.append(SizeRequest(option, found[1], found[2], sizes))
    return requests


def defined_functions(module: ModuleOp) -> Iterator[FuncOp]:
    for each in modules_in(module):
        yield from (op for op in each.ops if type(op) is FuncOp and op.body.blocks)


def requested_arguments(
    module: ModuleOp, request: SizeRequest
) -> list[tuple[FuncOp, BlockArgument]]:
    """Finds the arguments that a word speaks of, or raises an error if it has none."""
    functions = list(defined_functions(module))
    names = [function.sym_name.data for function in functions]
    if request.function is None:
        functions = [function for function in functions if not is_private(function)]
    else:
        functions = [f for f in functions if f.sym_name.data == request.function]
        if not functions:
            hint = suggestion(request.function, names)
            message = f"there is no function @{request.function}{hint}"
            raise BufferizationError(module, f"{request.option}: {message}")
    arguments = [(f, argument) for f in functions for argument in f.args]
    found = [
        (function, argument)
        for function, argument in arguments
        if request.argument in (str(argument.index), argument.name_hint)
    ]
    if not found:
        hint = suggestion(request.argument, (a.name_hint or "" for _, a in arguments))
        is_one = len(functions) == 1
        owner = f"@{functions[0].sym_name.data} has no" if is_one else "there is no"
        message = f"{request.option}: {owner} argument '{request.argument}'{hint}"
        raise BufferizationError(functions[0] if is_one else module, message)
    # Of several functions, those are meant in which the argument has an open size.
    open_ = [(f, a) for f, a in found if is_ranked(a.type) and not is_static(a.type)]
    return open_ or found


def sizes_by_axis(
    function: FuncOp, argument: BlockArgument, sizes: Sequence[Static], option: str
) -> list[Static]:
    """Extends the sizes to the argument's rank, after checking that they fit it."""
    if is_ranked(argument.type):
        missing = len(shape_of(argument.type)) - len(sizes)
        if missing >= 0:
            return [*sizes, *[None] * missing]
        cause = f"which has fewer than {len(sizes)} dimensions"
    else:
        cause = "which is no ranked tensor or memref"
    label = argument_label(function, argument.index)
    message = f"{option}: {label} has the type {argument.type}, {cause}"
    raise BufferizationError(function, message)
