"""What the notebooks share: their figures, and the marking of exercises."""

from collections.abc import Callable, Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, TensorType
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize import Plan, apply_passes, new_context, parse_module

BLUE, ORANGE, GREEN, PURPLE = "#8ec1e8", "#f5bf6b", "#93d3b4", "#d5b3dd"
RED, PINK, GREY = "#c0392b", "#ee8f85", "#eeeeee"

plt.rcParams.update(
    {
        "axes.spines.right": False,
        "axes.spines.top": False,
        "figure.constrained_layout.use": True,
        "figure.dpi": 90,
        "legend.frameon": False,
    }
)


def transformed(text: str, pipeline: str, ctx: Context | None = None) -> ModuleOp:
    """The program after a pipeline, which is spelled as for `xdsl-opt -p`."""
    ctx = ctx or new_context()
    module = parse_module(text, ctx=ctx)
    apply_passes(module, pipeline, ctx=ctx)
    return module


def _line(op: Operation) -> int:
    assert isinstance(op.location, FileLineColLoc)
    return op.location.line.data


def draw_plan(text: str, ctx: Context | None = None) -> None:
    """Draw one function, with a bar for each tensor in the colour of its buffer."""
    module = parse_module(text, ctx=ctx)
    plan, lines = Plan(module), text.splitlines()
    born: dict[SSAValue, int] = {}
    for op in module.walk():
        arguments = [a for r in op.regions for block in r.blocks for a in block.args]
        for value in (*arguments, *op.results):
            if isinstance(value.type, TensorType):
                born[value] = _line(op)

    # Across, the unit is a character of the listing; down, it is a line.
    lane, margin = 7, 7 * len(born) + 9
    width = margin + max(map(len, lines)) + 2
    _, ax = plt.subplots(figsize=(width * 0.085, len(lines) * 0.27 + 0.3))
    ax.set(xlim=(-margin, width - margin), ylim=(len(lines) + 0.6, 0.4))
    ax.axis("off")
    for number, line in enumerate(lines, 1):
        ax.text(0, number, line, family="monospace", va="center", size=9.5)

    colours: dict[SSAValue, str] = {}
    unused = [PURPLE, GREEN, ORANGE, BLUE]
    for column, (tensor, first) in enumerate(born.items()):
        shared = (c for t, c in colours.items() if plan.may_share_buffer(t, tensor))
        colours[tensor] = next(shared, None) or unused.pop()
        uses = [_line(use.operation) for use in tensor.uses]
        x, last = (column + 0.5) * lane - margin, max(uses, default=first)
        ax.bar(x, last - first + 0.8, lane - 1, first - 0.4, color=colours[tensor])
        ax.text(x, first, f"%{tensor.name_hint}", ha="center", va="center", size=9)
        ax.plot([x] * len(uses), uses, "k.")

    for _, decision in plan.out_of_place():
        if (cause := decision.cause) and cause.write and cause.read:
            write, read = _line(cause.write.op), _line(cause.read)
            spread = 0.35 if write == read else 0  # An op may conflict with itself.
            start, end = write - spread, read + spread
            curve = f"arc3,rad={0.9 / (end - start)}"
            arrow = {"arrowstyle": "->", "color": RED, "connectionstyle": curve}
            ax.annotate("", (1, end), (1, start), arrowprops=arrow)
            ax.text(-8, (write + read) / 2, "conflict", color=RED, va="center", size=8)
    plt.show()


def draw_cells(ax: Axes, rows: Mapping[str, Sequence[tuple[object, str]]]) -> None:
    """Draw labelled rows of boxes, each given as its text and its colour."""
    for y, cells in enumerate(rows.values()):
        for x, (label, colour) in enumerate(cells):
            ax.bar(x, 0.8, 0.94, y - 0.4, color=colour)
            ax.text(x, y, str(label), ha="center", va="center")
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set(xticks=[], ylim=(len(rows) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def exercise(judge: Callable[[object], None]) -> Callable[[object], bool]:
    """Turn a function that asserts into one that marks an answer, and never raises."""

    def mark(answer: object) -> bool:
        if answer is None:
            print("No answer yet: replace None with yours, and run this cell again.")
            return False
        try:
            judge(answer)
        except AssertionError as hint:
            print(f"Not yet: {hint}")
        except Exception as error:
            print(f"Your answer does not run. {type(error).__name__}: {error}")
        else:
            print("Correct.")
            return True
        return False

    return mark
