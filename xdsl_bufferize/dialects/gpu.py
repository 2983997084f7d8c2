"""The GPU attributes that tiled programs carry: loop mappings and address spaces."""

from xdsl.ir import Attribute, Data, Dialect
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer


class KeywordAttr(Data[str]):
    """`#gpu.name<keyword>`"""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def _define(name: str) -> type[Attribute]:
    class_name = name.title().replace("_", "") + "Attr"
    return irdl_attr_definition(
        type(class_name, (KeywordAttr,), {"name": f"gpu.{name}"})
    )


_NAMES = "address_space", "block", "lane", "memory_space", "thread", "warp", "warpgroup"

ADDITIONS = Dialect("gpu", [], [_define(name) for name in _NAMES])
