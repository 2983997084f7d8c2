"""Patches to xDSL's ml_program dialect."""

from collections.abc import Callable

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.ml_program import GlobalLoadConstantOp
from xdsl.ir import Attribute

from xdsl_bufferize.compat.patching import assign, set_optional_property, wrap
from xdsl_bufferize.dialects.verifying import require

# MLIR's generic form calls the symbol `global`, and xDSL's calls it `global_attr`.
_NAMES = ("global", "global_attr")


def _symbol(op: GlobalLoadConstantOp) -> Attribute | None:
    return next((op.properties[name] for name in _NAMES if name in op.properties), None)


for _name in _NAMES:
    set_optional_property(GlobalLoadConstantOp, _name, SymbolRefAttr)
assign(GlobalLoadConstantOp, "global_attr", property(_symbol))


@wrap(GlobalLoadConstantOp, "verify_")
def verify(stock: Callable[[GlobalLoadConstantOp], None], op: GlobalLoadConstantOp):
    stock(op)
    require(_symbol(op) is not None, "expected the symbol of a global")
