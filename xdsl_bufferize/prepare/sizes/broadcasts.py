"""
Removes the broadcasts that front ends write in case a dynamic size is 1.

A front end reads `x[n == 1 ? 0 : i]`, where `n` is the size of `x`. If the loop over
`i` is known to have `n` iterations too, that is `x[i]` whether or not `n` is 1.
"""

from collections.abc import Callable

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.memory_effects import is_pure
from xdsl_bufferize.analysis.size_folding import COMPARISONS
from xdsl_bufferize.analysis.symbolic_sizes import SymbolicSizes
from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.ir.queries import constant_of, terminator
from xdsl_bufferize.value_types.linear import ONE, ZERO, Linear
from xdsl_bufferize.value_types.shaped import is_ranked, is_static, is_tensor

Change = Callable[[], None]
"""A rewrite that is put off until the analysis of sizes is no longer needed."""


def _tested_for_one(
    condition: SSAValue, sizes: SymbolicSizes, at: int
) -> Linear | None:
    """Returns the form of `n` at the position `at`, if the condition is `n == 1`."""
    test = condition.owner
    if (
        type(test) is not arith.CmpiOp
        or COMPARISONS[test.predicate.value.data][0] != "=="
    ):
        return None
    return sizes.at(sizes.of(test.lhs), at) if sizes.of(test.rhs) == ONE else None


def _loop_size(index: SSAValue, sizes: SymbolicSizes, at: int) -> Linear | None:
    """Returns the size of the loop whose `linalg.index` the value is, if it is one."""
    counter = index.owner
    if type(counter) is not IndexOp or (around := counter.parent_op()) is None:
        return None
    view = structured(around)
    for value, axis in view.loop_dimensions()[counter.dim.value.data] if view else ():
        return sizes.at(sizes.size(value, axis), at)
    return None


def needless_select(op: Operation, sizes: SymbolicSizes) -> SSAValue | None:
    """
    Returns the operand that a select always gives, if there is one.

    Either the bounds decide its condition, or it is `n == 1 ? 0 : i` in a loop of `n`
    iterations, which is always `i`.
    """
    if type(op) is not arith.SelectOp:
        return None
    at = sizes.numbering.start[op]
    known = sizes.bounds(at).interval(sizes.of(op.cond))
    if known.low == known.high:
        return op.lhs if known.low else op.rhs
    size = _tested_for_one(op.cond, sizes, at)
    if size is None or sizes.of(op.lhs) != ZERO:
        return None
    return op.rhs if size == _loop_size(op.rhs, sizes, at) else None


def read_as_operand(
    op: Operation, view: Structured, sizes: SymbolicSizes, rewriter: PatternRewriter
) -> Change | None:
    """
    Returns a change that turns a generic's `tensor.extract` ops into operands, or None.

    That is possible where a tensor is read just at the loops' indices, and is done if
    some such tensor has a dynamic size. It pays because only operands are fused and
    tiled.
    """
    if type(op) is not GenericOp or not is_pure(op):
        return None
    reads: list[tuple[tensor.ExtractOp, AffineMap]] = []
    for inner in view.body.ops:
        if type(inner) is tensor.ExtractOp and not op.is_ancestor(inner.tensor.owner):
            exprs = [_as_loop(inner, axis, sizes) for axis in range(len(inner.indices))]
            known = tuple(expr for expr in exprs if expr is not None)
            if len(known) == len(exprs) and is_ranked(inner.tensor.type):
                reads.append((inner, AffineMap(len(view.iterator_types), 0, known)))
    if not any(not is_static(read.tensor.type) for read, _ in reads):
        return None

    def change() -> None:
        if _only_copies(view, *reads[0]):
            rewriter.replace(op, (), [reads[0][0].tensor])
            return
        inputs, maps = list(op.inputs), list(op.indexing_maps)
        for read, indexing in reads:
            element = view.body.insert_arg(read.result.type, len(inputs))
            maps.insert(len(inputs), AffineMapAttr(indexing))
            inputs.append(read.tensor)
            rewriter.replace(read, (), [element])
        made = GenericOp(
            inputs,
            op.outputs,
            op.detach_region(op.body),
            ArrayAttr(maps),
            op.iterator_types,
            op.result_types,
        )
        made.attributes.update(op.attributes)
        made.location = op.location
        rewriter.replace(op, made)

    return change


def _only_copies(view: Structured, read: tensor.ExtractOp, indexing: AffineMap) -> bool:
    """Whether the op makes a new tensor that is the same as the one that it reads."""
    output = view.outputs[0]
    return (
        tuple(terminator(view.body).operands) == (read.result,)
        and type(output.owner) is tensor.EmptyOp
        and output.type == read.tensor.type
        and not view.inputs
        and indexing == view.indexing_maps[0] == AffineMap.identity(indexing.num_dims)
    )


def _as_loop(
    read: tensor.ExtractOp, axis: int, sizes: SymbolicSizes
) -> AffineExpr | None:
    """
    Returns one index of a read as an expression for an indexing map, or None. It must
    be a loop that is as long as the axis, or 0 on an axis of size 1.
    """
    index, at = read.indices[axis], sizes.numbering.start[read]
    if isinstance(index.owner, Operation):
        index = needless_select(index.owner, sizes) or index
    size = sizes.at(sizes.size(read.tensor, axis), at)
    if constant_of(index) == 0 and size == ONE:
        return AffineConstantExpr(0)
    counter = index.owner
    if type(counter) is not IndexOp or counter.parent is not read.parent:
        return None
    is_as_long = size == _loop_size(index, sizes, at)
    return AffineDimExpr(counter.dim.value.data) if is_as_long else None


def needless_branch(
    op: scf.IfOp, sizes: SymbolicSizes, rewriter: PatternRewriter
) -> Change | None:
    """
    Returns a change that replaces an `scf.if` by one of its sides, if the sizes decide
    its condition or both sides give the same tensor.
    """
    if len(op.results) != 1 or not is_tensor(op.result_types[0]):
        return None
    at = sizes.numbering.start[op]
    known = sizes.bounds(at).interval(sizes.of(op.cond))
    if known.low == known.high and known.low:
        taken = op.true_region.block
    elif known.high == 0 or _broadcasts_to_itself(op, sizes, at):
        taken = op.false_region.block
    else:
        return None

    def change() -> None:
        end = terminator(taken)
        results = list(end.operands)
        rewriter.erase(end)
        rewriter.inline_block(taken, InsertPoint.before(op))
        rewriter.replace(op, (), results)

    return change


def _broadcasts_to_itself(op: scf.IfOp, sizes: SymbolicSizes, at: int) -> bool:
    """Whether the op is `n == 1 ? broadcast(%t) : %t`, and both have the same sizes."""
    size = _tested_for_one(op.cond, sizes, at)
    copied, same = (terminator(region.block).operands[0] for region in op.regions)
    copy = copied.owner
    if size is None or not isinstance(copy, Operation) or not is_pure(op):
        return False
    view = structured(copy)
    if view is None or view.inputs != (same,) or len(view.outputs) != 1:
        return False
    if terminator(view.body).operands[0] is not view.body.args[0]:
        return False
    shape, wanted = ([sizes.at(f, at) for f in sizes.shape(v)] for v in (same, copied))
    read, written = view.indexing_maps
    if shape != wanted or written != AffineMap.identity(len(shape)):
        return False
    return all(
        expr == AffineDimExpr(axis)
        or (expr == AffineConstantExpr(0) and shape[axis] in (size, ONE))
        for axis, expr in enumerate(read.results)
    )
