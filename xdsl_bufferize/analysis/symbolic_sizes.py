"""
Indices and sizes as sums of products of unknowns, to compare them, to bound them and
to compute them early.

    %n = tensor.dim %x, %c0
    %small = arith.cmpi sle, %n, %c16
    cf.assert %small
    %y = tensor.pad %x low[1] high[2]

Here the size of `%y` has the form `n + 3`, where the unknown `n` is the size of `%x`.
After the assertion it lies between 3 and 19, and can be computed wherever `%x` is.
"""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import Generic, NamedTuple, Self, TypeVar

from xdsl.dialects import arith, cf, memref, scf, tensor
from xdsl.dialects.builtin import IndexType, IntegerType, i1, i64
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from xdsl_bufferize.analysis.intervals import WORD, Interval, exactly
from xdsl_bufferize.analysis.memory_effects import is_pure, may_trap
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.scaled_sizes import scaled_size
from xdsl_bufferize.analysis.size_bounds import Bounds, Unknown
from xdsl_bufferize.analysis.size_folding import COMPARISONS, folded
from xdsl_bufferize.analysis.size_rules import (
    Dimension,
    same_shaped,
    shape_origins,
    size_rule,
)
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.ir.queries import block_of, constant_of, defining_op
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.value_types.linear import (
    Linear,
    Symbol,
    factors_of,
    monomial,
    product,
)
from xdsl_bufferize.value_types.shaped import is_ranked, shape_of
from xdsl_bufferize.value_types.slices import Index

_T = TypeVar("_T")
_MAX_DEPTH = 40
"""The computation of one size is followed back through this many ops."""
_MAX_COST = 24
"""An unknown is computed again only if that takes at most this many ops."""
_MAX_SYMBOLS = 12
"""A form with more unknowns than this becomes one unknown itself."""


class _Fact(NamedTuple, Generic[_T]):
    """Something that an assertion makes true, from one position to another."""

    first: int
    last: int
    what: _T


class SymbolicSizes:
    """
    Finds the *form* of each integer and size in a function, which is a sum of products
    of unknowns. Values with the same form are equal.

    A *position* is the number that `Numbering` gives an op. What an assertion says
    holds only at the positions that it dominates, so many questions take one.
    """

    def __init__(self, numbering: Numbering) -> None:
        self.numbering = numbering
        self._forms: dict[SSAValue | Dimension, Linear] = {}
        self._symbols: dict[Hashable, Symbol] = {}
        self._unknowns: dict[Symbol, Unknown] = {}
        self._equalities: dict[Symbol, list[_Fact[Linear]]] = {}
        self._limits: dict[Symbol, list[_Fact[Interval]]] = {}
        self._bounds: dict[tuple[int, int | None], Bounds] = {}
        self._fact_ends: list[int] = []
        """The sorted positions after which some fact starts or ceases to hold."""

    def of(self, index: Index | Dimension, depth: int = 0) -> Linear:
        """
        Returns the form of a number, an integer value or a size. `depth` counts the ops
        that have been followed back so far.
        """
        if isinstance(index, int):
            return Linear(index)
        if isinstance(index, Dimension):
            return self.size(*index, depth)
        if (form := self._forms.get(index)) is None:
            if isinstance(index, OpResult) and depth < _MAX_DEPTH:
                form = self._computed(index, depth + 1)
            elif (ends := _loop_bounds(index)) and depth < _MAX_DEPTH:
                forms = tuple(self.of(end, depth + 1) for end in ends)
                unknown = Unknown(index, self.numbering.defined_at(index), None, forms)
                form = self._symbol((index, None), unknown)
            else:
                form = self.opaque(index)
            self._forms[index] = form
        return form

    def size(self, value: SSAValue, axis: int, depth: int = 0) -> Linear:
        """Returns the form of a ranked tensor's or memref's size along one axis."""
        # A chain of ops that keep a shape may be very long, so this does not recurse.
        chain: list[Dimension] = []
        while (form := self._known_size(value, axis)) is None:
            chain.append(Dimension(value, axis))
            if (earlier := same_shaped(value)) is None:
                form = self._derived_size(value, axis, depth + 1)
                break
            value = earlier
        self._forms.update(dict.fromkeys(chain, form))
        return form

    def shape(self, value: SSAValue) -> list[Linear]:
        return [self.size(value, axis) for axis in range(len(shape_of(value.type)))]

    def equate(self, value: SSAValue, form: Linear) -> None:
        """Records a form that the caller has found by itself."""
        self._forms[value] = form

    def opaque(self, value: SSAValue, axis: int | None = None) -> Linear:
        """
        Returns a scalar, or one size of a value, as an unknown of its own. A form that
        equals this says that nothing is known of how the value is computed.
        """
        defined_at = self.numbering.defined_at(value)
        return self._symbol((value, axis), Unknown(value, defined_at, axis))

    def _symbol(self, key: Hashable, unknown: Unknown) -> Linear:
        """Returns the form of the unknown for `key`, and registers it if it is new."""
        if (symbol := self._symbols.get(key)) is None:
            position = self.numbering.defined_at(unknown.value)
            symbol = self._symbols[key] = Symbol(position, len(self._unknowns))
            self._unknowns[symbol] = unknown
        return monomial([symbol])

    def _known_size(self, value: SSAValue, axis: int) -> Linear | None:
        static = shape_of(value.type)[axis]
        if static is not None:
            return Linear(static)
        return self._forms.get(Dimension(value, axis))

    def _derived_size(self, value: SSAValue, axis: int, depth: int) -> Linear:
        """
        Finds a size from the rule of the value's op, or from the values that a branch
        or a loop passes on if they all agree. Otherwise it is a new unknown.
        """
        if depth >= _MAX_DEPTH:
            return self.opaque(value, axis)
        if (rule := size_rule(value, axis)) is not None:
            summands = (product(self.of(f, depth) for f in each) for each in rule)
            form = reduce(Linear.plus, summands)
            return self.opaque(value, axis) if _is_unwieldy(form) else form
        origins = shape_origins(value)
        if not origins and isinstance(defining_op(value), scf.ForOp):
            # The loop may yield a new tensor of the size that it started with. That
            # size may lead back to this one, which is unknown until then.
            self._forms[Dimension(value, axis)] = self.opaque(value, axis)
            origins = slot.sent if (slot := slot_of(value)) else []
        forms = {self.size(each, axis, depth + 4) for each in origins}
        if len(forms) == 1:
            owner, form = value.owner, forms.pop()
            # A size that is computed inside a branch is not visible after it.
            if self.known_at(form) < self.numbering.start.get(owner, 0):
                return form
        return self.opaque(value, axis)

    def _computed(self, value: OpResult, depth: int) -> Linear:
        """Finds the form of an op's result from the forms of its operands."""
        op, position = value.op, self.numbering.defined_at(value)
        if (constant := constant_of(value)) is not None:
            return Linear(constant & 1 if value.type == i1 else constant)
        if isinstance(op, memref.DimOp | tensor.DimOp):
            axis, type_ = constant_of(op.index), op.source.type
            if axis is None or not is_ranked(type_):
                return self.opaque(value)
            if not 0 <= axis < len(shape_of(type_)):
                return self.opaque(value)
            return self.size(op.source, axis, depth)
        if (element := _element_given(op)) is not None:
            return self.of(element, depth)
        if (scaled := scaled_size(op)) is not None:
            source = self.at(self.of(scaled.source, depth), position)
            known = scaled.interval(self.bounds(position).interval(source))
            if known.low == known.high:
                return Linear(known.low)
            return self._symbol(
                (value, None), Unknown(value, position, None, (source,))
            )
        if op.regions or len(op.results) > 1 or not is_pure(op):
            return self.opaque(value)
        if not all(map(is_integer, (*op.operand_types, value.type))):
            return self.opaque(value)
        operands = tuple(self.at(self.of(v, depth), position) for v in op.operands)
        form = folded(op, operands, self.bounds(position).interval)
        if form is not None and not _is_unwieldy(form):
            return form
        return self._result_as_unknown(value, operands)

    def _result_as_unknown(
        self, value: OpResult, operands: tuple[Linear, ...]
    ) -> Linear:
        """
        Makes an unknown for a result that is no sum of products, such as `n / 2`.

        Equal ops on equal operands share one unknown. If the op is cheap and cannot
        trap, it can be computed again as soon as its operands can. Otherwise only the
        value itself will do, so it is shared only where it is visible.
        """
        op, position = value.op, self.numbering.defined_at(value)
        attributes = (*op.properties.values(), *op.attributes.values())
        key: Hashable = op.name, value.type, op.operand_types, attributes, operands
        inputs = self._with_inputs(operands)
        cost = 1 + sum(self._unknowns[each].inputs is not None for each in inputs)
        if cost <= _MAX_COST and not self._may_trap(op, operands):
            known_at = max(map(self.known_at, operands), default=0)
            return self._symbol(key, Unknown(value, known_at, None, operands, inputs))
        earlier = self._symbols.get(key)
        if earlier and not self.is_visible(self._unknowns[earlier].value, position):
            key = value, None
        return self._symbol(key, Unknown(value, position, None, operands))

    def _may_trap(self, op: Operation, operands: Sequence[Linear]) -> bool:
        """
        Whether the op may trap. A division cannot if its divisor is positive even
        without the help of an assertion.
        """
        if isinstance(op, arith.DivUIOp | arith.DivSIOp | arith.CeilDivSIOp):
            return self.bounds(0).interval(operands[1]).low <= 0
        return may_trap(op)

    def is_visible(self, value: SSAValue, position: int) -> bool:
        """Whether an op at this position can surely use the value."""
        first, last = self._extent(value)
        return first < position <= last

    def _extent(self, start: SSAValue | Operation) -> tuple[int, int]:
        """
        Returns the range of positions that a definition or an op surely dominates.
        """
        numbering = self.numbering
        if isinstance(start, Operation):
            first, block = numbering.end[start], start.parent
        else:
            first, block = numbering.defined_at(start), block_of(start)
        if block is None or block.parent is None or block not in numbering.end:
            return 0, 0
        is_entry = block is block.parent.first_block
        return first, numbering.end[block.parent if is_entry else block]

    # What assertions say.

    def with_assertions(self) -> Self:
        """Learns from each `cf.assert` of the function. Call it before any question."""
        for op in self.numbering.start:
            if type(op) is cf.AssertOp:
                self.assume(op.arg, op)
        return self

    def assume(self, condition: SSAValue, after: Operation) -> None:
        """Takes a condition to be true in all that follows an op."""
        position = self.numbering.start[after]
        self._restrict(self.at(self.of(condition), position), exactly(1), after)
        op = condition.owner
        if type(op) is arith.AndIOp:
            self.assume(op.lhs, after)
            self.assume(op.rhs, after)
        if type(op) is not arith.CmpiOp or op.lhs.type == i1:
            return
        relation, is_unsigned = COMPARISONS[op.predicate.value.data]
        left, right = (self.at(self.of(each), position) for each in op.operands)
        if relation in (">", ">="):
            left, right, relation = right, left, relation.replace(">", "<")
        a, b = map(self.bounds(position).interval, (left, right))
        if relation == "==" and op.lhs.type in (INDEX, i64):
            self.assume_equal(left, right, after)
        if relation == "==":
            self._restrict(left, b, after)
            self._restrict(right, a, after)
        elif relation == "!=":
            if b.low == b.high == a.low:
                self._restrict(left, Interval(a.low + 1, a.high), after)
        elif not is_unsigned or b.low >= 0:
            gap = 1 if relation == "<" else 0
            lowest = 0 if is_unsigned else a.low
            self._restrict(left, Interval(lowest, b.high - gap), after)
            self._restrict(right, Interval(max(lowest, a.low) + gap, b.high), after)

    def assume_equal(self, left: Linear, right: Linear, after: Operation) -> None:
        """
        Records that two forms are equal in all that follows an op.

        The latest unknown is expressed by the others: from `m == n + 1`, `at` learns to
        replace `m` by `n + 1`. Nothing is learned unless that unknown occurs just once,
        with a coefficient of 1 or -1.
        """
        difference = left.plus(right, -1)
        if not difference.terms:
            return
        symbol, coefficient = difference.terms[-1]
        if abs(coefficient) == 1 and difference.symbols.count(symbol) == 1:
            rest = monomial([symbol]).plus(difference, -coefficient)
            known = self.bounds(self.numbering.start[after]).interval(
                monomial([symbol])
            )
            self._restrict(rest, known, after)
            fact = _Fact(*self._extent(after), rest)
            self._learn(self._equalities, symbol, fact)

    def assume_at_most(self, form: Linear, bound: int, value: SSAValue) -> None:
        """Takes a value, or one of its sizes, to lie between 0 and the bound."""
        for symbol in form.symbols:
            fact = _Fact(*self._extent(value), Interval(0, bound))
            self._learn(self._limits, symbol, fact)

    def _restrict(self, form: Linear, allowed: Interval, after: Operation) -> None:
        """
        Records that the form lies in `allowed` in all that follows an op.

        From `2 * n + 1 <= 9` it learns `n <= 4`. Only a form of one positive term that
        cannot wrap around teaches anything.
        """
        if len(form.terms) != 1:
            return
        ((symbol, factor),) = form.terms
        known = self.bounds(self.numbering.start[after]).without_wrapping(form)
        if factor > 0 and known.is_within(WORD) and not known.is_within(allowed):
            low = -((form.constant - allowed.low) // factor)
            interval = Interval(low, (allowed.high - form.constant) // factor)
            fact = _Fact(*self._extent(after), interval)
            self._learn(self._limits, symbol, fact)

    def _learn(
        self, facts: dict[Symbol, list[_Fact[_T]]], symbol: Symbol, fact: _Fact[_T]
    ) -> None:
        facts.setdefault(symbol, []).append(fact)
        insort(self._fact_ends, fact.first)
        insort(self._fact_ends, fact.last)
        self._bounds.clear()

    def at(self, form: Linear, position: int) -> Linear:
        """Rewrites the form by the equalities that assertions give at this position."""
        if not self._equalities or self._equalities.keys().isdisjoint(form.symbols):
            return form
        total = Linear(form.constant)
        for symbol, coefficient in form.terms:
            factors = (self._replaced(each, position) for each in factors_of(symbol))
            total = total.plus(product(factors), coefficient)
        return total

    def _replaced(self, symbol: Symbol, position: int) -> Linear:
        for equal in _holding(self._equalities.get(symbol, ()), position):
            return self.at(equal, position)
        return monomial([symbol])

    # Bounds.

    def bounds(self, position: int, guess: int | None = None) -> Bounds:
        """
        Returns what is known of the values of forms at a position. Position 0 comes
        before every assertion. `Bounds` explains `guess`.
        """
        # All positions at which the same facts hold share what has been worked out.
        key = bisect_left(self._fact_ends, position), guess
        if key not in self._bounds:
            self._bounds[key] = Bounds(
                self._unknowns,
                lambda form: self.at(form, position),
                lambda symbol: _holding(self._limits.get(symbol, ()), position),
                guess,
            )
        return self._bounds[key]

    def early_bound(self, form: Linear, position: int, before: int) -> Linear | None:
        """
        Returns an upper bound on a size at `position` that can be computed ahead of the
        position `before`, or None. For `min(n - i, m)` in a loop over `i`, that is `m`.
        """
        total = Linear(form.constant)
        for symbol, coefficient in form.terms:
            unknown = self._unknowns.get(symbol)
            choices = [Linear(0, ((symbol, 1),))]
            if unknown is not None and coefficient > 0:
                choices += unknown.minimum_of()
            early = [each for each in choices if self.known_at(each) < before]
            if not early and len(choices) > 1:
                # In a nest of loops, the last operand may be a minimum itself.
                early = [
                    *filter(None, [self.early_bound(choices[-1], position, before)])
                ]
            if not early:
                constant = self.bounds(position).bound(form)
                return None if constant is None else Linear(constant)
            total = total.plus(early[0], coefficient)
        return total

    def unbounded_inputs(
        self, form: Linear, position: int
    ) -> Iterator[tuple[SSAValue, int | None]]:
        """Yields each integer, or value and axis, that leaves the form unbounded."""
        bounds, waiting, seen = self.bounds(position), [form], set[Symbol]()
        while waiting:
            for symbol in self.at(waiting.pop(), position).symbols:
                if symbol not in seen and bounds.bound(monomial([symbol])) is None:
                    seen.add(symbol)
                    unknown = self._unknowns[symbol]
                    waiting += unknown.operands
                    if not unknown.operands:
                        yield unknown.value, unknown.axis

    # Computing a form.

    def known_at(self, form: Linear) -> int:
        """Returns the position after which all of the form's unknowns are available."""
        return max((self._unknowns[each].known_at for each in form.symbols), default=0)

    def is_made_of_sizes(self, form: Linear) -> bool:
        """Whether the form follows from the sizes of tensors and memrefs alone."""
        return all(
            unknown.axis is not None or unknown.inputs is not None
            for unknown in map(self._unknowns.__getitem__, self._with_inputs([form]))
        )

    def _with_inputs(self, forms: Sequence[Linear]) -> frozenset[Symbol]:
        """
        Returns the unknowns of these forms, and those from which they can be computed
        again. One that several others read is computed only once, so this is a set.
        """
        own = frozenset(symbol for form in forms for symbol in form.symbols)
        return own.union(*(self._unknowns[each].inputs or () for each in own))

    def definition(
        self, symbol: Symbol
    ) -> tuple[SSAValue, int | None, Sequence[Linear]]:
        """
        Returns an unknown's value, its axis if it is a size, and its op's operands.
        There are no operands if the op may not be computed again.
        """
        unknown = self._unknowns[symbol]
        operands = () if unknown.inputs is None else unknown.operands
        return unknown.value, unknown.axis, operands


def is_integer(type_: Attribute) -> bool:
    return isinstance(type_, IndexType | IntegerType)


def _is_unwieldy(form: Linear) -> bool:
    """Whether the form has too many unknowns, or a number too large for a word."""
    return len(form.symbols) > _MAX_SYMBOLS or not all(
        WORD.low <= number <= WORD.high
        for number in (form.constant, *(number for _, number in form.terms))
    )


def _holding(facts: Sequence[_Fact[_T]], position: int) -> Iterator[_T]:
    """Yields what those facts say that hold at this position."""
    return (fact.what for fact in facts if fact.first < position <= fact.last)


def _loop_bounds(value: SSAValue) -> Sequence[SSAValue]:
    """
    Returns the lower and the upper bound if the value is the `index` variable of a
    signed `scf.for`, and otherwise nothing.
    """
    if not isinstance(value, BlockArgument) or value.index or value.type != INDEX:
        return ()
    loop = value.block.parent_op()
    if isinstance(loop, scf.ForOp) and loop.get_attr_or_prop("unsignedCmp") is None:
        return loop.lb, loop.ub
    return ()


def _element_given(op: Operation) -> SSAValue | None:
    """
    Returns the scalar that the op extracts from a `tensor.from_elements`, if it does.
    Front ends keep shapes in such tensors, and read single sizes back from them.
    """
    if type(op) is not tensor.ExtractOp or len(op.indices) != 1:
        return None
    maker, index = op.tensor.owner, constant_of(op.indices[0])
    if type(maker) is not tensor.FromElementsOp or index is None:
        return None
    return maker.operands[index] if 0 <= index < len(maker.operands) else None
