"""
Carries bounds through the calls that were not inlined.

    func.func @main(%x) {               // %x has at most 16 rows
      %y = func.call @pad_by_one(%x)
      %z = func.call @pad_by_one(%y)

The private `@pad_by_one` gains an assertion that its argument has at most 17 rows, and
`@main` gains two, that `%y` has at most 17 and `%z` at most 18. None of them can fail.
They let the planner, which looks at one function at a time, find the bounds.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects import cf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.ir.signature_marks import argument_label
from xdsl_bufferize.prepare.sizes.bounds import (
    builder_at_entry,
    is_count,
    require_within,
)
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import Static, is_ranked, is_static, shape_of

_Bounds: TypeAlias = tuple[Static, ...]
"""The bound of each dimension of one value, or the one bound of an integer."""
_MAX_ANALYSES = 16
"""A function is analysed for this many sets of bounds, and after that for none."""
_MAX_DEPTH = 64


def bound_calls(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """Asserts the bounds that can be inferred for callees' arguments and results."""
    graph = CallGraph(module)
    called = [f for f in graph.functions if graph.calls_to[f] and f.body.blocks]
    if not any(map(_has_open_sizes, called)):
        return
    inner = {f for f in called if is_private(f) and graph.is_only_called(f)}
    inference = _Inference(graph)
    for function in graph.functions:
        if function.body.blocks and function not in inner:
            inference.results(function, None)
    for function in filter(_has_open_sizes, called):
        name = function.sym_name.data
        if function in inner and function in inference.reached:
            builder = builder_at_entry(function, rewriter)
            for argument in function.args:
                label = argument_label(function, argument.index)
                require_within(builder, argument, inference.of(argument), label)
        for call in graph.calls_to[function]:
            point = InsertPoint.after(call)
            builder = IndexBuilder(rewriter, point, plain_location(call))
            for result in call.results:
                label = f"result {result.index} of @{name}"
                require_within(builder, result, inference.of(result), label)


def _has_open_sizes(function: FuncOp) -> bool:
    types = (
        value.type for op in function.walk() for value in (*op.operands, *op.results)
    )
    return any(is_ranked(type_) and not is_static(type_) for type_ in types)


def _forms(sizes: SymbolicSizes, value: SSAValue) -> list[Linear]:
    """
    Returns the forms that can have a bound: a value's sizes, or an integer itself.
    """
    if is_ranked(value.type):
        return sizes.shape(value)
    return [sizes.of(value)] if is_count(value.type) else []


def _unbounded(value: SSAValue) -> _Bounds:
    if is_ranked(value.type):
        return (None,) * len(shape_of(value.type))
    return (None,) if is_count(value.type) else ()


def _bounds_at(sizes: SymbolicSizes, value: SSAValue, op: Operation) -> _Bounds:
    """
    Returns the value's bounds where the op runs. An integer that may be negative gets
    none, since the assertion of a bound would fail on it.
    """
    known = sizes.bounds(sizes.numbering.start[op])
    return tuple(
        known.bound(form)
        if is_ranked(value.type) or known.interval(form).low >= 0
        else None
        for form in _forms(sizes, value)
    )


def _loosest(rows: Iterable[_Bounds]) -> _Bounds:
    """Returns the bounds that hold for all of the rows, dimension by dimension."""
    return tuple(
        None if None in column else max(bound or 0 for bound in column)
        for column in zip(*rows, strict=True)
    )


class _Inference:
    """Follows each call with the bounds of its operands, and joins what it finds."""

    def __init__(self, graph: CallGraph) -> None:
        self._graph, self._depth = graph, 0
        self._found: dict[SSAValue, _Bounds] = {}
        self.reached: dict[FuncOp, dict[tuple[_Bounds, ...], list[_Bounds]]] = {}
        """Maps a function and its arguments' bounds to the bounds of its results."""

    def of(self, value: SSAValue) -> _Bounds:
        """Returns the bounds that hold for an argument or a result on every path."""
        return self._found.get(value, ())

    def results(
        self, function: FuncOp, given: tuple[_Bounds, ...] | None
    ) -> list[_Bounds]:
        """
        Returns the bounds of a function's results, given those of its arguments.
        `given` is None for a call from outside, of which nothing is known.
        """
        known = self.reached.setdefault(function, {})
        is_too_much = len(known) >= _MAX_ANALYSES or self._depth >= _MAX_DEPTH
        if given is None or is_too_much or function in self._graph.recursive:
            given = tuple(map(_unbounded, function.args))
        if given not in known:
            # A recursive call finds this entry, and so learns nothing of its results.
            known[given] = []
            self._depth += 1
            known[given] = self._analyze(function, given)
            self._depth -= 1
        return known[given]

    def _analyze(self, function: FuncOp, given: Sequence[_Bounds]) -> list[_Bounds]:
        sizes = SymbolicSizes(Numbering(function))
        for argument, bounds in zip(function.args, given, strict=True):
            self._learn(sizes, argument, bounds)
        for op in sizes.numbering.start:
            if type(op) is cf.AssertOp:
                sizes.assume(op.arg, op)
            elif type(op) is CallOp and (callee := self._graph.callee.get(op)):
                operands = tuple(_bounds_at(sizes, v, op) for v in op.operands)
                found = self.results(callee, operands) if callee.body.blocks else []
                rows = found or map(_unbounded, op.results)
                for result, bounds in zip(op.results, rows, strict=True):
                    self._learn(sizes, result, bounds)
        returned = (
            [_bounds_at(sizes, value, op) for value in op.operands]
            for op in returns_of(function)
            if op in sizes.numbering.start
        )
        return list(map(_loosest, zip(*returned, strict=True)))

    def _learn(self, sizes: SymbolicSizes, value: SSAValue, bounds: _Bounds) -> None:
        """Assumes the bounds in this analysis, and joins them to those of others."""
        self._found[value] = _loosest([bounds, self._found.get(value, bounds)])
        for form, bound in zip(_forms(sizes, value), bounds, strict=True):
            if bound is not None:
                sizes.assume_at_most(form, bound, value)
