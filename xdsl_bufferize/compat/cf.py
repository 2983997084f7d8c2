"""Patches to xDSL's cf dialect."""

from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseArrayBase, i32

from xdsl_bufferize.compat.patching import set_format, set_optional_property

set_optional_property(
    cf.ConditionalBranchOp, "branch_weights", DenseArrayBase.constr(i32)
)
set_format(
    cf.ConditionalBranchOp,
    "$cond (`weights` `(` $branch_weights^ `)`)? `,` "
    "$then_block (`(` $then_arguments^ `:` type($then_arguments) `)`)? `,` "
    "$else_block (`(` $else_arguments^ `:` type($else_arguments) `)`)? attr-dict",
    needed=lambda op: "branch_weights" in op.properties,
)
