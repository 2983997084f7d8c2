"""The parts of TOSA that xDSL lacks, and that MLIR's lowering leaves behind unused."""

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Data, Dialect, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure


@irdl_attr_definition
class ShapeType(Data[int], TypeAttribute):
    """The type of a list of sizes, with the list's length as its parameter."""

    name = "tosa.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_op_definition
class ConstShapeOp(IRDLOperation):
    name = "tosa.const_shape"

    values = prop_def(DenseIntOrFPElementsAttr)
    output = result_def(ShapeType)

    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(Pure())

    assembly_format = "attr-dict `:` `(` `)` `->` type($output)"


ADDITIONS = Dialect("tosa", [ConstShapeOp], [ShapeType])
