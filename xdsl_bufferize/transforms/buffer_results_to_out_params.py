from dataclasses import dataclass

from xdsl.context import Context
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
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.hints import isa

from xdsl_bufferize.diagnostics import BufferizationError
from xdsl_bufferize.memory.calls import RELAXED, CallGraph, analyze_functions
from xdsl_bufferize.memory.deallocation import freed_by_hand
from xdsl_bufferize.memory.emitter import Emitter, Size, can_allocate
from xdsl_bufferize.memory.signatures import keep_results, replace_call, returns_of
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.queries import is_private
from xdsl_bufferize.reasons import Reason

_FOR_RESULT = Reason("the caller provides the buffer for a result")
_COPY_OUT = Reason(
    "a result is copied to the buffer that the caller provides",
    "pass hoist-static-allocs or hoist-dynamic-allocs",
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


@dataclass
class MoveResultsToOutParams(RewritePattern):
    """Gives a function the planned out-params, and its callers their buffers."""

    graph: CallGraph
    plans: dict[func.FuncOp, list[OutParam]]
    add_result_attr: bool = False

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        params = self.plans.pop(op, None)
        if not params:
            return
        for param in params:
            self._fill(op, param, rewriter)
        self._change_type(op, params, rewriter)
        for call in self.graph.calls_to[op]:
            emit = Emitter.before(call, rewriter).located(_FOR_RESULT.at(call.location))
            known: dict[int, SSAValue] = {}
            for param in params:
                given = (call.operands[i] for i in param.size_arguments or ())
                sizes: list[Size] = [
                    next(given) if size == DYNAMIC_INDEX else size
                    for size in param.type.get_shape()
                ]
                known[param.index] = emit.allocate(param.type, sizes)
            replace_call(call, [*call.operands, *known.values()], known, rewriter)

    def _fill(
        self, op: func.FuncOp, param: OutParam, rewriter: PatternRewriter
    ) -> None:
        entry = op.body.blocks[0]
        out = rewriter.insert_block_argument(entry, len(entry.args), param.type)
        if param.allocation is not None:
            rewriter.replace(param.allocation, (), [out])
            return
        for each in returns_of(op):
            emit = Emitter.before(each, rewriter).located(_COPY_OUT.at(each.location))
            emit.add(memref.CopyOp(each.operands[param.index], out))

    def _change_type(
        self, op: func.FuncOp, params: list[OutParam], rewriter: PatternRewriter
    ) -> None:
        type = op.function_type
        mark: dict[str, Attribute] = {}
        if self.add_result_attr:
            mark["bufferize.result"] = UnitAttr()
        attributes = [*(op.arg_attrs or [DictionaryAttr({})] * len(type.inputs))]
        for param in params:
            own = op.res_attrs.data[param.index].data if op.res_attrs else None
            attributes.append(DictionaryAttr({**(own or {}), **mark}))
        if any(each.data for each in attributes):
            op.arg_attrs = ArrayAttr(attributes)
        inputs = [*type.inputs, *(param.type for param in params)]
        op.function_type = FunctionType.from_lists(inputs, type.outputs.data)
        moved = {param.index for param in params}
        keep_results(
            op, [i for i in range(len(type.outputs)) if i not in moved], rewriter
        )


@dataclass(frozen=True)
class BufferResultsToOutParamsPass(CheckedPass):
    """
    Turns ranked memref results into trailing arguments, which callers allocate.

    Run it before deallocation. The callee copies each result out, unless it allocates
    that result itself and `hoist-static-allocs` is given, or `hoist-dynamic-allocs`
    for one whose sizes are arguments. `add-result-attr` marks the new arguments with
    `bufferize.result`. Public functions change only with `modify-public-functions`.
    """

    name = "buffer-results-to-out-params"
    REFUSES_AFTER_CHANGES = False

    add_result_attr: bool = False
    hoist_static_allocs: bool = False
    hoist_dynamic_allocs: bool = False
    modify_public_functions: bool = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        graph = CallGraph(module)
        by_hand: set[SSAValue] = set()
        if self.hoist_static_allocs or self.hoist_dynamic_allocs:
            for aliases in analyze_functions(graph, lambda _: True):
                by_hand |= freed_by_hand(aliases)
        plans = {
            function: self._plan(function, graph, by_hand)
            for function in graph.functions
            if (is_private(function) or self.modify_public_functions)
            and not function.is_declaration
            and graph.is_only_called(function)
            and RELAXED not in function.attributes
        }
        move = MoveResultsToOutParams(graph, plans, self.add_result_attr)
        PatternRewriteWalker(move, apply_recursively=False).rewrite_module(module)

    def _plan(
        self, function: func.FuncOp, graph: CallGraph, taken: set[SSAValue]
    ) -> list[OutParam]:
        params: list[OutParam] = []
        for index, type in enumerate(function.function_type.outputs):
            if not isa(type, MemRefType):
                continue
            param = OutParam(index, type)
            params.append(param)
            values = {each.operands[index] for each in returns_of(function)}
            op = values.pop().owner if len(values) == 1 else None
            if isinstance(op, memref.AllocOp):
                self._plan_hoisting(function, param, op, taken)
            if calls := graph.calls_to[function]:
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
