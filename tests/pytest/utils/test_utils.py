"""The helpers agree with slow and obvious versions of themselves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xdsl_bufferize.utils.files import replacing
from xdsl_bufferize.utils.graphs import Demand, bits, components, reachable
from xdsl_bufferize.utils.spans import Span, peak

SMALL = st.integers(0, 6)


@given(st.lists(st.tuples(SMALL, SMALL)))
def test_components_are_the_cycles_with_successors_first(pairs):
    edges = {node: [b for a, b in pairs if a == node] for node in range(7)}
    groups = components(edges, edges.get)
    assert sorted(node for group in groups for node in group) == list(edges)
    position = {node: i for i, group in enumerate(groups) for node in group}
    for a in edges:
        for b in edges:
            forth, back = b in reachable([a], edges), a in reachable([b], edges)
            assert (position[a] == position[b]) == (forth and back)
            assert not forth or position[b] <= position[a]


@given(st.lists(SMALL), SMALL)
def test_demand_holds_the_values_that_are_needed_later(last_uses, step):
    demand = Demand(7)
    for value, until in enumerate(last_uses):
        demand.add(until, 1 << value)
    needed = [value for value, until in enumerate(last_uses) if until > step]
    assert list(bits(demand.after(step))) == needed


@given(st.lists(st.tuples(SMALL, SMALL, SMALL)))
def test_the_peak_is_the_fullest_position(rows):
    spans = [Span(first, first + length, size) for first, length, size in rows]
    held = [sum(s.size for s in spans if s.first <= at <= s.last) for at in range(13)]
    assert peak(spans) == max(held)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out").write_text("old")

    def write_and_fail():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_fail()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
