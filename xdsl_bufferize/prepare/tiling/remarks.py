"""
Words what `explain` says about tiling and recomputation. Each remark is a `Reason`,
which is stored in an op's location so that it survives the later passes.
"""

from collections.abc import Sequence

from xdsl.ir import Operation

from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.ir.reasons import Reason, plain_location
from xdsl_bufferize.prepare.tiling.planning import BlockPlanner, PlannedLoop

_MOST_NAMED = 3


def _cost(overhead: float, cycles: float) -> str:
    percent = round(100 * overhead / max(cycles, 1))
    if percent > 0:
        return f"adds about {percent}% to the time"
    return "adds no time"


def loop_remark(plan: PlannedLoop) -> Reason:
    loop = plan.loop
    tiles = plan.room if plan.is_nested else loop.tile_bytes(plan.beats)
    peak = max(loop.held + loop.carried + tiles, loop.outside_peak)
    rows = loop.group.rows_of(loop.seed)
    assert rows is not None
    count = sum(1 for task in loop.tasks if task.makes)
    carried = f", and carry {loop.carried:,} bytes of rows" if loop.carried else ""
    cause = (
        f"{count} ops run in {loop.trips(plan.beats)} tiles along dimension "
        f"{rows.dimension} of the result of {op_name(loop.seed.op)}{carried}. That "
        f"lowers their peak from about {loop.around.untiled_peak:,} bytes to {peak:,}, "
        f"and {_cost(plan.overhead, loop.overheads.cycles)}"
    )
    return Reason(cause, key="tiled")


def recomputation_remark(
    ops: Sequence[Operation], peaks: tuple[int, int], added: float, cycles: float
) -> Reason:
    cause = (
        f"{len(ops)} ops run a second time, so that their results need not be held "
        f"until then. That lowers the peak from about {peaks[0]:,} bytes to "
        f"{peaks[1]:,}, and {_cost(added, cycles)}"
    )
    return Reason(cause, key="recomputed")


def peak_remark(planner: BlockPlanner, obstacle: str, remedy: str) -> Reason:
    """Names the op at the peak, and the largest tensors that are live there."""
    at = planner.heights.index(planner.peak)
    op = planner.tasks[at].op
    live = [each for each in planner.buffers if each.first <= at <= each.last]
    live.sort(key=lambda each: -each.bytes(planner.bytes_of))
    parts = [
        f"{each.bytes(planner.bytes_of):,} for {each.tensors[-1].type}"
        for each in live[:_MOST_NAMED]
    ]
    if rest := sum(each.bytes(planner.bytes_of) for each in live[_MOST_NAMED:]):
        parts.append(f"{rest:,} for smaller tensors")
    if inside := planner.peak - planner.held[at]:
        parts.append(f"{inside:,} inside the op")
    cause = (
        f"about {planner.peak:,} bytes are live at {op_name(op)}: "
        f"{', '.join(parts)}. {obstacle}"
    )
    return Reason(cause, remedy, write=plain_location(op), key="peak")
