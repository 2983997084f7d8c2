"""An explanation as HTML. The templates escape all that they are given."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from xdsl_bufferize.explainer import text
from xdsl_bufferize.explainer.colours import PALETTE
from xdsl_bufferize.explainer.findings import Finding
from xdsl_bufferize.explainer.history import History
from xdsl_bufferize.explainer.peaks import Peak, peak_of
from xdsl_bufferize.explainer.remarks import Remark
from xdsl_bufferize.explainer.sites import Sites, is_in_model, origin_of_site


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
    sites: Sites,
) -> str:
    origins = defaultdict[str, list[str]](list)
    for origin, site in sites.numbered.items():
        origins[str(site)].append(origin)
    template = _templates().get_template("fragment.html")
    return template.render(
        vars(history),
        name=name,
        pipeline=pipeline,
        findings=findings,
        remarks=remarks,
        caveat=caveat,
        origins=origins,
        peak_of=peak_of,
        origin=origin_of_site,
        is_in_model=is_in_model,
        text=text,
        palette=PALETTE,
    )


def render_page(name: str, fragment: str) -> str:
    return _templates().get_template("page.html").render(name=name, fragment=fragment)


def render_graphs(graphs: Sequence[tuple[str, Sequence[Peak], str]]) -> str:
    """Return one page for several programs, each with its name, peaks and fragment."""
    fragment = _templates().get_template("graphs.html").render(graphs=graphs, text=text)
    return render_page("a compiled model", fragment)
