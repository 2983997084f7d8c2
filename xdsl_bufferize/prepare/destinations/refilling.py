"""
Fills a new tensor where an op would have to copy a uniform one.

    %zeros = linalg.fill ...
    %a = linalg.matmul ... outs(%zeros)
    %b = linalg.matmul ... outs(%zeros)

Each product gets a fill of its own, which is cheaper than a copy of `%zeros`.
"""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.tensors.memory_spaces import MemorySpaces
from xdsl_bufferize.analysis.tensors.tensor_flow import effects_of, links
from xdsl_bufferize.analysis.tensors.write_through import WriteThrough
from xdsl_bufferize.interfaces.effects import Carry, Part, Share, Write
from xdsl_bufferize.ir.build.folding_builder import Number
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.ir.queries import few_users, op_name, slice_of, slice_sizes
from xdsl_bufferize.ir.reasons import Reason, reason_of
from xdsl_bufferize.models.insertion import builder_before
from xdsl_bufferize.models.registry import is_in_user_region
from xdsl_bufferize.value_types.shaped import (
    element_of,
    has_constants,
    is_number,
    is_ranked,
    is_tensor,
)

_RESHAPES = (tensor.CastOp, tensor.CollapseShapeOp, tensor.ExpandShapeOp)
_MAX_HOPS = 4


class FillAgain(RewritePattern):
    """
    Gives a new fill to an op that would update or insert a copy of a uniform tensor.
    """

    def __init__(self) -> None:
        self._constants: dict[Operation, Number | None] = {}
        self._order: dict[Operation, int] = {}
        self._write_through, self._spaces = cache(WriteThrough), cache(MemorySpaces)
        self._refilled: set[Operation] = set()
        self._shared: set[Operation | Block] = set()

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        elements = {
            index: element
            for index, operand in enumerate(op.operands)
            if is_tensor(operand.type)
            and (element := self._element(operand)) is not None
        }
        if not elements or op in self._refilled or is_in_user_region(op):
            return
        backed = self._write_through(op.get_toplevel_object()).backed
        for index in _copied_operands(op):
            if op.operands[index] in backed:
                continue
            if index in elements and not self._is_spent_here(op.operands[index], op):
                self._refilled.add(op)
                builder = builder_before(op, rewriter)
                self._refill(op, index, elements[index], builder)
                rewriter.notify_op_modified(op)

    def _refill(
        self,
        op: Operation,
        index: int,
        element: SSAValue | Number,
        builder: TensorBuilder,
    ) -> None:
        """Replaces one operand by a new tensor that is filled with `element`."""
        old = op.operands[index]
        if not isinstance(element, SSAValue):
            element = builder.constant_op(element)
        maker, space = old.owner, self._spaces(op.get_toplevel_object())[old]
        self._shared.add(maker)
        cause = (
            f"{op_name(op)} would have to copy a tensor whose elements are all equal, "
            "so it gets a buffer of its own that is filled instead"
        )
        anew = builder.because(reason_of(op) or Reason(cause, write=op.location))
        if isinstance(maker, tensor.ExtractSliceOp):
            empty = anew.empty(old.type, slice_sizes(maker), space)
        else:
            empty = anew.empty_like(
                maker.outputs[0] if isinstance(maker, linalg.ops.FillOp) else old, space
            )
        op.operands[index] = builder.fill(element, empty).results[0]

    def _element(self, value: SSAValue) -> SSAValue | Number | None:
        """Returns the value of all elements, if the tensor is known to be uniform."""
        if not is_ranked(value.type) or not is_number(element_of(value.type)):
            return None
        for _ in range(_MAX_HOPS):
            match op := value.owner:
                case linalg.ops.FillOp():
                    return op.inputs[0]
                case tensor.FromElementsOp() if len(op.elements) == 1:
                    return op.elements[0]
                case arith.ConstantOp() if has_constants(element_of(value.type)):
                    return self._constant_element(op)
                case tensor.ExtractSliceOp() if _is_put_back(op):
                    return None
                case _ if isinstance(op, (*_RESHAPES, tensor.ExtractSliceOp)):
                    value = op.operands[0]
                case _:
                    return None
        return None

    def _constant_element(self, op: arith.ConstantOp) -> Number | None:
        if op not in self._constants:
            elements, first = op.value, None
            if isinstance(elements, DenseIntOrFPElementsAttr) and elements.is_splat():
                first = next(iter(elements.iter_attrs()))
            self._constants[op] = (
                first if isinstance(first, IntegerAttr | FloatAttr) else None
            )
        return self._constants[op]

    def _is_spent_here(self, value: SSAValue, op: Operation) -> bool:
        """Whether the op is the last user of a fill, and can have its buffer."""
        fill, users = value.owner, few_users(value)
        if not isinstance(fill, linalg.ops.FillOp) or fill.parent is not op.parent:
            return False
        # A shared fill's buffer would be held from before its first user until here.
        if fill in self._shared and type(fill.outputs[0].owner) is tensor.EmptyOp:
            return False
        if users is None or users.count(op) > 1:
            return False
        if op not in self._order and op.parent is not None:
            self._order.update((other, i) for i, other in enumerate(op.parent.ops))
        return all(
            user.parent is op.parent and self._order.get(user, 0) <= self._order[op]
            for user in users
        )


def _is_put_back(op: tensor.ExtractSliceOp) -> bool:
    """Whether the slice is inserted in its source, or in an update of that."""
    versions = [op.source]
    for version in versions:
        if (users := few_users(version)) is None:
            return True
        for user in users:
            if isinstance(user, tensor.InsertSliceOp) and slice_of(user) == slice_of(
                op
            ):
                return True
            for source, target, effect in links(user, effects_of(user)):
                is_update = isinstance(effect, Write) and source.value is version
                if is_update and len(versions) <= _MAX_HOPS:
                    versions.append(target)
    return False


def _copied_operands(op: Operation) -> Iterator[int]:
    """Yields the operands whose contents the op needs in a buffer that it can write."""
    effects = effects_of(op)
    computes = any(
        isinstance(effect, Carry)
        and isinstance(following := effect.next.value, OpResult)
        and following.op.parent is effect.next.op.parent
        for effect in effects
    )
    for effect in effects:
        match effect:
            case Write(operand, result, part, reads=reads, source=source):
                if reads or (part is not Part.ALL and result is not None):
                    yield operand
                if source is not None:
                    yield source
            case Share(init):
                yield init
            case Carry(init, argument, following) if (
                computes and following.value is not argument
            ):
                yield init
            case _:
                pass
