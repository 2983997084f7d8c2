"""Making results arguments, so that no function returns memory of its own."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.utils.hints import isa

from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.signature_marks import HOLDS, RESULT, marked, set_mark
from xdsl_bufferize.manage.signatures import (
    keep_aliases,
    keep_results,
    replace_call,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import (
    can_cast,
    contiguous,
    dimensions,
    has_identity_layout,
    is_buffer,
    is_static,
    row_major_strides,
    shape_of,
)

_RESHAPES = (memref.CastOp, memref.CollapseShapeOp, memref.ExpandShapeOp)
_COPY_OUT = Reason(
    "static-memory makes each result an argument, and this one is computed elsewhere",
    "if it is computed in an argument, mark that one `tf.aliasing_output`",
)


def results_to_arguments(module: ModuleOp, rewriter: PatternRewriter) -> None:
    """A private function keeps the results that are dynamic, or have other names."""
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
        added = [index for index in moved if index not in held]
        for index in added:
            _fill(function, index, rewriter)
        keep_results(
            function, [i for i in range(len(outputs)) if i not in moved], rewriter
        )
        for call in graph.calls_to[function] if moved else ():
            emit = MemrefBuilder.before(call, rewriter)
            made = {i: emit.new_buffer(_dense(outputs[i])) for i in added}
            known = {i: emit.cast(buffer, outputs[i]) for i, buffer in made.items()}
            known |= {index: call.operands[at] for index, at in held.items()}
            replace_call(call, [*call.operands, *made.values()], known, rewriter)


def check_is_only_called(function: FuncOp, graph: CallGraph) -> None:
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
    entry, old = function.body.blocks[0], function.function_type
    argument = rewriter.insert_block_argument(entry, len(entry.args), type_)
    function.function_type = FunctionType.from_lists(
        [*old.inputs, type_], old.outputs.data
    )
    set_mark(function, argument.index, mark, number)
    return argument


def _dense(type_: Attribute) -> MemRefType:
    """The type itself if it has a layout that a dense buffer lacks."""
    assert isa(type_, MemRefType)
    dense = contiguous(type_, type_.memory_space)
    assert isa(dense, MemRefType)
    return dense if can_cast(dense, type_) else type_


def _fill(function: FuncOp, index: int, rewriter: PatternRewriter) -> None:
    """Compute the result in its new argument, or else copy it there."""
    type_ = _dense(function.function_type.outputs.data[index])
    out = add_argument(function, type_, RESULT, index, rewriter)
    out.name_hint = "result"
    returns = returns_of(function)
    values = {each.operands[index] for each in returns}
    maker = _whole_allocation(values.pop()) if len(values) == 1 else None
    if (
        maker
        and maker.parent is function.body.first_block
        and has_identity_layout(type_)
    ):
        wanted = maker.memref.type
        if wanted != type_:
            shape = dimensions(shape_of(wanted))
            strides = dimensions(row_major_strides(shape))
            view = memref.ReinterpretCastOp.from_dynamic(
                out, [0], shape, strides, wanted
            )
            out = MemrefBuilder.before(maker, rewriter).value(view)
        rewriter.replace(maker, (), [out])
        return
    for each in returns:
        emit = MemrefBuilder.before(each, rewriter).because(_COPY_OUT)
        emit.insert(memref.CopyOp(each.operands[index], out))


def _whole_allocation(buffer: SSAValue) -> memref.AllocOp | None:
    op: object = buffer.owner
    while isinstance(op, _RESHAPES):
        op = op.operands[0].owner
    if isinstance(op, memref.AllocOp) and not op.operands:
        return op if has_identity_layout(op.memref.type) else None
    return None
