"""Why each allocation and copy is there."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import Pipeline, load_pipeline, single_steps
from xdsl_bufferize.explainer.findings import Finding, find_all
from xdsl_bufferize.explainer.listing import list_module
from xdsl_bufferize.explainer.peaks import Peak, peak_of
from xdsl_bufferize.explainer.remarks import Remark, find_remarks
from xdsl_bufferize.explainer.remedies import remedy_tester
from xdsl_bufferize.explainer.sites import Site, Sites
from xdsl_bufferize.explainer.text import as_text, shortened
from xdsl_bufferize.explainer.timeline import make_timelines
from xdsl_bufferize.explainer.writers import Writers
from xdsl_bufferize.ir.read.inputs import Source, text_of
from xdsl_bufferize.ir.read.source import decoded, parse_module
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.utils.progress import doing
from xdsl_bufferize.value_types.shaped import is_tensor

_LONGEST_LINE = 2000


def _lines(text: str) -> Iterator[str]:
    """Yield each line, cut short if it is long, since it may hold a model's weights."""
    start = 0
    while start <= len(text):
        end = found if (found := text.find("\n", start)) >= 0 else len(text)
        line = text[start : min(end, start + _LONGEST_LINE + 1)]
        yield shortened(line, _LONGEST_LINE)
        start = end + 1


def _caveat(passes: Sequence[ModulePass], result: ModuleOp) -> str | None:
    """
    Return a warning if the pipeline stops too early or too late for the findings to
    mean much.
    """
    names = {step.name for step, _ in single_steps(passes)}
    if "lower-memrefs-to-pointers" in names:
        return "lowering to pointers hides allocations and copies; stop before it"
    if "one-shot-bufferize" not in names and any(
        is_tensor(type_) for op in result.walk() for type_ in op.result_types
    ):
        return "the pipeline does not bufferize, and tensors are not counted"
    return None


def _fields(record: object) -> dict[str, object]:
    """Return what JSON shows of a record. Only a `loc(...)` has a layer and a name."""
    if not isinstance(record, Site):
        return vars(record)
    if record.op is None and record.layer is None:
        return {k: v for k, v in vars(record).items() if k not in ("layer", "op")}
    return {**vars(record), "name": str(record)}


class Explanation:
    """
    The result of `explain`. It prints as text, and shows itself as a page in Jupyter.
    """

    def __init__(
        self,
        module: ModuleOp,
        pipeline: Pipeline,
        name: str,
        lines: Sequence[str],
        ctx: Context,
    ) -> None:
        self._input, self._name, self._ctx = module, name, ctx
        self._passes = load_pipeline(pipeline)
        specs = (str(step.spec()) for step in self._passes)
        self._pipeline = pipeline if isinstance(pipeline, str) else ",".join(specs)
        self._site = site = Sites(module, name, lines)
        self.module = module.clone()
        """This is the program after the pipeline."""
        for step in self._passes:
            step.apply(ctx, self.module)
        tried = remedy_tester(find_all(self.module, site), self._passes, self._try)
        listing = list_module(self.module)
        writers = Writers(listing)
        self.findings: tuple[Finding, ...] = find_all(self.module, site, tried, writers)
        """
        These are the allocations and copies that are left, in the order of `module`.
        """
        self.remarks: tuple[Remark, ...] = find_remarks(self.module, site)
        """What was tiled or computed twice, and what holds each function's peak up."""
        self._timelines = make_timelines(self.module, listing, {}, site)
        self.peaks: tuple[Peak, ...] = tuple(map(peak_of, self._timelines))
        """Each function that holds any memory has one, in the order of `module`."""
        self._caveat = _caveat(self._passes, self.module)

    def _try(self, passes: Sequence[ModulePass]) -> Sequence[Finding]:
        module = self._input.clone()
        for step in passes:
            step.apply(self._ctx, module)
        return find_all(module, self._site)

    def text(self) -> str:
        # Elsewhere, the findings say all that the peak's buffers would.
        peaks = [
            peak
            for peak, timeline in zip(self.peaks, self._timelines, strict=True)
            if peak.layers or (timeline.has_scratch and peak.bytes)
        ]
        return as_text(self._name, self.findings, self.remarks, peaks, self._caveat)

    def json(self) -> str:
        report: dict[str, object] = {
            "file": self._name,
            "pipeline": self._pipeline,
            "findings": self.findings,
        }
        if self.remarks:
            report["remarks"] = self.remarks
        return json.dumps({**report, "peaks": self.peaks}, indent=2, default=_fields)

    def html(self) -> str:
        """Return a whole page, which needs no other file."""
        from xdsl_bufferize.explainer.page import render_page

        return render_page(self._name, self._fragment)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self._fragment

    @cached_property
    @in_passing()
    @doing("drawing the page")
    def _fragment(self) -> str:
        from xdsl_bufferize.explainer.history import record_history
        from xdsl_bufferize.explainer.page import render_fragment

        module = self._input.clone()
        history = record_history(module, self._passes, self._ctx, self._site)
        return render_fragment(
            self._name,
            self._pipeline,
            self.findings,
            self.remarks,
            self._caveat,
            history,
            self._site,
        )


@in_passing()
@doing("explain")
def explain(
    source: Source,
    /,
    pipeline: Pipeline = "bufferize",
    *,
    name: str = "<input>",
    ctx: Context | None = None,
) -> Explanation:
    """
    Run a pipeline on MLIR text, a front end's module or a copy of an xDSL module, and
    list the allocations and copies that are left. `name` stands for the file in places.
    """
    ctx = ctx or new_context(allow_unregistered=True)
    lines: list[str] = []
    if isinstance(source, ModuleOp):
        validate(source)
        module = source.clone()
    else:
        text = decoded(text_of(source), name)
        module = parse_module(text, name=name, ctx=ctx)
        lines = list(_lines(text))
    return Explanation(module, pipeline, name, lines, ctx)
