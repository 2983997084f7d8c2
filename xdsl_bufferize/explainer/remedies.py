"""A remedy that changes the pipeline is tried first, and offered only if it helps."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from xdsl.passes import ModulePass

from xdsl_bufferize.explainer.findings import Finding
from xdsl_bufferize.ir.reasons import Reason
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.utils.diagnostics import BufferizationError

Passes = Sequence[ModulePass]


def _with_options(name: str, passes: Passes, **options: bool) -> Passes:
    return [replace(each, **options) if each.name == name else each for each in passes]


_CHANGES: dict[str, Callable[[Passes], Passes]] = {
    "bufferize-function-boundaries": partial(
        _with_options, "one-shot-bufferize", bufferize_function_boundaries=True
    ),
    "copy-before-write": partial(
        _with_options, "one-shot-bufferize", copy_before_write=False
    ),
    "hoist-static-allocs": partial(
        _with_options,
        "buffer-results-to-out-params",
        hoist_static_allocs=True,
        hoist_dynamic_allocs=True,
    ),
    "bufferize": lambda _: [BufferizePass()],
}
"""This maps the `key` of a reason to the change that its remedy suggests."""


def _cost(findings: Sequence[Finding]) -> tuple[int, int]:
    """Rank by the findings inside loops first, and then by all findings."""
    return sum(each.in_loop for each in findings), len(findings)


def _spelled(passes: Passes) -> str:
    text = ",".join(str(each.spec()) for each in passes)
    return shlex.quote(text.replace("_", "-").replace("=true", ""))


def remedy_tester(
    findings: Sequence[Finding],
    passes: Passes,
    run: Callable[[Passes], Sequence[Finding]],
) -> Callable[[Reason], Reason]:
    """
    Return a function that tries the change of pipeline that a reason suggests, and
    rewrites the remedy to give the whole new pipeline, or to leave that change out.
    `findings` are those of `passes`, and `run` gives those of other passes.
    """

    @cache
    def better_pipeline(key: str) -> str | None:
        changed = _CHANGES[key](passes)
        try:
            helps = _cost(run(changed)) < _cost(findings)
        except BufferizationError:
            return None
        return _spelled(changed) if helps else None

    def tried(reason: Reason) -> Reason:
        if reason.key not in _CHANGES:
            return reason
        # A remedy lists its alternatives, with the change of pipeline last.
        ways = reason.remedy.split(", or ")[:-1]
        if pipeline := better_pipeline(reason.key):
            ways.append(f"run with -p {pipeline}")
        elif not ways:
            name = "`bufferize`" if reason.key == "bufferize" else reason.key
            cause = f"{reason.cause}; changing {name} saves nothing here"
            return replace(reason, cause=cause, remedy="")
        return replace(reason, remedy=", or ".join(ways))

    return tried
