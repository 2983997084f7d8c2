"""The pass that gives linalg ops and copies tight loops, for cores without vectors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.context import Context
from xdsl.dialects import arith, cf, memref, ptr
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from xdsl_bufferize.backend.core.loop_bodies import Reach, captured_by, fingerprint
from xdsl_bufferize.backend.core.lowering_passes import SizedPass
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_nest import LoopNest, is_regular, loop_nest
from xdsl_bufferize.backend.kernels.outline_kernels import copy_as_structured
from xdsl_bufferize.backend.kernels.scalar_kernel import (
    Part,
    ScalarKernel,
    advanced,
    plan,
)
from xdsl_bufferize.backend.lowering.memrefs.descriptors import item_bytes
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

_FEW_ITERATIONS = 16
"""An op with no more iterations than this is not worth a call."""


def _integer_literal(value: SSAValue) -> IntegerAttr | None:
    """Returns the number of an integer constant, such as a zero point."""
    if isinstance(op := value.owner, arith.ConstantOp) and isa(op.value, IntegerAttr):
        return op.value
    return None


def _may_fail(op: Operation) -> bool:
    """Whether the op may stop the program, with a message that gives its place."""
    name = op.name
    return isinstance(op, cf.AssertOp) or name.startswith(("arith.div", "arith.rem"))


@dataclass
class OutlineScalarKernel(RewritePattern):
    """Replaces one linalg op or copy by calls of kernels."""

    kernels: Kernels
    reach: Reach
    index_bits: int

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        is_copy = isinstance(op, memref.CopyOp)
        view = copy_as_structured(op) if is_copy else structured(op)
        if view is None or not is_regular(view) or not (sizes := view.loop_sizes()):
            return
        if None not in sizes and prod(size or 0 for size in sizes) <= _FEW_ITERATIONS:
            return
        # A `linalg.index` in an inner op would be taken for one of this op.
        inner = (structured(each) for each in view.body.walk() if each.regions)
        if (
            0 in sizes
            or any(inner)
            or not self.reach.may_share(view.body, writes=False)
        ):
            return
        builder = KernelBuilder.before(op, rewriter)
        if (nest := loop_nest(builder, op, view)) is None:
            return
        items, starts = list[int](), list[SSAValue]()
        for operand in nest.operands:
            if operand.buffer is None:
                items.append(1)
                starts.append(builder.index(0))
            else:
                items.append(item_bytes(op, operand.buffer.type, self.index_bits))
                first = builder.value(ptr.ToPtrOp(operand.buffer))
                distance = builder.multiply(operand.start, items[-1])
                starts.append(builder.pointer_add(first, distance))
        for part in plan(builder, nest, items):
            pairs = zip(starts, part.start, strict=True)
            self._call(builder, op, nest, part, [advanced(builder, *p) for p in pairs])
        rewriter.erase(op)

    def _call(
        self,
        builder: KernelBuilder,
        op: Operation,
        nest: LoopNest,
        part: Part,
        starts: Sequence[SSAValue],
    ) -> None:
        """
        Calls the kernel for one part of an op. It takes the starts, the sizes and
        strides that are not static, and the values that the body uses from outside.
        """
        outside = {value: value for value in captured_by(nest.body)}
        outside |= {nest.body.args[n]: value for n, value in nest.scalars.items()}
        numbers = [
            n for each in part.loops for n in (each.loop.size, *each.loop.strides)
        ]
        operands = [
            *starts,
            *(number for number in numbers if not isinstance(number, int)),
            *(value for value in outside.values() if _integer_literal(value) is None),
        ]

        def fill(inner: KernelBuilder, arguments: Sequence[SSAValue]) -> None:
            rest = iter(arguments[len(starts) :])

            def own(number: Index) -> Index:
                return number if isinstance(number, int) else next(rest)

            loops = [
                replace(
                    each,
                    loop=replace(
                        each.loop,
                        size=own(each.loop.size),
                        strides=tuple(map(own, each.loop.strides)),
                    ),
                )
                for each in part.loops
            ]
            values: dict[SSAValue, SSAValue] = {}
            for name, value in outside.items():
                if (literal := _integer_literal(value)) is None:
                    values[name] = next(rest)
                else:
                    values[name] = inner.value(arith.ConstantOp(literal))
            kernel = ScalarKernel(inner, op, nest, values, self.index_bits)
            kernel.emit(loops, arguments[: len(starts)])

        types = tuple(operand.type for operand in operands)
        key: Hashable = (
            op if any(map(_may_fail, nest.body.walk())) else fingerprint(nest.body),
            types,
            tuple(map(_integer_literal, outside.values())),
            tuple(nest.scalars),
            tuple((each.copies, each.loop.reduces) for each in part.loops),
            tuple(number if isinstance(number, int) else None for number in numbers),
            tuple(
                (each.number, each.buffer and element_of(each.buffer.type))
                for each in nest.operands
            ),
        )
        builder.invoke(self.kernels.get(key, op, types, fill), *operands)


@dataclass(frozen=True, kw_only=True)
class OutlineScalarKernelsPass(SizedPass):
    """
    Turns linalg ops and copies into calls of kernels for a core without vectors. Their
    loops step addresses by their strides, and keep a few sums in registers. They use no
    buffers of their own. Ops with the same body, sizes and strides call one kernel.
    Small ops stay, as do those whose maps are not linear or whose bodies write memory.
    Like `outline-kernels`, this must follow `guard-overlapping-ops`.

        linalg.matmul ins(%a, %b : ...) outs(%c : memref<?x64xi32>)

    becomes

        func.call @__kernel(%to_c, %to_a, %to_b, %rows)
    """

    name = "outline-scalar-kernels"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        with Kernels(module).added() as kernels:
            rewrite_once(module, OutlineScalarKernel(kernels, Reach(), self.index_bits))
