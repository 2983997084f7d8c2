"""Models from outside the package, whose mistakes become errors with a place."""

import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import (
    Alias,
    Call,
    Carry,
    Effect,
    Expose,
    Forward,
    New,
    Read,
    Runs,
    Share,
    SizeOf,
    View,
    Write,
)
from xdsl_bufferize.interfaces.layouts import Layouts
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Tile, Tiling
from xdsl_bufferize.ir.queries import Operand, op_name
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    can_cast,
    is_buffer,
    is_ranked,
    is_tensor,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Slice


class UserModel(Model[Operation]):
    """Wraps a user's model, and checks that each of its answers makes sense."""

    def __init__(self, model: Model[Any]) -> None:
        self._model = model
        self.runs, self.sealed = model.runs, model.sealed

    def applies(self, op: Operation) -> bool:
        with _blamed(op, "applies"):
            return self._model.applies(op)

    def effects(self, op: Operation) -> Iterable[Effect]:
        with _blamed(op, "effects"):
            effects = list(self._model.effects(op))
            if mistake := next(_mistakes(op, effects, self.runs), None):
                raise _error(op, mistake)
            read = {e.operand for e in effects if isinstance(e, Read)}
            writes = [e for e in effects if isinstance(e, Write)]
            # An operand that a `Write` lists as elementwise is read, even without a
            # `Read`.
            implied = {i for w in writes for i in w.elementwise if i != w.operand}
            return [*map(Read, sorted(implied - read)), *effects]

    def tilings(self, op: Operation) -> Iterable[Tiling]:
        with _blamed(op, "tilings"):
            tilings = list(self._model.tilings(op))
            for tiling in tilings:
                if mistake := next(
                    _tiling_mistakes(op, tiling, self.effects(op)), None
                ):
                    raise _error(op, mistake)
            return [
                replace(each, build=partial(_built, each.build)) for each in tilings
            ]

    def result_type(
        self, op: Operation, result: SSAValue, layouts: Layouts
    ) -> BufferType | None:
        with _blamed(op, "result_type"):
            return _buffer_type(op, self._model.result_type(op, result, layouts))

    def operand_type(
        self, op: Operation, index: int, layouts: Layouts
    ) -> BufferType | None:
        with _blamed(op, "operand_type"):
            return _buffer_type(op, self._model.operand_type(op, index, layouts))

    def rewrite(
        self, op: Operation, builder: BufferBuilder
    ) -> Sequence[SSAValue] | None:
        earlier = op.prev_op
        with _blamed(op, "rewrite"):
            values = self._model.rewrite(op, builder)
            if values is not None:
                _check_replacements(op, values, builder)
        made = op.prev_op
        while made is not None and made is not earlier:
            _check_memref_form(op, made)
            made = made.prev_op
        return values


def _error(op: Operation, mistake: str, *notes: str) -> BufferizationError:
    message = f"the model of {op_name(op)} {mistake}"
    return BufferizationError(op, message, [(op, note) for note in notes])


@contextmanager
def _blamed(op: Operation, method: str) -> Generator[None]:
    try:
        yield
    except BufferizationError:
        raise
    except Exception as error:
        # The first frames are this function's and its caller's.
        frames = traceback.extract_tb(error.__traceback__)[2:3]
        notes = [f"raised from {frame.filename}:{frame.lineno}" for frame in frames]
        raise _error(op, f"raised {error!r} in `{method}`", *notes) from error


def _buffer_type(op: Operation, type_: BufferType | None) -> BufferType | None:
    if type_ is not None and not is_buffer(type_):
        raise _error(op, f"asks for a buffer of type {type_}, which is not a memref")
    return type_


def _named(op: Operation, effect: Effect) -> tuple[list[Operand], list[SSAValue]]:
    """
    Return the tensor operands that an effect speaks of, and the tensors that it
    defines.
    """
    numbers: list[int | None] = []
    handed: list[Operand] = []
    defined: list[SSAValue | None] = []
    match effect:
        case Read(operand) | Expose(operand) | SizeOf(operand):
            numbers = [operand]
        case Write(operand, result):
            numbers, defined = [operand, effect.source, *effect.elementwise], [result]
        case View(operand, result):
            numbers, defined = [operand], [result]
        case New(result):
            defined = [result]
        case Alias(result, operands):
            numbers, defined = [*operands], [result]
        case Forward(source, target):
            handed, defined = [source], [target]
        case Carry(init, argument, following, result):
            numbers, handed, defined = [init], [following], [argument, result]
        case Share(init, argument, result):
            numbers, defined = [init], [argument, result]
        case Call():
            defined = [result for result in op.results if is_tensor(result.type)]
        case _:
            pass
    own = [Operand(op, number) for number in numbers if number is not None]
    return own + handed, [value for value in defined if value is not None]


def _mistakes(op: Operation, effects: Sequence[Any], runs: Runs) -> Iterator[str]:
    entries = (region.first_block for region in op.regions)
    names: dict[SSAValue, str] = {r: f"result #{r.index}" for r in op.results}
    for block in filter(None, entries):
        names.update((a, f"block argument #{a.index}") for a in block.args)
    tensors = [value for value in names if is_tensor(value.type)]
    described: set[SSAValue] = set()
    for effect in effects:
        if not isinstance(effect, Effect):
            yield f"gives {effect!r}, which is not an effect"
        kind = type(effect).__name__
        uses, defined = _named(op, effect)
        for user, number in uses:
            whose = "" if user is op else f" of {op_name(user)}"
            what = f"names operand #{number}{whose} in a {kind}"
            if number not in range(len(user.operands)):
                count = len(user.operands)
                yield f"{what}, but operands go by index, and it has {count}"
            if not is_tensor(type_ := user.operands[number].type):
                yield f"{what}, but that is {type_}, not a tensor"
        for value in defined:
            if isinstance(effect, Forward):
                described.add(value)
            elif value not in tensors:
                yield f"gives a {kind} a value that is no tensor defined by the op"
            elif value in described:
                yield f"describes {names[value]} twice"
            described.add(value)
        if isinstance(effect, Write | View) and isinstance(effect.part, Slice):
            whole = op.operands[effect.operand].type
            if not is_ranked(whole) or {*map(len, effect.part)} != {
                len(shape_of(whole))
            }:
                yield f"gives a Slice that does not have the rank of {whole}"
        if isinstance(effect, Carry) and runs is not Runs.REPEATEDLY:
            yield "gives a Carry, but does not set `runs = Runs.REPEATEDLY`"
    for value in tensors:
        if value not in described:
            words = "Write, View, New or Alias" if value.owner is op else "Carry"
            yield f"does not say where {names[value]} lives; give it a {words}"


def _tiling_mistakes(
    op: Operation, tiling: Any, effects: Iterable[Effect]
) -> Iterator[str]:
    if not isinstance(tiling, Tiling):
        yield f"gives {tiling!r}, which is not a Tiling"
    sides = (
        ("operand", op.operands, tiling.operands),
        ("result", op.results, tiling.results),
    )
    for noun, values, slices in sides:
        for number, rows in slices.items():
            if number not in range(len(values)):
                yield f"tiles {noun} #{number}, but the op has {len(values)}"
            type_ = values[number].type
            if not (is_tensor(type_) and is_ranked(type_)):
                yield (
                    f"tiles {noun} #{number}, but that is {type_}, not a ranked tensor"
                )
            if rows.dimension not in range(len(shape_of(type_))):
                yield f"tiles the dimension {rows.dimension}, which {type_} lacks"
            if rows.step < 1 or rows.step + rows.halo < 1:
                yield f"gives {noun} #{number} a step that takes no rows"
            if rows.clipped and rows.halo:
                yield f"gives {noun} #{number} a halo, which cannot be `clipped`"
            if rows.offset < 0 and not rows.clipped:
                yield (
                    f"gives {noun} #{number} a negative offset, which must be `clipped`"
                )
    if not all(rows.is_exact for rows in tiling.results.values()):
        yield "gives a result Rows with more than a dimension and a step"
    if tiling.results and len(tiling.results) != len(op.results):
        yield "tiles some results, but not all"
    if not tiling.results:
        written = {e.result: e.operand for e in effects if isinstance(e, Write)}
        if any(r not in written or written[r] in tiling.operands for r in op.results):
            yield "accumulates a result that is no Write of a whole destination"
        if not any(rows.is_exact for rows in tiling.operands.values()):
            yield "has no operand whose size gives the number of steps"


def _built(
    build: Callable[[Tile], Sequence[SSAValue]], tile: Tile
) -> Sequence[SSAValue]:
    with _blamed(tile.op, "tilings"):
        results = build(tile)
        if [each.type for each in results] != list(tile.result_types):
            raise _error(tile.op, "builds a tile whose results have other types")
        return results


def _check_replacements(
    op: Operation, values: Sequence[SSAValue], builder: BufferBuilder
) -> None:
    if len(values) != len(op.results):
        raise _error(
            op, f"gives {len(values)} value(s) for {len(op.results)} result(s)"
        )
    for result, value in zip(op.results, values, strict=True):
        wanted, fits = result.type, value.type == result.type
        if is_tensor(result.type):
            wanted = builder.type_of(result)
            fits = is_buffer(value.type) and can_cast(value.type, wanted)
        if not fits:
            raise _error(
                op, f"replaces result #{result.index} by {value.type}, not {wanted}"
            )


def _check_memref_form(op: Operation, made: Operation) -> None:
    # Regions still hold tensors, and a new terminator is not yet the last op.
    if made.regions or made.has_trait(IsTerminator):
        return
    try:
        made.verify()
    except Exception as error:
        raise _error(
            op,
            f"makes an invalid {op_name(made)}: {str(error).strip().splitlines()[0]}",
            "if the op does not take memrefs, let `rewrite` emit ops that do",
        ) from error
