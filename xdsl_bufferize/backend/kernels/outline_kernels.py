"""The pass that replaces linalg ops and copies by calls of kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_bufferize.analysis.contractions import contraction_of
from xdsl_bufferize.backend.core.loop_bodies import Reach
from xdsl_bufferize.backend.kernels.contraction import Route, product_routes
from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder, Kernels
from xdsl_bufferize.backend.kernels.loop_kernel import call_loop_kernel
from xdsl_bufferize.backend.kernels.loop_nest import LoopNest, is_regular, loop_nest
from xdsl_bufferize.backend.kernels.size_bounds import loop_bounds
from xdsl_bufferize.dialects.linalg import Structured, structured
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.calls import callee_of
from xdsl_bufferize.utils.options import OptionError
from xdsl_bufferize.value_types.shaped import element_of, is_buffer, shape_of

_SMALL, _SMALL_IN_LOOP = 16, 256
"""
An op stays inline if no operand has more elements than this. The second limit holds
inside loops and branches.
"""


def copy_as_structured(op: memref.CopyOp) -> Structured:
    """Describes a copy as a linalg op whose body yields its input."""
    rank, element = len(shape_of(op.source.type)), element_of(op.source.type)
    body = Block(arg_types=[element, element])
    body.add_op(YieldOp(body.args[0]))
    maps, loops = (AffineMap.identity(rank),) * 2, (IteratorType.PARALLEL,) * rank
    return Structured((op.source,), (op.destination,), maps, loops, body)


def _is_small(op: Operation) -> bool:
    """Whether the op does too little work to be worth a call."""
    limit = _SMALL if isinstance(op.parent_op(), func.FuncOp) else _SMALL_IN_LOOP
    shapes = [shape_of(type_) for type_ in op.operand_types if is_buffer(type_)]
    return all(None not in s and prod(n or 0 for n in s) <= limit for s in shapes)


def _is_in_loop(op: Operation, repeated_functions: set[Operation]) -> bool:
    """Whether the op may run more than once in one call of the program."""
    while (parent := op.parent_op()) is not None:
        if parent.name.endswith((".for", ".while", ".forall", ".parallel")):
            return True
        # Blocks may branch in a circle.
        if parent in repeated_functions or any(
            len(r.blocks) > 1 for r in parent.regions
        ):
            return True
        op = parent
    return False


def _repeated_functions(module: ModuleOp) -> set[Operation]:
    """The functions that a loop calls, itself or through other functions."""
    found: set[Operation] = set()
    calls = [op for op in module.walk() if isinstance(op, func.CallOp)]
    waiting = [call for call in calls if _is_in_loop(call, found)]
    while waiting:
        callee = callee_of(waiting.pop())
        if callee is not None and callee not in found:
            found.add(callee)
            waiting += (op for op in callee.walk() if isinstance(op, func.CallOp))
    return found


def _take_first(builder: KernelBuilder, routes: Sequence[Route]) -> Sequence[SSAValue]:
    """
    Emits an if-else chain that takes the first route whose condition holds.

    A route that static sizes rule out emits nothing.
    """
    first, *others = routes

    def take() -> Sequence[SSAValue]:
        first.emit()
        return ()

    return builder.if_else(first.condition, take, lambda: _take_first(builder, others))


@dataclass
class OutlineKernel(RewritePattern):
    """Replaces one linalg op or copy by a call of the kernel that suits it best."""

    kernels: Kernels
    reach: Reach
    vector_bits: int
    vnni: bool
    repeated_functions: set[Operation]
    bounds: dict[Operation, list[int | None]]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        view = (
            copy_as_structured(op) if isinstance(op, memref.CopyOp) else structured(op)
        )
        if view is None or _is_small(op) or not is_regular(view):
            return
        # A `linalg.index` in an inner op would be taken for one of this op.
        inner = (structured(each) for each in view.body.walk() if each.regions)
        if any(inner) or not self.reach.may_share(view.body, writes=False):
            return
        builder = KernelBuilder.before(op, rewriter)
        builder.constants = self.kernels.constants
        nest = loop_nest(builder, op, view, self.bounds.get(op, ()))
        if nest is None or not nest.loops:
            return
        if 0 not in nest.sizes:
            has_work = builder.all(
                builder.compare("sgt", size, 0) for size in nest.sizes
            )
            with builder.when(has_work):
                _take_first(builder, self._routes(builder, op, view, nest))
        rewriter.erase(op)

    def _routes(
        self, builder: KernelBuilder, op: Operation, view: Structured, nest: LoopNest
    ) -> list[Route]:
        """Lists the ways to run the op, the best first. Plain loops always apply."""
        loops = Route(True, lambda: call_loop_kernel(builder, self.kernels, op, nest))
        contraction = contraction_of(view)
        if contraction is None:
            return [loops]
        if not contraction.has_tiled_kernel and not contraction.multiplies_bytes:
            return [loops]
        target = self.vector_bits, self.vnni
        is_repeated = _is_in_loop(op, self.repeated_functions)
        products = product_routes(
            builder, self.kernels, op, nest, contraction, *target, is_repeated
        )
        return [*products, loops]


@dataclass(frozen=True, kw_only=True)
class VectorPass(CheckedPass):
    """A pass whose output depends on the width of the target's vectors."""

    vector_bits: int = 256
    vnni: bool = False
    """Whether the target has x86's instructions for dot products of bytes."""

    def __post_init__(self) -> None:
        if self.vector_bits not in (128, 256, 512):
            raise OptionError(f"{self.name}: vector-bits must be 128, 256 or 512")


@dataclass(frozen=True, kw_only=True)
class OutlineKernelsPass(VectorPass):
    """
    Turns linalg ops and copies into calls of kernels, which threads can share. Ops that
    differ only in their buffers and outer sizes call the same kernel. Contractions and
    convolutions keep a tile of sums in vectors of `vector-bits`, and allocate nothing
    in a module marked `bufferize.no_workspace`. Small ops stay, as do those whose maps
    are not linear or whose bodies write memory. With `vnni`, products of bytes use
    x86's instructions of that name.

        linalg.add ins(%a, %b : ...) outs(%c : memref<8x512xf32>)
        linalg.add ins(%d, %e : ...) outs(%f : memref<9000xf32>)

    becomes

        func.call @__kernel(%c0, %c2, ..., %c4096, %to_c, %to_a, %to_b)
        func.call @__kernel(%c0, %c5, ..., %c9000, %to_f, %to_d, %to_e)
    """

    name = "outline-kernels"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        with Kernels(module).added() as kernels:
            repeated = _repeated_functions(module)
            pattern = OutlineKernel(
                kernels,
                Reach(),
                self.vector_bits,
                self.vnni,
                repeated,
                loop_bounds(module),
            )
            rewrite_once(module, pattern)
