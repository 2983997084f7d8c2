from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.public_functions import SplitPublicFunctions


@dataclass(frozen=True, kw_only=True)
class SplitPublicFunctionsPass(CheckedPass):
    """
    Moves the body of each public tensor function that is called inside its module into
    a private function, `@NAME_body`, behind a thin wrapper. Those calls then need not
    copy to satisfy the public calling convention.

        func.func @f(%t) { ... }
        func.call @f(%u)

    becomes

        func.func private @f_body(%t) { ... }
        func.func @f(%t) { func.call @f_body(%t) }
        func.call @f_body(%u)
    """

    name = "split-public-functions"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        SplitPublicFunctions().apply(module)
