from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.manage.planning.fitting import Fitting
from xdsl_bufferize.manage.planning.limits import (
    MemoryLimit,
    read_limits,
)
from xdsl_bufferize.prepare.sizes.bounds import BoundArguments
from xdsl_bufferize.prepare.tiling.lowering_peaks import LowerPeaks
from xdsl_bufferize.transforms.convert_elementwise_to_linalg import (
    ConvertElementwiseToLinalgPass,
)


@dataclass(frozen=True, kw_only=True)
class TileForMemoryPass(CheckedPass):
    """
    Turns groups of producers and consumers into loops over tiles, so that the tensors
    between them never exist whole. It does so wherever that lowers the peak and costs
    no time. To meet a `memory-limit` it may cost time, and compute tensors twice.

        %a = linalg.matmul ins(%x, %w) outs(%zeros : tensor<4096x2048xf32>)
        %y = linalg.matmul ins(%a, %v) outs(%zeros : tensor<4096x64xf32>)

    becomes

        %y = scf.for %i = 0 to 4096 step 256 iter_args(%so_far = %empty) {
          %a = linalg.matmul ins(%x[%i], %w) outs(%zeros : tensor<256x2048xf32>)
          %b = linalg.matmul ins(%a, %v) outs(%zeros : tensor<256x64xf32>)
          scf.yield tensor.insert_slice %b into %so_far[%i]
        }

    Its options are those of the `bufferize` that follows. It tries that on a copy of
    the module, and tiles more if the limit is not met.
    """

    name = "tile-for-memory"

    arena: bool = True
    static_memory: bool = False
    memory_limit: MemoryLimit = None

    def __post_init__(self) -> None:
        super().__post_init__()
        read_limits(self.memory_limit)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        # `bufferize` has this pass as a step, so it cannot be imported any earlier.
        from xdsl_bufferize.transforms.bufferize import BufferizePass

        BoundArguments().apply(module)
        steps = BufferizePass(
            fuse=True,
            arena=self.arena,
            static_memory=self.static_memory,
            memory_limit=self.memory_limit,
        ).steps()

        def try_on_a_copy() -> ModuleOp:
            trial = module.clone()
            for step in steps[steps.index(self) + 1 :]:
                step.run(ctx, trial)
            return trial

        # An `arith` or `math` op on tensors can be tiled only as a linalg op.
        ConvertElementwiseToLinalgPass(into_operands=False).run(ctx, module)
        has_limit = "" in read_limits(self.memory_limit)
        self.run_until_it_fits(module, try_on_a_copy if has_limit else lambda: module)

    def run_until_it_fits(
        self, module: ModuleOp, finish: Callable[[], ModuleOp]
    ) -> None:
        """
        Tiles the module and calls `finish`, which returns it with its memory planned.
        If that exceeds the limit, it starts again with a lower target.
        """
        limit = read_limits(self.memory_limit).get("")
        if limit is None:
            LowerPeaks(None, self.static_memory).apply(module)
            finish()
        else:
            Fitting(module, finish, limit, self.static_memory, self.arena).run()
