"""
Checks that MLIR makes and xDSL does not. Our passes rely on them. They are not part of
`op.verify()`, since other users of xDSL may rely on its leniency.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, cast

from xdsl.dialects import arith, bufferization, cf, func, memref, scf, tensor, vector
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, MemRefType, StridedLayoutAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import VerifyException

from xdsl_bufferize.compat.linalg import verify_reduce
from xdsl_bufferize.compat.tensor import verify_pad
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.dialects.linalg.ops import verify_body
from xdsl_bufferize.dialects.tensor import verify_slice
from xdsl_bufferize.dialects.verifying import (
    compatible,
    compatible_shapes,
    dimensions_of,
    require,
    scalar_of,
    verify_results,
)
from xdsl_bufferize.ir.queries import groups_of, slice_of
from xdsl_bufferize.value_types.shaped import (
    BufferType,
    Static,
    element_of,
    is_tensor,
    plain_space,
    strides_and_offset,
    subview_type,
)


def _require_types(
    what: str, found: Sequence[Attribute], expected: Sequence[Attribute]
) -> None:
    if tuple(found) != tuple(expected):
        lists = [", ".join(map(str, types)) for types in (found, expected)]
        raise VerifyException(f"{what} ({lists[0]}), where ({lists[1]}) is expected")


def _verify_yields(op: Operation) -> None:
    for region in op.regions:
        require(region.first_block or not op.results, "results need an else region")
        for block in region.blocks:
            if isinstance(last := block.last_op, scf.YieldOp):
                _require_types("it yields", last.operand_types, op.result_types)
        require(
            not (region.first_block and region.first_block.args),
            "its regions take no arguments",
        )


def _verify_for(op: scf.ForOp) -> None:
    _require_types("it gives", op.result_types, op.iter_args.types)


def _verify_while(op: scf.WhileOp) -> None:
    before, after = op.before_region.block, op.after_region.block
    if not isinstance(condition := before.last_op, scf.ConditionOp):
        raise VerifyException("its first region must end in scf.condition")
    if not isinstance(last := after.last_op, scf.YieldOp):
        raise VerifyException("its second region must end in scf.yield")
    _require_types("its first region takes", before.arg_types, op.operand_types)
    _require_types("its condition passes", condition.args.types, op.result_types)
    _require_types("its second region takes", after.arg_types, op.result_types)
    _require_types("it yields", last.operand_types, op.operand_types)


def _verify_branch(op: Operation) -> None:
    for block, values in _edges(op):
        _require_types("it passes", [value.type for value in values], block.arg_types)


def _edges(op: Operation) -> list[tuple[Block, Sequence[SSAValue]]]:
    if isinstance(op, cf.ConditionalBranchOp):
        return [(op.then_block, op.then_arguments), (op.else_block, op.else_arguments)]
    if isinstance(op, cf.SwitchOp):
        cases = zip(op.case_blocks, op.case_operand, strict=True)
        return [(op.default_block, op.default_operands), *cases]
    return [(op.successors[0], op.operands)]


def _verify_function(op: func.FuncOp) -> None:
    type = op.function_type
    for attributes, types in (
        (op.arg_attrs, type.inputs),
        (op.res_attrs, type.outputs),
    ):
        require(
            attributes is None or len(attributes) == len(types),
            "expected one attribute dictionary for each argument and result",
        )


def _verify_indices(container: SSAValue, indices: Sequence[SSAValue]) -> None:
    rank = len(dimensions_of(container.type))
    require(len(indices) == rank, f"expected {rank} indices, got {len(indices)}")


def _verify_sizes(type: Attribute, sizes: Sequence[SSAValue]) -> None:
    count = dimensions_of(type).count(DYNAMIC_INDEX)
    require(len(sizes) == count, f"expected {count} dynamic sizes, got {len(sizes)}")


def _verify_alloc_tensor(op: bufferization.AllocTensorOp) -> None:
    if op.copy is None:
        _verify_sizes(op.tensor.type, op.dynamic_sizes)
    else:
        require(not op.dynamic_sizes, "a copy takes no dynamic sizes")


def _verify_materialize(op: bufferization.MaterializeInDestinationOp) -> None:
    verify_results(op, [op.dest])
    if is_tensor(op.dest.type):
        require(
            not (op.writable or op.restrict),
            "'writable' and 'restrict' are for memref destinations",
        )
    else:
        require(op.writable, "a memref destination must be 'writable'")


def _verify_cast(op: Operation) -> None:
    source, dest = op.operands[0].type, op.results[0].type
    require(compatible(source, dest), f"cannot cast {source} to {dest}")


def _verify_regrouping(op: Any, collapsed: Attribute, expanded: Attribute) -> None:
    groups = groups_of(op)
    few, many = dimensions_of(collapsed), dimensions_of(expanded)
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


def _verify_expansion(op: memref.ExpandShapeOp | tensor.ExpandShapeOp) -> None:
    _verify_regrouping(op, op.src.type, op.result.type)
    require(
        compatible_shapes(
            op.static_output_shape.get_values(), dimensions_of(op.result.type)
        ),
        f"output_shape does not match {op.result.type}",
    )


def _verify_collapse(op: memref.CollapseShapeOp | tensor.CollapseShapeOp) -> None:
    _verify_regrouping(op, op.result.type, op.src.type)


def _verify_layout(view: MemRefType, strides: Sequence[Static], offset: Static) -> None:
    """
    Check the strides and the offset that a view's type claims, since the back ends
    trust them.
    """
    if (claimed := strides_and_offset(view)) is None:
        return
    # The stride of a dimension of size 1 is never used.
    steps = zip(strides, claimed[0], dimensions_of(view), strict=True)
    pairs = [(offset, claimed[1]), *((a, b) for a, b, size in steps if size != 1)]
    if any(a != b and None not in (a, b) for a, b in pairs):
        actual = StridedLayoutAttr(strides, offset)
        raise VerifyException(f"the view has the layout {actual}, unlike {view}")


def _verify_subview(op: memref.SubviewOp) -> None:
    source, result = cast(MemRefType, op.source.type), op.result.type
    verify_slice(op, source, result)
    if strides_and_offset(source) and (
        layout := strides_and_offset(subview_type(source, slice_of(op), result))
    ):
        _verify_layout(result, *layout)


def _verify_reinterpretation(op: memref.ReinterpretCastOp) -> None:
    (offset,), _, strides = (
        [i if isinstance(i, int) else None for i in row] for row in slice_of(op)
    )
    _verify_layout(op.result.type, strides, offset)


def _verify_memref_cast(op: memref.CastOp) -> None:
    _verify_cast(op)
    source, dest = cast(BufferType, op.source.type), op.dest.type
    spaces = {plain_space(type_.memory_space) for type_ in (source, dest)}
    require(len(spaces) == 1, "expected one memory space")
    if isinstance(source, MemRefType) and isinstance(dest, MemRefType):
        if layout := strides_and_offset(source):
            _verify_layout(dest, *layout)


def _verify_select(op: arith.SelectOp) -> None:
    require(
        dimensions_of(op.cond.type) in ((), dimensions_of(op.result.type)),
        "expected an i1, or a condition of the result's shape",
    )


def _verify_broadcast(op: vector.BroadcastOp) -> None:
    source, result = dimensions_of(op.source.type), dimensions_of(op.vector.type)
    added = len(result) - len(source)
    require(
        added >= 0
        and all(a in (1, b) for a, b in zip(source, result[added:], strict=True)),
        "only a dimension of size 1 can be stretched",
    )


def _verify_conversion(op: Operation) -> None:
    source, target = op.operands[0].type, op.results[0].type
    before, after = scalar_of(source), scalar_of(target)
    fits = dimensions_of(source) == dimensions_of(target)
    if isinstance(before, AnyFloat) and isinstance(after, AnyFloat):
        narrow, wide = (before, after) if type(op) is arith.ExtFOp else (after, before)
        fits &= narrow.bitwidth < wide.bitwidth
    if not fits:
        raise VerifyException(f"cannot convert {source} to {target}")


def _verify_get_global(op: memref.GetGlobalOp) -> None:
    found = SymbolTable.lookup_symbol(op, op.name_)
    if not isinstance(found, memref.GlobalOp):
        raise VerifyException(f"there is no global {op.name_}")
    _require_types("it gives", op.result_types, [found.type])


_CHECKS: dict[type[Operation], Callable[[Any], None]] = {
    arith.ExtFOp: _verify_conversion,
    arith.FPToSIOp: _verify_conversion,
    arith.FPToUIOp: _verify_conversion,
    arith.SelectOp: _verify_select,
    arith.SIToFPOp: _verify_conversion,
    arith.TruncFOp: _verify_conversion,
    arith.UIToFPOp: _verify_conversion,
    bufferization.AllocTensorOp: _verify_alloc_tensor,
    bufferization.MaterializeInDestinationOp: _verify_materialize,
    cf.BranchOp: _verify_branch,
    cf.ConditionalBranchOp: _verify_branch,
    cf.SwitchOp: _verify_branch,
    func.FuncOp: _verify_function,
    linalg.ReduceOp: verify_reduce,
    memref.CastOp: _verify_memref_cast,
    memref.CollapseShapeOp: _verify_collapse,
    memref.ExpandShapeOp: _verify_expansion,
    memref.GetGlobalOp: _verify_get_global,
    memref.ReinterpretCastOp: _verify_reinterpretation,
    memref.SubviewOp: _verify_subview,
    scf.ExecuteRegionOp: _verify_yields,
    scf.ForOp: _verify_for,
    scf.IfOp: _verify_yields,
    scf.WhileOp: _verify_while,
    tensor.CastOp: _verify_cast,
    tensor.CollapseShapeOp: _verify_collapse,
    tensor.ConcatOp: lambda op: require(op.dim.value.data >= 0, "no such dimension"),
    tensor.EmptyOp: lambda op: _verify_sizes(op.tensor.type, op.dynamic_sizes),
    tensor.ExpandShapeOp: _verify_expansion,
    tensor.ExtractOp: lambda op: _verify_indices(op.tensor, op.indices),
    tensor.ExtractSliceOp: lambda op: verify_slice(op, op.source.type, op.result.type),
    tensor.FromElementsOp: lambda op: require(
        len(op.elements) == prod(dimensions_of(op.result.type)),
        "expected one operand for each element",
    ),
    tensor.InsertOp: lambda op: _verify_indices(op.dest, op.indices),
    tensor.InsertSliceOp: lambda op: verify_slice(op, op.dest.type, op.source.type),
    tensor.PadOp: verify_pad,
    vector.BroadcastOp: _verify_broadcast,
    vector.TransferWriteOp: lambda op: verify_results(op, [op.source]),
}


def verify_strictly(op: Operation) -> None:
    if check := _CHECKS.get(type(op)):
        check(op)
    if op.regions and (view := structured(op)):
        verify_body(op.regions[0], view.inputs, view.outputs)
        verify_results(op, view.outputs)
