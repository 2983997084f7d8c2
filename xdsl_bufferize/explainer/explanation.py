"""Why each allocation and copy is there."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.passes import ModulePass

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.pipeline import Pipeline, load_pipeline, single_steps
from xdsl_bufferize.explainer.findings import Finding, find_all, sites
from xdsl_bufferize.explainer.listing import list_module
from xdsl_bufferize.explainer.remarks import Remark, find_remarks
from xdsl_bufferize.explainer.remedies import remedy_tester
from xdsl_bufferize.explainer.text import as_text, shortened
from xdsl_bufferize.ir.read.source import decoded, parse_module
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.utils.diagnostics import file_location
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


class Explanation:
    """
    The result of `explain`. It prints as text, and shows itself as a page in Jupyter.
    """

    def __init__(
        self,
        module: ModuleOp,
        pipeline: Pipeline,
        name: str,
        lines: dict[tuple[str, int], str],
        ctx: Context,
    ) -> None:
        self._input, self._name, self._ctx = module, name, ctx
        self._passes = load_pipeline(pipeline)
        specs = (str(step.spec()) for step in self._passes)
        self._pipeline = pipeline if isinstance(pipeline, str) else ",".join(specs)
        self.module = module.clone()
        """This is the program after the pipeline."""
        for step in self._passes:
            step.apply(ctx, self.module)
        self._site = sites(lines)
        tried = remedy_tester(
            find_all(self.module, self._site), self._passes, self._try
        )
        self.findings: tuple[Finding, ...] = find_all(self.module, self._site, tried)
        """
        These are the allocations and copies that are left, in the order of `module`.
        """
        self.remarks: tuple[Remark, ...] = find_remarks(self.module, self._site)
        """What was tiled or computed twice, and what holds each function's peak up."""
        self._caveat = _caveat(self._passes, self.module)

    def _try(self, passes: Sequence[ModulePass]) -> Sequence[Finding]:
        module = self._input.clone()
        for step in passes:
            step.apply(self._ctx, module)
        return find_all(module, self._site)

    def text(self) -> str:
        return as_text(self._name, self.findings, self.remarks, self._caveat)

    def json(self) -> str:
        findings = [asdict(finding) for finding in self.findings]
        report = {"file": self._name, "pipeline": self._pipeline, "findings": findings}
        if self.remarks:
            report["remarks"] = [asdict(remark) for remark in self.remarks]
        return json.dumps(report, indent=2)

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
        )


@in_passing()
@doing("explain")
def explain(
    source: str | bytes | ModuleOp,
    /,
    pipeline: Pipeline = "bufferize",
    *,
    name: str = "<input>",
    ctx: Context | None = None,
) -> Explanation:
    """
    Run a pipeline on MLIR text, or on a copy of a module, and list the allocations
    and copies that are left. `name` stands for the file in places.
    """
    ctx = ctx or new_context(allow_unregistered=True)
    lines: dict[tuple[str, int], str] = {}
    if isinstance(source, ModuleOp):
        validate(source)
        module = source.clone()
    else:
        text = decoded(source, name)
        module = parse_module(text, name=name, ctx=ctx)
        lines = {(name, row): line for row, line in enumerate(_lines(text), 1)}
    # An op that was built, or whose place is in another file, is quoted as it prints.
    listing = list_module(module)
    for op, row in listing.row_of.items():
        if (at := file_location(op.location)) is None:
            column = len(listing.lines[row]) - len(listing.lines[row].lstrip()) + 1
            at = FileLineColLoc(StringAttr(name), IntAttr(row + 1), IntAttr(column))
            op.location = at
        if op is not module:
            lines.setdefault((at.filename.data, at.line.data), listing.lines[row])
    return Explanation(module, pipeline, name, lines, ctx)
