"""
Keeps an op's demand that its sizes agree, when a pass takes an operand away from it.

    %r = linalg.add ins(%a, %a) outs(%b)

may become an addition in the buffer of `%a`. Unless `%a` and `%b` are known to have the
same sizes, a `cf.assert` then compares them, since the addition no longer can.
"""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.analysis.numbering import UNITS, Numbering
from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.linear import Linear


class SizeChecks:
    """Inserts assertions, but none for sizes that are already known to be equal."""

    def __init__(self) -> None:
        self._sizes: dict[Operation, SymbolicSizes] = {}
        self._checked: set[tuple[Operation, frozenset[Linear]]] = set()

    def _locate(self, op: Operation) -> tuple[SymbolicSizes, int]:
        """Returns the sizes of the op's function, and the op's position in it."""
        unit = op
        while not isinstance(unit, UNITS) and (parent := unit.parent_op()) is not None:
            unit = parent
        if unit not in self._sizes:
            self._sizes[unit] = SymbolicSizes(Numbering(unit)).with_assertions()
        sizes = self._sizes[unit]
        # An unreachable op has no position. No assertion holds at position 0.
        return sizes, sizes.numbering.start.get(op, 0)

    def form(self, size: Dimension, op: Operation) -> Linear:
        """Returns a size's form. Sizes with one form are equal when the op runs."""
        sizes, position = self._locate(op)
        return sizes.at(sizes.of(size), position)

    def require_equal(
        self, op: Operation, a: Dimension, b: Dimension, rewriter: PatternRewriter
    ) -> None:
        """Compares two sizes before the op, unless they must be equal there."""
        forms = self.form(a, op), self.form(b, op)
        key = op, frozenset(forms)
        if forms[0] == forms[1] or key in self._checked:
            return
        self._checked.add(key)
        sizes, position = self._locate(op)
        if position:
            sizes.assume_equal(*forms, after=op)
        builder = builder_before(op, rewriter)
        # A form is measured where it first appears, which keeps no later op alive.
        left, right = map(FormBuilder(sizes, builder, position).value, forms)
        agree = builder.compare("eq", left, right)
        message = f"the sizes of the operands of {op_name(op)} do not fit together"
        require(builder, agree, Failure.SIZE, message)
