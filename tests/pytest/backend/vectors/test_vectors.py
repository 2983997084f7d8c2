"""Vectors in registers on LLVM, against the interpreter."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xdsl_bufferize import apply_passes, jit, parse_module
from xdsl_bufferize.interpreter import Fault, interpret

pytest.importorskip("llvmlite")


def spelled(text, element):
    """`<2x3>` is a vector of the element, and `<2x3 i1>` one of `i1`."""
    text = re.sub(r"(?<!\w)<([\dx]+) (\w+)>", r"vector<\1x\2>", text)
    return re.sub(r"(?<!\w)<([\dx]+)>", r"vector<\1xT>", text).replace("T", element)


def contract(loops, maps, kinds):
    maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps.split())
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in kinds)
    return f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"


GIVEN = """
  %a = vector.transfer_read %t[%c0, %c0], %s {in_bounds = [true, true]} : tensor<8x8xT>, <3x4>
  %b = vector.transfer_read %t[%c2, %c2], %s {in_bounds = [true, true]} : tensor<8x8xT>, <3x4>
  %q = vector.transfer_read %t[%c2, %c0], %s {in_bounds = [true, true]} : tensor<8x8xT>, <4x4>
  %row = vector.extract %q[1] : <4> from <4x4>
  %three = vector.extract_strided_slice %row {offsets = [1], sizes = [3], strides = [1]} : <4> to <3>
  %m = vector.create_mask %c2, %n : <3x4 i1>
  %cube = vector.create_mask %n, %n, %c2 : <3x4x4 i1>
"""
CASES = [
    "%x = vector.transpose %a, [1, 0] : <3x4> to <4x3>\n%r = vector.shape_cast %x : <4x3> to <3x4>",
    "%x = vector.insert %s, %a[1, 2] : T into <3x4>\n%r = vector.insert %row, %x[0] : <4> into <3x4>",
    "%x = vector.shape_cast %three : <3> to <3x1>\n%r = vector.broadcast %x : <3x1> to <3x4>",
    "%r = vector.shuffle %a, %q [6, 0, 3] : <3x4>, <4x4>",
    "%r = vector.insert_strided_slice %three, %a {offsets = [2, 1], strides = [1]} : <3> into <3x4>",
    "%r = arith.select %m, %a, %b : <3x4 i1>, <3x4>",
    "%x = arith.cmpK LESS, %a, %b : <3x4>\n%r = arith.select %x, %a, %b : <3x4 i1>, <3x4>",
    "%x = vector.outerproduct %three, %row : <3>, <4>\n%r = vector.outerproduct %three, %row, %x : <3>, <4>",
    f"%r = {contract('i, j, k', 'i,k k,j i,j', 'ppr')} %a, %q, %b : <3x4>, <4x4> into <3x4>",
    f"%r = {contract('k, j, i', 'j,k i,k i,j', 'rpp')} %q, %a, %b : <4x4>, <3x4> into <3x4>",
    f"%r = vector.mask %cube {{ {contract('i, j, k', 'i,k k,j i,j', 'ppr')} %a, %q, %b : <3x4>, <4x4> into <3x4> }} : <3x4x4 i1> -> <3x4>",
    "%x = vector.multi_reduction <add>, %a, %row [0] : <3x4> to <4>\n%r = vector.broadcast %x : <4> to <3x4>",
    "%x = vector.multi_reduction <add>, %q, %row [1] : <4x4> to <4>\n%r = vector.broadcast %x : <4> to <3x4>",
    "%x = vector.multi_reduction <MOST>, %q, %row [1] : <4x4> to <4>\n%r = vector.broadcast %x : <4> to <3x4>",
    "%x = vector.multi_reduction <add>, %a, %s [0, 1] : <3x4> to T\n%r = vector.broadcast %x : T to <3x4>",
    "%x = vector.reduction <mul>, %three : <3> into T\n%r = vector.broadcast %x : T to <3x4>",
    "%x = vector.mask %m { vector.multi_reduction <add>, %a, %row [0] : <3x4> to <4> } : <3x4 i1> -> <4>\n%r = vector.broadcast %x : <4> to <3x4>",
    "%r = vector.transfer_read %t[%n, %c2], %s {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<8x8xT>, <3x4>",
    "%r = vector.transfer_read %t[%n, %n], %s {in_bounds = [true, false], permutation_map = affine_map<(i, j) -> (0, j)>} : tensor<8x8xT>, <3x4>",
]  # fmt: skip


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("i16", np.int16)])
def test_common_ops_need_no_memory(element, dtype):
    lines = []
    for n, case in enumerate(CASES):
        lines += [
            re.sub(r"%([rx])\b", rf"%\g<1>{n}", case),
            f"%at{n} = arith.constant {n} : index",
            f"%o{n + 1} = vector.transfer_write %r{n}, %o{n}[%at{n}, %c0, %c0] {{in_bounds = [true, true]}} : <3x4>, ALL",
        ]
    words = {
        "ALL": f"tensor<{len(CASES)}x3x4xT>",
        "K": element[0],
        "LESS": "olt" if element == "f32" else "slt",
        "MOST": "maximumf" if element == "f32" else "maxsi",
    }
    text = f"""func.func @f(%t: tensor<8x8xT>, %s: T, %n: index) -> ALL {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %o0 = tensor.empty() : ALL
      {GIVEN}{chr(10).join(lines)}
      return %o{len(CASES)} : ALL
    }}"""
    text = spelled(re.sub("|".join(words), lambda word: words[word[0]], text), element)
    module = parse_module(text)
    compiled = jit(module).f
    table = (np.random.default_rng(0).standard_normal((8, 8)) * 50).astype(dtype)
    for n in (0, 3, 6):
        (wanted,) = interpret(module, "f", [table, dtype(7), np.int64(n)]).results
        assert_array_equal(compiled(table, 7, n), wanted.data)
    apply_passes(module, "bufferize,lower-vectors-to-rows")
    assert "alloca" not in str(module)


TRANSFERS = {
    "inside": ("", "{in_bounds = [true, true]}"),
    "clipped": ("", ""),
    "rows clipped": ("", "{in_bounds = [false, true]}"),
    "masked": (", %m", "{in_bounds = [true, true]}"),
    "masked and clipped": (", %m", "{in_bounds = [true, false]}"),
}


@pytest.mark.parametrize("name", TRANSFERS)
def test_transfers_at_the_edges_match_or_fail(name):
    mask, attributes = TRANSFERS[name]
    text = f"""func.func @f(%t: tensor<?x?xT>, %i: index, %j: index, %n: index) -> (tensor<2x4xT>, tensor<?x?xT>) {{
      %c0 = arith.constant 0 : index
      %pad = arith.constant -1.0 : T
      %m = vector.create_mask %n, %n : <2x4 i1>
      %v = vector.transfer_read %t[%i, %j], %pad{mask} {attributes} : tensor<?x?xT>, <2x4>
      %e = tensor.empty() : tensor<2x4xT>
      %seen = vector.transfer_write %v, %e[%c0, %c0] : <2x4>, tensor<2x4xT>
      %w = arith.negf %v : <2x4>
      %u = vector.transfer_write %w, %t[%i, %j]{mask} {attributes} : <2x4>, tensor<?x?xT>
      return %seen, %u : tensor<2x4xT>, tensor<?x?xT>
    }}"""
    module = parse_module(spelled(text, "f64"))
    compiled, table = jit(module).f, np.arange(1.0, 19).reshape(3, 6)
    outcomes = set()
    for at in itertools.product(
        [-1, 0, 2, 3], [-(2**63), -1, 2, 4, 6, 2**40], [0, 1, 9]
    ):
        try:
            wanted = interpret(module, "f", [table, *map(np.int64, at)]).results
        except Fault:
            outcomes.add("fails")
            with pytest.raises(IndexError, match="out of bounds"):
                compiled(table, *at)
        else:
            outcomes.add("runs")
            for got, want in zip(compiled(table, *at), wanted, strict=True):
                assert_array_equal(got, want.data, str(at))
    assert outcomes == {"fails", "runs"}
