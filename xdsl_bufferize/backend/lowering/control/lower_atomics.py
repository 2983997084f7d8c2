"""Turns atomic updates into loops around a compare-and-exchange."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref, ptr, scf
from xdsl.dialects.builtin import AnyFloat, IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder, width_of
from xdsl_bufferize.backend.core.translation import unsupported
from xdsl_bufferize.backend.lowering.control.expand_composite_ops import updated
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.dialects.memref import GenericAtomicRMWOp
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.value_types.shaped import is_complex


def _to_bits(builder: ScalarBuilder, number: SSAValue, stored: IntegerType) -> SSAValue:
    """Return the integer that a store of this number would write to memory."""
    width = width_of(number.type)
    if isinstance(number.type, AnyFloat):
        bits = builder.convert(arith.BitcastOp, number, IntegerType(width))
        return builder.resize(bits, stored, signed=False)
    return builder.resize(number, stored, signed=width > 1)


def _from_bits(builder: ScalarBuilder, bits: SSAValue, type_: Attribute) -> SSAValue:
    """Return the number of this type that a load of these bits would give."""
    if isinstance(type_, AnyFloat):
        bits = builder.resize(bits, IntegerType(type_.bitwidth), signed=False)
        return builder.convert(arith.BitcastOp, bits, type_)
    return builder.resize(bits, type_, signed=True)


@dataclass
class LowerAtomics(RewritePattern):
    index_bits: int

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AtomicRMWOp | GenericAtomicRMWOp, rewriter: PatternRewriter, /
    ) -> None:
        builder, (type_,) = ScalarBuilder.before(op, rewriter), op.result_types
        size = item_bytes(op, op.memref.type, self.index_bits)
        if size not in runtime.COMPARE_EXCHANGE or is_complex(type_):
            raise unsupported(op, f"on {type_}, which cannot be updated atomically")
        stored = IntegerType(8 * size)
        guess = _to_bits(builder, builder.load(op.memref, op.indices), stored)
        element = unit_slice(op.indices, [1] * len(op.indices))
        view = (
            builder.subview(op.memref, element, op.memref.type)
            if op.indices
            else op.memref
        )
        address = builder.value(ptr.ToPtrOp(view))
        attempt, again = Block(arg_types=[stored]), Block(arg_types=[stored])
        with builder.at(InsertPoint.at_end(attempt)):
            (expected,) = attempt.args
            new = updated(builder, op, _from_bits(builder, expected, type_))
            operands = address, expected, _to_bits(builder, new, stored)
            (found,) = builder.call(runtime.COMPARE_EXCHANGE[size], *operands).results
            has_changed = builder.flag(builder.compare("ne", found, expected))
            builder.insert(scf.ConditionOp(has_changed, found))
        again.add_op(scf.YieldOp(*again.args))
        old = builder.value(
            scf.WhileOp([guess], [stored], Region(attempt), Region(again))
        )
        rewriter.replace(op, (), [_from_bits(builder, old, type_)])


@dataclass(frozen=True, kw_only=True)
class LowerAtomicsPass(SizedPass):
    """
    Turns each atomic update into a loop that stores the new value only if the old one
    is still there, and otherwise tries again with what it found.

        %old = memref.atomic_rmw addi %x, %m[] : (i32, memref<i32>) -> i32

    becomes

        %old = scf.while (%expected = %loaded) {
          %new = arith.addi %expected, %x
          %found = func.call @__xb_compare_exchange_4(%address, %expected, %new)
          scf.condition(%found != %expected) %found
        }
    """

    name = "lower-atomics"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        rewrite_once(module, LowerAtomics(self.index_bits), inner_first=True)
        runtime.declare_runtime(module)
