"""Findings in words."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from xdsl_bufferize.explainer.findings import Finding
from xdsl_bufferize.explainer.peaks import HeldBuffer, Peak
from xdsl_bufferize.explainer.remarks import Remark
from xdsl_bufferize.explainer.sites import Site

_MAX_QUOTED = 160
_MAX_SHARES = 12
_MAPS = re.compile(r"indexing_maps = \[.*?\], iterator_types = \[.*?\]")


def shortened(line: str, width: int = _MAX_QUOTED) -> str:
    return line if len(line) <= width else f"{line[: width - 3]}..."


def quoted(code: str, width: int = _MAX_QUOTED) -> str:
    """Leave out the maps that would push a `linalg.generic`'s operands out of sight."""
    return shortened(_MAPS.sub("...", code), width)


def size(count: int | None) -> str:
    if count is None:
        return "dynamic size"
    return f"{count:,} byte{'' if count == 1 else 's'}"


def quotes(finding: Finding) -> list[tuple[str, Site]]:
    """
    Return the lines of the input to show with a finding, each with its part in it.
    """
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


def alike(findings: Sequence[Finding]) -> list[list[Finding]]:
    """
    Group consecutive findings that have one reason, such as an allocation and the copy
    into it.
    """
    runs = groupby(
        findings, lambda f: (f.at, f.cause, f.remedy, f.write, f.read, f.slots)
    )
    return [list(run) for _, run in runs]


def _with_source(site: Site) -> str:
    return f"{site}: {quoted(site.source)}" if site.source else str(site)


def _buffer_shares(buffers: Sequence[HeldBuffer]) -> Iterator[tuple[int, str]]:
    for each in buffers:
        if each.slots:
            yield from _buffer_shares(each.slots)
        elif each.bytes:
            yield each.bytes, _with_source(each.at) if each.at else each.name


def _peak_lines(peak: Peak) -> Iterator[str]:
    """List the layers that make up the peak, or else the buffers."""
    shares = [(each.bytes, str(each.at or each.name)) for each in peak.layers]
    shares = shares or sorted(_buffer_shares(peak.buffers), key=lambda each: -each[0])
    if rest := shares[_MAX_SHARES:]:
        shares[_MAX_SHARES:] = [(sum(n for n, _ in rest), f"{len(rest)} more")]
    if peak.gaps:
        shares.append((peak.gaps, "gaps between buffers"))
    yield (
        f"{peak.at or '<unknown>'}: peak of {size(peak.bytes)} in @{peak.function}, "
        f"by {'layer' if peak.layers else 'buffer'}"
    )
    for count, name in shares:
        yield f"  {count:>{len(f'{peak.bytes:,}')},}  {name}"
    yield from (f"  note:  {caveat}" for caveat in peak.caveats)


def _lines(run: Sequence[Finding]) -> Iterator[str]:
    for each in run:
        inside = f" in @{each.function}" if each.function else ""
        yield (
            f"{each.at or '<unknown>'}: {each.kind} of {size(each.bytes)} "
            f"({each.type}){inside}, {where(each)}"
        )
    first = run[0]
    yield f"  why:   {first.cause}"
    for part, site in quotes(first):
        yield f"  {part + ':':6} {_with_source(site)}"
    if first.remedy:
        yield f"  fix:   {first.remedy}"
    for slots in alike(first.slots):
        yield from (f"    {line}" for line in _lines(slots))


def as_text(
    name: str,
    findings: Sequence[Finding],
    remarks: Sequence[Remark],
    peaks: Sequence[Peak],
    caveat: str | None,
) -> str:
    paragraphs = ["\n".join(_lines(run)) for run in alike(findings)]
    for remark in remarks:
        fix = f"\n  fix:   {remark.remedy}" if remark.remedy else ""
        paragraphs.append(
            f"{remark.at or '<unknown>'}: {remark.kind}: {remark.text}{fix}"
        )
    paragraphs += ("\n".join(_peak_lines(peak)) for peak in peaks)
    note = f"\nnote: {caveat}" if caveat else ""
    return "\n\n".join([*paragraphs, f"{name}: {summary(findings)}{note}"])
