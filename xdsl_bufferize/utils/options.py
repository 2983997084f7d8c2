"""Pipelines and pass options, written as for `mlir-opt`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import (
    ArgSpec,
    ParameterListType,
    ParameterType,
    parse_pipeline,
)
from xdsl.utils.exceptions import ArgSpecParseError

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_QUOTED = r'"(?:\\.|[^"\\])*"' + r"|'[^']*'"
_LIST = rf"""\{{(?:{_QUOTED}|[^{{}}"'])*\}}"""
BRACED_OPTIONS = rf"""\{{(?:{_QUOTED}|{_LIST}|[^{{}}"'])*\}}"""
"""This regular expression matches all the options of a pass, with their braces."""

_QUOTED_OR_PADDED = re.compile(rf"({_QUOTED}|\[[^]]*])|\s*([{{,])\s*|\s*(}})")
_PASS = re.compile(rf"\[[^]]*]|([\w-]+)({BRACED_OPTIONS})")
_OPTION = re.compile(rf"(?:{_QUOTED}|{_LIST}|\S)+")
_VALUE = re.compile(rf"{_QUOTED}|[^{{}},]+")

PassFactories: TypeAlias = Mapping[str, Callable[[], type[ModulePass]]]


class OptionError(ValueError):
    """A pipeline names a pass, an option or a value that does not exist."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    close = get_close_matches(word, list(choices), n=1, cutoff=0.7)
    return f"; did you mean '{close[0]}'?" if close else ""


def checked_pipeline(text: str, passes: PassFactories) -> str:
    """
    Check that a pipeline names only these passes, and return it in the spelling that
    xDSL reads.
    """
    # MLIR allows spaces around braces and commas, and xDSL does not.
    text = _QUOTED_OR_PADDED.sub(lambda found: "".join(found.groups("")), text.strip())
    text = _PASS.sub(lambda found: _respelled(found, passes), text)
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError:
        if nest := re.search(r"[\w.]+\(", text):
            message = f"list the passes without {nest[0]}...) around them"
            raise OptionError(message) from None
        raise
    for spec in specs:
        if spec.name not in passes:
            hint = suggestion(spec.name, passes)
            raise OptionError(f"there is no pass '{spec.name}'{hint}")
    return text


def _respelled(found: re.Match[str], passes: PassFactories) -> str:
    """
    Spell the options of one of our passes as xDSL reads them. MLIR also takes lists in
    braces and single quotes, and adds up the values of a list that is given twice:

        pass{names={a,'b'} names=c}    becomes    pass{names="a","b","c"}
    """
    name, written = found.groups()
    if name not in passes or not passes[name]().__module__.startswith("xdsl_bufferize"):
        return found[0]
    types = get_type_hints(passes[name]())
    options: dict[str, list[str]] = {}
    for option in _OPTION.findall(written[1:-1]):
        key, _, value = option.partition("=")
        field = key.replace("-", "_")
        values = list(map(_double_quoted, _VALUE.findall(value)))
        if _is_list(types.get(field)):
            options.setdefault(field.replace("_", "-"), []).extend(values)
        else:
            options[key] = values
    words = (
        f"{k}={','.join(values)}" if values else k for k, values in options.items()
    )
    return f"{name}{{{' '.join(words)}}}"


def _double_quoted(value: str) -> str:
    if value.startswith('"'):
        return value
    return json.dumps(value.strip("'"), ensure_ascii=False)


def _is_list(type: Any) -> bool:
    return any(get_origin(each) is tuple for each in (type, *get_args(type)))


def read_options(pass_type: type[ModulePass], spec: ArgSpec) -> dict[str, Any]:
    """Convert the options in `spec` to the arguments of the pass's constructor."""
    types = get_type_hints(pass_type)
    known = {
        field.name.replace("_", "-"): field for field in fields(pass_type) if field.init
    }
    arguments: dict[str, Any] = {}
    for written, values in spec.parameters.items():
        name = written.replace("_", "-")
        if name not in known:
            listed = (
                f"; its options are {', '.join(known)}" if known else "; it has none"
            )
            hint = suggestion(name, known) or listed
            raise OptionError(f"{spec.name} has no option '{written}'{hint}")
        field = known[name].name
        try:
            arguments[field] = _convert(values, types[field])
        except OptionError as error:
            raise OptionError(f"option '{name}' of {spec.name} {error}") from None
    for name, field in known.items():
        required = field.default is MISSING and field.default_factory is MISSING
        if required and field.name not in arguments:
            raise OptionError(f"{spec.name} needs the option '{name}'")
    return arguments


def check_choices(options: ModulePass) -> None:
    """
    Check that each option with a fixed set of words has one of them. A pass that is
    made in Python does not go through `read_options`.
    """
    for field in fields(options):
        if get_origin(field.type) is Literal:
            try:
                _convert_word(_text(getattr(options, field.name)), field.type)
            except OptionError as error:
                raise OptionError(f"{field.name} of {options.name} {error}") from None


def _convert(values: ParameterListType, type: Any) -> object:
    if get_origin(type) in (Union, UnionType):
        *first, last = (each for each in get_args(type) if each is not NoneType)
        for each in first:
            with suppress(OptionError):
                return _convert(values, each)
        return _convert(values, last)
    if get_origin(type) is tuple:
        # A list may be quoted as a whole.
        words = [word for value in values for word in _text(value).split(",") if word]
        return tuple(_convert_word(word, get_args(type)[0]) for word in words)
    if not values and type is bool:
        return True
    if len(values) != 1:
        raise OptionError("takes one value")
    return _convert_word(_text(values[0]), type)


def _text(value: ParameterType) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _convert_word(word: str, type: Any) -> object:
    if type is bool:
        if word.lower() not in _TRUTH:
            raise OptionError(f"takes true or false, not '{word}'")
        return _TRUTH[word.lower()]
    if get_origin(type) is Literal:
        choices = {_text(choice): choice for choice in get_args(type)}
        if word not in choices:
            listed, hint = " or ".join(choices), suggestion(word, choices)
            raise OptionError(f"takes {listed}, not '{word}'{hint}")
        return choices[word]
    try:
        return type(word)
    except ValueError:
        wanted = "an integer" if type is int else f"a {type.__name__}"
        raise OptionError(f"takes {wanted}, not '{word}'") from None
