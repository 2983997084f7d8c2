"""The GPU attributes that tiled programs carry: loop mappings and address spaces."""

from xdsl.ir import Attribute, Dialect
from xdsl.irdl import irdl_attr_definition

from xdsl_bufferize.dialects.syntax import BracketedKeyword


def _define(name: str) -> type[Attribute]:
    class_name = name.title().replace("_", "") + "Attr"
    return irdl_attr_definition(
        type(class_name, (BracketedKeyword,), {"name": f"gpu.{name}"})
    )


_NAMES = "address_space", "block", "lane", "memory_space", "thread", "warp", "warpgroup"

ADDITIONS = Dialect("gpu", [], [_define(name) for name in _NAMES])
