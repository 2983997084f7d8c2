from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.transforms import canonicalize

from xdsl_bufferize.driver.passes import CheckedPass


@dataclass(frozen=True, kw_only=True)
class CanonicalizePass(CheckedPass):
    """
    Runs xDSL's `canonicalize`, and accepts MLIR's options. Those steer MLIR's own
    driver and name its own patterns, so none has an effect.
    """

    name = "canonicalize"

    disable_patterns: tuple[str, ...] = ()
    enable_patterns: tuple[str, ...] = ()
    max_iterations: int = 10
    max_num_rewrites: int = -1
    region_simplify: Literal["disabled", "normal", "aggressive", "true", "false"] = (
        "normal"
    )
    test_convergence: bool = False
    top_down: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Unlike our other passes, this one does not refuse a late snapshot that has no
        # single first use.
        self.run(ctx, op)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        canonicalize.CanonicalizePass().apply(ctx, module)
