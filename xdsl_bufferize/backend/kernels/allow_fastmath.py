"""The pass that sets the fast-math flags which vectorizing needs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.costs import accumulators
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once

FUSIBLE = (arith.AddfOp, arith.SubfOp, arith.MulfOp)


def allow(op: Operation, flag: FastMathFlag) -> None:
    """Adds one fast-math flag to those that the op has."""
    old = op.properties.get("fastmath")
    flags = old.data if isinstance(old, arith.FastMathFlagsAttr) else ()
    op.properties["fastmath"] = arith.FastMathFlagsAttr([*flags, flag])


def _summing_body(op: Operation) -> Block | None:
    """Returns the body of a loop or a reduction, and None for any other op."""
    if isinstance(op, scf.ForOp):
        return op.body.block
    view = structured(op) if op.regions else None
    if view and IteratorType.REDUCTION in view.iterator_types:
        return view.body
    return None


class AllowFastmath(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, FUSIBLE):
            allow(op, FastMathFlag.ALLOW_CONTRACT)
            rewriter.notify_op_modified(op)
        elif body := _summing_body(op):
            for each in accumulators(body):
                if isinstance(each, arith.AddfOp):
                    allow(each, FastMathFlag.REASSOC)
                    rewriter.notify_op_modified(each)


@dataclass(frozen=True, kw_only=True)
class AllowFastmathPass(CheckedPass):
    """
    Lets multiplies fuse with adds, and lets the terms of a sum be added in any order.
    A sum is an `arith.addf` through which alone a loop or a reduction carries a value,
    so compensated summation stays as it is.

        scf.for ... iter_args(%sum = %zero) {
          %more = arith.addf %sum, %x : f32
          scf.yield %more : f32
        }

    gets

          %more = arith.addf %sum, %x fastmath<reassoc,contract> : f32
    """

    name = "allow-fastmath"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, AllowFastmath())
