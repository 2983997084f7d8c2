"""Tests what a user's model claims about its op against what the op's semantics do."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from xdsl_bufferize.checker.tiling_checks import false_claims_on_tiles
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interpreter import Fault
from xdsl_bufferize.interpreter.machine import SEMANTICS
from xdsl_bufferize.interpreter.values import Tensor
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.models.registry import has_user_model
from xdsl_bufferize.utils.diagnostics import BufferizationError, place
from xdsl_bufferize.value_types.shaped import is_tensor

from .buffer_model_checks import false_claims_on_buffers
from .claims import Claims, Refutation
from .probing import Watcher
from .report import Failure
from .tensor_model_checks import false_claims_on_tensors
from .trials import Trial


def check_models(
    module: ModuleOp,
    trials: Iterable[Trial],
    faults: Iterable[Fault],
    tolerance: float,
    skipped: dict[str, str],
) -> Failure | None:
    """Test each op with a user's model that the trials run; note which could not be.

    `faults` are those that ended the other runs.
    """
    seen: dict[Operation, list[list[Tensor]]] = {}
    # Inner ops come first, so that an op is not blamed for those in its regions.
    for op in module.walk(region_first=True):
        tensors = any(is_tensor(value.type) for value in (*op.operands, *op.results))
        ends_block = op.has_trait(IsTerminator, value_if_unregistered=False)
        if tensors and not ends_block and has_user_model(op):
            if op_name(op) in SEMANTICS or structured(op) is not None:
                seen[op] = []
            else:
                skipped[f"the model of {op_name(op)}"] = "the op has no semantics"
    for trial in trials if seen else ():
        Watcher(trial, seen).watch()
    crashes = {fault.op: fault for fault in faults if fault.__cause__ is not None}
    for op, sightings in seen.items():
        subject = f"the model of {op_name(op)}"
        if not sightings and op in crashes:
            note = f"{place(op)}: note: its semantics raised that, and no run got past"
            return Failure("model", f"{crashes[op]}\n{note}")
        if not sightings:
            skipped[f"{subject} at {place(op)}"] = "no complete run reached the op"
            continue
        try:
            lie = next(_lies(Claims(op, tolerance), sightings), None)
        except (BufferizationError, Fault) as error:
            skipped[subject] = f"the op cannot be run by itself:\n{error}"
            continue
        if lie is not None:
            message = f"{place(op)}: error: {subject} says that {lie[0]}, but {lie[1]}"
            return Failure("model", message)
    return None


def _lies(claims: Claims, sightings: Sequence[list[Tensor]]) -> Iterator[Refutation]:
    cases = [case for inputs in sightings for case in claims.cases(inputs)]
    yield from false_claims_on_tensors(claims, cases)
    yield from false_claims_on_buffers(claims, cases)
    yield from false_claims_on_tiles(claims, cases)
