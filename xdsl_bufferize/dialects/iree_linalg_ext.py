"""The ops that IREE's input pipelines print where linalg has none."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    IndexType,
)
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.printer import Printer

from xdsl_bufferize.dialects.front_ends import (
    Attention,
    FrontEndOperation,
    Indexed,
    Scan,
    Scatter,
    Sort,
    TopK,
    YieldOperation,
    loops_of,
)
from xdsl_bufferize.dialects.verifying import compatible, dimensions_of, require
from xdsl_bufferize.value_types.shaped import element_of

_SCALE = 3


@irdl_op_definition
class YieldOp(YieldOperation):
    name = "iree_linalg_ext.yield"

    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class ScanOp(Scan):
    name = "iree_linalg_ext.scan"

    def segment_sizes(self) -> None:
        return None


@irdl_op_definition
class ScatterOp(Scatter):
    name = "iree_linalg_ext.scatter"
    CLAUSES: ClassVar[tuple[str, ...]] = ("dimension_map", "unique_indices")
    # IREE leaves a window outside the output undefined, but JAX relies on its being
    # skipped.
    SKIPS_OUTSIDE: ClassVar[bool] = True

    def segment_sizes(self) -> None:
        return None


@irdl_op_definition
class SortOp(Sort):
    name = "iree_linalg_ext.sort"
    SIGNED_NANS: ClassVar[bool] = True
    CLAUSES: ClassVar[tuple[str, ...]] = ("dimension", "is_stable")

    is_stable = opt_prop_def(BoolAttr)


@irdl_op_definition
class TopKOp(TopK):
    name = "iree_linalg_ext.topk"
    SIGNED_NANS: ClassVar[bool] = True

    def segment_sizes(self) -> None:
        return None


@irdl_op_definition
class AttentionOp(Attention):
    """IREE's attention, which takes the scale between the value and the mask."""

    name = "iree_linalg_ext.attention"

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])

    def segment_sizes(self) -> None:
        return None

    def indexed(self) -> list[Indexed]:
        pairs = enumerate(zip(self.data_operands, self.indexing_maps, strict=True))
        return [
            Indexed(v, loops_of(map_.data)) for i, (v, map_) in pairs if i != _SCALE
        ]

    def factor(self) -> SSAValue:
        return self.operands[_SCALE]

    def verify_(self) -> None:
        self.verify_operands(4, 5, scalar=_SCALE)
        require(
            len(self.indexing_maps) == len(self.data_operands),
            "expected an indexing map for each operand",
        )
        self.verify_loops()
        scores = [each.type for body in self.bodies for each in body.block.args]
        require(
            scores
            and all(isinstance(t, AnyFloat) for t in (*scores, self.factor().type)),
            "expected a float as the scale, and a body that takes one",
        )
        self.verify_body(scores[:1], scores[0])

    def print(self, printer: Printer) -> None:
        printer.print_string(" <indexing_maps = ")
        printer.print_attribute(self.indexing_maps)
        printer.print_string(">")
        printer.print_op_attributes(self.attributes)
        self.print_after_attributes(printer)


@irdl_op_definition
class FftOp(FrontEndOperation):
    """
    Computes one stage of an FFT's butterflies, along the last dimension of a real and
    an imaginary part. It takes the number of the stage, counted from 1, and optionally
    both parts of its roots of unity.
    """

    name = "iree_linalg_ext.fft"
    ARROW: ClassVar[str] = ":"

    def output_count(self) -> int:
        return 2

    def segment_sizes(self) -> Sequence[int]:
        roots = 1 if len(self.inputs) > 1 else 0
        return 1, roots, roots, 1, 1

    def verify_(self) -> None:
        self.verify_operands(1, 3, scalar=0)
        (stage, *roots), (real, imaginary) = self.inputs, self.outputs
        element = element_of(real.type)
        require(not self.bodies, "expected no region")
        require(stage.type == IndexType(), "expected an index as the stage")
        require(
            isinstance(element, AnyFloat)
            and compatible(real.type, imaginary.type)
            and dimensions_of(real.type),
            "expected two outputs of floats, of one shape that has a dimension",
        )
        require(
            all(
                element_of(each.type) == element and len(dimensions_of(each.type)) == 1
                for each in roots
            ),
            f"expected vectors of {element} as the coefficients",
        )


ADDITIONS = Dialect(
    "iree_linalg_ext", [AttentionOp, FftOp, ScanOp, ScatterOp, SortOp, TopKOp, YieldOp]
)
