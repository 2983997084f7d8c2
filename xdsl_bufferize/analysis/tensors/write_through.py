"""
Finds the tensors that stand for a memref.

`to_tensor restrict writable` *backs* its tensor, the views of that, and the results of
ops that have those as destinations. A write into a backed tensor changes the memref, so
it may be neither erased nor sent elsewhere.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from xdsl.dialects.bufferization import ToTensorOp
from xdsl.dialects.func import CallOp
from xdsl.ir import IRNode, Operation, SSAValue

from xdsl_bufferize.analysis.tensors.tensor_flow import (
    Link,
    effects_of,
    links,
    returned_by,
)
from xdsl_bufferize.interfaces.effects import Carry, Share, Write
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.ir.queries import Operand, all_ops, defining_op
from xdsl_bufferize.utils.graphs import reachable
from xdsl_bufferize.value_types.shaped import has_strides

_MAX_TRACED = 64


def _is_origin(op: object) -> bool:
    return type(op) is ToTensorOp and bool(op.restrict and op.writable)


def _destinations(op: Operation) -> Iterator[SSAValue]:
    for effect in effects_of(op):
        match effect:
            case Write(operand) | Share(operand):
                yield op.operands[operand]
            case _:
                pass


def _across_call(call: CallOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    """
    Yields each operand with its callee's argument, and each return with its result.
    """
    if (callee := callee_of(call)) and not callee.is_declaration:
        yield from zip(call.operands, callee.args, strict=True)
        yield from returned_by(call)


class WriteThrough:
    """The backed tensors of a module."""

    def __init__(self, root: IRNode) -> None:
        self._ops = all_ops(root)
        self._origins = [op.results[0] for op in self._ops if _is_origin(op)]

    @cached_property
    def backed(self) -> set[SSAValue]:
        """
        The tensors that may be backed, also in the functions that they are passed to.
        """
        targets = defaultdict[SSAValue, list[SSAValue]](list)
        for link in self._links:
            targets[link.source.value].append(link.target)
        for op in self._ops if self._origins else ():
            for source, target in _across_call(op) if isinstance(op, CallOp) else ():
                targets[source].append(target)
        return reachable(self._origins, targets)

    @cached_property
    def has_views(self) -> bool:
        """
        Whether all these memrefs have strides, so that a slice is a view and no copy.
        """
        makers = (origin.owner for origin in self._origins)
        return all(
            has_strides(op.memref.type) for op in makers if type(op) is ToTensorOp
        )

    def happens_in(self, op: Operation) -> bool:
        """Whether the op, or one inside it, writes a backed tensor."""
        return bool(self._origins) and any(
            value in self.backed
            for inner in op.walk()
            for value in _destinations(inner)
        )

    @cached_property
    def bound(self) -> set[Operand]:
        """The uses that must be in place for the writes to reach their memrefs."""
        kept = [link for link in self._links if link.target not in self.replaced]
        targets = defaultdict[SSAValue, list[SSAValue]](list)
        sources = defaultdict[SSAValue, list[SSAValue]](list)
        for source, target, _ in kept:
            targets[source.value].append(target)
            sources[target].append(source.value)
        backed = reachable(self._origins, targets)
        writes = {
            Operand(op, effect.operand)
            for op in (self._ops if backed else ())
            for effect in effects_of(op)
            if isinstance(effect, Write)
            # An op with no tensor to show for it, such as `to_buffer`, may use a copy.
            and (effect.result or effect.pinned)
            and op.operands[effect.operand] in backed
        }
        written = reachable((use.value for use in writes), sources)
        return writes | {
            source
            for source, target, _ in kept
            if source.value in backed and target in written
        }

    @cached_property
    def replaced(self) -> set[SSAValue]:
        """
        The iter_args and results of loops that yield another tensor in place of a
        backed one. Such a loop may use the memref as it likes.
        """
        sources = defaultdict[SSAValue, list[SSAValue]](list)
        for source, target, _ in self._links:
            sources[target].append(source.value)
        found = set[SSAValue]()
        for _, target, carry in self._links:
            if isinstance(carry, Carry) and target is carry.argument:
                if target in self.backed and not _comes_round(carry, sources):
                    found.update(filter(None, (target, carry.result)))
        return found

    @cached_property
    def _links(self) -> list[Link]:
        ops = self._ops if self._origins else ()
        return [link for op in ops for link in links(op, effects_of(op))]


def _comes_round(carry: Carry, sources: dict[SSAValue, list[SSAValue]]) -> bool:
    """Whether one iteration may yield the buffer that its iter_arg has."""
    loop = defining_op(carry.argument)
    seen, waiting = set[SSAValue](), [carry.next.value]
    while waiting and loop is not None:
        value = waiting.pop()
        is_computed = value.owner is not carry.argument.owner
        if value not in seen and is_computed and loop.is_ancestor(value.owner):
            waiting += sources[value]
        seen.add(value)
    return carry.argument in seen


def may_write_through(op: Operation) -> bool:
    """
    Whether the op may write a backed tensor, by a search that starts at the op.

    This serves xDSL's own passes, which ask op by op. A long search answers True.
    """
    waiting = [value for inner in op.walk() for value in _destinations(inner)]
    seen = set[SSAValue]()
    while waiting:
        if (value := waiting.pop()) in seen:
            continue
        seen.add(value)
        if _is_origin(value.owner) or len(seen) > _MAX_TRACED:
            return True
        if (maker := defining_op(value)) is None:
            continue
        if isinstance(maker, CallOp):
            waiting += maker.operands
        # Whichever op passes a block argument its value holds the effect that says so.
        uses = value.owner.uses if not isinstance(value.owner, Operation) else ()
        for holder in (maker, *(use.operation for use in uses)):
            found = links(holder, effects_of(holder))
            waiting += (link.source.value for link in found if link.target is value)
    return False
