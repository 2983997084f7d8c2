"""What tiling and recomputation did to a program, and what holds its peak up."""

from dataclasses import dataclass
from typing import Literal, get_args

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from xdsl_bufferize.explainer.findings import function_name
from xdsl_bufferize.explainer.sites import Site, Sites
from xdsl_bufferize.ir.reasons import reason_of

Kind = Literal["tiled", "recomputed", "peak"]


@dataclass(frozen=True, kw_only=True)
class Remark:
    """A loop over tiles, some ops that run twice, or the peak that is left."""

    kind: Kind
    function: str | None
    at: Site | None
    text: str
    """What it saves and costs, or what is live at the peak and why it stays."""
    remedy: str | None


def find_remarks(module: ModuleOp, site: Sites) -> tuple[Remark, ...]:
    """Each function's peak comes after the remarks on its ops."""
    found: dict[Remark, None] = {}
    for op in module.walk(region_first=True):
        reason = reason_of(op)
        for kind in get_args(Kind) if reason else ():
            assert reason is not None
            # Ops that a later pass makes for a loop inherit the loop's location.
            is_inherited = kind == "tiled" and not isinstance(op, scf.ForOp)
            if reason.key == kind and not is_inherited:
                at = site(reason.write if isinstance(op, FuncOp) else op.location)
                remark = Remark(
                    kind=kind,
                    function=function_name(op),
                    at=at,
                    text=reason.cause,
                    remedy=reason.remedy or None,
                )
                found[remark] = None
    return tuple(found)
