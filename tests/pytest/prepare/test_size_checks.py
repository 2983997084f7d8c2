"""Sizes that disagree stop the run, also if a pass takes their operand away."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from outcomes import transform

from xdsl_bufferize import jit

pytest.importorskip("llvmlite")

# Each makes `%t` from `%a`, and is valid only if `%n` is the length of `%a`.
MAKERS = {
    "destination": """%m = linalg.add ins(%a, %a : V, V) outs(%own : V) -> V
      %t = linalg.sub ins(%m, %a : V, V) outs(%open : V) -> V""",
    "filled destination": """%f = linalg.fill ins(%zero : f32) outs(%open : V) -> V
      %m = linalg.abs ins(%a : V) outs(%own : V) -> V
      %t = linalg.abs ins(%m : V) outs(%f : V) -> V""",
    "fill": """%f = linalg.fill ins(%zero : f32) outs(%open : V) -> V
      %t = linalg.add ins(%a, %f : V, V) outs(%own : V) -> V""",
    "splat": """%f = tensor.splat %zero[%n] : V
      %t = linalg.add ins(%a, %f : V, V) outs(%own : V) -> V""",
    "broadcast": """%b = linalg.broadcast ins(%start : tensor<f32>) outs(%open : V) dimensions = [0]
      %t = linalg.add ins(%a, %b : V, V) outs(%own : V) -> V""",
    "transpose": """%row = tensor.expand_shape %a [[0, 1]] output_shape [1, %length] : V into tensor<1x?xf32>
      %e = tensor.empty(%n) : tensor<?x1xf32>
      %column = linalg.transpose ins(%row : tensor<1x?xf32>) outs(%e : tensor<?x1xf32>) permutation = [1, 0]
      %t = tensor.collapse_shape %column [[0, 1]] : tensor<?x1xf32> into V""",
}


def summed(maker, size="%n"):
    return f"""func.func @f(%a: V, %n: index) -> tensor<f32> {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %start = arith.constant dense<0.0> : tensor<f32>
      %length = tensor.dim %a, %c0 : V
      %own = tensor.empty(%length) : V
      %open = tensor.empty({size}) : V
      {maker.replace("%n", size)}
      %r = linalg.reduce {{arith.addf}} ins(%t : V) outs(%start : tensor<f32>) dimensions = [0]
      return %r : tensor<f32>
    }}""".replace("V", "tensor<?xf32>")


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("name", MAKERS)
def test_sizes_that_disagree_stop_the_run(name, fuse):
    compiled, a = jit(summed(MAKERS[name]), fuse=fuse).f, np.float32([1, 2, 3])
    assert_array_equal(compiled(a, 3), 6)
    for wrong in (2, 5):
        with pytest.raises(ValueError, match="sizes"):
            compiled(a, wrong)


@pytest.mark.parametrize("pipeline", ["bufferize", "bufferize{fuse}"])
@pytest.mark.parametrize("name", MAKERS)
def test_sizes_that_are_known_to_agree_gain_no_check(name, pipeline):
    assert "cf.assert" not in str(transform(summed(MAKERS[name], "%length"), pipeline))


def test_xdsls_back_ends_get_no_assertion():
    text = summed(MAKERS["fill"])
    assert "cf.assert" in str(transform(text, "bufferize{fuse}"))
    lowered = transform(text, "bufferize{fuse},lower-for-xdsl{riscv=false}")
    assert "cf.assert" not in str(lowered)


@pytest.mark.parametrize("name", MAKERS)
def test_sizes_that_an_assertion_has_compared_gain_no_second_check(name):
    assertion = """%same = arith.cmpi eq, %n, %length : index
      cf.assert %same, "the lengths differ"
      """
    text = summed(assertion + MAKERS[name])
    assert str(transform(text, "bufferize{fuse}")).count("cf.assert") == 1


def test_an_assertion_in_a_branch_does_not_stand_in_for_a_check():
    assertion = """%same = arith.cmpi eq, %n, %length : index
      %is_small = arith.cmpi slt, %n, %length : index
      scf.if %is_small {
        cf.assert %same, "the lengths differ"
      }
      """
    compiled = jit(summed(assertion + MAKERS["fill"])).f
    with pytest.raises(ValueError, match="sizes"):
        compiled(np.float32([1, 2, 3]), 5)
