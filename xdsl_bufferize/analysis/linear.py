"""Sums of multiples of unknown integers: enough arithmetic to compare slices."""

from __future__ import annotations

from typing import NamedTuple


class Symbol(NamedTuple):
    position: int
    """Where it gets its value. Inside a loop, each iteration may give it another."""
    serial: int


class Linear(NamedTuple):
    constant: int
    terms: tuple[tuple[Symbol, int], ...] = ()

    @property
    def value(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def position(self) -> int:
        """The position of the last symbol."""
        return self.terms[-1][0].position if self.terms else 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """`self + factor * other`"""
        constant = self.constant + factor * other.constant
        if not other.terms:
            return Linear(constant, self.terms)
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            terms[symbol] = terms.get(symbol, 0) + factor * coefficient
        return Linear(constant, tuple(sorted(t for t in terms.items() if t[1])))

    def times(self, other: Linear) -> Linear | None:
        if not other.terms:
            return ZERO.plus(self, other.constant)
        return None if self.terms else ZERO.plus(other, self.constant)

    def at_most(self, other: Linear) -> bool:
        """Whether that holds for all values of the symbols."""
        return self.terms == other.terms and self.constant <= other.constant


ZERO = Linear(0)
ONE = Linear(1)
