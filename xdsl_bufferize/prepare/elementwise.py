"""Turns scalar ops that are applied to whole tensors into `linalg.generic` ops."""

from collections.abc import Sequence
from functools import cache

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.builtin import BoolAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, IRNode, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.ir.queries import all_ops, is_elementwise_on_tensors
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.value_types.shaped import element_of, is_tensor, shape_of


def _is_read_only(tensor: SSAValue) -> bool:
    """Whether the tensor is a constant, a memref's snapshot or a read-only argument."""
    if isinstance(tensor, BlockArgument):
        function = tensor.block.parent_op()
        if not isinstance(function, FuncOp) or tensor.block.prev_block is not None:
            return False
        if not function.arg_attrs:
            return False
        marks = function.arg_attrs.data[tensor.index].data
        return marks.get("bufferization.writable") == BoolAttr.from_bool(False)
    return isinstance(tensor.owner, ConstantOp | ToTensorOp)


def _last_users(root: IRNode) -> dict[SSAValue, Operation]:
    """
    Maps each value to its last user in the text. A wrong guess costs only a buffer.
    """
    return {operand: op for op in all_ops(root) for operand in op.operands}


class ElementwiseToGeneric(RewritePattern):
    """
    Computes into an operand if `into_operands` is set, and else into a new tensor.
    """

    def __init__(self, into_operands: bool) -> None:
        self._into_operands = into_operands
        self._write_through = cache(WriteThrough)
        self._last_users = cache(_last_users)

    def _destinations(self, op: Operation) -> list[SSAValue]:
        """
        Lists the operands that the op may compute into, those that die here first.
        """
        if not self._into_operands:
            return []
        # To compute into such a tensor would change its memref.
        backed = self._write_through(op.get_toplevel_object()).backed
        usable = [
            operand
            for operand in dict.fromkeys(op.operands)
            if operand not in backed and not _is_read_only(operand)
        ]
        last_users = self._last_users(op.get_toplevel_object())
        return sorted(usable, key=lambda tensor: last_users.get(tensor) is not op)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not is_elementwise_on_tensors(op):
            return
        builder = builder_before(op, rewriter)
        shaped = next(each for each in op.operands if is_tensor(each.type))
        anew = builder.because(Reason(f"{op.name} makes a new tensor"))
        free, outputs = self._destinations(op), list[SSAValue]()
        for type_ in op.result_types:
            if fitting := [operand for operand in free if operand.type == type_]:
                outputs.append(fitting[0])
                free.remove(fitting[0])
            else:
                outputs.append(anew.empty(type_, builder.sizes(shaped)))
        rank = len(shape_of(outputs[0].type))
        maps = [
            AffineMap.identity(rank) if is_tensor(each.type) else AffineMap(rank, 0, ())
            for each in (*op.operands, *outputs)
        ]

        def on_scalars(elements: Sequence[SSAValue]) -> Sequence[SSAValue]:
            scalar = op.create(
                operands=elements[: len(op.operands)],
                result_types=list(map(element_of, op.result_types)),
                properties=op.properties,
                attributes=op.attributes,
            )
            return builder.insert(scalar).results

        generic = builder.generic(op.operands, outputs, maps, on_scalars)
        if self._into_operands:
            last_users = self._last_users(op.get_toplevel_object())
            for old, new in zip(op.results, generic.results, strict=True):
                last_users[new] = last_users.get(old, op)
        rewriter.replace(op, (), generic.results)
