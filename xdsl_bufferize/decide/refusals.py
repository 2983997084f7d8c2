"""Refuses what a plan cannot do, before anything is rewritten."""

from collections.abc import Iterator

from xdsl.dialects.bufferization import ToBufferOp, ToTensorOp
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.dialects.tensor import CastOp
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.analysis.tensors.program import Node, is_selected
from xdsl_bufferize.decide.decisions import Cause, describe
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.interfaces.effects import Carry
from xdsl_bufferize.ir.queries import (
    Operand,
    all_ops,
    defining_op,
    has_tensor_signature,
    is_elementwise_on_tensors,
    op_name,
)
from xdsl_bufferize.ir.read.lowering_hints import lowering_of
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_ranked, is_tensor

Note = tuple[Operation | None, str]
_UNRANKED_REMEDIES = (
    "only a tensor.cast of a ranked tensor can be copied; if an external function "
    'only reads it, mark its argument `bufferization.access = "read"`'
)


def not_bufferizable(op: Operation) -> BufferizationError:
    """Makes the error for an op on tensors that has no model."""
    notes: list[Note] = [
        (op, "with the option allow-unknown-ops, it keeps its tensors"),
        (op, "xdsl_bufferize.register_model teaches the bufferizer a new op"),
    ]
    if way_out := lowering_of(op_name(op)):
        notes.insert(0, (op, way_out))
    elif is_elementwise_on_tensors(op):
        notes.insert(0, (op, "run convert-elementwise-to-linalg first, or `bufferize`"))
    return BufferizationError(
        op, f"op was not bufferized: {op_name(op)} has no model", notes
    )


def is_unknown(node: Node) -> bool:
    """Whether the op has tensors that no model describes."""
    op = node.op
    return (
        node.opaque
        and model_of(op) is None
        and any(is_tensor(value.type) for value in (*op.operands, *op.results))
    )


def check_unknown_ops_are_fenced(module: ModuleOp) -> None:
    """Refuses unknown ops on tensors, except between `to_tensor` and `to_buffer`."""
    fences: tuple[type[Operation], ...] = (ToTensorOp, ToBufferOp)
    if any(type(op) in fences for op in all_ops(module)):
        # In a partly bufferized module, functions may have kept their tensors too.
        fences += (FuncOp, CallOp, ReturnOp)
    for op in all_ops(module):
        others = [defining_op(v) for v in op.operands if is_tensor(v.type)]
        results = [result for result in op.results if is_tensor(result.type)]
        if (others or results) and _is_foreign(op):
            others += (use.operation for result in results for use in result.uses)
            if not all(type(other) in fences or _is_foreign(other) for other in others):
                raise not_bufferizable(op)


def _is_foreign(op: Operation | None) -> bool:
    """Whether no model describes the op, nor will after `bufferize` has lowered it."""
    if op is None or model_of(op) is not None or isinstance(op, FuncOp):
        return False
    if is_elementwise_on_tensors(op) or op.name.startswith("ml_program."):
        return False  # `bufferize` turns these into ops that have models.
    # A terminator is described by the model of its parent.
    parent = op.parent_op()
    return (
        op.next_op is not None
        or parent is None
        or model_of(parent) is None
        or bool(op.results)
    )


def check_function_values(plan: ModulePlan) -> None:
    """Refuses to change the signature of a function that is also used as a value."""
    for op, function in plan.graph.constants.items():
        if has_tensor_signature(function) and is_selected(function, plan.settings):
            message = f"{op.value} is used as a value, so it must keep its tensors"
            note = "call it with func.call, or give it a signature of memrefs"
            raise BufferizationError(op, message, [(function, note)])


def check_ops(state: State) -> None:
    """Refuses unknown ops, and copies of tensors whose rank is unknown."""
    program = state.facts.program
    if not program.settings.allow_unknown_ops:
        for node in program.nodes:
            if is_unknown(node) and is_selected(node.op, program.settings):
                raise not_bufferizable(node.op)
    copied = [(use.op, use.value, d.cause) for use, d in state.decisions.items()]
    copied += [(defining_op(tensor), tensor, c) for tensor, c in state.detached.items()]
    for op, tensor, cause in copied:
        if not _has_known_rank(tensor, state):
            message = f"{describe(tensor)} has to be copied, but its rank is unknown"
            notes = [*_explain(cause), (op, _UNRANKED_REMEDIES)]
            raise BufferizationError(op, message, notes)


def _has_known_rank(tensor: SSAValue, state: State) -> bool:
    while not is_ranked(tensor.type):
        op = tensor.owner
        if not isinstance(op, CastOp) or state.facts.program.node[op].opaque:
            return False
        tensor = op.source
    return True


def check_writes(state: State) -> None:
    """Refuses a pinned write that moved, and a yield that the options do not allow."""
    settings = state.facts.program.settings
    for cause in state.failed_pins:
        assert cause.write is not None
        op = cause.write.op
        if not op.results or not (settings.move_pinned_writes or state.skips_analysis):
            message = f"{op_name(op)} cannot write its destination in place"
            raise BufferizationError(op, message, list(_explain(cause)))
    if settings.allow_return_allocs_from_loops or state.skips_analysis:
        return
    for node in state.facts.program.nodes:
        for carry in node.closes:
            if isinstance(carry, Carry) and carry.argument not in state.unmoved:
                raise _yield_error(state, carry)


def cannot_write_through(use: Operand, cause: Cause) -> BufferizationError:
    message = (
        f"{op_name(use.op)} cannot write through {describe(use.value)} to the memref "
        "that `to_tensor restrict writable` made it of"
    )
    remedy = "drop `writable`, and store the result with materialize_in_destination"
    return BufferizationError(use.op, message, [*_explain(cause), (use.op, remedy)])


def _yield_error(state: State, carry: Carry) -> BufferizationError:
    """Makes the error for a yield that is not in its iter_arg's buffer."""
    op, number = carry.next
    remedies = [
        "run scf-loop-bufferization-preprocessing first, to copy it back",
        "the option allow-return-allocs-from-loops lets the loop change buffers",
        "the pass `bufferize` accepts every loop, and rotates buffers where it can",
    ]
    if not state.facts.sizes.same_shape(carry.next.value, carry.argument):
        remedies[0] = (
            "its shape may differ from the iter_arg's, so "
            "scf-loop-bufferization-preprocessing leaves this yield alone"
        )
    notes = [
        *_why_elsewhere(state, carry.next.value, carry),
        *((op, c) for c in remedies),
    ]
    message = (
        f"Yield operand #{number} is not equivalent to the corresponding iter bbArg"
    )
    return BufferizationError(op, message, notes)


def _why_elsewhere(state: State, tensor: SSAValue, carry: Carry) -> Iterator[Note]:
    """Yields notes that say how a yielded tensor came to be in another buffer."""
    storage, own = state.storage(tensor), state.storage(carry.argument).root
    loop, name = defining_op(carry.argument), describe(tensor)
    program = state.facts.program
    if storage.root is own:
        if own.ban is not None:
            yield (own.ban.by.op if own.ban.by else loop), own.ban.cause.text
        else:
            yield defining_op(tensor), f"{name} is only a view of the iter_arg's buffer"
        return
    others = [b for b, _ in storage.parts() if b is not own]
    origin = (
        storage.root if storage.root.read_only or not others else others[0]
    ).origin
    if isinstance(origin, Operand):
        yield from _explain(state.decisions[origin].cause)
        yield origin.op, f"so {op_name(origin.op)} works on another buffer"
    elif origin in state.detached:
        yield from _explain(state.detached[origin])
    elif origin in program.headers and defining_op(origin) is loop:
        other = "" if origin is tensor else f", {describe(origin)}"
        yield loop, f"{name} is in the buffer of another iter_arg{other}"
    elif program.position[origin] < program.position[carry.argument]:
        yield defining_op(origin), f"{name} is in a buffer from above the loop"
    else:
        yield defining_op(origin), f"{name} is in a buffer that the body gets here"


def _explain(cause: Cause | None) -> Iterator[Note]:
    if cause is None:
        return
    at = cause.write.op if cause.write else cause.value and defining_op(cause.value)
    yield at, cause.text
    if cause.read is not None and cause.read is not at:
        yield cause.read, f"the later read is here, in {op_name(cause.read)}"
