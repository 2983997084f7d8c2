"""
Chooses the out-params of `static-memory`, so that no function returns its own memory.
"""

from xdsl.dialects import memref
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.signature_marks import HOLDS, RESULT, marked, set_mark
from xdsl_bufferize.manage.out_params import (
    OutParam,
    fill_out_param,
    provide_out_params,
)
from xdsl_bufferize.manage.signatures import (
    keep_aliases,
    keep_results,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    can_cast,
    contiguous,
    has_identity_layout,
    is_buffer,
    is_static,
)

_RESHAPES = (memref.CastOp, memref.CollapseShapeOp, memref.ExpandShapeOp)
_COPY_OUT = Reason(
    "static-memory makes each result an argument, and this one is computed elsewhere",
    "if it is computed in an argument, mark that one `tf.aliasing_output`",
)


def results_to_arguments(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """
    Turns each memref result into an argument, callees first.

    A private function keeps the results that are dynamic, or that may alias others.
    """
    aliasing, graph = keep_aliases(module, rewriter), CallGraph(module)
    for function in (function for group in graph.groups for function in group):
        outputs = function.function_type.outputs.data
        if function.is_declaration or not any(map(is_buffer, outputs)):
            continue
        held = {result: at for at, result in marked(function, HOLDS).items()}
        is_inner = is_private(function) and bool(graph.calls_to[function])
        moved: list[int] = []
        for index, type_ in enumerate(outputs):
            if not is_buffer(type_) or index in aliasing.get(function, ()):
                continue
            if is_static(type_) or index in held:
                moved.append(index)
            elif not is_inner:
                message = f"static-memory needs a static shape for the result {type_}"
                raise BufferizationError(
                    next(iter(returns_of(function)), function), message
                )
        check_is_only_called(function, graph)
        params = [
            _add_out_param(function, index, rewriter)
            for index in moved
            if index not in held
        ]
        keep_results(
            function, [i for i in range(len(outputs)) if i not in moved], rewriter
        )
        if moved:
            for call in graph.calls_to[function]:
                provide_out_params(call, params, held, rewriter)


def check_is_only_called(function: FuncOp, graph: CallGraph) -> None:
    """Refuses a function whose callers cannot all be given new arguments."""
    if not graph.is_only_called(function):
        message = "static-memory cannot add arguments to a function that is a value"
        raise BufferizationError(function, message)


def add_argument(
    function: FuncOp,
    type_: Attribute,
    mark: str,
    number: int,
    rewriter: PatternRewriter,
) -> SSAValue:
    """Appends an argument that has the attribute `mark = number`, and returns it."""
    entry, old = function.body.blocks[0], function.function_type
    argument = rewriter.insert_block_argument(entry, len(entry.args), type_)
    function.function_type = FunctionType.from_lists(
        [*old.inputs, type_], old.outputs.data
    )
    set_mark(function, argument.index, mark, number)
    return argument


def _dense(type_: Attribute) -> MemRefType:
    """Returns the type with the identity layout, if that can be cast to the type."""
    assert isa(type_, MemRefType)
    dense = contiguous(type_, type_.memory_space)
    assert isa(dense, MemRefType)
    return dense if can_cast(dense, type_) else type_


def _add_out_param(function: FuncOp, index: int, rewriter: PatternRewriter) -> OutParam:
    """Adds the argument for one result, and makes the function fill it."""
    param = OutParam(index, _dense(function.function_type.outputs.data[index]))
    values = {each.operands[index] for each in returns_of(function)}
    if len(values) == 1 and has_identity_layout(param.type):
        allocation = _whole_allocation(values.pop())
        # An allocation in a later block may run many times.
        if allocation and allocation.parent is function.body.first_block:
            param.allocation = allocation
    out = add_argument(function, param.type, RESULT, index, rewriter)
    out.name_hint = "result"
    fill_out_param(function, param, out, _COPY_OUT, rewriter)
    return param


def _whole_allocation(buffer: SSAValue) -> memref.AllocOp | None:
    """Finds the static, dense allocation of which the buffer is a reshape or a cast."""
    op: object = buffer.owner
    while isinstance(op, _RESHAPES):
        op = op.operands[0].owner
    if isinstance(op, memref.AllocOp) and not op.operands:
        return op if has_identity_layout(op.memref.type) else None
    return None
