"""Why each allocation and copy is there, as text and pictures. See docs/explain.md."""

from xdsl_bufferize.explainer.explanation import Explanation, explain
from xdsl_bufferize.explainer.findings import Finding
from xdsl_bufferize.explainer.peaks import Peak
from xdsl_bufferize.explainer.sites import Site

__all__ = ["Explanation", "Finding", "Peak", "Site", "explain"]
