"""Plans all functions of one module, callees first."""

from collections import defaultdict, deque
from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from xdsl_bufferize.analysis.tensors.program import Program
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.decide.decisions import Hints
from xdsl_bufferize.decide.planner import Planner
from xdsl_bufferize.decide.state import Facts, State
from xdsl_bufferize.decide.summary import (
    Summary,
    argument_buffers,
    first_guess,
    summarize,
    summarize_declaration,
)
from xdsl_bufferize.interfaces.effects import Effect
from xdsl_bufferize.interfaces.settings import Settings
from xdsl_bufferize.ir.calls import CallGraph
from xdsl_bufferize.utils.diagnostics import BufferizationError

_MAX_TRIALS = 4


class ModulePlan:
    """Holds each function's decisions, and the summary that its callers see."""

    def __init__(
        self, module: ModuleOp, settings: Settings, trials: int = _MAX_TRIALS
    ) -> None:
        """At most `trials` passes over a function may ask for another pass."""
        self._trials = trials
        self.module = module
        self.settings = settings
        self.graph = CallGraph(module, nested=False)
        self.write_through = WriteThrough(module)
        self.hints: dict[Operation, Hints] = defaultdict(Hints)
        self._skipped: set[Operation] = set()
        self.summaries: dict[FuncOp, Summary] = {}
        self.states: dict[Operation, State] = {}
        """The final state of each function with a body, and of the module's own ops."""

    def decide(self) -> None:
        for component in self.graph.groups:
            if component[0] in self.graph.recursive:
                self._decide_recursive(component)
            else:
                self.summaries[component[0]] = self._decide_function(component[0])
        self._decide_unit(self.module)

    def decide_once(self, facts: Facts, may_ask: bool) -> Planner:
        """
        Makes one pass over a function. The search for destinations overrides this.
        """
        return self.run(Planner(facts, self.hints[facts.program.unit], may_ask))

    def run(self, planner: Planner) -> Planner:
        """Runs a planner with the arguments and options that the settings give."""
        unit, settings = planner.facts.program.unit, self.settings
        skip = settings.copy_before_write or unit in self._skipped
        arguments = {}
        if isinstance(unit, FuncOp):
            skip |= unit.sym_name.data in settings.no_analysis_func_filter
            if settings.bufferize_function_boundaries:
                arguments = argument_buffers(unit)
        planner.run(arguments, skip)
        return planner

    def _decide_recursive(self, component: list[FuncOp]) -> None:
        """
        Plans a cycle of calls until its summaries settle. They only widen, so it ends.
        """
        callers: dict[FuncOp, list[FuncOp]] = {function: [] for function in component}
        for function in component:
            self.summaries[function] = first_guess(function)
            for callee in self.graph.callees[function]:
                callers.get(callee, []).append(function)
        waiting, queued = deque(component), set(component)
        while waiting:
            queued.remove(function := waiting.popleft())
            before = self.summaries[function]
            after = self.summaries[function] = before.widened(
                self._decide_function(function)
            )
            if after != before:
                stale = [caller for caller in callers[function] if caller not in queued]
                waiting += stale
                queued.update(stale)

    def _decide_function(self, function: FuncOp) -> Summary:
        if function.is_declaration:
            return summarize_declaration(function)
        planner = self._decide_unit(function)
        if not self.settings.bufferize_function_boundaries:
            return first_guess(function)
        return summarize(function, planner.state, planner.returned)

    def _decide_unit(self, unit: Operation) -> Planner:
        """Repeats the pass over a function while it has requests for the next one."""
        facts = Facts(
            Program(unit, self.settings, self._call_effects), self.write_through
        )
        trial = 0
        while True:
            planner = self.decide_once(facts, trial < self._trials)
            if trial == self._trials or not planner.state.asked:
                break
            self.hints[unit].update(planner.state.asked)
            trial += 1
        hints = self.hints[unit]
        if planner.state.failed_pins and hints.borrowed and hints.may_borrow:
            hints.may_borrow = False
            hints.borrowed.clear()
            return self._decide_unit(unit)
        # A write with no result has nowhere else to go: make way by copying all others.
        writes = (cause.write for cause in planner.state.failed_pins)
        if unit not in self._skipped and any(w and not w.op.results for w in writes):
            self._skipped.add(unit)
            return self._decide_unit(unit)
        self.states[unit] = planner.state
        return planner

    def _call_effects(self, call: Operation) -> Iterable[Effect]:
        assert isinstance(call, CallOp)
        if (function := self.graph.callee.get(call)) is None:
            raise BufferizationError(call, f"there is no function {call.callee}")
        return self.summaries[function].effects(call)
