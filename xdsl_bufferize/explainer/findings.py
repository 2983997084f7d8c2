"""The allocations and copies of a bufferized module, each with its reason."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects import bufferization, func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from xdsl_bufferize.explainer.sites import Site, Sites, is_in_model
from xdsl_bufferize.explainer.writers import Writers
from xdsl_bufferize.interfaces.effects import Runs
from xdsl_bufferize.ir.arenas import is_arena
from xdsl_bufferize.ir.queries import successors
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.ir.signature_marks import SCRATCH, marked
from xdsl_bufferize.ir.slots import LOOPS
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.utils.graphs import components
from xdsl_bufferize.value_types.element_sizes import static_bytes
from xdsl_bufferize.value_types.shaped import is_buffer

Kind = Literal["allocation", "stack allocation", "copy", "slot"]
_LOOPS = LOOPS | {"affine.parallel", "scf.parallel"}


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One allocation or copy that is left, or one buffer of an arena."""

    kind: Kind
    function: str | None
    type: str
    """
    This is the memref type. For a copy, it is the type of a side whose size is static,
    if there is one.
    """
    bytes: int | None
    """This is None if the size is known only at run time."""
    in_loop: bool
    """This is also true if the op's function is called from a loop."""
    loop: Site | None
    at: Site | None
    """This is the op of the input that the finding stands for."""
    cause: str
    remedy: str | None
    write: Site | None
    read: Site | None
    """A conflict has this later read, which the write would spoil."""
    slots: tuple["Finding", ...] = ()
    """An arena lists here the buffers that it holds."""


def is_slot(op: Operation | None) -> bool:
    """Whether the op is a view that stands for a buffer of its own."""
    if not isinstance(op, memref.ViewOp):
        return False
    if reason_of(op):
        return True
    if isinstance(source := op.source, BlockArgument):
        owner = source.block.parent_op()
        return isinstance(owner, func.FuncOp) and source.index in marked(owner, SCRATCH)
    return isinstance(source.owner, Operation) and is_arena(source.owner)


def function_name(op: Operation | None) -> str | None:
    while op is not None and not isinstance(op, func.FuncOp):
        op = op.parent_op()
    return op and op.sym_name.data


class _Loops:
    """Finds what makes an op run repeatedly: a loop op, a cycle, or a call in one."""

    def __init__(self, module: ModuleOp) -> None:
        self._cycles: set[Block] = set()
        self._of_function: dict[str | None, Operation] = {}
        calls = defaultdict[str | None, list[func.CallOp]](list)
        for op in module.walk():
            if isinstance(op, func.CallOp):
                calls[function_name(op)].append(op)
            for region in op.regions:
                if region.first_block is not region.last_block:
                    for group in components(list(region.blocks), successors):
                        if len(group) > 1 or group[0] in successors(group[0]):
                            self._cycles.update(group)
        waiting = [call for each in calls.values() for call in each]
        while waiting:
            callee = (call := waiting.pop()).callee.string_value()
            if callee not in self._of_function and (loop := self.around(call)):
                self._of_function[callee] = loop
                waiting += calls[callee]

    def around(self, op: Operation) -> Operation | None:
        inner = op
        while (block := inner.parent) and (parent := block.parent_op()):
            if block in self._cycles:
                return block.last_op
            model = model_of(parent)
            if parent.name in _LOOPS or (
                model and model.runs in (Runs.REPEATEDLY, Runs.IN_PARALLEL)
            ):
                return parent
            inner = parent
        return self._of_function.get(function_name(op))


def _kinds(op: Operation) -> tuple[Kind, ...]:
    if isinstance(op, memref.AllocOp):
        return ("allocation",)
    if isinstance(op, memref.AllocaOp):
        return ("stack allocation",)
    if isinstance(op, bufferization.CloneOp) or op.name == "memref.realloc":
        return ("allocation", "copy")
    if op.name in ("memref.copy", "linalg.copy") and is_buffer(op.operands[1].type):
        return ("copy",)
    return ()


def find_all(
    module: ModuleOp,
    site: Sites,
    revise: Callable[[Reason], Reason] | None = None,
    writers: Writers | None = None,
) -> tuple[Finding, ...]:
    """
    Return the findings in program order. `revise` may reword each reason. With
    `writers`, a buffer of a model is named by the op that fills it.
    """
    loops = _Loops(module)
    slots = defaultdict[SSAValue, list[Operation]](list)
    for op in module.walk():
        if isinstance(op, memref.ViewOp) and reason_of(op):
            slots[op.source].append(op)

    def finding(op: Operation, kind: Kind) -> Finding:
        reason = reason_of(op) or Reason(f"the program asks for it with {op.name}")
        if revise is not None:
            reason = revise(reason)
        types = op.result_types or op.operand_types
        type_ = next((t for t in types if static_bytes(t) is not None), types[0])
        loop, at = loops.around(op), site(op.location)
        if writers and op.results and is_in_model(at):
            # All layers of one shape share a `tensor.empty`, which names the first.
            at = site((writers.of(op.results[0]) or op).location) or at
        return Finding(
            kind=kind,
            function=function_name(op),
            type=str(type_),
            bytes=static_bytes(type_),
            in_loop=loop is not None,
            loop=loop and site(loop.location),
            at=at,
            cause=reason.cause,
            remedy=reason.remedy or None,
            write=site(reason.write),
            read=site(reason.read),
            slots=tuple(finding(view, "slot") for r in op.results for view in slots[r]),
        )

    return tuple(finding(op, kind) for op in module.walk() for kind in _kinds(op))
