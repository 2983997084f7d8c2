"""
Sums of multiples of unknown integers, such as `3 * batch * length + 2`.

A product of unknowns counts as one more unknown, so the sum stays linear in them. Two
sums that are equal here are equal for all values of the unknowns.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple


class Symbol(NamedTuple):
    position: int
    """
    The symbol gets its value at this position. Inside a loop, each iteration may give
    it another.
    """
    serial: int
    factors: tuple[Symbol, ...] = ()
    """If it is a product, these are the symbols that are multiplied, in order."""


def factors_of(symbol: Symbol) -> tuple[Symbol, ...]:
    return symbol.factors or (symbol,)


class Linear(NamedTuple):
    constant: int
    terms: tuple[tuple[Symbol, int], ...] = ()

    @property
    def value(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def position(self) -> int:
        """Return the position of the last symbol."""
        return self.terms[-1][0].position if self.terms else 0

    @property
    def symbols(self) -> list[Symbol]:
        """Return the symbols that occur in the form, with each product taken apart."""
        return [each for symbol, _ in self.terms for each in factors_of(symbol)]

    @property
    def degree(self) -> int:
        """Return the most symbols that one summand multiplies: 2 for `a * b + c`."""
        return max((len(factors_of(symbol)) for symbol, _ in self.terms), default=0)

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """`self + factor * other`"""
        constant = self.constant + factor * other.constant
        if not other.terms:
            return Linear(constant, self.terms)
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            terms[symbol] = terms.get(symbol, 0) + factor * coefficient
        return Linear(constant, tuple(sorted(t for t in terms.items() if t[1])))

    def scaled(self, factor: int) -> Linear:
        return ZERO.plus(self, factor)

    def times(self, other: Linear) -> Linear:
        if not other.terms:
            return self.scaled(other.constant)
        total = other.scaled(self.constant).plus(Linear(0, self.terms), other.constant)
        for left, left_coefficient in self.terms:
            for right, right_coefficient in other.terms:
                both = monomial([*factors_of(left), *factors_of(right)])
                total = total.plus(both, left_coefficient * right_coefficient)
        return total

    def exact_quotient(self, divisor: Linear) -> Linear | None:
        """
        Divides by a constant or by one product, as in `(8 a b + 4 a) / (4 a)`. The
        result is None if that leaves a remainder.
        """
        if len(divisor._products()) != 1:
            return None
        ((divisor_factors, divisor_coefficient),) = divisor._products()
        quotient = ZERO
        for factors, coefficient in self._products():
            if coefficient % divisor_coefficient:
                return None
            remaining = list(factors)
            for factor in divisor_factors:
                if factor not in remaining:
                    return None
                remaining.remove(factor)
            share = coefficient // divisor_coefficient
            quotient = quotient.plus(monomial(remaining), share)
        return quotient

    def _products(self) -> list[tuple[tuple[Symbol, ...], int]]:
        """
        Return the factors and the coefficient of each summand. The constant has no
        factors.
        """
        products = [(factors_of(symbol), number) for symbol, number in self.terms]
        return [*products, ((), self.constant)] if self.constant else products

    def at_most(self, other: Linear) -> bool:
        """Return whether this is at most `other` for all values of the symbols."""
        return self.terms == other.terms and self.constant <= other.constant


ZERO = Linear(0)
ONE = Linear(1)


def monomial(symbols: Iterable[Symbol]) -> Linear:
    """Return the product of symbols that are not products themselves."""
    factors = tuple(sorted(symbols))
    if not factors:
        return ONE
    if len(factors) == 1:
        return Linear(0, ((factors[0], 1),))
    return Linear(0, ((Symbol(factors[-1].position, -1, factors), 1),))


def product(forms: Iterable[Linear]) -> Linear:
    return reduce(Linear.times, forms, ONE)
