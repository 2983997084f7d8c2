"""`to_buffer` of a `restrict` tensor is its memref, unless a plain write shows."""

import pytest
from outcomes import executed, function, transform

M = "memref<4xi32>"
SLICE = "memref<2xi32, strided<[1], offset: ?>>"
FILL = f'"dev.fill"(%m) ({{ "dev.end"() : () -> () }}) : ({M}) -> ()'


def pair(marks, read_only):
    return f"""%t = bufferization.to_tensor %m restrict {marks} : {M} to $T
      %b = bufferization.to_buffer %t {read_only} : $T to {M}"""


@pytest.mark.parametrize(
    ("marks", "read_only"), [("", "read_only"), ("", ""), ("writable", "")]
)
def test_unknown_ops_do_not_stop_the_fold(marks, read_only):
    body = f"""%m = memref.alloc() : {M}
      {FILL}
      {pair(marks, read_only)}
      "dev.use"(%b) : ({M}) -> ()
      return %b : {M}"""
    folded = str(transform(function("", M, body), "canonicalize"))
    assert "bufferization." not in folded
    assert '"dev.use"(%m)' in folded


def test_a_tile_is_not_copied_onto_itself():
    view = f"memref.subview %m[%i] [2] [1] : {M} to {SLICE}"
    body = f"""%i = arith.remui %n, %c2 : index
      %v = {view}
      linalg.fill ins(%k : i32) outs(%v : {SLICE})
      %t = bufferization.to_tensor %v restrict : {SLICE} to $H
      %b = bufferization.to_buffer %t read_only : $H to {SLICE}
      %w = {view}
      memref.copy %b, %w : {SLICE} to {SLICE}
      return"""
    found = executed(function(f"%m: {M}", "", body), "canonicalize")
    assert "bufferization." not in found
    assert found.cost() == (0, 0)


@pytest.mark.parametrize(
    ("marks", "read_only", "write"),
    [
        ("", "read_only", f"memref.store %k, %m[%c0] : {M}"),
        ("", "", f"memref.store %k, %b[%c0] : {M}"),
        ("writable", "read_only", "%u = tensor.insert %k into %t[%c0] : $T"),
    ],
)
def test_a_write_to_one_side_stays_unseen_by_the_other(marks, read_only, write):
    body = f"""{pair(marks, read_only)}
      {write}
      %x = memref.load %b[%c0] : {M}
      return %x : i32"""
    assert "to_buffer" in executed(function(f"%m: {M}", "i32", body), "canonicalize")


@pytest.mark.parametrize("source", [f"^bb0(%m: {M}):", f"%m = memref.alloca() : {M}"])
def test_an_unknown_op_gets_the_writable_memref_itself(source):
    body = f"""
    "dev.region"() ({{
      {source}
      %t = bufferization.to_tensor %m restrict writable : {M} to $T
      %f = linalg.fill ins(%k : i32) outs(%t : $T) -> $T
      %b = bufferization.to_buffer %f : $T to {M}
      "dev.done"(%b) : ({M}) -> ()
    }}) : () -> ()
    return"""
    text = function("", "", body)
    found = str(transform(text, "one-shot-bufferize{allow-unknown-ops}"))
    assert '"dev.done"(%m)' in found
    assert "memref.copy" not in found
