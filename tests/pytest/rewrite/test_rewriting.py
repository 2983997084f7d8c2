"""The ops that the rewriting stage emits for the decisions of a plan."""

from outcomes import BOUNDARIES, executed, function
from xdsl.dialects import memref


def test_equal_constants_share_a_global():
    text = function(
        "",
        "i32, i32",
        """%a = arith.constant dense<[1, 2, 3, 4]> : $T
           %b = arith.constant dense<[1, 2, 3, 4]> : $T
           %u = tensor.insert %k into %a[%c1] : $T
           %x = tensor.extract %u[%c1] : $T
           %y = tensor.extract %b[%c1] : $T
           return %x, %y : i32, i32""",
    )
    outcome = executed(text, BOUNDARIES)
    assert len(outcome.ops(memref.GlobalOp)) == 1
    assert outcome.cost() == (1, 1)


def test_a_destination_that_is_overwritten_whole_is_not_copied():
    text = function(
        "%t: $T $RO",
        "$T",
        """%u = linalg.fill ins(%k : i32) outs(%t : $T) -> $T
           return %u : $T""",
    )
    assert executed(text, BOUNDARIES).cost() == (1, 0)
