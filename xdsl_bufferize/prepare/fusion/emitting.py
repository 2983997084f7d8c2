"""
Carries out a fusion plan: each op that others were fused into becomes one
`linalg.generic`.

    %a = linalg.exp ins(%x)
    %r = linalg.add ins(%a, %y)

becomes

    %r = linalg.generic ins(%x, %y) { yield exp(x) + y }

An element that is read unconditionally comes from an operand. One that is read under a
condition, such as the inside of a pad, comes from a `tensor.extract` in an `scf.if`.
"""

from collections.abc import Iterator, Sequence

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, i1
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.queries import constant_of, terminator
from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.ir.slots import set_operand
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.fusion.copies import copy_body, size_of
from xdsl_bufferize.prepare.fusion.fused_ops import (
    Access,
    Condition,
    Evaluation,
    FusedOp,
    Selection,
)
from xdsl_bufferize.prepare.fusion.loops import Point
from xdsl_bufferize.prepare.fusion.lost_checks import keep_size_checks
from xdsl_bufferize.prepare.fusion.operands import Mapped, OperandBuilder, regrouped
from xdsl_bufferize.prepare.fusion.planning import Fused, FusionPlan
from xdsl_bufferize.prepare.fusion.recipes import Uniform
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.prepare.sizes.simplifying import simplify_all_sizes
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.value_types.linear import Linear, Symbol
from xdsl_bufferize.value_types.shaped import (
    all_sizes,
    dimensions,
    element_of,
    is_static,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index

_LOOP_SIZE = Reason("a fused op needs an operand as long as one of its loops")


def _leaves(fused_op: FusedOp) -> Iterator[Access]:
    """Yields the accesses that every iteration reads from memory."""
    waiting, seen = list(reversed(fused_op.root.elements.values())), set[object]()
    while waiting:
        access = waiting.pop()
        match access.source:
            case None if not access.scope.is_guarded:
                yield access
            case Evaluation() as source if source not in seen:
                seen.add(source)
                waiting += reversed(source.elements.values())
            case Selection() as source if source not in seen:
                seen.add(source)
                waiting += (each for _, each in source.branches)
            case _:
                pass


def _origin(access: Access) -> Access | Uniform:
    """Follows an access through ops that only pass its element on."""
    if isinstance(source := access.source, Evaluation):
        view = source.nest.view
        value = terminator(view.body).operands[access.result]
        if value in view.body.args:
            number = list[SSAValue](view.body.args).index(value)
            inner = source.elements.get(number)
            return _origin(inner) if inner else Uniform(source.nest.op.operands[number])
        return Uniform(value)
    return source if isinstance(source, Uniform) else access


def _is_computed(access: Access) -> bool:
    """Whether an op that is fused into this access does more than pass it on."""
    if not isinstance(source := access.source, Evaluation):
        return False
    return bool(source.nest.work) or any(map(_is_computed, source.elements.values()))


class _FusedOpEmitter:
    """Builds the `linalg.generic` for one fused op."""

    def __init__(self, fused_op: FusedOp, plan: FusionPlan, rewriter: PatternRewriter):
        self._fused_op, self._plan, self._loops = fused_op, plan, fused_op.loops
        self._builder = builder_before(fused_op.nest.op, rewriter)
        view, kept = fused_op.nest.view, fused_op.nest.kept
        self._output_maps = [view.indexing_maps[len(view.inputs) + i] for i in kept]
        in_outputs = {loop for map_ in self._output_maps for loop in map_.used_dims()}
        # The new op has the parts of each loop, but no loop of size 1 that no output
        # needs.
        self._order = [
            part
            for loop in self._loops.originals
            if self._loops.sizes[loop] != 1 or loop.position in in_outputs
            for part in self._loops.parts(loop)
        ]
        self._operands = OperandBuilder(self._builder, self._loops, self._order)
        self._values: dict[object, Sequence[SSAValue]] = {}
        """
        The values that have been emitted for each access, evaluation and selection.
        """
        self._outside, self._entry = self._builder.point, self._builder.point.block
        self._counters: dict[Symbol, SSAValue] = {}
        """The `linalg.index` of each loop, and each open size, emitted on first use."""

    def build(self) -> list[SSAValue | None]:
        """
        Inserts the fused op, and returns what replaces each result of the old one.
        """
        nest, builder = self._fused_op.nest, self._builder
        op, first = nest.op, len(nest.view.inputs)
        outputs = [
            self._operands.output(op.operands[first + number], map_.results)
            for number, map_ in zip(nest.kept, self._output_maps, strict=True)
        ]
        inputs, argument_of = self._inputs(outputs[0])
        inputs += self._size_operands([*inputs, *outputs])

        def body(arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
            self._values.update((a, [arguments[n]]) for a, n in argument_of.items())
            olds = zip(nest.kept, arguments[len(inputs) :], strict=True)
            self._entry = builder.point.block
            given = {first + number: old for number, old in olds}
            results = self._emit_body(self._fused_op.root, given)
            return [results[number] for number in nest.kept]

        fused = builder.generic(
            [each.value for each in inputs],
            [each.value for each in outputs],
            [AffineMap(len(self._order), 0, e.indices) for e in (*inputs, *outputs)],
            body,
            [nest.view.iterator_types[loop.position] for loop in self._order],
        )
        if reason := self._plan.reasons.pop(op, None):
            fused.location = reason.at(fused.location)
        results: list[SSAValue | None] = [None] * len(op.results)
        for number, new in zip(nest.kept, fused.results, strict=True):
            shape = dimensions(shape_of(op.results[number].type))
            results[number] = regrouped(builder, new, shape)
        return results

    def _inputs(self, output: Mapped) -> tuple[list[Mapped], dict[Access, int]]:
        """
        Returns the input operands, and the number of the one that each access reads.
        """
        inputs: list[Mapped] = []
        argument_of: dict[Access, int] = {}
        numbers: dict[tuple[SSAValue, Point], int] = {}
        factors = self._fused_op.root.elements.values()
        if self._fused_op.nest.contraction and not any(map(_is_computed, factors)):
            return self._factors(output)
        for access in _leaves(self._fused_op):
            key = access.value, tuple(map(self._loops.current, access.point))
            if key not in numbers:
                numbers[key] = len(inputs)
                inputs.append(self._operands.input(*key, output))
            argument_of[access] = numbers[key]
        return inputs, argument_of

    def _factors(self, output: Mapped) -> tuple[list[Mapped], dict[Access, int]]:
        """
        Does the work of `_inputs` for a contraction, which keeps one tensor for each
        factor.

        A uniform factor becomes a tensor of rank 0, so that the back ends still
        recognize the op.
        """
        accesses, inputs = self._fused_op.root.elements.values(), list[Mapped]()
        for access in accesses:
            if isinstance(origin := _origin(access), Access):
                point = tuple(map(self._loops.current, origin.point))
                inputs.append(self._operands.input(origin.value, point, output))
            else:
                scalar = self._emit_scalar(origin)
                boxed = tensor.FromElementsOp.create(
                    operands=[scalar], result_types=[TensorType(scalar.type, ())]
                )
                inputs.append(Mapped(self._builder.value(boxed), ()))
        return inputs, {access: number for number, access in enumerate(accesses)}

    def _size_operands(self, operands: Sequence[Mapped]) -> list[Mapped]:
        """
        Makes an empty tensor for each loop whose size no operand gives.

        A linalg op takes a loop's size from a dimension that only this loop indexes.
        """
        known = {expr for each in operands for expr in each.indices}
        made: list[Mapped] = []
        for number, loop in enumerate(self._order):
            if (expr := AffineDimExpr(number)) not in known:
                size = self._loops.sizes[loop] or self._dynamic_size(loop)
                type_ = TensorType(i1, dimensions([size]))
                empty = self._builder.because(_LOOP_SIZE).empty(type_, [size])
                made.append(Mapped(empty, (expr,)))
        return made

    def _dynamic_size(self, loop: Symbol) -> Index:
        """Emits the size of a dynamic loop, as the original op's operands give it."""
        nest, expr = self._fused_op.nest, AffineDimExpr(loop.position)
        pairs = zip(nest.op.operands, nest.view.indexing_maps, strict=True)
        value, map_ = next(pair for pair in pairs if expr in pair[1].results)
        sizes = self._builder.sizes(_of_same_shape(value, self._plan))
        return sizes[map_.results.index(expr)]

    def _emit_index(self, index: Linear) -> SSAValue:
        """Emits the value of an index in the fused op's body."""
        index = self._loops.current(index)
        total: Index = 0
        for loop, stride in index.terms:
            if loop not in self._counters and loop in self._loops.open_sizes:
                with self._builder.at(self._outside):
                    size = size_of(self._builder, *self._loops.open_sizes[loop])
                    self._counters[loop] = self._builder.index(size)
            elif loop not in self._counters:
                with self._builder.at(InsertPoint.at_start(self._entry)):
                    counter = IndexOp(self._operands.numbers[loop])
                    self._counters[loop] = self._builder.value(counter)
            total = self._builder.add(
                total, self._builder.multiply(self._counters[loop], stride)
            )
        return self._builder.index(self._builder.add(total, index.constant))

    def _emit_scalar(self, uniform: Uniform) -> SSAValue:
        """Returns the one element of a uniform tensor."""
        if not isinstance(element := uniform.element, SSAValue):
            return self._builder.constant_op(element)
        # A constant may stand in the body of an op that is about to be erased.
        if type(producer := element.owner) is arith.ConstantOp:
            return self._builder.value(producer.clone())
        return element

    def _emit_element(self, access: Access) -> SSAValue:
        """Emits the element that an access reads. Each source is computed only once."""
        if access in self._values:
            return self._values[access][0]
        match source := access.source:
            case None:
                indices = list(map(self._emit_index, access.point))
                element = element_of(access.value.type)
                return self._builder.value(
                    tensor.ExtractOp(access.value, indices, element)
                )
            case Uniform():
                return self._emit_scalar(source)
            case Evaluation() if source not in self._values:
                self._values[source] = self._emit_body(source, {})
            case Selection(branches, border) if source not in self._values:
                self._values[source] = [self._emit_selection(branches, border)]
            case _:
                pass
        return self._values[source][access.result]

    def _emit_body(
        self, evaluation: Evaluation, given: dict[int, SSAValue]
    ) -> Sequence[SSAValue]:
        """
        Copies an op's body, and returns what it yields.

        `given` has the arguments that are known already, by their number.
        """
        nest, point = evaluation.nest, evaluation.point

        def element(number: int) -> SSAValue:
            if (access := evaluation.elements.get(number)) is not None:
                return self._emit_element(access)
            return given.get(number, nest.op.operands[number])

        return copy_body(
            self._builder, nest, element, lambda loop: self._emit_index(point[loop])
        )

    def _emit_selection(
        self,
        branches: Sequence[tuple[Sequence[Condition], Access]],
        border: SSAValue | None,
    ) -> SSAValue:
        """Emits a chain of `scf.if` that reads the piece in which the index lies."""
        if not branches:
            assert border is not None
            return border
        (conditions, access), *others = branches
        if not conditions or (border is None and not others):
            return self._emit_element(access)
        builder = self._builder
        # As an unsigned number, a negative index is huge, so one comparison tests both
        # ends.
        is_inside = builder.all(
            builder.compare(
                "ult",
                self._emit_index(index),
                size.constant if size.value else self._emit_index(size),
            )
            for index, size in conditions
        )
        (element,) = builder.if_else(
            builder.flag(is_inside),
            lambda: [self._emit_element(access)],
            lambda: [self._emit_selection(others, border)],
        )
        return element


def _of_same_shape(value: SSAValue, plan: FusionPlan) -> SSAValue:
    """Returns a tensor that has the sizes of `value`, and is not fused away."""
    path: list[SSAValue] = []
    while value in plan.same_shape:
        path.append(value)
        value = plan.same_shape[value]
    plan.same_shape.update(dict.fromkeys(path, value))
    return value


def _fold_size(op: tensor.DimOp, rewriter: PatternRewriter) -> None:
    """Folds a `tensor.dim` of an empty tensor, which would else be allocated for it."""
    empty, axis = op.source.owner, constant_of(op.index)
    if type(empty) is tensor.EmptyOp and axis is not None:
        sizes = all_sizes(op.source.type, empty.operands)
        if 0 <= axis < len(sizes):
            size = builder_before(op, rewriter).index(sizes[axis])
            rewriter.replace_all_uses_with(op.result, size)


def _is_unused(results: Sequence[SSAValue]) -> bool:
    return all(result.first_use is None for result in results)


class Fuse(ModulePattern):
    """
    Plans fusion for the given kinds of op in a whole module, and applies the plan.
    """

    def __init__(self, kinds: Fused) -> None:
        self._kinds = kinds

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        plan = FusionPlan(module, Motion(module), self._kinds)
        keep_size_checks(plan, rewriter)
        for use in plan.shape_uses:
            if use.value in plan.same_shape:
                set_operand(use, _of_same_shape(use.value, plan), rewriter)
        # This comes before any erasing, since an unused branch takes its ops with it.
        for op, _ in plan.shape_uses:
            if type(op) is tensor.DimOp:
                _fold_size(op, rewriter)
        # This goes backward, so that an op's body is copied before the op is erased.
        for op in reversed(plan.ops):
            fused_op = plan.fused_ops.get(op)
            if op in plan.gone and _is_unused(op.results):
                rewriter.erase(op)
            elif fused_op and fused_op.has_changed:
                dropped = [r for r in op.results if r.index not in fused_op.nest.kept]
                if _is_unused(dropped):
                    results = _FusedOpEmitter(fused_op, plan, rewriter).build()
                    rewriter.replace(op, (), results)
        for op, reason in plan.reasons.items():
            op.location = reason.at(plain_location(op))
        erase_unused(module)
        # A test for a piece measures tensors that may have been fused away.
        assemblies = (
            op for op in plan.gone if type(op) in (tensor.PadOp, tensor.ConcatOp)
        )
        if any(not is_static(op.result_types[0]) for op in assemblies) or any(
            fused_op.loops.open_sizes for fused_op in plan.fused_ops.values()
        ):
            simplify_all_sizes(module, rewriter)
