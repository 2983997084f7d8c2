"""
Places in the input, in the words of the model where a front end has recorded them.

One line of a model becomes many ops, which all have the same location:

    %0 = tensor.empty() ...    loc("mlp[0]/addmm"(callsite("linear.py":134:0 at ...)))
    %1 = linalg.matmul ...     loc("mlp[0]/addmm"(callsite("linear.py":134:0 at ...)))

So before the pipeline runs, each such op gets its number into its location. The passes
hand locations on, and a buffer then leads back to the one op that it was made for.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    ModuleOp,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from xdsl_bufferize.explainer.listing import list_module
from xdsl_bufferize.ir.reasons import plain_location, reason_of
from xdsl_bufferize.utils.diagnostics import file_location, place

_NUMBER_MARK = "bufferize.op "
_JAX_SCOPES = re.compile(
    r"(?<![^/])(while/(body|cond)|cond/branch_\d+_fun|closed_call"
    r"|(\w+\()+\)+|(\w+\()*jit\([^/]*\))/"
)
"""JAX adds these scopes by itself, so they name nothing in the model."""


@dataclass(frozen=True, kw_only=True)
class Site:
    """A place in the input, or in the model that the input was made from."""

    file: str
    line: int
    column: int
    source: str
    """This is the text of that line, or else the op as it prints."""
    layer: str | None = None
    """The op belongs to this layer of the model, such as `mlp[0]`."""
    op: int | None = None
    """
    If the place is not a line of the input, this is the op's position among the input's
    ops. It tells apart the ops that come from one line of a model.
    """

    def __str__(self) -> str:
        name = f"{self.file}:{self.line}:{self.column}"
        if self.file.endswith(".py") or self.column == 0:
            # This class splits a path at both kinds of slash.
            name = f"{PureWindowsPath(self.file).name}:{self.line}"
        return f"{name}, {self.layer}" if self.layer else name


def is_in_model(site: Site | None) -> bool:
    """Whether the site is a line of Python or a layer, and not just a line of MLIR."""
    if site is None:
        return False
    return site.layer is not None or site.file.endswith(".py") or site.column == 0


def origin_of_site(site: Site) -> str:
    """Return the same key as `origin_of` gives for the ops that come from the site."""
    if site.op is None:
        return f"{site.file}:{site.line}:{site.column}"
    return str(site.op)


def origin_of(op: Operation | None) -> str:
    """Return a key that is equal for all ops that come from one op of the input."""
    while op is not None:
        if (number := _number(op.location)) is not None:
            return number
        if found := file_location(op.location):
            return place(found)
        op = op.parent_op()
    return place(None)


def _parts(location: FusedLoc) -> Sequence[Attribute]:
    return location.locations.data if isa(location.locations, ArrayAttr) else ()


def _number(location: Attribute) -> str | None:
    """Return the number that `Sites` has put into a location, as text."""
    while isinstance(location, FusedLoc) and _parts(location):
        mark = location.metadata
        if isinstance(mark, StringAttr) and mark.data.startswith(_NUMBER_MARK):
            return mark.data.removeprefix(_NUMBER_MARK)
        location = _parts(location)[0]
    return None


def _scopes(location: Attribute) -> Iterator[str]:
    """Yield what precedes the op in each name `SCOPE/OP`, from the outermost call."""
    match location:
        case NameLoc():
            scope, slash, _ = location.desc.data.rpartition("/")
            yield scope + slash
            yield from _scopes(location.location)
        case CallSiteLoc():
            yield from _scopes(location.caller)
            yield from _scopes(location.callee)
        case FusedLoc() if _parts(location):
            yield from _scopes(_parts(location)[0])
        case _:
            pass


def _layer(location: Attribute) -> str | None:
    return _JAX_SCOPES.sub("", "".join(_scopes(location))).strip("/") or None


class Sites:
    """Maps the locations of a module, and of what passes make of it, to their sites."""

    def __init__(self, module: ModuleOp, name: str, lines: Sequence[str]) -> None:
        """
        `lines` are the text of the file `name`, if the module was read from one. Each
        op of the module gets a location that leads back to it.
        """
        self._lines = {(name, row): line for row, line in enumerate(lines, 1)}
        self.numbered: dict[str, Site] = {}
        """These are the sites of the ops whose place is not in the text."""
        listing = list_module(module)
        for number, (op, row) in enumerate(listing.row_of.items()):
            printed, location = listing.lines[row], plain_location(op)
            if (at := file_location(location)) is None:
                column = IntAttr(len(printed) - len(printed.lstrip()) + 1)
                op.location = FileLineColLoc(StringAttr(name), IntAttr(row + 1), column)
                self._lines.setdefault((name, row + 1), printed)
            elif not lines or at.filename.data != name:
                # A reason that the input holds already may point at this line too.
                self._lines.setdefault((at.filename.data, at.line.data), printed)
                self.numbered[str(number)] = _site(at, location, printed, number)
                mark = StringAttr(f"{_NUMBER_MARK}{number}")
                marked, reason = FusedLoc(ArrayAttr([location]), mark), reason_of(op)
                op.location = reason.at(marked) if reason else marked

    def __call__(self, location: Attribute) -> Site | None:
        if site := self.numbered.get(_number(location) or ""):
            return site
        if (at := file_location(location)) is None:
            return None
        source = self._lines.get((at.filename.data, at.line.data), "")
        return _site(at, location, source)


def _site(
    at: FileLineColLoc, location: Attribute, source: str, number: int | None = None
) -> Site:
    return Site(
        file=at.filename.data,
        line=at.line.data,
        column=at.column.data,
        source=source.strip(),
        layer=_layer(location),
        op=number,
    )
