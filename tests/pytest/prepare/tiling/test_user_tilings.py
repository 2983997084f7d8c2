"""A user's op tiles by its model's `tilings`, and `check` tests that."""

import numpy as np
import pytest
from models.test_user_models import _forget_what_is_registered, teach  # noqa: F401
from outcomes import parse, transform

from xdsl_bufferize import BufferizationError, check
from xdsl_bufferize.effects import Read, Rows, Tiling, Write
from xdsl_bufferize.interpreter import destination, interpret

TEXT = """func.func @f(%x: tensor<66xi32> {bufferization.writable = false}) -> tensor<i32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %squares = arith.muli %x, %x : tensor<66xi32>
  %e = tensor.empty() : tensor<64xi32>
  %d = "my.op"(%squares, %e) : (tensor<66xi32>, tensor<64xi32>) -> tensor<64xi32>
  %r = linalg.reduce {arith.maxsi} ins(%d : tensor<64xi32>) outs(%zero : tensor<i32>) dimensions = [0]
  return %r : tensor<i32>
}"""


def difference(source, output):
    """Each element is the one two places on, less itself."""
    given, result = source.read().data, destination(output)
    count = output.shape[0]
    result.write(..., given[2:][:count] - given[:count])
    return [result]


def teach_tiling(**rows):
    tiling = Tiling(operands={0: Rows(0, **rows), 1: Rows(0)}, results={0: Rows(0)})
    teach(
        lambda result: [Read(0), Write(1, result)],
        difference,
        tilings=lambda self, op: [tiling],
    )


def test_a_users_op_joins_a_tiled_loop():
    teach_tiling(halo=2)
    assert check(TEXT, "bufferize{fuse memory-limit=128}")
    x = np.random.default_rng(0).integers(-50, 50, 66, np.int32)
    done = interpret(transform(TEXT, "bufferize{fuse memory-limit=128}"), "f", [x])
    assert done.results[0].data == interpret(parse(TEXT), "f", [x]).results[0].data
    assert done.counts.peak_bytes < 64 * 4


def test_check_finds_a_wrong_tiling():
    teach_tiling(halo=2)
    assert check(TEXT)
    tiling = Tiling(operands={1: Rows(0)}, results={0: Rows(0)})
    teach(lambda r: [Read(0), Write(1, r)], tilings=lambda self, op: [tiling])
    report = check(TEXT)
    assert report.failure.blame == "model"
    assert "by its tiling #0, but result #0 differs" in report.failure.message


def test_a_tiling_of_a_missing_dimension_is_refused():
    tiling = Tiling(operands={0: Rows(1)}, results={0: Rows(0)})
    teach(lambda r: [Read(0), Write(1, r)], tilings=lambda self, op: [tiling])
    with pytest.raises(BufferizationError, match=r"my\.op tiles the dimension 1"):
        transform(TEXT, "bufferize{fuse memory-limit=128}")


def test_an_op_whose_traits_give_it_effects_is_not_split():
    tiling = Tiling(operands={0: Rows(0, halo=2), 1: Rows(0)}, results={0: Rows(0)})
    name = "test.op_with_memwrite"
    teach(lambda r: [Read(0), Write(1, r)], name=name, tilings=lambda *_: [tiling])
    with pytest.raises(BufferizationError, match="needs 520 bytes"):
        transform(TEXT.replace("my.op", name), "bufferize{fuse memory-limit=128}")
