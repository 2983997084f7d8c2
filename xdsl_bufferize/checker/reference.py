"""A program's recorded behaviour, against which transformed versions are judged."""

import traceback
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.decide.layouts import LayoutInference
from xdsl_bufferize.dialects.func import ConstantOp
from xdsl_bufferize.driver.passes import guarded
from xdsl_bufferize.driver.pipeline import (
    DEFAULT_PIPELINE,
    Pipeline,
    load_pipeline,
    single_steps,
)
from xdsl_bufferize.interpreter import Fault, FaultKind
from xdsl_bufferize.interpreter.seeded import External
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.rewrite.one_shot import plan_observer
from xdsl_bufferize.utils.progress import doing
from xdsl_bufferize.value_types.shaped import is_buffer, is_tensor

from .models import check_models
from .plans import broken_invariant
from .replay import Mismatch, Rules, replay, signature_matches
from .report import Failure, Report
from .trials import (
    MAX_STEPS,
    Trial,
    attempts,
    functions_of,
    own_fault,
)


def _lets_memref_escape(op: Operation) -> bool:
    """
    Return whether the op lets a memref escape, so that no pass can tell when it may be
    freed.
    """
    if op.name == "memref.extract_aligned_pointer_as_index":
        return any(use.operation.name != "arith.cmpi" for use in op.results[0].uses)
    return op.name == "memref.store" and is_buffer(op.operands[0].type)


def _entry_points(module: ModuleOp, all_functions: bool) -> dict[str, FuncOp]:
    defined = {name: f for name, f in functions_of(module).items() if f.body.blocks}
    if "@main" in defined and not all_functions:
        return {"@main": defined["@main"]}
    # A pass may specialize a private function to its callers, so it is checked only
    # through them.
    called = {
        (op.callee if isinstance(op, CallOp) else op.value).string_value()
        for op in module.walk()
        if isinstance(op, CallOp | ConstantOp)
    }
    return {
        name: function
        for name, function in defined.items()
        if not is_private(function) or function.sym_name.data not in called
    }


class Reference:
    """Runs a module once, to check any number of pipelines on it.

    The module is never changed, and must not change while this object is in use.
    """

    def __init__(
        self,
        module: ModuleOp,
        *,
        seed: int = 0,
        trials: int = 4,
        tolerance: float = 1e-4,
        all_functions: bool = False,
        max_steps: int = MAX_STEPS,
    ) -> None:
        validate(module)
        self._module = module
        self._tolerance = tolerance
        self._externals = {
            function.sym_name.data: External.of(function)
            for function in functions_of(module).values()
            if not function.body.blocks
        }
        self._has_escapes = any(map(_lets_memref_escape, module.walk()))
        self._has_tensors = any(
            is_tensor(value.type)
            for op in module.walk()
            for value in (*op.operands, *op.results)
        )
        self._trials: dict[str, list[Trial]] = {}
        self._skipped: dict[str, str] = {}
        self._failure: Failure | None = None
        all_faults: list[Fault] = []
        entry_points = _entry_points(module, all_functions)
        for number, (name, function) in enumerate(entry_points.items(), 1):
            with doing(f"running {name} ({number} of {len(entry_points)})"):
                outcomes = list(attempts(function, seed, trials, max_steps))
            faults = [outcome for outcome in outcomes if isinstance(outcome, Fault)]
            suited = [outcome for outcome in outcomes if isinstance(outcome, Trial)]
            all_faults += faults
            if fault := own_fault(function, faults):
                self._failure = Failure("input", str(fault), name)
                break
            if suited:
                self._trials[name] = suited
            elif faults:
                self._skipped[name] = f"no run reached its end; the first:\n{faults[0]}"
        if self._failure is None:
            every = [trial for each in self._trials.values() for trial in each]
            self._failure = check_models(
                module, every, all_faults, tolerance, self._skipped
            )

    def compare(self, transformed: ModuleOp, *, freed: bool = False) -> Report:
        """
        Compare a transformed module with the original. If `freed` is set, also check
        that it leaks nothing, and that the caller owns each result.
        """
        compared: dict[str, int] = {}
        skipped = dict(self._skipped)
        if self._failure:
            return Report(compared, skipped, self._failure)
        functions = functions_of(transformed)
        for name, trials in self._trials.items():
            old, new = trials[0].function, functions.get(name)
            private = is_private(old) and name != "@main"
            if private and not (new and any(True for _ in signature_matches(old, new))):
                skipped[name] = "it is private, and was removed or changed its type"
                continue
            trial = None
            try:
                if new is None or not new.body.blocks:
                    raise Mismatch(old, "the function is gone")
                # A memref function that always freed everything must go on doing so.
                leaky = self._has_tensors or any(trial.leaks for trial in trials)
                tidy = not leaky or (freed and not self._has_escapes)
                owned = freed and not private
                rules = Rules(self._tolerance, self._externals, tidy, owned)
                for trial in trials:
                    replay(trial, new, rules)
            except (Fault, Mismatch) as error:
                if isinstance(error, Fault) and error.kind is FaultKind.UNSUPPORTED:
                    skipped[name] = f"its new form cannot be run:\n{error}"
                    continue
                message = f"{error}{trial.note() if trial else ''}"
                return Report(compared, skipped, Failure("pipeline", message, name))
            compared[name] = len(trials)
        return Report(compared, skipped)

    def check(
        self,
        pipeline: Pipeline = DEFAULT_PIPELINE,
        *,
        ctx: Context | None = None,
    ) -> Report:
        """Judge what `pipeline` makes of a copy of the module."""
        passes = load_pipeline(pipeline)
        if self._failure:
            return Report({}, self._skipped, self._failure)
        ctx = ctx or new_context(allow_unregistered=True)
        steps = list(single_steps(passes))
        module = self._module.clone()
        with self._verifying_plans() as wrong_plans:
            failure = next(filter(None, (_apply(p, ctx, module) for p in passes)), None)
        if failure:
            report = Report({}, self._skipped, failure)
        else:
            report = self.compare(module, freed=any(frees for _, frees in steps))
        if report.failure is None:
            return replace(report, failure=next(iter(wrong_plans), None))
        if report.failure.blame == "refusal":
            return report
        module, freed = self._module.clone(), False
        for step, frees in steps:
            freed = freed or frees
            failure = (
                _apply(step, ctx, module) or self.compare(module, freed=freed).failure
            )
            if failure:
                return replace(report, failure=replace(failure, step=step.name))
        return report

    @contextmanager
    def _verifying_plans(self) -> Generator[list[Failure]]:
        failures: list[Failure] = []

        def verify(module: ModuleOp, plans: list[LayoutInference]) -> None:
            functions = functions_of(module)
            for name, trials in self._trials.items():
                function = functions.get(name)
                if (
                    not function
                    or function.function_type != trials[0].function.function_type
                ):
                    continue
                for trial in trials:
                    if fault := broken_invariant(plans, function, trial):
                        message, step = f"{fault}{trial.note()}", "one-shot-bufferize"
                        failures.append(Failure("pipeline", message, name, step))

        token = plan_observer.set(verify)
        try:
            yield failures
        finally:
            plan_observer.reset(token)


def _apply(step: ModulePass, ctx: Context, module: ModuleOp) -> Failure | None:
    try:
        # The module is valid, and is our own copy: a refusal need not restore it.
        with guarded(module):
            step.apply(ctx, module)
    except PassFailedException as refusal:
        return Failure("refusal", str(refusal), step=step.name)
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{where.filename}:{where.lineno}: error: the pass crashed: {error!r}"
        return Failure("pipeline", message, step=step.name)
    try:
        validate(module)
    except Exception as error:
        return Failure("pipeline", f"{error}\nthis IR is not valid", step=step.name)
    return None
