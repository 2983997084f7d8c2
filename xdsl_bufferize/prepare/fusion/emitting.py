"""Replacing each op that others were fused into by one `linalg.generic`."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, i1
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.driver.pattern_driver import ModulePattern
from xdsl_bufferize.ir.queries import constant_of, terminator
from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.ir.slots import set_operand
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.fusion.kernels import (
    Access,
    Condition,
    Evaluation,
    Kernel,
    Selection,
)
from xdsl_bufferize.prepare.fusion.loops import Point
from xdsl_bufferize.prepare.fusion.lost_checks import keep_size_checks
from xdsl_bufferize.prepare.fusion.operands import Mapped, OperandBuilder, regrouped
from xdsl_bufferize.prepare.fusion.planning import Fused, FusionPlan
from xdsl_bufferize.prepare.fusion.recipes import Uniform
from xdsl_bufferize.prepare.motion import Motion
from xdsl_bufferize.prepare.unused import erase_unused
from xdsl_bufferize.value_types.linear import Linear, Symbol
from xdsl_bufferize.value_types.shaped import (
    all_sizes,
    dimensions,
    element_of,
    shape_of,
)
from xdsl_bufferize.value_types.slices import Index

_LOOP_SIZE = Reason("a fused op needs an operand as long as one of its loops")


def _leaves(kernel: Kernel) -> Iterator[Access]:
    """The elements that each iteration reads from memory."""
    waiting, seen = list(reversed(kernel.root.elements.values())), set[object]()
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
    """Where an element that is only passed on comes from."""
    if isinstance(source := access.source, Evaluation):
        view = source.nest.view
        value = terminator(view.body).operands[access.result]
        if value in view.body.args:
            number = list[SSAValue](view.body.args).index(value)
            inner = source.elements.get(number)
            return _origin(inner) if inner else Uniform(source.nest.op.operands[number])
        return Uniform(value)
    return source if isinstance(source, Uniform) else access


class _KernelBuilder:
    def __init__(self, kernel: Kernel, plan: FusionPlan, rewriter: PatternRewriter):
        self._kernel, self._plan, self._loops = kernel, plan, kernel.loops
        self._emit = builder_before(kernel.nest.op, rewriter)
        view, kept = kernel.nest.view, kernel.nest.kept
        self._written = [view.indexing_maps[len(view.inputs) + i] for i in kept]
        in_outputs = {loop for map_ in self._written for loop in map_.used_dims()}
        self._order = [
            part
            for loop in self._loops.originals
            if self._loops.sizes[loop] != 1 or loop.position in in_outputs
            for part in self._loops.parts(loop)
        ]
        self._operands = OperandBuilder(self._emit, self._loops, self._order)
        self._values: dict[object, Sequence[SSAValue]] = {}
        self._entry = self._emit.point.block
        self._counters: dict[Symbol, SSAValue] = {}

    def build(self) -> list[SSAValue | None]:
        """Insert the fused op, and give what replaces each result of the old one."""
        nest, emit = self._kernel.nest, self._emit
        op, first = nest.op, len(nest.view.inputs)
        outputs = [
            self._operands.output(op.operands[first + number], map_.results)
            for number, map_ in zip(nest.kept, self._written, strict=True)
        ]
        inputs, argument_of = self._inputs(outputs[0])
        inputs += self._size_operands([*inputs, *outputs])

        def body(arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
            self._values.update((a, [arguments[n]]) for a, n in argument_of.items())
            olds = zip(nest.kept, arguments[len(inputs) :], strict=True)
            self._entry = emit.point.block
            given = {first + number: old for number, old in olds}
            results = self._evaluate(self._kernel.root, given)
            return [results[number] for number in nest.kept]

        fused = emit.generic(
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
            results[number] = regrouped(emit, new, shape)
        return results

    def _inputs(self, output: Mapped) -> tuple[list[Mapped], dict[Access, int]]:
        """The operands, and the number of the one that each access gets."""
        inputs: list[Mapped] = []
        argument_of: dict[Access, int] = {}
        numbers: dict[tuple[SSAValue, Point], int] = {}
        if self._kernel.nest.contraction:
            return self._factors(output)
        for access in _leaves(self._kernel):
            key = access.value, tuple(map(self._loops.current, access.point))
            if key not in numbers:
                numbers[key] = len(inputs)
                inputs.append(self._operands.input(*key, output))
            argument_of[access] = numbers[key]
        return inputs, argument_of

    def _factors(self, output: Mapped) -> tuple[list[Mapped], dict[Access, int]]:
        """A contraction keeps one tensor for each factor, so that it stays one."""
        accesses, inputs = self._kernel.root.elements.values(), list[Mapped]()
        for access in accesses:
            if isinstance(origin := _origin(access), Access):
                point = tuple(map(self._loops.current, origin.point))
                inputs.append(self._operands.input(origin.value, point, output))
            else:
                scalar = self._scalar(origin)
                boxed = tensor.FromElementsOp.create(
                    operands=[scalar], result_types=[TensorType(scalar.type, ())]
                )
                inputs.append(Mapped(self._emit.value(boxed), ()))
        return inputs, {access: number for number, access in enumerate(accesses)}

    def _size_operands(self, operands: Sequence[Mapped]) -> list[Mapped]:
        """An op takes the size of each loop from an operand that it indexes alone."""
        known = {expr for each in operands for expr in each.indices}
        made: list[Mapped] = []
        for number, loop in enumerate(self._order):
            if (expr := AffineDimExpr(number)) not in known:
                size = self._loops.sizes[loop] or self._dynamic_size(loop)
                type_ = TensorType(i1, dimensions([size]))
                empty = self._emit.because(_LOOP_SIZE).empty(type_, [size])
                made.append(Mapped(empty, (expr,)))
        return made

    def _dynamic_size(self, loop: Symbol) -> Index:
        nest, expr = self._kernel.nest, AffineDimExpr(loop.position)
        pairs = zip(nest.op.operands, nest.view.indexing_maps, strict=True)
        value, map_ = next(pair for pair in pairs if expr in pair[1].results)
        sizes = self._emit.sizes(_of_same_shape(value, self._plan))
        return sizes[map_.results.index(expr)]

    def _index(self, index: Linear) -> SSAValue:
        index = self._loops.current(index)
        total: Index = 0
        for loop, stride in index.terms:
            if loop not in self._counters:
                with self._emit.at(InsertPoint.at_start(self._entry)):
                    counter = IndexOp(self._operands.numbers[loop])
                    self._counters[loop] = self._emit.value(counter)
            total = self._emit.add(
                total, self._emit.multiply(self._counters[loop], stride)
            )
        return self._emit.index(self._emit.add(total, index.constant))

    def _scalar(self, uniform: Uniform) -> SSAValue:
        if not isinstance(element := uniform.element, SSAValue):
            return self._emit.constant_op(element)
        # A constant may stand in the body of an op that is about to go.
        if type(maker := element.owner) is arith.ConstantOp:
            return self._emit.value(maker.clone())
        return element

    def _element(self, access: Access) -> SSAValue:
        if access in self._values:
            return self._values[access][0]
        match source := access.source:
            case None:
                indices = list(map(self._index, access.point))
                element = element_of(access.value.type)
                return self._emit.value(
                    tensor.ExtractOp(access.value, indices, element)
                )
            case Uniform():
                return self._scalar(source)
            case Evaluation() if source not in self._values:
                self._values[source] = self._evaluate(source, {})
            case Selection(branches, border) if source not in self._values:
                self._values[source] = [self._select(branches, border)]
            case _:
                pass
        return self._values[source][access.result]

    def _evaluate(
        self, evaluation: Evaluation, given: dict[int, SSAValue]
    ) -> Sequence[SSAValue]:
        """A copy of an op's body. `given` has some of its arguments, by number."""
        nest = evaluation.nest
        mapping: dict[SSAValue, SSAValue] = {}
        for number in nest.operands:
            access = evaluation.elements.get(number)
            mapping[nest.view.body.args[number]] = (
                self._element(access)
                if access
                else given.get(number, nest.op.operands[number])
            )
        for op in nest.body:
            if type(op) is IndexOp:
                mapping[op.result] = self._index(evaluation.point[op.dim.value.data])
                continue
            made = self._emit.builder.insert(op.clone(mapping), self._emit.point)
            for inner in [o for o in made.walk() if type(o) is IndexOp]:
                with self._emit.at(InsertPoint.before(inner)):
                    index = self._index(evaluation.point[inner.dim.value.data])
                inner.result.replace_all_uses_with(index)
                inner.detach()
        return [mapping.get(v, v) for v in terminator(nest.view.body).operands]

    def _select(
        self,
        branches: Sequence[tuple[Sequence[Condition], Access]],
        border: SSAValue | None,
    ) -> SSAValue:
        if not branches:
            assert border is not None
            return border
        (conditions, access), *others = branches
        if not conditions or (border is None and not others):
            return self._element(access)
        emit = self._emit
        # Below zero, an index is huge without its sign.
        is_inside = emit.all(
            emit.value(arith.CmpiOp(self._index(index), emit.index(size), "ult"))
            for index, size in conditions
        )
        inside, outside = Block(), Block()
        with emit.at(InsertPoint.at_end(inside)):
            emit.insert(scf.YieldOp(element := self._element(access)))
        with emit.at(InsertPoint.at_end(outside)):
            emit.insert(scf.YieldOp(self._select(others, border)))
        regions = Region(inside), Region(outside)
        return emit.value(scf.IfOp(emit.flag(is_inside), [element.type], *regions))


def _of_same_shape(value: SSAValue, plan: FusionPlan) -> SSAValue:
    """A tensor that stays, in place of one that is fused away."""
    path: list[SSAValue] = []
    while value in plan.same_shape:
        path.append(value)
        value = plan.same_shape[value]
    plan.same_shape.update(dict.fromkeys(path, value))
    return value


def _fold_size(op: tensor.DimOp, rewriter: PatternRewriter) -> None:
    """Otherwise an empty tensor that is only measured would be allocated."""
    empty, axis = op.source.owner, constant_of(op.index)
    if type(empty) is tensor.EmptyOp and axis is not None:
        sizes = all_sizes(op.source.type, empty.operands)
        if 0 <= axis < len(sizes):
            size = builder_before(op, rewriter).index(sizes[axis])
            rewriter.replace_all_uses_with(op.result, size)


def _is_unused(results: Sequence[SSAValue]) -> bool:
    return all(result.first_use is None for result in results)


class Fuse(ModulePattern):
    def __init__(self, kinds: Fused) -> None:
        self._kinds = kinds

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        plan = FusionPlan(module, Motion(module), self._kinds)
        keep_size_checks(module, plan, rewriter)
        for use in plan.shape_uses:
            if use.value in plan.same_shape:
                set_operand(use, _of_same_shape(use.value, plan), rewriter)
        # This comes before any erasing, since an unused branch takes its ops with it.
        for op, _ in plan.shape_uses:
            if type(op) is tensor.DimOp:
                _fold_size(op, rewriter)
        # Backward, so that an op's body is copied before the op is erased.
        for op in reversed(plan.ops):
            kernel = plan.kernels.get(op)
            if op in plan.gone and _is_unused(op.results):
                rewriter.erase(op)
            elif kernel and kernel.has_changed:
                dropped = [r for r in op.results if r.index not in kernel.nest.kept]
                if _is_unused(dropped):
                    results = _KernelBuilder(kernel, plan, rewriter).build()
                    rewriter.replace(op, (), results)
        for op, reason in plan.reasons.items():
            op.location = reason.at(plain_location(op))
        erase_unused(module)
