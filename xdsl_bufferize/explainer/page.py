"""An explanation as HTML. The templates escape all that they are given."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from xdsl_bufferize.explainer import text
from xdsl_bufferize.explainer.colours import PALETTE
from xdsl_bufferize.explainer.findings import Finding
from xdsl_bufferize.explainer.history import History
from xdsl_bufferize.explainer.remarks import Remark


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("xdsl_bufferize.explainer"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_fragment(
    name: str,
    pipeline: str,
    findings: Sequence[Finding],
    remarks: Sequence[Remark],
    caveat: str | None,
    history: History,
) -> str:
    template = _templates().get_template("fragment.html")
    return template.render(
        vars(history),
        name=name,
        pipeline=pipeline,
        findings=findings,
        remarks=remarks,
        caveat=caveat,
        text=text,
        palette=PALETTE,
    )


def render_page(name: str, fragment: str) -> str:
    return _templates().get_template("page.html").render(name=name, fragment=fragment)
