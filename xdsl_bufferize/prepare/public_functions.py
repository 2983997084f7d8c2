"""A private body behind each public function that is called."""

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.ir.calls import CallGraph, modules_in
from xdsl_bufferize.ir.constants import SymbolNames
from xdsl_bufferize.ir.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.queries import has_tensor_signature, is_private
from xdsl_bufferize.ir.walking import ModulePattern


class SplitPublicFunctions(ModulePattern):
    """All of `split-public-functions`, as one pattern."""

    def rewrite(self, module: ModuleOp, rewriter: PatternRewriter) -> None:
        for each in modules_in(module):
            names = SymbolNames(each)
            for function, calls in CallGraph(each, nested=False).calls_to.items():
                is_public = not (is_private(function) or function.is_declaration)
                if calls and is_public and has_tensor_signature(function):
                    name = names.fresh(f"{function.sym_name.data}_body")
                    _split(function, name, rewriter)
                    for call in calls:
                        call.callee = SymbolRefAttr(name)
                        rewriter.notify_op_modified(call)


def _split(function: FuncOp, name: str, rewriter: PatternRewriter) -> None:
    signature = function.function_type
    region = rewriter.move_region_contents_to_new_regions(function.body)
    body = FuncOp(name, signature, region, "private")
    if (no_inline := function.properties.get("no_inline")) is not None:
        body.properties["no_inline"] = no_inline
    FoldingBuilder.before(function, rewriter).insert(body)
    function.body.add_block(entry := Block(arg_types=signature.inputs.data))
    for wrapped, argument in zip(body.args, entry.args, strict=True):
        argument.name_hint = wrapped.name_hint
    emit = FoldingBuilder(rewriter, InsertPoint.at_end(entry), function.location)
    call = emit.insert(CallOp(name, entry.args, signature.outputs.data))
    emit.insert(ReturnOp(*call.results))
