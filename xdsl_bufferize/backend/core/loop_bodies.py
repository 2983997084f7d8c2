"""
Queries on a loop's body: whether threads may share it, which values it captures from
outside, and whether it equals another body.
"""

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
"""The ops of these dialects have no effects other than on memory."""


class Reach:
    """Tells whether threads may share a block. It follows calls into their callees."""

    def __init__(self) -> None:
        self._verdicts: dict[tuple[Operation, bool], bool] = {}

    def may_share(self, block: Block, writes: bool) -> bool:
        """
        Whether several threads may run the block at once.

        The block must not print, call C or use atomics. It may allocate and write
        memory only if `writes` is true.
        """
        return all(self._allows(op, writes) for op in block.walk())

    def _allows(self, op: Operation, writes: bool) -> bool:
        """Answer `may_share` for one op, without the ops in its regions."""
        if isinstance(op, func.CallOp):
            callee = callee_of(op)
            if callee is None or not callee.body.blocks:
                return False
            if (key := (callee, writes)) not in self._verdicts:
                # A recursive call finds this entry, and so is refused.
                self._verdicts[key] = False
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
    """Return the outside values that the block uses, in the order of first use."""
    if block.parent is None:
        return []
    return list(dict.fromkeys(iter_used_values_defined_above(block.parent)))


def _exact_key(attribute: Attribute) -> Hashable:
    """Return a key that tells 0.0 from -0.0, which may be equal as attributes."""
    if isa(attribute, FloatAttr):
        return attribute.type, struct.pack("d", attribute.value.data)
    return attribute


def fingerprint(block: Block) -> Hashable:
    """
    Return a key that is equal for blocks that compute the same thing.

    Values are numbered in the order in which they appear, so `%x = addf %a, %b` and `%y
    = addf %c, %d` get one key. A captured constant counts with its value, and any other
    captured value only with its type.
    """
    numbers: dict[SSAValue | Block, int] = {}

    def number(thing: SSAValue | Block) -> int:
        return numbers.setdefault(thing, len(numbers))

    def op_key(op: Operation) -> Hashable:
        named = (*op.properties.items(), *op.attributes.items())
        return (
            op.name,
            tuple(map(number, (*op.operands, *op.results, *op.successors))),
            tuple(op.result_types),
            tuple((name, _exact_key(value)) for name, value in named),
            tuple(tuple(map(block_key, region.blocks)) for region in op.regions),
        )

    def block_key(block: Block) -> Hashable:
        arguments = tuple((number(arg), arg.type) for arg in block.args)
        return number(block), arguments, tuple(map(op_key, block.ops))

    def capture_key(value: SSAValue) -> Hashable:
        if isinstance(value.owner, arith.ConstantOp):
            return _exact_key(value.owner.value)
        return value.type

    return block_key(block), tuple(map(capture_key, captured_by(block)))
