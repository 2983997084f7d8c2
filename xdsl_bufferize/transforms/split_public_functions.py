from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.calls import CallGraph, has_tensor_signature, modules_in
from xdsl_bufferize.constants import SymbolNames
from xdsl_bufferize.emitter import Emitter
from xdsl_bufferize.passes import CheckedPass
from xdsl_bufferize.planned import rewrite_once
from xdsl_bufferize.queries import is_private


class SplitPublicFunctions(RewritePattern):
    """For the functions of one module."""

    def __init__(self, module: ModuleOp) -> None:
        self._calls = CallGraph(module).calls
        self._names = SymbolNames(module)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) is not FuncOp or not (calls := self._calls.pop(op, None)):
            return
        if is_private(op) or op.is_declaration or not has_tensor_signature(op):
            return
        name, signature = (
            self._names.fresh(f"{op.sym_name.data}_body"),
            op.function_type,
        )
        body = FuncOp(
            name,
            signature,
            rewriter.move_region_contents_to_new_regions(op.body),
            "private",
        )
        if (no_inline := op.properties.get("no_inline")) is not None:
            body.properties["no_inline"] = no_inline
        Emitter(rewriter, InsertPoint.before(op), op.location).insert(body)
        op.body.add_block(entry := Block(arg_types=signature.inputs.data))
        for wrapped, argument in zip(body.args, entry.args, strict=True):
            argument.name_hint = wrapped.name_hint
        emit = Emitter(rewriter, InsertPoint.at_end(entry), op.location)
        emit.insert(
            ReturnOp(
                *emit.insert(CallOp(name, entry.args, signature.outputs.data)).results
            )
        )
        # Another pattern may have erased some by now.
        for call in filter(op.get_toplevel_object().is_ancestor, calls):
            call.callee = SymbolRefAttr(name)
            rewriter.notify_op_modified(call)


@dataclass(frozen=True)
class SplitPublicFunctionsPass(CheckedPass):
    """
    Moves the body of each public tensor function that is called inside its module into
    a private function, `@NAME_body`, behind a thin wrapper. Those calls then need not
    copy to satisfy the public calling convention.
    """

    name = "split-public-functions"
    REFUSES_AFTER_CHANGES: ClassVar[bool] = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for each in modules_in(module):
            rewrite_once(each, SplitPublicFunctions(each))
