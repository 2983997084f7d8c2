"""A remedy that changes the pipeline is tried first, and offered only if it helps."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from xdsl.passes import ModulePass

from xdsl_bufferize.explainer.findings import Finding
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
    "`bufferize`": lambda _: [BufferizePass()],
}
"""By the word with which a remedy names the change."""
_CLAUSE = re.compile(rf"(?:^|, or )\w+ ({'|'.join(_CHANGES)}).*")


def _cost(findings: Sequence[Finding]) -> tuple[int, int]:
    """What is repeated weighs most."""
    return sum(each.in_loop for each in findings), len(findings)


def _spelled(passes: Passes) -> str:
    text = ",".join(str(each.spec()) for each in passes)
    return shlex.quote(text.replace("_", "-").replace("=true", ""))


def with_tried_remedies(
    findings: Sequence[Finding],
    passes: Passes,
    run: Callable[[Passes], Sequence[Finding]],
) -> tuple[Finding, ...]:
    @cache
    def better_pipeline(word: str) -> str | None:
        changed = _CHANGES[word](passes)
        try:
            helps = _cost(run(changed)) < _cost(findings)
        except BufferizationError:
            return None
        return _spelled(changed) if helps else None

    def tried(finding: Finding) -> Finding:
        finding = replace(finding, slots=tuple(map(tried, finding.slots)))
        if not (clause := _CLAUSE.search(finding.remedy or "")):
            return finding
        ways = [clause.string[: clause.start()]] if clause.start() else []
        if pipeline := better_pipeline(clause[1]):
            ways.append(f"run with -p {pipeline}")
        elif not ways:
            cause = f"{finding.cause}; changing {clause[1]} saves nothing here"
            return replace(finding, cause=cause, remedy=None)
        return replace(finding, remedy=", or ".join(ways))

    return tuple(map(tried, findings))
