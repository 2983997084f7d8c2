"""One view of all structured ops, as if each were a `linalg.generic`."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.linalg.abstract_ops import (
    LinalgStructuredOperation,
    PoolingOperation,
)
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import BroadcastOp, ReduceOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_bufferize.dialects.linalg.named import (
    NAMED_OPS,
    iterators_of,
    named_body,
    named_maps,
)
from xdsl_bufferize.dialects.linalg.ops import MapOp
from xdsl_bufferize.dialects.verifying import dimensions_of
from xdsl_bufferize.value_types.shaped import Static, shape_of


@dataclass(frozen=True)
class Structured:
    """
    A structured op's loops, maps and body. Its operands are `inputs` and then
    `outputs`.
    """

    inputs: tuple[SSAValue, ...]
    outputs: tuple[SSAValue, ...]
    indexing_maps: tuple[AffineMap, ...]
    """Each operand has a map from the loops' indices to its own indices."""
    iterator_types: tuple[IteratorType, ...]
    body: Block
    """
    The body takes an element of each operand, and yields an element of each output.
    """

    def loop_dimensions(self) -> list[list[tuple[SSAValue, int]]]:
        """
        Return, for each loop, the dimensions that it indexes by itself, as pairs of an
        operand and an axis. All of them must be as long as the loop.
        """
        found: list[list[tuple[SSAValue, int]]] = [[] for _ in self.iterator_types]
        operands = (*self.inputs, *self.outputs)
        for operand, map_ in zip(operands, self.indexing_maps, strict=True):
            for axis, expr in enumerate(map_.results):
                if isinstance(expr, AffineDimExpr):
                    found[expr.position].append((operand, axis))
        return found

    def loop_sizes(self) -> list[Static] | None:
        """
        Return the trip count of each loop, with None where no operand's type gives it.
        Return None in place of the list if some loop indexes no dimension by itself.
        """
        sizes: list[Static] = []
        for dimensions in self.loop_dimensions():
            if not dimensions:
                return None
            given = (shape_of(operand.type)[axis] for operand, axis in dimensions)
            sizes.append(next((size for size in given if size is not None), None))
        return sizes


def _without(rank: int, dropped: Iterable[int]) -> AffineMap:
    kept = sorted(set(range(rank)).difference(dropped))
    return AffineMap(rank, 0, tuple(map(AffineDimExpr, kept)))


def structured(op: Operation) -> Structured | None:
    """Return the loops, maps and body of a structured op, or None for any other op."""
    if not isinstance(op, (LinalgStructuredOperation, MapOp, BroadcastOp, ReduceOp)):
        return None
    operands = tuple(op.operands)
    inputs = len(operands) - 1
    iterators = None
    if op.name in NAMED_OPS:
        maps = named_maps(op)
    elif isinstance(op, LinalgStructuredOperation):
        inputs = len(op.inputs)
        maps = tuple(attr.data for attr in op.get_indexing_maps())
        iterators = tuple(attr.data for attr in op.get_iterator_types())
    elif isinstance(op, ReduceOp):
        inputs, rank = len(operands) // 2, len(dimensions_of(operands[0].type))
        reduced = _without(rank, op.dimensions.get_values())
        maps = (_without(rank, ()),) * inputs + (reduced,) * inputs
    else:
        rank = len(dimensions_of(operands[-1].type))
        added = op.dimensions.get_values() if isinstance(op, BroadcastOp) else ()
        maps = (_without(rank, added),) * inputs + (_without(rank, ()),)
    if iterators is None:
        iterators = iterators_of(maps[-1])
    body = op.regions[0].block
    if isinstance(op, PoolingOperation):
        # xDSL's own body compares the input with the window instead of the output.
        body = named_body(op.name, op.inputs, op.outputs, {}).block
    return Structured(operands[:inputs], operands[inputs:], maps, iterators, body)
