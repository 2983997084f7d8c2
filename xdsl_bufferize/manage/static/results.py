"""
Chooses the out-params of `static-memory`, so that no function returns its own memory.
"""

from xdsl.dialects import memref
from xdsl.dialects.builtin import FunctionType, IndexType, MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.signature_marks import (
    HOLDS,
    RESULT,
    SIZES,
    inherit_encoding,
    marked,
    set_mark,
)
from xdsl_bufferize.manage.out_params import (
    OutParam,
    fill_out_param,
    provide_out_params,
)
from xdsl_bufferize.manage.signatures import (
    keep_aliases,
    keep_results,
)
from xdsl_bufferize.manage.static.open_results import OpenResult
from xdsl_bufferize.prepare.public_functions import split_public
from xdsl_bufferize.prepare.sizes.call_bounds import bound_calls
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
    # Calls within the module go to a private body, which can keep its open results.
    graph = CallGraph(module)
    split_public(filter(_has_open_result, graph.functions), graph, rewriter)
    aliasing, graph = keep_aliases(module, rewriter), CallGraph(module)
    bound_calls(module, rewriter)
    for function in (function for group in graph.groups for function in group):
        outputs = function.function_type.outputs.data
        if function.is_declaration or not any(map(is_buffer, outputs)):
            continue
        held = {result: at for at, result in marked(function, HOLDS).items()}
        is_inner = is_private(function) and bool(graph.calls_to[function])
        moved: list[int] = []
        open_: dict[int, OpenResult] = {}
        for index, type_ in enumerate(outputs):
            if not is_buffer(type_) or index in aliasing.get(function, ()):
                continue
            if is_static(type_) or index in held:
                moved.append(index)
            elif not is_inner:
                allocation = _returned_allocation(function, index)
                open_[index] = OpenResult(function, index, allocation)
                moved.append(index)
        check_is_only_called(function, graph)
        params: list[OutParam] = []
        for index in moved:
            if result := open_.get(index):
                out = add_argument(function, result.type, RESULT, index, rewriter)
                out.name_hint = "result"
                result.fill(out, _COPY_OUT, rewriter)
            elif index not in held:
                params.append(_add_out_param(function, index, rewriter))
        for index, result in open_.items():
            type_ = MemRefType(IndexType(), [result.rank])
            out = add_argument(function, type_, SIZES, index, rewriter)
            out.name_hint = "result_sizes"
            result.report_sizes(out, rewriter)
        keep_results(
            function, [i for i in range(len(outputs)) if i not in moved], rewriter
        )
        if moved:
            for call in graph.calls_to[function]:
                provide_out_params(call, params, held, rewriter)


def _has_open_result(function: FuncOp) -> bool:
    held = marked(function, HOLDS).values()
    return any(
        is_buffer(type_) and not is_static(type_) and index not in held
        for index, type_ in enumerate(function.function_type.outputs)
    )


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
    if mark == RESULT:
        inherit_encoding(function, argument.index, number)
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
    allocation = _returned_allocation(function, index)
    if allocation and not allocation.operands and has_identity_layout(param.type):
        param.allocation = allocation
    out = add_argument(function, param.type, RESULT, index, rewriter)
    out.name_hint = "result"
    fill_out_param(function, param, out, _COPY_OUT, rewriter)
    return param


def _returned_allocation(function: FuncOp, index: int) -> memref.AllocOp | None:
    """Finds the dense allocation of which the result is always a reshape or a cast."""
    values = {each.operands[index] for each in returns_of(function)}
    op: object = values.pop().owner if len(values) == 1 else None
    while isinstance(op, _RESHAPES):
        op = op.operands[0].owner
    # An allocation in a later block may run many times.
    if isinstance(op, memref.AllocOp) and op.parent is function.body.first_block:
        return op if has_identity_layout(op.memref.type) else None
    return None
