"""
Puts each result in the argument that is donated to it.

    func.func @f(%a {tf.aliasing_output = 0}) { ...  return %r }

then returns `materialize_in_destination %r in %a`, which later passes try to do without
a copy.
"""

from xdsl.dialects.bufferization import AllocTensorOp, MaterializeInDestinationOp
from xdsl.dialects.func import FuncOp
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from xdsl_bufferize.analysis.tensors.program import Program
from xdsl_bufferize.analysis.tensors.sizes import Sizes
from xdsl_bufferize.decide.summary import argument_attribute, is_writable
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.ir.build.folding_builder import FoldingBuilder
from xdsl_bufferize.ir.calls import returns_of
from xdsl_bufferize.ir.queries import Operand, is_private
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.ir.signature_marks import HOLDS, donated_to, marked, set_mark
from xdsl_bufferize.ir.slots import set_operand
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.value_types.shaped import is_ranked, is_static, is_tensor

_COPY_IN = Reason(
    "the result belongs in an argument, and could not be computed there",
    "compute it into that argument, after the last read of the old value",
)
_SET_ASIDE = Reason("the argument is returned, and another result takes its place")


class MaterializeAliasedResults(RewritePattern):
    """Makes a public function return each such result in its donated argument."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: FuncOp, rewriter: PatternRewriter, /) -> None:
        if op.is_declaration or is_private(op) or marked(op, HOLDS):
            return
        if not (holders := _holders(op)):
            return
        for last in returns_of(op):
            builder = FoldingBuilder.before(last, rewriter)
            homes = {index: op.args[at] for index, at in holders.items()}
            # An argument that is about to be overwritten is copied if it is returned
            # too.
            for index, value in enumerate(last.operands):
                if value in homes.values() and value is not homes.get(index):
                    copy = builder.because(_SET_ASIDE).value(
                        AllocTensorOp(value.type, (), value)
                    )
                    set_operand(Operand(last, index), copy, rewriter)
            for index, home in homes.items():
                operands = last.operands[index], home
                put = MaterializeInDestinationOp(
                    operands=operands, result_types=[home.type]
                )
                set_operand(
                    Operand(last, index), builder.because(_COPY_IN).value(put), rewriter
                )
        for index, at in holders.items():
            set_mark(op, at, HOLDS, index)
        rewriter.notify_op_modified(op)


def _holders(function: FuncOp) -> dict[int, int]:
    """
    Maps each result to the argument that will hold it, and refuses a wrong mark.

    An argument of another type or size holds no result, but may still be overwritten.
    """
    types, holders = function.function_type, dict[int, int]()
    for at, index in donated_to(function).items():
        type_ = types.inputs.data[at]
        if not 0 <= index < len(types.outputs):
            mistake = "there is no such result"
        elif index in holders:
            mistake = f"argument #{holders[index]} holds that result already"
        elif not is_writable(function, at):
            mistake = "it is not writable"
        else:
            if (
                is_tensor(type_)
                and is_ranked(type_)
                and type_ == types.outputs.data[index]
            ):
                if _is_dense_and_as_large(function, at, index):
                    holders[index] = at
            continue
        message = f"argument #{at} cannot hold result #{index}: {mistake}"
        raise BufferizationError(function, message)
    return holders


def _is_dense_and_as_large(function: FuncOp, at: int, index: int) -> bool:
    """Whether the argument has no layout of its own, and has the result's sizes."""
    argument = function.args[at]
    if argument_attribute(function, at, "buffer_layout") is not None:
        return False
    if is_static(argument.type):
        return True
    sizes = Sizes(Program(function, BUFFERIZE_SETTINGS, lambda call: ()))
    returns = returns_of(function)
    return all(sizes.same_shape(op.operands[index], argument) for op in returns)
