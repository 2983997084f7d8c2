"""What the ops in the body of a loop do, and what they take from around it."""

import struct
from collections.abc import Hashable

from xdsl.dialects import arith, func, memref, vector
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.ir.region_utils import iter_used_values_defined_above
from xdsl.utils.hints import isa

from xdsl_bufferize.analysis.memory_effects import memory_effects
from xdsl_bufferize.ir.calls import callee_of

_COMPUTING = (
    "affine",
    "arith",
    "cf",
    "complex",
    "index",
    "linalg",
    "math",
    "scf",
    "ub",
)


class Reach:
    """Judges ops together with the functions that they call."""

    def __init__(self) -> None:
        self._verdicts: dict[tuple[Operation, bool], bool] = {}

    def may_share(self, block: Block, writes: bool) -> bool:
        """
        Whether threads may run the block at once: it prints nothing, calls no C, and
        has no atomics. It may write memory only if `writes` says so.
        """
        return all(self._allows(op, writes) for op in block.walk())

    def _allows(self, op: Operation, writes: bool) -> bool:
        if isinstance(op, func.CallOp):
            callee = callee_of(op)
            if callee is None or not callee.body.blocks:
                return False
            if (key := (callee, writes)) not in self._verdicts:
                self._verdicts[key] = False  # For recursion.
                self._verdicts[key] = all(
                    self.may_share(block, writes) for block in callee.body.blocks
                )
            return self._verdicts[key]
        dialect = op.dialect_name()
        if dialect in ("memref", "vector"):
            if isinstance(op, vector.PrintOp) or "atomic" in op.name:
                return False
        elif dialect not in _COMPUTING:
            return isinstance(op, func.ReturnOp) or (
                not op.regions and not (memory_effects(op).observable)
            )
        if isinstance(op, memref.AllocOp | memref.AllocaOp):
            return writes
        return writes or bool(op.successors) or not memory_effects(op).written


def is_constant(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and isinstance(value.op, arith.ConstantOp)


def captured_by(block: Block) -> list[SSAValue]:
    """The values from outside that the block uses, in the order of their first use."""
    if block.parent is None:
        return []
    return list(dict.fromkeys(iter_used_values_defined_above(block.parent)))


def _exactly(attribute: Attribute) -> Hashable:
    # As attributes, 0.0 may equal -0.0.
    if isa(attribute, FloatAttr):
        return attribute.type, struct.pack("d", attribute.value.data)
    return attribute


def fingerprint(block: Block) -> Hashable:
    """Equal for blocks that compute the same from their arguments and captures."""
    numbers: dict[SSAValue | Block, int] = {}

    def number(thing: SSAValue | Block) -> int:
        return numbers.setdefault(thing, len(numbers))

    def of_op(op: Operation) -> Hashable:
        named = (*op.properties.items(), *op.attributes.items())
        return (
            op.name,
            tuple(map(number, (*op.operands, *op.results, *op.successors))),
            tuple(op.result_types),
            tuple((name, _exactly(value)) for name, value in named),
            tuple(tuple(map(of_block, region.blocks)) for region in op.regions),
        )

    def of_block(block: Block) -> Hashable:
        arguments = tuple((number(arg), arg.type) for arg in block.args)
        return number(block), arguments, tuple(map(of_op, block.ops))

    return of_block(block), tuple(
        _exactly(value.op.value)
        if isinstance(value, OpResult) and isinstance(value.op, arith.ConstantOp)
        else value.type
        for value in captured_by(block)
    )
