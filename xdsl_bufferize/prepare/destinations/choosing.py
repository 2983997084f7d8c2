"""Gives ops the destinations that a search with the planner finds."""

from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.size_rules import Dimension
from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.planner import Planner
from xdsl_bufferize.decide.state import Facts, State
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.ir.queries import (
    Operand,
    ancestor_in,
    is_empty,
    is_private,
    tensor_operands,
)
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.prepare.destinations.candidates import Choice
from xdsl_bufferize.prepare.destinations.planner import DestinationPlanner
from xdsl_bufferize.prepare.planned import PlannedPattern
from xdsl_bufferize.prepare.size_checks import SizeChecks
from xdsl_bufferize.value_types.shaped import is_static, is_tensor


class _DestinationSearch(ModulePlan):
    """Plans each function with a `DestinationPlanner`, and collects its choices."""

    def __init__(
        self,
        module: ModuleOp,
        empties_only: bool,
        choices: dict[Operation, dict[Operand, Choice]],
        spaces: MemorySpaces,
    ) -> None:
        super().__init__(module, BUFFERIZE_SETTINGS, trials=0)
        self._empties_only = empties_only
        self._choices = choices
        self._spaces = spaces

    def decide_once(self, facts: Facts, may_ask: bool) -> Planner:
        unit = facts.program.unit
        # A caller in the module might have to copy an argument that we overwrite.
        owns = (
            isinstance(unit, FuncOp)
            and not is_private(unit)
            and not self.graph.calls_to[unit]
        )
        planner = DestinationPlanner(facts, self._spaces, owns, self._empties_only)
        self.run(planner)
        self._choices[unit] = planner.choices
        return planner


class ChooseDestinations(PlannedPattern):
    """
    Where an op does not need its destination's contents, gives it the best one that is
    dead by then: the iter_arg that its result is yielded to, the slice that it is
    inserted in, an input that dies there, or another iter_arg or argument.

    With `empties_only`, it only replaces a `tensor.empty` by such a slice.
    """

    def __init__(self, empties_only: bool = False) -> None:
        super().__init__()
        self._empties_only = empties_only
        self._choices: dict[Operation, dict[Operand, Choice]] = {}
        self._hoisted: set[Operation] = set()
        self._spaces = cache(MemorySpaces)
        self._size_checks = SizeChecks()

    def concerns(self, op: Operation) -> bool:
        return any(is_tensor(operand.type) for operand in op.operands)

    def make_plan(self, module: ModuleOp) -> ModulePlan:
        spaces = self._spaces(module.get_toplevel_object())
        return _DestinationSearch(module, self._empties_only, self._choices, spaces)

    def rewrite(self, op: Operation, state: State, rewriter: PatternRewriter) -> None:
        choices = self._choices[state.facts.program.unit]
        for index in tensor_operands(op):
            if (choice := choices.get(Operand(op, index))) is not None:
                old = op.operands[index]
                if choice.base is not None and choice.part is None:
                    self._keep_size_check(op, old, choice.base, state, rewriter)
                if (new := self._build(op, old, choice, rewriter)) is not old:
                    op.operands[index] = new
                    rewriter.notify_op_modified(op)

    def _keep_size_check(
        self,
        op: Operation,
        old: SSAValue,
        new: SSAValue,
        state: State,
        rewriter: PatternRewriter,
    ) -> None:
        """Asserts equal sizes, if an input of unknown size replaces the destination."""
        if is_static(old.type) or new not in op.operands or new.type != old.type:
            return
        checks, sizes, view = self._size_checks, state.facts.sizes, structured(op)
        for axis, size in enumerate(sizes.shape(old)):
            # The op goes on comparing the inputs that share a loop with this axis.
            inputs = [(new, axis)]
            for indexed in view.loop_dimensions() if view else ():
                if view and (old, axis) in indexed and (new, axis) in indexed:
                    inputs += (pair for pair in indexed if pair[0] in view.inputs)
            own = Dimension(old, axis)
            if not any(
                sizes.shape(value)[at] == size
                or checks.form(Dimension(value, at), op) == checks.form(own, op)
                for value, at in inputs
            ):
                checks.require_equal(op, own, Dimension(new, axis), rewriter)

    def _build(
        self, op: Operation, old: SSAValue, choice: Choice, rewriter: PatternRewriter
    ) -> SSAValue:
        """Builds the tensor that a choice describes, to replace the operand `old`."""
        if choice.base is old and choice.part is None:
            return old
        builder = builder_before(op, rewriter)
        for moved in choice.hoisted:
            above = ancestor_in(op, moved.parent)
            if moved not in self._hoisted and above is not None:
                self._hoisted.add(moved)
                moved.detach()
                rewriter.insert(moved, InsertPoint.before(above))
        if choice.base is None:
            space = self._spaces(op.get_toplevel_object())[old]
            return old if is_empty(old) else builder.empty_like(old, space)
        if choice.part is None:
            return builder.reshaped(choice.base, old.type)
        return builder.extract_slice(choice.base, choice.part, old.type)
