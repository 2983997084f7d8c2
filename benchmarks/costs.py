"""What programs cost after `bufferize`, and after the best of three MLIR 22 pipelines.

The reference interpreter runs each output, checks its numbers, and counts.
"""

import argparse
import math
import re
import subprocess
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize import new_context, parse_module
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.manage.planning.report import describe_memory
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.transforms.plan_memory import PlanMemoryPass
from xdsl_bufferize.value_types.element_sizes import static_bytes

PROGRAMS = Path(__file__).parents[1] / "examples" / "programs"

ONE_SHOT = (
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
)
IDENTITY = f"{ONE_SHOT} function-boundary-type-conversion=identity-layout-map"
BEFORE = ["--canonicalize", "--eliminate-empty-tensors"]
AFTER = [
    "--canonicalize",
    "--cse",
    "--canonicalize",
    "--drop-equivalent-buffer-results",
]
HOIST = ["--buffer-hoisting", "--buffer-loop-hoisting"]
FREE = ["--buffer-deallocation-pipeline", "--optimize-allocation-liveness"]
MLIR_PIPELINES = [
    [ONE_SHOT, FREE[0]],
    [*BEFORE, ONE_SHOT, *AFTER, *FREE],
    [*BEFORE, IDENTITY, *AFTER, *HOIST, *FREE],
]


class Cost(NamedTuple):
    allocations: int
    peak: int
    copied: int
    written: int


class Row(NamedTuple):
    name: str
    ours: Cost
    theirs: Cost
    live_bytes: int


def run(module: ModuleOp, path: Path, uncounted: int = 0) -> Cost:
    result = interpret(module, "main")
    expected = " ".join(re.findall("// EXPECT:(.*)", path.read_text())).split()
    for got, want in zip(result.output.split(), expected, strict=True):
        if not math.isclose(float(got), float(want), rel_tol=1e-3, abs_tol=1e-6):
            raise SystemExit(f"{path}: printed {got}, not {want}")
    counts = result.counts
    peak = counts.peak_bytes - uncounted
    return Cost(counts.allocations, peak, counts.bytes_copied, counts.bytes_written)


def spare_bookkeeping(module: ModuleOp) -> int:
    """Move the scratch arrays of MLIR's alias checks off the heap; gives their size."""
    size = 0
    for call in list(module.walk()):
        if (
            isinstance(call, func.CallOp)
            and "dealloc_helper" in call.callee.string_value()
        ):
            for array in call.operands:
                is_cast = isinstance(array.owner, memref.CastOp)
                alloc = array.owner.source.owner if is_cast else array.owner
                stack = memref.AllocaOp.create(
                    result_types=alloc.result_types, properties=alloc.properties
                )
                alloc.parent.insert_op_before(stack, alloc)
                alloc.memref.replace_all_uses_with(stack.memref)
                alloc.parent.erase_op(alloc)
                for use in [*stack.memref.uses, *(array.uses if is_cast else ())]:
                    if isinstance(use.operation, memref.DeallocOp):
                        use.operation.parent.erase_op(use.operation)
                size += static_bytes(stack.memref.type)
    return size


def by_mlir(path: Path) -> Cost:
    costs = []
    for passes in MLIR_PIPELINES:
        command = ["mlir-opt-22", *passes, "--convert-bufferization-to-memref", path]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            module = parse_module(done.stdout)
            costs.append(run(module, path, spare_bookkeeping(module)))
    return Cost(*map(min, zip(*costs, strict=True)))


def measure(path: Path, inline: bool) -> Row:
    module, live_bytes = parse_module(path.read_text(), name=str(path)), 0
    for step in BufferizePass(inline=inline).steps():
        if isinstance(step, PlanMemoryPass):
            live_bytes = next(
                f.live_bytes for f in describe_memory(module) if f.name == "main"
            )
        step.apply(new_context(), module)
    return Row(path.stem, run(module, path), by_mlir(path), live_bytes)


def ratio(ours: int, theirs: int) -> float:
    """With 1 added to both, so that 0 counts."""
    return (ours + 1) / (theirs + 1)


def print_table(rows: list[Row]) -> None:
    print(
        "| ours / MLIR's best | allocations | peak bytes | live bytes | bytes copied | bytes written |"
    )
    print("|---|--:|--:|--:|--:|--:|")

    def line(name: str, cells: list[str], live: str = "") -> None:
        print("|", " | ".join([name, *cells[:2], live, *cells[2:]]), "|")

    for row in rows:
        pairs = zip(row.ours, row.theirs, strict=True)
        line(row.name, [f"{a:,} / {b:,}" for a, b in pairs], f"{row.live_bytes:,}")
    columns = [[(row.ours[i], row.theirs[i]) for row in rows] for i in range(4)]
    bound = geometric_mean(ratio(row.live_bytes, row.theirs.peak) for row in rows)
    means = [geometric_mean(ratio(*pair) for pair in column) for column in columns]
    line("**geometric mean**", [f"{mean:.2f}" for mean in means], f"{bound:.2f}")
    line(
        "**total**", [f"{ratio(*map(sum, zip(*c, strict=True))):.2f}" for c in columns]
    )
    line("**worst**", [f"{max(ratio(*pair) for pair in c):.2f}" for c in columns])


def draw(rows: list[Row], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "costs", "font.size": 9}
    )
    figure, axes = plt.subplots(
        1, 3, figsize=(10, 4.6), sharey=True, layout="constrained"
    )
    for i, (axis, title) in enumerate(
        zip(axes, ("Allocations", "Peak KB", "KB copied"), strict=True)
    ):
        unit = 1024 if i else 1
        for shift, side, label, colour in (
            (-0.2, "theirs", "MLIR 22, best of three pipelines", "#b0b0b0"),
            (0.2, "ours", "bufferize", "#1f6feb"),
        ):
            values = [getattr(row, side)[i] / unit for row in rows]
            places = [n + shift for n in range(len(rows))]
            bars = axis.barh(places, values, 0.4, color=colour, label=label)
            labels = [f"{v:.1f}" if 0 < v < 10 and i else f"{v:.0f}" for v in values]
            axis.bar_label(bars, labels, padding=2, fontsize=7)
        axis.set(title=title, xticks=[], xmargin=0.12)
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].set_yticks(range(len(rows)), [row.name for row in rows])
    axes[0].invert_yaxis()
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="real", choices=["real", "more"])
    parser.add_argument(
        "--no-inline", action="store_true", help="bufferize{inline=false}"
    )
    parser.add_argument("--chart", type=Path, help="also draw it; needs matplotlib")
    args = parser.parse_args()
    paths = sorted((PROGRAMS / args.set).glob("*.mlir"))
    rows = [measure(path, not args.no_inline) for path in paths]
    print_table(rows)
    if args.chart:
        draw(rows, args.chart)


if __name__ == "__main__":
    main()
