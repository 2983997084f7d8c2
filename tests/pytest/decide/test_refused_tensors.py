"""Tensors that no buffer would hold rightly."""

import pytest
from outcomes import executed, function, transform
from xdsl.parser import Parser

from xdsl_bufferize import BufferizationError, apply_passes, new_context, parse_module

SLICE = "tensor.extract_slice %t[0] [4] [1] : $T to $T"
IF = "%go = arith.cmpi slt, %n, %c2 : index\n%r = scf.if %go -> $T"
SNAPSHOT = "%t = bufferization.to_tensor %m : memref<4xi32> to $T\n"


def before_the_fill(uses):
    body = f"""%m = memref.alloc() : memref<4xi32>
      {uses}
      linalg.fill ins(%k : i32) outs(%m : memref<4xi32>)
      %x = tensor.extract %r[%c1] : $T
      return %x : i32"""
    return function("%other: $T", "i32", body)


@pytest.mark.parametrize(
    "uses",
    [
        f"{SNAPSHOT}{IF} {{ %s = {SLICE}\nscf.yield %s : $T }} else {{ scf.yield %other : $T }}",
        f"{SNAPSHOT}{IF} {{ scf.yield %t : $T }} else {{ scf.yield %t : $T }}",
        f"{IF} {{ {SNAPSHOT}scf.yield %t : $T }} else {{ scf.yield %other : $T }}",
        f"{SNAPSHOT}%r = $FOR iter_args(%a = %t) -> ($T) {{ scf.yield %a : $T }}",
        f"{SNAPSHOT}%go = arith.constant true\n%r = arith.select %go, %t, %other : $T",
        f"{SNAPSHOT}%r = tensor.insert %k into %t[%c0] : $T",
        f"{SNAPSHOT}%y = tensor.extract %t[%c0] : $T\n%r = tensor.splat %y : $T",
    ],
)
def test_a_late_snapshot_that_is_used_before_its_fill(uses):
    with pytest.raises(BufferizationError, match="before anything is written"):
        transform(before_the_fill(uses), "bufferize")


@pytest.mark.parametrize(
    "use", [SLICE, "linalg.fill ins(%k : i32) outs(%t : $T) -> $T"]
)
def test_a_view_or_a_destination_may_come_before_the_fill(use):
    assert "tensor." not in executed(
        before_the_fill(f"{SNAPSHOT}%r = {use}"), "bufferize"
    )


SPARSE = "tensor<4xf32, #sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>>"


@pytest.mark.parametrize(
    "text", [f"func.func private @f({SPARSE})", f"%e = tensor.empty() : {SPARSE}"]
)
def test_a_sparse_encoding_is_refused_alike(text):
    refused = pytest.raises(BufferizationError, match="sparse tensors are not buffer")
    for ctx in (new_context(), new_context(allow_unregistered=True)):
        with refused:
            parse_module(text, ctx=ctx)
    module = Parser(ctx, text).parse_module()
    for pipeline in ("bufferize", "one-shot-bufferize", "fuse-elementwise"):
        with refused:
            apply_passes(module, pipeline)
