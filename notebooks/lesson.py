"""What the notebooks share: their figures, and the marking of exercises."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from html import escape
from io import StringIO
from itertools import chain, cycle, zip_longest
from pathlib import Path
from runpy import run_path

import matplotlib.pyplot as plt
from IPython.display import HTML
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
        "figure.facecolor": "white",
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
    unused = chain([BLUE, ORANGE, GREEN, PURPLE], cycle(plt.get_cmap("Set3").colors))
    for column, (tensor, first) in enumerate(born.items()):
        shared = (c for t, c in colours.items() if plan.may_share_buffer(t, tensor))
        colours[tensor] = next(shared, None) or next(unused)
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


def solution(name: str, mark: Callable[[object], bool]) -> HTML:
    """
    An exercise's solution, folded away. The file's `answer` must pass, and each of its
    `wrong` answers must fail, with its entry of `hints` if the file has those.
    """
    path = Path(__file__).parent / "solutions" / f"{name}.py"
    found = run_path(str(path))
    with redirect_stdout(StringIO()):
        assert mark(found["answer"])
    for wrong, hint in zip_longest(
        found["wrong"], found.get("hints", ()), fillvalue=""
    ):
        with redirect_stdout(StringIO()) as said:
            assert not mark(wrong)
        assert hint in said.getvalue(), said.getvalue()
    code = path.read_text().split('"""', 2)[2].partition("\nwrong = ")[0].strip()
    return HTML(
        "<details><summary>Show the solution</summary>"
        f"<p>{escape(found['__doc__'])}</p><pre>{escape(code)}</pre></details>"
    )


# Each button shows the next or the previous page of its own stepper. It needs no
# kernel, so it also works in a saved notebook, once that is trusted.
_TURN = """
const pages = [...this.parentElement.querySelectorAll('pre')];
const now = pages.findIndex(page => page.style.display != 'none');
if (pages[now + {by}]) {{
  pages[now].style.display = 'none';
  pages[now + {by}].style.display = 'block';
}}"""


def stepper(text: str, notes: Mapping[int, str]) -> HTML:
    """A listing with two buttons. Each step adds the next note beside its line."""
    lines, steps = text.splitlines(), list(notes)
    width, pages = max(map(len, lines)), []
    for count, current in enumerate(steps, 1):
        rows = [f"Step {count} of {len(steps)}", ""]
        for number, code in enumerate(lines):
            note = notes[number] if number in steps[:count] else ""
            row = f"{escape(code.ljust(width))}  <b>{escape(note)}</b>"
            if number == current:
                row = f'<span style="background:{ORANGE};color:black">{row}</span>'
            rows.append(row)
        display, listing = "block" if count == 1 else "none", "\n".join(rows)
        style = f"display:{display};white-space:pre;overflow-x:auto;margin:1em 0"
        pages.append(f'<pre style="{style}">{listing}</pre>')
    buttons = " ".join(
        f'<button onclick="{escape(_TURN.format(by=by))}">{label}</button>'
        for label, by in [("Back", -1), ("Next", 1)]
    )
    return HTML(f'<div class="stepper">{buttons}{"".join(pages)}</div>')


def draw_arena(module: ModuleOp) -> None:
    """The views of one function's arena: time goes across, and addresses up."""
    steps = [
        op
        for op in module.walk()
        if op.parent_op() and op.name.startswith("linalg.") and op.regions
    ]
    _, ax = plt.subplots(figsize=(6.5, 2.8))
    views = (op for op in module.walk() if op.name == "memref.view")
    for view, colour in zip(views, cycle([BLUE, ORANGE, GREEN, PURPLE, PINK])):
        type_, offset = view.results[0].type, view.operands[1].owner.value.value.data
        size = type_.element_count() * type_.element_type.size
        used = [steps.index(use.operation) for use in view.results[0].uses]
        first, length = min(used) - 0.45, max(used) - min(used) + 0.9
        ax.barh(offset, length, size, first, align="edge", color=colour, ec="white")
        label = f"%{view.results[0].name_hint}: {size} bytes"
        ax.text(first + length / 2, offset + size / 2, label, ha="center", va="center")
    ax.set_xticks(range(len(steps)), [op.name.partition(".")[2] for op in steps])
    ax.set(xlabel="ops, in order", ylabel="offset in the arena")
    plt.show()


def draw_tiles(module: ModuleOp, widths: Mapping[str, int]) -> None:
    """
    The matrices of a chain that is tiled by rows, as one iteration sees them. `widths`
    gives the name and the number of columns of each, from the input to the result.
    """
    loop = next(op for op in module.walk() if op.name == "scf.for")
    rows, tile = loop.results[0].type.get_shape()[0], loop.step.owner.value.value.data
    _, axes = plt.subplots(
        1, len(widths), figsize=(6.5, 2.8), width_ratios=list(widths.values())
    )
    for ax, (name, columns) in zip(axes, widths.items(), strict=True):
        is_stored = ax in (axes[0], axes[-1])
        for start in range(0, rows, tile):
            colour = ORANGE if start == tile else BLUE if is_stored else GREY
            ax.barh(start, columns, tile, align="edge", color=colour, ec="white")
        ax.set(title=name, xlim=(0, columns), ylim=(rows, 0))
        ax.axis("off")
    label = f"the second iteration's {tile} rows"
    axes[1].text(
        0.5,
        1.5 * tile,
        label,
        ha="center",
        va="center",
        transform=axes[1].get_yaxis_transform(),
    )
    plt.suptitle("Grey rows are not in memory", size=10)
    plt.show()
