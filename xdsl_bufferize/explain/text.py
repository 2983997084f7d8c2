"""Findings in words."""

from collections.abc import Iterator, Sequence

from xdsl_bufferize.explain.findings import Finding, Site

_MAX_QUOTED = 160


def shortened(line: str, width: int = _MAX_QUOTED) -> str:
    return line if len(line) <= width else f"{line[: width - 3]}..."


def size(count: int | None) -> str:
    if count is None:
        return "a size known at run time"
    return f"{count:,} byte{'s' * (count != 1)}"


def quotes(finding: Finding) -> list[tuple[str, Site]]:
    """The lines of the input to show with a finding, each with its part in it."""
    found = [("write", finding.write), ("read", finding.read)]
    if finding.at != finding.write and not finding.slots:
        found.insert(0, ("at", finding.at))
    return [(part, site) for part, site in found if site is not None]


def summary(findings: Sequence[Finding]) -> str:
    def count(one: str, many: str, found: list[Finding]) -> str:
        repeated = sum(each.in_loop for each in found)
        words = f"{len(found) or 'no'} {one if len(found) == 1 else many}"
        return f"{words} ({repeated or 'none'} in a loop)" if found else words

    copies = [each for each in findings if each.kind == "copy"]
    allocations = [each for each in findings if each.kind != "copy"]
    return (
        f"{count('allocation', 'allocations', allocations)} and "
        f"{count('copy', 'copies', copies)}"
    )


def where(finding: Finding) -> str:
    if not finding.in_loop:
        return "not in a loop"
    verb = "reused" if finding.kind == "slot" else "repeated"
    return f"{verb} in " + (f"the loop at {finding.loop}" if finding.loop else "a loop")


def _lines(finding: Finding) -> Iterator[str]:
    inside = f" in @{finding.function}" if finding.function else ""
    yield (
        f"{finding.at or '<unknown>'}: {finding.kind} of {size(finding.bytes)} "
        f"({finding.type}){inside}, {where(finding)}"
    )
    yield f"  why:   {finding.cause}"
    for part, site in quotes(finding):
        yield f"  {part + ':':6} {site}: {shortened(site.source)}".rstrip(": ")
    if finding.remedy:
        yield f"  fix:   {finding.remedy}"
    for slot in finding.slots:
        yield from (f"    {line}" for line in _lines(slot))


def as_text(name: str, findings: Sequence[Finding]) -> str:
    paragraphs = ["\n".join(_lines(finding)) for finding in findings]
    return "\n\n".join([*paragraphs, f"{name}: {summary(findings)}"])
