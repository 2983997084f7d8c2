from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.transforms.canonicalization_patterns.carried import (
    ForwardUnchangedValues,
)


@dataclass(frozen=True, kw_only=True)
class ForwardUnchangedBuffersPass(CheckedPass):
    """
    Drops the memref and tensor iter_args that a loop passes on unchanged, and the
    results of `scf.if` that are the same on both paths. Their users take the value
    from above. `canonicalize` does this too, among much else.

        scf.for ... iter_args(%a = %m) {
          memref.store %x, %a[%i]
          scf.yield %a
        }

    becomes

        scf.for ... {
          memref.store %x, %m[%i]
        }
    """

    name = "forward-unchanged-buffers"
    REFUSES_AFTER_CHANGES = False

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, ForwardUnchangedValues(), inner_first=True)
