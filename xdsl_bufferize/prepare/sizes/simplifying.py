"""
Computing open sizes from the arguments, at the top of their function.

Front ends measure each intermediate tensor again, and test each size where it is used:

    %a = linalg.exp ins(%x) outs(...)
    %n = tensor.dim %a, %c0
    %negative = arith.cmpi slt, %n, %c0
    %size = arith.select %negative, %c1, %n
    %e = tensor.empty(%size)

Here `%size` becomes `tensor.dim %x, %c0`, before any other op. Then no size depends on
a tensor that fusion or tiling would remove, and no assertion stands between two ops.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import arith, cf, scf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.form_builder import FormBuilder
from xdsl_bufferize.analysis.numbering import Numbering
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes, is_integer
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.failures import Failure, require
from xdsl_bufferize.ir.queries import all_ops, constant_of, op_name
from xdsl_bufferize.ir.reasons import plain_location
from xdsl_bufferize.models.insertion import anchor_of, builder_before
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.prepare.sizes.bounds import assert_bounds
from xdsl_bufferize.prepare.sizes.broadcasts import (
    needless_branch,
    needless_select,
    read_as_operand,
)
from xdsl_bufferize.prepare.sizes.reshapes import as_regrouping, restored_by
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.value_types.linear import Linear
from xdsl_bufferize.value_types.shaped import is_ranked, is_static, is_tensor


class SimplifySizes(ModulePattern):
    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        assert_bounds(module, rewriter)
        simplify_all_sizes(module, rewriter)


def simplify_all_sizes(module: ModuleOp, rewriter: PatternRewriter) -> None:
    ops = all_ops(module)
    if not any(map(_is_worth_a_look, ops)):
        return
    motion = Motion(module)
    for function in (op for op in ops if isinstance(op, FuncOp)):
        if any(map(_is_worth_a_look, all_ops(function))):
            simplify_sizes(function, motion, rewriter)
    erase_unused(module)


def simplify_sizes(function: FuncOp, motion: Motion, rewriter: PatternRewriter) -> None:
    """Simplifies one function, and leaves the ops that this makes unused."""
    _Simplifier(function, motion, rewriter).run()


def _is_worth_a_look(op: Operation) -> bool:
    return type(op) is tensor.ReshapeOp or any(
        is_tensor(result.type) and not is_static(result.type) for result in op.results
    )


class _Simplifier:
    """
    Walks forward through a function, and learns from each assertion as it meets it.

    New ops are inserted at once, but old ones change only at the end, since the
    analysis still reads them.
    """

    def __init__(self, function: FuncOp, motion: Motion, rewriter: PatternRewriter):
        self._motion, self._rewriter = motion, rewriter
        self._entry = function.body.blocks[0]
        self._sizes = SymbolicSizes(Numbering(function))
        self._start = self._sizes.numbering.start
        assert self._entry.first_op is not None
        point = InsertPoint.before(self._entry.first_op)
        builder = TensorBuilder(rewriter, point, plain_location(function))
        self._at_top = FormBuilder(self._sizes, builder, 0)
        self._has_passed_effect = False
        self._replacements: dict[SSAValue, SSAValue] = {}
        self._changes: list[Callable[[], object]] = []

    def run(self) -> None:
        ops = [op for op in self._start if isinstance(op, Operation)]
        for op in ops:
            self._visit(op)
        # A replacement may itself be replaced, and so may the ops inside a region.
        for old, new in reversed(self._replacements.items()):
            self._rewriter.replace_all_uses_with(old, new)
        for change in reversed(self._changes):
            change()

    def _visit(self, op: Operation) -> None:
        sizes, rewriter = self._sizes, self._rewriter
        for result in op.results:
            if is_tensor(result.type) and is_ranked(result.type) and not op.regions:
                sizes.shape(result)
        change = None
        if type(op) is cf.AssertOp:
            return self._visit_assertion(op)
        if len(op.results) == 1 and is_integer(op.result_types[0]) and not op.regions:
            self._visit_integer(op)
        elif type(op) is tensor.ReshapeOp:
            change = as_regrouping(op, sizes, partial(self._builder_for, op), rewriter)
        elif (original := restored_by(op, sizes)) is not None:
            self._replacements[op.results[0]] = original
        elif type(op) is scf.IfOp:
            change = needless_branch(op, sizes, rewriter)
        elif op.results and op.regions and (view := structured(op)) is not None:
            for dimensions in view.loop_dimensions():
                forms = [sizes.size(value, axis) for value, axis in dimensions]
                for form in forms[1:]:
                    self._require_equal(op, forms[0], form)
            change = read_as_operand(op, view, sizes, rewriter)
        if change is not None:
            self._changes.append(change)
        if op.parent is self._entry and not self._motion.is_movable(op):
            self._has_passed_effect = True

    def _is_known_at_top(self, form: Linear) -> bool:
        return self._sizes.known_at(form) <= self._start[self._entry]

    def _builder_for(self, op: Operation, form: Linear) -> FormBuilder:
        """
        Returns a builder for a form that this op needs: at the top of the function if
        the form is known there, and otherwise just before the op.
        """
        if self._is_known_at_top(form):
            return self._at_top
        builder = builder_before(op, self._rewriter)
        return FormBuilder(self._sizes, builder, self._start[anchor_of(op)])

    def _visit_integer(self, op: Operation) -> None:
        """
        Replaces an integer that follows from the arguments' sizes by one computed at
        the top, and a `tensor.dim` by the computation of that size.
        """
        sizes, result = self._sizes, op.results[0]
        if type(op) is arith.ConstantOp:
            return
        if (same := needless_select(op, sizes)) is not None:
            self._replacements[result] = same
            return
        form = sizes.at(sizes.of(result), self._start[op])
        if form == sizes.opaque(result):
            return
        is_size = self._is_known_at_top(form) and sizes.is_made_of_sizes(form)
        if is_size or (type(op) is tensor.DimOp and not _measures(op, form, sizes)):
            builder = self._builder_for(op, form)
            self._replacements[result] = builder.value(form, result.type)

    def _may_check_at_top(self, op: Operation, *forms: Linear) -> bool:
        """
        Whether the op's check of these forms can move to the top of the function.

        It must run on every call, and follow no side effect: failing earlier would keep
        the program from printing or storing what it did before.
        """
        if op.parent is not self._entry or self._has_passed_effect:
            return False
        return all(map(self._is_known_at_top, forms))

    def _visit_assertion(self, op: cf.AssertOp) -> None:
        """Erases an assertion that always holds, and moves another up if it can."""
        sizes, position = self._sizes, self._start[op]
        condition = sizes.at(sizes.of(op.arg), position)
        if sizes.bounds(position).interval(condition).low == 1:
            self._changes.append(partial(self._rewriter.erase, op))
            return
        if self._may_check_at_top(op, condition):
            early = op.clone({op.arg: self._at_top.value(condition, op.arg.type)})
            self._rewriter.insert(early, self._at_top.builder.point)
            self._changes.append(partial(self._rewriter.erase, op))
        elif op.parent is self._entry:
            self._has_passed_effect = True
        sizes.assume(op.arg, op)

    def _require_equal(self, op: Operation, a: Linear, b: Linear) -> None:
        """
        Asserts at the top that two sizes which the op needs to be equal are so, if that
        is possible. Later ops can then treat them as one size.
        """
        a, b = (
            self._sizes.at(form, self._sizes.numbering.end[op] + 1) for form in (a, b)
        )
        if a == b or not self._may_check_at_top(op, a, b):
            return
        forms, builder = self._at_top, self._at_top.builder
        agree = builder.value(arith.CmpiOp(forms.value(a), forms.value(b), "eq"))
        message = f"the sizes of the operands of {op_name(op)} do not fit together"
        checking = TensorBuilder(self._rewriter, builder.point, plain_location(op))
        require(checking, agree, Failure.SIZE, message)
        self._sizes.assume_equal(a, b, op)


def _measures(op: tensor.DimOp, form: Linear, sizes: SymbolicSizes) -> bool:
    """Whether the size is known in no other way than by this very op."""
    axis = constant_of(op.index)
    return axis is None or form == sizes.opaque(op.source, axis)
