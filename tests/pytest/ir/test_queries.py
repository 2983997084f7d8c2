"""Questions about control flow, and the reasons that travel in locations."""

from io import StringIO

from hypothesis import given
from hypothesis import strategies as st
from outcomes import function, parse
from xdsl.dialects import scf, test
from xdsl.ir import Block, Region
from xdsl.printer import Printer

from xdsl_bufferize.ir.dominance import dominator_tree
from xdsl_bufferize.ir.reasons import Reason, plain_location, reason_of
from xdsl_bufferize.ir.slots import slot_of
from xdsl_bufferize.utils.graphs import reachable

LOOP = function(
    "%t: $T",
    "$T",
    """%r = $FOR iter_args(%a = %t) -> $T {
         %u = tensor.insert %k into %a[%j] : $T
         scf.yield %u : $T
       }
       return %r : $T""",
)


def loop_in(module):
    return next(op for op in module.walk() if isinstance(op, scf.ForOp))


@given(st.lists(st.lists(st.integers(1, 5), max_size=3), min_size=6, max_size=6))
def test_a_block_dominates_those_that_cannot_be_reached_without_it(targets):
    blocks = [Block() for _ in targets]
    edges = {
        b: [blocks[i] for i in row] for b, row in zip(blocks, targets, strict=True)
    }
    for block in blocks:
        block.add_op(test.TestTermOp(successors=edges[block]))
    tree, live = dominator_tree(Region(blocks)), reachable(blocks[:1], edges)
    assert tree.keys() == live
    for block in live:
        around = reachable(blocks[:1], {**edges, block: []})
        assert reachable([block], tree) == (live - around) | {block}


def test_an_iter_arg_and_its_result_share_a_slot():
    loop = loop_in(parse(LOOP))
    counter, argument = loop.body.block.args
    slot = slot_of(argument)
    assert [value.name_hint for value in slot.sent] == ["t", "u"]
    assert slot.receivers == (argument, loop.results[0])
    assert slot_of(loop.results[0]) == slot
    assert slot_of(counter) is None


def test_a_reason_survives_printing():
    loop = loop_in(module := parse(LOOP))
    place = loop.location
    reason = Reason('a "cause"', "a remedy", write=place, key="a-key")
    loop.location = reason.at(place)
    Printer(text := StringIO(), print_debuginfo=True).print_op(module)
    again = loop_in(parse(text.getvalue()))
    assert (reason_of(again), plain_location(again)) == (reason, place)
