"""
Turns memref results into arguments, which each caller allocates.

    func.func @f() -> memref<4xf32> { %m = memref.alloc() ...  return %m }

becomes

    func.func @f(%out: memref<4xf32>) { ...  return }

The callee computes in the new argument if that can replace an allocation, and else
copies to it. `buffer-results-to-out-params` and `static-memory` choose different
results and allocations, and share `fill_out_param` and `provide_out_params`.
"""

from collections.abc import Collection, Mapping, Sequence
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
from xdsl_bufferize.value_types.shaped import dimensions, row_major_strides, shape_of

_FOR_RESULT = Reason("the caller provides the buffer for a result")


_COPY_OUT = Reason(
    "a result is copied to the buffer that the caller provides",
    "pass hoist-static-allocs or hoist-dynamic-allocs",
    key="hoist-static-allocs",
)


@dataclass
class OutParam:
    """An argument that takes the place of a result."""

    index: int
    """The number of the result that it replaces."""
    type: MemRefType
    allocation: memref.AllocOp | None = None
    """The callee's allocation that it stands in for."""
    size_arguments: tuple[int, ...] | None = None
    """The numbers of the arguments that are its dynamic sizes, or None if unknown."""


@dataclass(frozen=True, kw_only=True)
class OutParamConversion:
    """Applies `buffer-results-to-out-params`, whose options are the fields."""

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
                entry = function.body.blocks[0]
                for param in params:
                    at = len(entry.args)
                    out = rewriter.insert_block_argument(entry, at, param.type)
                    fill_out_param(function, param, out, _COPY_OUT, rewriter)
                self._change_type(function, params, rewriter)
                for call in graph.calls_to[function]:
                    provide_out_params(call, params, {}, rewriter)

    def _plan(
        self,
        function: func.FuncOp,
        calls: list[func.CallOp],
        taken: set[SSAValue],
        kept: Collection[int],
    ) -> list[OutParam]:
        """
        Describes an out-param for each memref result that is not among `kept`.

        `taken` has the allocations that no out-param may replace, and gains those that
        one does.
        """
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
        """
        Lets the out-param replace the returned allocation `op`, if the options allow.
        """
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
        """Moves the results, with their attributes, to the end of the arguments."""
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


def fill_out_param(
    function: func.FuncOp,
    param: OutParam,
    out: SSAValue,
    why_copied: Reason,
    rewriter: PatternRewriter,
) -> None:
    """Makes the function compute a result in the argument `out`, or copy it there."""
    if param.allocation is None:
        for each in returns_of(function):
            builder = MemrefBuilder.before(each, rewriter).because(why_copied)
            builder.insert(memref.CopyOp(each.operands[param.index], out))
        return
    allocated = param.allocation.memref.type
    if allocated != out.type:
        # The result is a reshape or a cast of the allocation, and both are dense.
        shape = dimensions(shape_of(allocated))
        strides = dimensions(row_major_strides(shape))
        view = memref.ReinterpretCastOp.from_dynamic(
            out, [0], shape, strides, allocated
        )
        out = MemrefBuilder.before(param.allocation, rewriter).value(view)
    rewriter.replace(param.allocation, (), [out])


def provide_out_params(
    call: func.CallOp,
    params: Sequence[OutParam],
    held: Mapping[int, int],
    rewriter: PatternRewriter,
) -> None:
    """
    Makes a call allocate and pass its out-params, and use them as its results.

    `held` maps further results to the numbers of the operands that already hold them.
    """
    builder = MemrefBuilder.before(call, rewriter).because(_FOR_RESULT)
    buffers = [
        builder.new_buffer(
            param.type, [call.operands[i] for i in param.size_arguments or ()]
        )
        for param in params
    ]
    known = {index: call.operands[at] for index, at in held.items()}
    for param, buffer in zip(params, buffers, strict=True):
        known[param.index] = builder.cast(buffer, call.results[param.index].type)
    replace_call(call, [*call.operands, *buffers], known, rewriter)


def _check_call(call: func.CallOp, param: OutParam) -> None:
    """Refuses an out-param that a caller could not allocate."""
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
