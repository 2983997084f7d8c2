"""
Finds the lines that a pass has removed and added. Renumbering a value does not count as
a change.
"""

from collections.abc import Hashable
from difflib import SequenceMatcher

from xdsl.ir import SSAValue

from xdsl_bufferize.explainer.listing import Listing


def _keys(listing: Listing, other: Listing) -> list[Hashable]:
    """
    Return a key for comparing each line: its text without value names, and its op if
    both listings have that op.
    """
    ops = {row: op for op, row in listing.row_of.items() if op in other.row_of}
    keys: list[Hashable] = []
    for row, line in enumerate(listing.lines):
        for start, end, _ in reversed(listing.mentions.get(row, ())):
            line = f"{line[:start]}%{line[end:]}"
        keys.append((ops.get(row), line.strip()))
    return keys


def _values(listing: Listing) -> set[SSAValue]:
    return {value for row in listing.mentions.values() for *_, value in row}


def changed_rows(old: Listing, new: Listing) -> tuple[set[int], set[int]]:
    """
    Return the rows of `old` that were removed, and the rows of `new` that were added.
    """
    # The matcher finds a frequent line, such as a brace, only beside a rare one. So
    # that it finds the last braces, both sides get one more line.
    matcher = SequenceMatcher(None, [*_keys(old, new), None], [*_keys(new, old), None])
    removed, added = set(range(len(old.lines))), set(range(len(new.lines)))
    inherited = _values(old) & _values(new)
    successor = {value: value for value in inherited}

    def is_same(was: SSAValue, now: SSAValue) -> bool:
        if was in successor:
            return successor[was] is now
        # An op that was rebuilt has new values, which are matched to the old ones by
        # name.
        if now in inherited or was.name_hint != now.name_hint:
            return False
        successor[was] = now
        inherited.add(now)
        return True

    for start, new_start, length in matcher.get_matching_blocks():
        for a, b in ((start + i, new_start + i) for i in range(length)):
            pairs = zip(old.mentions.get(a, ()), new.mentions.get(b, ()), strict=False)
            verdicts = [is_same(was, now) for (*_, was), (*_, now) in pairs]
            if all(verdicts):
                removed.discard(a)
                added.discard(b)
    return removed, added
