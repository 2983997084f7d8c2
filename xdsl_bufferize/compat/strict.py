"""
What MLIR verifies and xDSL does not. Our passes rely on it, so they check it. It is no
part of `op.verify()`, since other users of xDSL may rely on the leniency.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from xdsl.dialects import bufferization, cf, func, memref, scf, tensor, vector
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import VerifyException

from xdsl_bufferize.buffer_types import is_tensor
from xdsl_bufferize.compat.linalg import verify_reduce
from xdsl_bufferize.compat.tensor import verify_pad
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.linalg.ops import verify_body, verify_results
from xdsl_bufferize.dialects.syntax import compatible, element_of, require, shape_of
from xdsl_bufferize.dialects.tensor import verify_slice


def _same_types(
    what: str, found: Sequence[Attribute], expected: Sequence[Attribute]
) -> None:
    if tuple(found) != tuple(expected):
        lists = [", ".join(map(str, types)) for types in (found, expected)]
        raise VerifyException(f"{what} ({lists[0]}), where ({lists[1]}) is expected")


def _yields_results(op: Operation) -> None:
    for region in op.regions:
        require(region.first_block or not op.results, "results need an else region")
        for block in region.blocks:
            if isinstance(last := block.last_op, scf.YieldOp):
                _same_types("it yields", last.operand_types, op.result_types)
        require(
            not (region.first_block and region.first_block.args),
            "its regions take no arguments",
        )


def _for(op: scf.ForOp) -> None:
    _same_types("it gives", op.result_types, op.iter_args.types)


def _while(op: scf.WhileOp) -> None:
    before, after = op.before_region.block, op.after_region.block
    if not isinstance(condition := before.last_op, scf.ConditionOp):
        raise VerifyException("its first region must end in scf.condition")
    if not isinstance(last := after.last_op, scf.YieldOp):
        raise VerifyException("its second region must end in scf.yield")
    _same_types("its first region takes", before.arg_types, op.operand_types)
    _same_types("its condition passes", condition.args.types, op.result_types)
    _same_types("its second region takes", after.arg_types, op.result_types)
    _same_types("it yields", last.operand_types, op.operand_types)


def _branch(op: Operation) -> None:
    for block, values in _edges(op):
        _same_types("it passes", [value.type for value in values], block.arg_types)


def _edges(op: Operation) -> list[tuple[Block, Sequence[SSAValue]]]:
    if isinstance(op, cf.ConditionalBranchOp):
        return [(op.then_block, op.then_arguments), (op.else_block, op.else_arguments)]
    if isinstance(op, cf.SwitchOp):
        cases = zip(op.case_blocks, op.case_operand, strict=True)
        return [(op.default_block, op.default_operands), *cases]
    return [(op.successors[0], op.operands)]


def _function(op: func.FuncOp) -> None:
    type = op.function_type
    for attributes, types in (
        (op.arg_attrs, type.inputs),
        (op.res_attrs, type.outputs),
    ):
        require(
            attributes is None or len(attributes) == len(types),
            "expected one attribute dictionary for each argument and result",
        )


def _indexed(container: SSAValue, indices: Sequence[SSAValue]) -> None:
    rank = len(shape_of(container.type))
    require(len(indices) == rank, f"expected {rank} indices, got {len(indices)}")


def _sized(type: Attribute, sizes: Sequence[SSAValue]) -> None:
    count = shape_of(type).count(DYNAMIC_INDEX)
    require(len(sizes) == count, f"expected {count} dynamic sizes, got {len(sizes)}")


def _alloc_tensor(op: bufferization.AllocTensorOp) -> None:
    if op.copy is None:
        _sized(op.tensor.type, op.dynamic_sizes)
    else:
        require(not op.dynamic_sizes, "a copy takes no dynamic sizes")


def _materialize(op: bufferization.MaterializeInDestinationOp) -> None:
    verify_results(op, [op.dest])
    if is_tensor(op.dest.type):
        require(
            not (op.writable or op.restrict),
            "'writable' and 'restrict' are for memref destinations",
        )
    else:
        require(op.writable, "a memref destination must be 'writable'")


def _cast(op: Operation) -> None:
    source, dest = op.operands[0].type, op.results[0].type
    require(compatible(source, dest), f"cannot cast {source} to {dest}")


def _regrouped(op: Any, collapsed: Attribute, expanded: Attribute) -> None:
    groups: list[list[int]] = [
        [i.value.data for i in group] for group in op.reassociation
    ]
    few, many = shape_of(collapsed), shape_of(expanded)
    require(element_of(collapsed) == element_of(expanded), "expected one element type")
    if not few and not groups:
        require(set(many) <= {1}, "only dimensions of size 1 collapse to rank 0")
        return
    require(
        len(groups) == len(few)
        and [i for group in groups for i in group] == list(range(len(many))),
        "the groups of dimensions do not match the ranks",
    )
    for size, group in zip(few, groups, strict=True):
        sizes = [many[i] for i in group]
        require(
            DYNAMIC_INDEX in (size, *sizes) or size == prod(sizes),
            f"{collapsed} is not {expanded} with those groups joined",
        )


def _get_global(op: memref.GetGlobalOp) -> None:
    found = SymbolTable.lookup_symbol(op, op.name_)
    if not isinstance(found, memref.GlobalOp):
        raise VerifyException(f"there is no global {op.name_}")
    _same_types("it gives", op.result_types, [found.type])


def _transfer_write(op: vector.TransferWriteOp) -> None:
    verify_results(op, [op.source])


_CHECKS: dict[type[Operation], Callable[[Any], None]] = {
    bufferization.AllocTensorOp: _alloc_tensor,
    bufferization.MaterializeInDestinationOp: _materialize,
    cf.BranchOp: _branch,
    cf.ConditionalBranchOp: _branch,
    cf.SwitchOp: _branch,
    func.FuncOp: _function,
    linalg.ReduceOp: verify_reduce,
    memref.CastOp: _cast,
    memref.CollapseShapeOp: lambda op: _regrouped(op, op.result.type, op.src.type),
    memref.ExpandShapeOp: lambda op: _regrouped(op, op.src.type, op.result.type),
    memref.GetGlobalOp: _get_global,
    memref.SubviewOp: lambda op: verify_slice(op, op.source.type, op.result.type),
    scf.ExecuteRegionOp: _yields_results,
    scf.ForOp: _for,
    scf.IfOp: _yields_results,
    scf.WhileOp: _while,
    tensor.CastOp: _cast,
    tensor.CollapseShapeOp: lambda op: _regrouped(op, op.result.type, op.src.type),
    tensor.EmptyOp: lambda op: _sized(op.tensor.type, op.dynamic_sizes),
    tensor.ExpandShapeOp: lambda op: _regrouped(op, op.src.type, op.result.type),
    tensor.ExtractOp: lambda op: _indexed(op.tensor, op.indices),
    tensor.ExtractSliceOp: lambda op: verify_slice(op, op.source.type, op.result.type),
    tensor.FromElementsOp: lambda op: require(
        len(op.elements) == prod(shape_of(op.result.type)),
        "expected one operand for each element",
    ),
    tensor.InsertOp: lambda op: _indexed(op.dest, op.indices),
    tensor.InsertSliceOp: lambda op: verify_slice(op, op.dest.type, op.source.type),
    tensor.PadOp: verify_pad,
    vector.TransferWriteOp: _transfer_write,
}


def verify_strictly(op: Operation) -> None:
    if check := _CHECKS.get(type(op)):
        check(op)
    if op.regions and (view := structured(op)):
        verify_body(op.regions[0], view.inputs, view.outputs)
        verify_results(op, view.outputs)
