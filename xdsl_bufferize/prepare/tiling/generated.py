"""
Finds *generated* tensors, which are made from next to nothing, such as a mask from its
indices or a broadcast bias.

A mask that two layers share would be held whole from the first to the second. So each
reader gets its own copy of the ops, which can then be tiled along with that reader.
"""

from collections.abc import Iterable

from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.tensor import GenerateOp
from xdsl_bufferize.ir.queries import is_empty
from xdsl_bufferize.ir.views import TENSOR_VIEWS
from xdsl_bufferize.prepare.memory_profile import is_remade
from xdsl_bufferize.prepare.tiling.measures import Measures
from xdsl_bufferize.value_types.shaped import is_tensor

_LITTLE = 1 / 16
"""An op's other operands may take at most this share of its result's bytes."""
_MAX_CHAIN = 8


def generated_ops(
    ops: Iterable[Operation], measures: Measures, least_bytes: int
) -> dict[Operation, list[Operation]]:
    """
    Finds the ops that generate a tensor of at least `least_bytes`, or one that grows
    with the square of open sizes.

    Each is mapped to the chain of such ops that computes it, in order and ending in
    itself. The caller passes only ops that can be moved.
    """
    chains: dict[Operation, list[Operation]] = {}
    for op in ops:
        if len(op.results) != 1 or not is_tensor(op.result_types[0]) or is_remade(op):
            continue
        size = measures.bytes(op.results[0])
        is_large = size >= least_bytes or measures.sizes.degree(op.results[0]) > 1
        if not is_large or not _computes_each_element_apart(op):
            continue
        used = (value for inner in op.walk() for value in inner.operands)
        tensors = [
            v for v in dict.fromkeys(used) if is_tensor(v.type) and not is_empty(v)
        ]
        makers = (value.op for value in tensors if isinstance(value, OpResult))
        earlier = [each for maker in makers for each in chains.get(maker, ())]
        others = sum(measures.bytes(v) for v in tensors if v.owner not in chains)
        if others <= _LITTLE * size and len(earlier) < _MAX_CHAIN:
            chains[op] = [*dict.fromkeys(earlier), op]
    return chains


def _computes_each_element_apart(op: Operation) -> bool:
    """
    Whether the op is a view, a `tensor.generate`, or a linalg op with no reduction.
    """
    if (view := structured(op)) is not None:
        return IteratorType.REDUCTION not in view.iterator_types
    return op.name in TENSOR_VIEWS or type(op) is GenerateOp


def give_each_reader_its_own(
    chains: dict[Operation, list[Operation]], rewriter: PatternRewriter
) -> bool:
    """
    Copies each shared chain in front of each of its readers, and returns whether it
    copied any. The originals may become unused, and are left for the caller to erase.
    """
    has_copied = False
    for op, chain in chains.items():
        readers = [use.operation for use in op.results[0].uses]
        readers = [each for each in dict.fromkeys(readers) if each not in chains]
        is_shared = not all(each.results[0].has_one_use() for each in chain)
        for reader in readers if is_shared else ():
            if reader.parent is not op.parent or reader.next_op is None:
                continue
            copies: dict[SSAValue, SSAValue] = {}
            for each in chain:
                rewriter.insert(each.clone(copies), InsertPoint.before(reader))
            reader.operands = [
                copies[value] if value is op.results[0] else value
                for value in reader.operands
            ]
            rewriter.notify_op_modified(reader)
            has_copied = True
    return has_copied
