"""Turning memref results into arguments."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    UnitAttr,
)
from xdsl.ir import BlockArgument, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.memrefs.call_summaries import analyze_functions
from xdsl_bufferize.ir.build.memref_builder import MemrefBuilder
from xdsl_bufferize.ir.calls import CallGraph, returns_of
from xdsl_bufferize.ir.queries import is_private
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.manage.deallocation.heap_builder import can_allocate
from xdsl_bufferize.manage.deallocation.plan import freed_by_hand
from xdsl_bufferize.manage.signatures import (
    keep_aliases,
    keep_results,
    may_change_results,
    replace_call,
)
from xdsl_bufferize.utils.diagnostics import BufferizationError

_FOR_RESULT = Reason("the caller provides the buffer for a result")


_COPY_OUT = Reason(
    "a result is copied to the buffer that the caller provides",
    "pass hoist-static-allocs or hoist-dynamic-allocs",
    key="hoist-static-allocs",
)


@dataclass
class OutParam:
    index: int
    """The result that it replaces."""
    type: MemRefType
    allocation: memref.AllocOp | None = None
    """The callee's allocation that it stands in for."""
    size_arguments: tuple[int, ...] | None = None
    """The arguments that give its dynamic sizes, if they do."""


@dataclass(frozen=True, kw_only=True)
class OutParamConversion:
    """The fields are the options of `buffer-results-to-out-params`."""

    add_result_attr: bool
    hoist_static_allocs: bool
    hoist_dynamic_allocs: bool
    modify_public_functions: bool

    def apply(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        aliasing = keep_aliases(module, rewriter, self.modify_public_functions)
        graph = CallGraph(module)
        by_hand: set[SSAValue] = set()
        if self.hoist_static_allocs or self.hoist_dynamic_allocs:
            for aliases in analyze_functions(graph, lambda _: True):
                by_hand |= freed_by_hand(aliases)
        plans = {
            function: self._plan(
                function, graph.calls_to[function], by_hand, aliasing.get(function, ())
            )
            for function in graph.functions
            if (is_private(function) or self.modify_public_functions)
            and may_change_results(function, graph)
        }
        for function, params in plans.items():
            if params:
                for param in params:
                    _fill(function, param, rewriter)
                self._change_type(function, params, rewriter)
                for call in graph.calls_to[function]:
                    _provide(call, params, rewriter)

    def _plan(
        self,
        function: func.FuncOp,
        calls: list[func.CallOp],
        taken: set[SSAValue],
        kept: Collection[int],
    ) -> list[OutParam]:
        params: list[OutParam] = []
        for index, type_ in enumerate(function.function_type.outputs):
            if not isa(type_, MemRefType) or index in kept:
                continue
            params.append(param := OutParam(index, type_))
            values = {each.operands[index] for each in returns_of(function)}
            op = values.pop().owner if len(values) == 1 else None
            if isinstance(op, memref.AllocOp):
                self._plan_hoisting(function, param, op, taken)
            if calls:
                _check_call(calls[0], param)
        return params

    def _plan_hoisting(
        self,
        function: func.FuncOp,
        param: OutParam,
        op: memref.AllocOp,
        taken: set[SSAValue],
    ) -> None:
        entry = function.body.first_block
        sizes = tuple(
            size.index
            for size in op.dynamic_sizes
            if isinstance(size, BlockArgument) and size.block is entry
        )
        if len(sizes) < len(op.operands):
            return
        param.size_arguments = sizes
        wanted = self.hoist_dynamic_allocs if sizes else self.hoist_static_allocs
        # An allocation in a loop of branches stands for many buffers.
        if wanted and op.parent is entry and op.memref not in taken:
            param.allocation = op
            taken.add(op.memref)

    def _change_type(
        self, op: func.FuncOp, params: list[OutParam], rewriter: PatternRewriter
    ) -> None:
        old = op.function_type
        mark = {"bufferize.result": UnitAttr()} if self.add_result_attr else {}
        attributes = [*(op.arg_attrs or [DictionaryAttr({})] * len(old.inputs))]
        for param in params:
            own = op.res_attrs.data[param.index].data if op.res_attrs else None
            attributes.append(DictionaryAttr({**(own or {}), **mark}))
        if any(each.data for each in attributes):
            op.arg_attrs = ArrayAttr(attributes)
        inputs = [*old.inputs, *(param.type for param in params)]
        op.function_type = FunctionType.from_lists(inputs, old.outputs.data)
        moved = {param.index for param in params}
        keep_results(
            op, [i for i in range(len(old.outputs)) if i not in moved], rewriter
        )


def _fill(function: func.FuncOp, param: OutParam, rewriter: PatternRewriter) -> None:
    entry = function.body.blocks[0]
    out = rewriter.insert_block_argument(entry, len(entry.args), param.type)
    if param.allocation is not None:
        rewriter.replace(param.allocation, (), [out])
        return
    for each in returns_of(function):
        emit = MemrefBuilder.before(each, rewriter).because(_COPY_OUT)
        emit.insert(memref.CopyOp(each.operands[param.index], out))


def _provide(
    call: func.CallOp, params: list[OutParam], rewriter: PatternRewriter
) -> None:
    emit = MemrefBuilder.before(call, rewriter).because(_FOR_RESULT)
    known = {
        param.index: emit.new_buffer(
            param.type, [call.operands[i] for i in param.size_arguments or ()]
        )
        for param in params
    }
    replace_call(call, [*call.operands, *known.values()], known, rewriter)


def _check_call(call: func.CallOp, param: OutParam) -> None:
    if DYNAMIC_INDEX in param.type.get_shape() and param.size_arguments is None:
        cause = "its size is not known before the call"
    elif not can_allocate(param.type):
        cause = "no buffer of its layout can be allocated"
    else:
        return
    raise BufferizationError(
        call,
        f"cannot turn result #{param.index} of type {param.type} into an out-param: "
        + cause,
        [(call, "a dynamic result must be an allocation whose sizes are arguments")],
    )
