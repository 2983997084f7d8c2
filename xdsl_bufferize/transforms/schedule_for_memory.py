from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.prepare.scheduling import ScheduleForMemory
from xdsl_bufferize.transforms.hoist_conflicting_reads import HoistConflictingReadsPass


@dataclass(frozen=True, kw_only=True)
class ScheduleForMemoryPass(CheckedPass):
    """
    Reorders the ops of each block that have no side effects, where that lowers an
    estimate of the peak: a tensor is made when it is needed, and its readers run early
    if that frees it or lets it be overwritten. Then it runs `hoist-conflicting-reads`.

        %b = linalg.exp ins(%a) outs(%e)
        %top = linalg.reduce { maximumf } ins(%a) outs(%low)

    becomes

        %top = linalg.reduce { maximumf } ins(%a) outs(%low)
        %b = linalg.exp ins(%a) outs(%e)
    """

    name = "schedule-for-memory"

    def run(self, ctx: Context, module: ModuleOp) -> None:
        ScheduleForMemory().apply(module)
        HoistConflictingReadsPass().run(ctx, module)
