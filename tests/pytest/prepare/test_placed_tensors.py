"""Memory spaces, tiled layouts and tiles: what an accelerator's compiler brings."""

from pathlib import Path

import pytest
from outcomes import executed, function, transform
from xdsl.dialects import linalg, memref

from xdsl_bufferize.interpreter import interpret


def program(name):
    return (Path(__file__).parent / "placed" / f"{name}.mlir").read_text()


def test_a_memory_space_elsewhere_does_not_stop_rotation():
    assert executed(program("unrelated-space"), "bufferize").cost_in_loops() == (0, 0)


@pytest.mark.parametrize("pipeline", ["bufferize", "bufferize{fuse}"])
def test_two_phases_of_tiles_share_one_arena(pipeline):
    outcome = executed(program("scratchpad-tiles"), pipeline)
    types = [str(op.memref.type) for op in outcome.ops(memref.AllocOp)]
    assert [each for each in types if "L1" in each] == ['memref<8192xi8, "L1">']
    for op in outcome.ops((linalg.ops.AddOp, linalg.ops.MulOp, linalg.ops.MatmulOp)):
        assert all("L1" in str(operand.type) for operand in op.operands)


@pytest.mark.parametrize(
    "empty", ['bufferization.alloc_tensor() {memory_space = "L1"}', "tensor.empty()"]
)
def test_a_loop_rotates_within_its_space(empty):
    text = function("%a: $M, %t: $T", "i32", f"""
        %start = bufferization.alloc_tensor() copy(%t) {{memory_space = "L1"}} : $T
        %r = $FOR iter_args(%x = %start) -> $T {{
          %e = {empty} : $T
          %f = linalg.fill ins(%k : i32) outs(%e : $T) -> $T
          %y = linalg.matvec ins(%a, %x : $M, $T) outs(%f : $T) -> $T
          scf.yield %y : $T
        }}
        %v = tensor.extract %r[%c0] : $T
        return %v : i32""")  # fmt: skip
    outcome = executed(text, "bufferize")
    assert outcome.cost_in_loops() == (0, 0)
    assert all("L1" in str(op.memref.type) for op in outcome.ops(memref.AllocOp))


def test_a_concat_of_placed_tensors_stays_in_their_space():
    text = function("%t: $H", "i32", """
        %a = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : $H
        %r = tensor.concat dim(0) %a, %a : ($H, $H) -> $T
        %v = tensor.extract %r[%c3] : $T
        return %v : i32""")  # fmt: skip
    allocations = executed(text, "bufferize{arena=false}").ops(memref.AllocOp)
    assert {str(op.memref.type.memory_space) for op in allocations} == {"1 : i64"}


@pytest.mark.parametrize("name", ["disjoint-vector-writes", "staged-vector-tile"])
def test_a_vector_is_written_where_it_belongs(name):
    assert executed(program(name), "bufferize").cost()[1] == 0


TILED = "memref<4x4xi32, affine_map<(i, j) -> ((i floordiv 2) * 8 + (j floordiv 2) * 4 + (i mod 2) * 2 + j mod 2)>>"


@pytest.mark.parametrize(
    "body",
    [
        "%v = tensor.extract %s[%c1] : $H",
        """%u = tensor.insert_slice %s into %t[0, 1] [1, 2] [1, 1] : $H into $M
        %v = tensor.extract %u[%c0, %c2] : $M""",
    ],
)
def test_a_slice_of_a_tiled_buffer_copies_only_the_slice(body):
    text = function(f"%m: {TILED}", "i32", f"""
        %t = bufferization.to_tensor %m restrict writable : {TILED} to $M
        %s = tensor.extract_slice %t[1, %c3] [2, 1] [2, 1] : $M to $H
        {body}
        return %v : i32""")  # fmt: skip
    outcome = executed(text, "one-shot-bufferize")
    assert [str(op.memref.type) for op in outcome.ops(memref.AllocOp)] == [
        "memref<2xi32>"
    ]
    assert outcome.cost() == (1, 0)


def test_the_result_of_an_unknown_op_is_copied_once():
    text = function("%y: $T", "$T", """
        %s = tensor.extract_slice %y[%c1] [2] [1] : $T to $H
        %t = "my.op"(%s) : ($H) -> $H
        %r = tensor.insert_slice %t into %y[%c1] [2] [1] : $H into $T
        return %r : $T""")  # fmt: skip
    options = "allow-unknown-ops bufferize-function-boundaries"
    assert executed(text, f"one-shot-bufferize{{{options}}}").cost() == (0, 1)


def test_a_view_that_an_unknown_op_turns_out_to_be_is_not_overwritten():
    text = """func.func @main() {
      %c2 = arith.constant 2 : index
      %k = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
      %y = bufferization.alloc_tensor() copy(%k) : tensor<4xi32>
      %t = tensor.extract_slice %y[0] [3] [1] : tensor<4xi32> to tensor<3xi32>
      %v = "my.op"(%t) : (tensor<3xi32>) -> tensor<3xi32>
      %r = tensor.insert_slice %v into %y[1] [3] [1] : tensor<3xi32> into tensor<4xi32>
      %x = tensor.extract %r[%c2] : tensor<4xi32>
      vector.print %x : i32
      return
    }"""
    module = transform(text, "one-shot-bufferize{allow-unknown-ops}")
    (op,) = (op for op in module.walk() if op.name == "builtin.unregistered")
    op.results[0].replace_all_uses_with(op.operands[0])
    op.parent.erase_op(op)
    assert interpret(transform(str(module), "bufferize")).output == "2\n"


B = "memref<4xi32>"


@pytest.mark.parametrize(
    ("after", "folds"), [("", True), (f"memref.store %k, %m[%c0] : {B}", False)]
)
def test_a_buffer_that_went_through_a_tensor_is_the_buffer(after, folds):
    text = function("", B, f"""
        %m = memref.alloc() : {B}
        "my.fill"(%m) : ({B}) -> ()
        %t = bufferization.to_tensor %m restrict : {B} to $T
        %b = bufferization.to_buffer %t : $T to {B}
        {after}
        return %b : {B}""")  # fmt: skip
    assert ("to_buffer" not in executed(text, "canonicalize")) is folds


def test_a_subview_of_everything_is_the_buffer():
    view = "memref<4xi32, strided<[1]>>"
    text = function(f"%m: {B}", view, f"""
        %v = memref.subview %m[0] [4] [1] : {B} to {view}
        linalg.fill ins(%k : i32) outs(%v : {view})
        return %v : {view}""")  # fmt: skip
    outcome = executed(text, "canonicalize")
    assert "subview" not in outcome
    assert f"outs(%m : {B})" in outcome
