"""One op, taken out of its program, to be run on operands of our choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    SymbolRefAttr,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.ir.region_utils import iter_used_values_defined_above

from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.interpreter.machine import Machine, Semantics
from xdsl_bufferize.interpreter.memory import contents
from xdsl_bufferize.interpreter.seeded import SeededMachine, passed
from xdsl_bufferize.interpreter.values import Tensor, Value, as_tensor
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass
from xdsl_bufferize.transforms.plan_query import Plan
from xdsl_bufferize.value_types.shaped import is_ranked, is_tensor, shape_of

from .trials import MAX_STEPS, Trial

_SIGHTINGS_PER_OP = 3
_MADE_UP_SIZE = 4
_IN_PLACE = OneShotBufferizePass(
    allow_return_allocs_from_loops=True,
    allow_unknown_ops=True,
    bufferize_function_boundaries=True,
)


def _is_scalar_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, arith.ConstantOp) and not is_tensor(value.type)


def _captured(op: Operation) -> list[SSAValue]:
    """Return the values from above that the op's regions use, each once."""
    used = chain.from_iterable(map(iter_used_values_defined_above, op.regions))
    return list(dict.fromkeys(used))


class Watcher(SeededMachine):
    """Repeats a trial, and notes what some ops were given."""

    def __init__(self, trial: Trial, seen: dict[Operation, list[list[Tensor]]]) -> None:
        super().__init__(trial.seed, trial.size, MAX_STEPS)
        self._trial = trial
        self._seen = seen

    def watch(self) -> None:
        function = self._trial.function
        self.start(function, passed(self.heap, function, self._trial.inputs))

    def semantics_of(self, op: Operation) -> Semantics:
        run = super().semantics_of(op)
        if op not in self._seen:
            return run
        sightings, captured = self._seen[op], _captured(op)

        def noting(machine: Machine, op: Operation, operands: list[Value]):
            if len(sightings) < _SIGHTINGS_PER_OP:
                values = [*operands, *(machine.values[value] for value in captured)]
                sightings.append([as_tensor(contents(value)) for value in values])
            return run(machine, op, operands)

        return noting


@dataclass(frozen=True)
class Visit:
    """One run of a block of the op."""

    block: Block
    arguments: Sequence[Value]
    yielded: Sequence[Value]


class Run(SeededMachine):
    """One call of a probe's function. For the memref form, `arguments` are buffers."""

    def __init__(self, function: FuncOp, inputs: Sequence[Tensor]) -> None:
        super().__init__(0, _MADE_UP_SIZE, MAX_STEPS)
        self._function = function
        self.arguments = passed(self.heap, function, inputs)
        self.results: list[Value] = []
        self.visits: list[Visit] = []
        self.known: dict[SSAValue, Value] = {}

    def finish(self) -> "Run":
        self.results = self.start(self._function, self.arguments)
        return self

    def unknown(self, op: Operation, operands: list[Value]) -> Sequence[Value]:
        """
        Refuse an op without semantics. A stand-in for it would write no memory, and the
        model would get the blame.
        """
        return Machine.unknown(self, op, operands)

    def run_block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        yielded = super().run_block(block, arguments)
        if block.parent_op() is self._function:
            self.known = self.values
        elif (op := block.parent_op()) and op.parent_op() is self._function:
            self.visits.append(Visit(block, arguments, yielded))
        return yielded


class Probe:
    """
    A function that holds only a copy of one op. Argument i is the op's operand i, and
    further arguments are the values that its regions use. Scalar constants are copied
    in, since a model may depend on them.
    """

    def __init__(self, original: Operation) -> None:
        self.original = original
        sources = [*original.operands, *_captured(original)]
        block = Block(arg_types=[value.type for value in sources])
        inputs: list[SSAValue] = list(block.args)
        for number, value in enumerate(sources):
            if _is_scalar_constant(value) and isinstance(value.owner, Operation):
                block.add_op(constant := value.owner.clone())
                inputs[number] = constant.results[0]
        self.op = original.clone(dict(zip(sources, inputs, strict=True)))
        self.op.operands = inputs[: len(original.operands)]
        block.add_ops([self.op, ReturnOp(*self.op.results)])
        self._module = ModuleOp([each.clone() for each in _symbols_for(original)])
        self.function = FuncOp(
            SymbolNames(self._module).fresh("probe"),
            (block.arg_types, self.op.result_types),
            Region(block),
            arg_attrs=ArrayAttr(map(_contiguous, block.arg_types)),
        )
        self._module.body.block.add_op(self.function)

    def run(self, inputs: Sequence[Tensor]) -> Run:
        return Run(self.function, inputs).finish()

    def bufferized(self) -> tuple[FuncOp, set[int]]:
        """
        Return the function's memref form, and the operands that had to get another
        buffer.
        """
        moved = Plan(self._module, _IN_PLACE).out_of_place()
        copied = {use.number for use, _ in moved if use.op is self.op}
        module = self._module.clone()
        _IN_PLACE.apply(new_context(allow_unregistered=True), module)
        function = module.body.block.last_op
        assert isinstance(function, FuncOp)
        return function, copied


def _contiguous(type_: Attribute) -> DictionaryAttr:
    if not (is_tensor(type_) and is_ranked(type_)):
        return DictionaryAttr({})
    layout = AffineMapAttr(AffineMap.identity(len(shape_of(type_))))
    return DictionaryAttr({"bufferization.buffer_layout": layout})


def _symbols_for(op: Operation) -> list[Operation]:
    """Return the functions and globals around the op, if it refers to any."""
    module = op.parent_op()
    while module is not None and not isinstance(module, ModuleOp):
        module = module.parent_op()
    refers = any(
        isinstance(attribute, SymbolRefAttr)
        for each in op.walk()
        for attribute in (*each.properties.values(), *each.attributes.values())
    )
    if module is None or not refers:
        return []
    return [each for each in module.ops if each.get_attr_or_prop("sym_name")]
