"""Refuses the fusions that would make a program slower."""

from enum import Flag, auto

from xdsl_bufferize.analysis.costs import VECTOR_SPEEDUP
from xdsl_bufferize.analysis.size_guesses import guessed_iterations
from xdsl_bufferize.prepare.fusion.contiguity import (
    loses_contiguity,
    needs_contiguity,
    transposes,
)
from xdsl_bufferize.prepare.fusion.fused_ops import FusedOp, Scope
from xdsl_bufferize.prepare.fusion.loops import Point
from xdsl_bufferize.prepare.fusion.recipes import Assembly, Nest, Recipe
from xdsl_bufferize.prepare.fusion.short_rows import (
    MIN_TIMED_ELEMENTS,
    has_short_rows,
    needs_long_rows,
    wastes_vectors,
)
from xdsl_bufferize.value_types.shaped import shape_of

_MAX_STRIDED_REPEATS = 16
"""A transpose pays for itself if each element is read more often than this."""
_MAX_TESTED_PIECES = 2
"""LLVM takes the tests for this many parts out of a loop by itself."""


class _Trait(Flag):
    """Says what an op does to the loops that it is in, and what it needs of them."""

    SHORT_ROWS = auto()
    NEEDS_LONG_ROWS = auto()
    TRANSPOSES = auto()
    NEEDS_CONTIGUITY = auto()


_TESTS = {
    _Trait.SHORT_ROWS: has_short_rows,
    _Trait.NEEDS_LONG_ROWS: needs_long_rows,
    _Trait.TRANSPOSES: transposes,
    _Trait.NEEDS_CONTIGUITY: needs_contiguity,
}


class SpeedRules:
    """Judges each fusion by the traits of the two ops, and remembers those traits."""

    def __init__(self) -> None:
        self._traits: dict[Nest, _Trait] = {}
        """The traits of a fused op include those of all that is fused into it."""

    def _traits_of(self, nest: Nest) -> _Trait:
        if nest not in self._traits:
            found = _Trait(0)
            if guessed_iterations(nest.sizes) >= MIN_TIMED_ELEMENTS:
                for trait, test in _TESTS.items():
                    if test(nest):
                        found |= trait
            self._traits[nest] = found
        return self._traits[nest]

    def note_fused(self, nest: Nest, fused_op: FusedOp) -> None:
        """Records that the fused op has gained the traits of `nest`."""
        self._traits[fused_op.nest] = self._traits_of(fused_op.nest) | self._traits_of(
            nest
        )

    def why_slower(
        self, recipe: Recipe, fused_op: FusedOp, scope: Scope, point: Point
    ) -> str | None:
        """
        Returns a reason not to compute an element at `point` of a fused op, if any.

        `recipe` describes the op that makes the element. `scope` is the part of the
        fused op's body that would compute it, and `scope.runs` estimates how often that
        part runs. A nest without `work` only rearranges elements, as a transpose or a
        broadcast does. Folding one is refused if each element is read many times, and
        the reader would lose the loop along which it vectorizes.
        """
        if scope.runs < MIN_TIMED_ELEMENTS:
            return None
        if isinstance(recipe, Assembly):
            return self._why_parts_are_slower(recipe, fused_op)
        if not isinstance(recipe, Nest):
            return None
        traits = self._traits_of(recipe) | self._traits_of(fused_op.nest)
        if _Trait.TRANSPOSES | _Trait.NEEDS_CONTIGUITY in traits:
            return "costly arithmetic would run across the rows of a transpose"
        if recipe.work:
            # A broadcast is exempt, since its short rows are as slow by themselves.
            if _Trait.SHORT_ROWS | _Trait.NEEDS_LONG_ROWS in traits:
                return "costly arithmetic would run on rows too short for vectors"
            return None
        repeats = scope.runs / guessed_iterations(recipe.sizes)
        if (
            point
            and repeats > _MAX_STRIDED_REPEATS
            and loses_contiguity(fused_op, recipe, point)
        ):
            return "its reader reads it many times, and is faster in this order"
        return None

    def _why_parts_are_slower(
        self, assembly: Assembly, fused_op: FusedOp
    ) -> str | None:
        """Returns a reason why reading the pieces where they lie is slower, if any."""
        pieces = assembly.pieces
        row = min(guessed_iterations(shape_of(p.value.type)[-1:]) for p in pieces)
        is_costly = _Trait.NEEDS_LONG_ROWS in self._traits_of(fused_op.nest)
        if row < 2 * VECTOR_SPEEDUP or (is_costly and wastes_vectors(row)):
            return "the rows of its parts are short"
        shapes = [shape_of(piece.value.type) for piece in pieces]
        if any(len(s) - 1 in assembly.axes and s[-1] is None for s in shapes):
            return "each element would have to test an open size"
        # The back end cuts only the innermost loop of an elementwise op into stretches.
        is_side_by_side = any(any(piece.offsets[-1:]) for piece in pieces)
        is_cut = is_side_by_side and not fused_op.nest.reduces
        if not is_cut and len(pieces) > _MAX_TESTED_PIECES:
            return "each element would have to test which part it is in"
        return None
