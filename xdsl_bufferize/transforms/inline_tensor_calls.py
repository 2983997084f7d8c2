from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.inlining import (
    InlineTensorCalls,
)


@dataclass(frozen=True, kw_only=True)
class InlineTensorCallsPass(CheckedPass):
    """
    Inlines calls that pass or return tensors, so that caller and callee share one
    memory plan. It leaves recursive and `no_inline` functions, those of several blocks
    or over 1,500 ops, and those that use memrefs, and it stops after adding 3,000 ops.

        %r = func.call @set(%t, %x, %i)

    becomes

        %r = tensor.insert %x into %t[%i]
    """

    name = "inline-tensor-calls"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        InlineTensorCalls().apply(module)
