from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.prepare.read_hoisting import HoistConflictingReads


@dataclass(frozen=True, kw_only=True)
class HoistConflictingReadsPass(CheckedPass):
    """
    Where a write has to copy its destination because the old contents are read later
    in the same block, moves those reads above the write, with what they depend on. It
    moves only ops without side effects, none that depends on the write, and none
    above an assertion or a call, which may guard it.

        %new = tensor.insert %x into %t[%i]
        %old = tensor.extract %t[%i]

    becomes

        %old = tensor.extract %t[%i]
        %new = tensor.insert %x into %t[%i]
    """

    name = "hoist-conflicting-reads"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, HoistConflictingReads())
