"""Ops that xDSL's tensor dialect lacks."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.tensor import YieldOp
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.type import have_compatible_shape

from xdsl_bufferize.dialects.syntax import split_indices
from xdsl_bufferize.dialects.verifying import ANY_TENSOR, dimensions_of, require
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index


def verify_slice(op: IRDLOperation, whole: Attribute, part: Attribute) -> None:
    """Check the offsets, sizes and strides by which `part` is cut from `whole`."""
    require(element_of(whole) == element_of(part), "expected one element type")
    rank = len(dimensions_of(whole))
    for name in ("offsets", "sizes", "strides"):
        static: tuple[int, ...] = getattr(op, f"static_{name}").get_values()
        require(len(static) == rank, f"expected {rank} {name}, got {len(static)}")
        require(
            static.count(DYNAMIC_INDEX) == len(getattr(op, name)),
            f"expected one operand for each of the dynamic {name}",
        )
        if name == "sizes":
            require(
                _drops_only_ones(static, dimensions_of(part)),
                f"the sizes do not match the type {part}",
            )


def _drops_only_ones(sizes: Sequence[int], shape: Sequence[int]) -> bool:
    kept = 0
    for size in sizes:
        if kept < len(shape) and shape[kept] == size:
            kept += 1
        elif size != 1:
            return False
    return kept == len(shape)


def verify_element_region(region: Region, tensor: Attribute) -> None:
    """Check a region that computes one element of a tensor from its indices."""
    block = region.block
    require(
        block.arg_types == (IndexType(),) * len(dimensions_of(tensor)),
        "expected the body to take one index for each dimension",
    )
    require(
        block.last_op and block.last_op.operand_types == (element_of(tensor),),
        f"expected the body to yield one {element_of(tensor)}",
    )


@irdl_op_definition
class GenerateOp(IRDLOperation):
    """Computes a tensor whose body computes each element from its indices."""

    name = "tensor.generate"

    dynamic_extents = var_operand_def(IndexType)
    result = result_def(TensorType[Attribute])
    body = region_def("single_block")

    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(YieldOp))

    assembly_format = "$dynamic_extents $body attr-dict `:` type($result)"

    def __init__(
        self, dynamic_extents: Sequence[SSAValue], body: Region, result_type: Attribute
    ):
        super().__init__(
            operands=[dynamic_extents], regions=[body], result_types=[result_type]
        )

    def verify_(self) -> None:
        require(
            self.result.type.get_shape().count(DYNAMIC_INDEX) == len(self.operands),
            "expected one operand for each dynamic dimension",
        )
        verify_element_region(self.body, self.result.type)


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    """One iteration's write to a shared output of an `scf.forall`."""

    name = "tensor.parallel_insert_slice"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    custom_directives = (DynamicIndexList,)
    assembly_format = (
        "$source `into` $dest `` "
        "custom<DynamicIndexList>($offsets, $static_offsets) "
        "custom<DynamicIndexList>($sizes, $static_sizes) "
        "custom<DynamicIndexList>($strides, $static_strides) "
        "attr-dict `:` type($source) `into` type($dest)"
    )

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        offsets: Sequence[Index],
        sizes: Sequence[Index],
        strides: Sequence[Index],
    ):
        lists = [split_indices(indices) for indices in (offsets, sizes, strides)]
        names = "static_offsets", "static_sizes", "static_strides"
        super().__init__(
            operands=[source, dest, *(dynamic for _, dynamic in lists)],
            properties=dict(zip(names, (static for static, _ in lists), strict=True)),
        )

    def verify_(self) -> None:
        parent = self.parent_op()
        require(
            parent is None or parent.name == "scf.forall.in_parallel",
            "expected to be directly inside an scf.forall.in_parallel",
        )
        verify_slice(self, self.dest.type, self.source.type)


@irdl_op_definition
class RankOp(IRDLOperation):
    """Computes the number of a tensor's dimensions."""

    name = "tensor.rank"

    tensor = operand_def(ANY_TENSOR)
    result = result_def(IndexType())

    traits = traits_def(Pure())

    assembly_format = "$tensor attr-dict `:` type($tensor)"

    def __init__(self, tensor: SSAValue):
        super().__init__(operands=[tensor], result_types=[IndexType()])


@irdl_op_definition
class BitcastOp(IRDLOperation):
    """Reads the bits of each element as another type of the same width."""

    name = "tensor.bitcast"

    source = operand_def(ANY_TENSOR)
    dest = result_def(ANY_TENSOR)

    traits = traits_def(Pure())

    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def __init__(self, source: SSAValue, result_type: Attribute):
        super().__init__(operands=[source], result_types=[result_type])

    def verify_(self) -> None:
        source, dest = self.source.type, self.dest.type
        widths = [getattr(element_of(t), "bitwidth", None) for t in (source, dest)]
        require(widths[0] and widths[0] == widths[1], "expected elements of one width")
        require(have_compatible_shape(source, dest), "expected compatible shapes")


class CoordinateAccess(IRDLOperation):
    """Touches a slice of a tensor for each of a list of coordinates."""

    unique = opt_prop_def(UnitAttr)

    traits = traits_def(Pure())

    def verify_access(
        self, chosen: Sequence[int], whole: Attribute, slices: Attribute
    ) -> None:
        """
        Verify the shapes. The last operand holds coordinates in the `chosen` dimensions
        of `whole`.
        """
        shape, indices = dimensions_of(whole), dimensions_of(self.operands[-1].type)
        require(
            chosen and list(chosen) == [i for i in range(len(shape)) if i in chosen],
            "expected increasing dimensions within the tensor's rank",
        )
        require(
            indices[-1:] == (len(chosen),),
            "expected the indices' last dimension to hold one coordinate",
        )
        require(element_of(whole) == element_of(slices), "expected one element type")
        kept = [1 if i in chosen else size for i, size in enumerate(shape)]
        reduced = [size for i, size in enumerate(shape) if i not in chosen]
        require(
            dimensions_of(slices)
            in ((*indices[:-1], *kept), (*indices[:-1], *reduced)),
            f"{slices} does not hold one slice for each coordinate",
        )


@irdl_op_definition
class GatherOp(CoordinateAccess):
    """Collects the slices of a tensor at a list of coordinates."""

    name = "tensor.gather"

    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    result = result_def(TensorType[Attribute])
    gather_dims = prop_def(DenseArrayBase.constr(i64))

    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` "
        "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        dimensions = self.gather_dims.get_values()
        self.verify_access(dimensions, self.source.type, self.result.type)


@irdl_op_definition
class ScatterOp(CoordinateAccess):
    """Replaces the slices of a tensor at a list of coordinates."""

    name = "tensor.scatter"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    result = result_def(TensorType[Attribute])
    scatter_dims = prop_def(DenseArrayBase.constr(i64))

    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` "
        "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        dimensions = self.scatter_dims.get_values()
        self.verify_access(dimensions, self.dest.type, self.source.type)
        require(self.result.type == self.dest.type, "expected the destination's type")


ADDITIONS = Dialect(
    "tensor",
    [BitcastOp, GatherOp, GenerateOp, ParallelInsertSliceOp, RankOp, ScatterOp],
)
