"""Finds the memory space that each tensor will be in, for passes that make new ones."""

from collections import defaultdict

from xdsl.dialects.bufferization import AllocTensorOp, ToTensorOp
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute, IRNode, Operation, SSAValue

from xdsl_bufferize.analysis.tensors.tensor_flow import effects_of, links, returned_by
from xdsl_bufferize.ir.queries import all_ops
from xdsl_bufferize.models.common import Derived
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import NO_SPACE, is_buffer, plain_space


def _placed_by(op: Operation) -> Attribute | None:
    """Returns the memory space that the op names for its result, if any."""
    if type(op) is ToTensorOp and is_buffer(op.memref.type):
        return op.memref.type.memory_space
    space = op.get_attr_or_prop("memory_space") if type(op) is AllocTensorOp else None
    return None if space is None else plain_space(space)


class MemorySpaces:
    """A tensor is in the space of those from which it has its buffer."""

    def __init__(self, root: IRNode) -> None:
        ops = all_ops(root)
        origins = defaultdict[Attribute, list[SSAValue]](list)
        for op in ops:
            if (space := _placed_by(op)) is not None and space != NO_SPACE:
                origins[space].append(op.results[0])
        targets = defaultdict[SSAValue, list[SSAValue]](list)
        for op in ops if origins else ():
            if isinstance(op, CallOp):
                for returned, result in returned_by(op):
                    targets[returned].append(result)
            elif type(op) is AllocTensorOp and op.copy and _placed_by(op) is None:
                targets[op.copy].append(op.tensor)
            elif isinstance(model_of(op), Derived):
                targets[op.operands[0]] += op.results
            for source, target, _ in links(op, effects_of(op)):
                targets[source.value].append(target)
        self._spaces = {
            tensor: space
            for space, tensors in origins.items()
            for tensor in reachable(tensors, targets)
        }

    @property
    def is_used(self) -> bool:
        """Whether any tensor is in another space than the default one."""
        return bool(self._spaces)

    def __getitem__(self, tensor: SSAValue) -> Attribute:
        return self._spaces.get(tensor, NO_SPACE)
