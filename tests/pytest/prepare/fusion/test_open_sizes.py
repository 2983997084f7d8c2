"""Fusion through slices, gathers, reshapes, pads and concats that are open."""

import numpy as np
import pytest
from outcomes import parse, transform

from xdsl_bufferize import jit
from xdsl_bufferize.interpreter import interpret

T, V = "tensor<?x4xi32>", "tensor<?xi32>"
SIZES = (0, 1, 5, 8)
PLAIN = 'iterator_types = ["parallel", "parallel"]'
SAME = "affine_map<(i, j) -> (i, j)>"


def program(result, body):
    return f"""func.func @f(%x: {T} {{bufferization.writable = false}}, %at: index) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %k = arith.constant 7 : i32
      %n = tensor.dim %x, %c0 : {T}
      %e = tensor.empty(%n) : {T}
      %y = linalg.generic {{indexing_maps = [{SAME}, {SAME}], {PLAIN}}} ins(%x : {T}) outs(%e : {T}) {{
      ^bb0(%v: i32, %out: i32):
        %i = linalg.index 0 : index
        %row = arith.index_cast %i : index to i32
        %sum = arith.addi %v, %row : i32
        linalg.yield %sum : i32
      }} -> {T}
      {body}
      return %r : {result}
    }}"""


SLICE = f"""%m = arith.subi %n, %at : index
    %z = arith.muli %y, %y : {T}
    %r = tensor.extract_slice %z[%at, 1] [%m, 1] [1, 1] : {T} to {V}"""
GATHER = f"""%z = arith.muli %y, %x : {T}
    %e1 = tensor.empty(%n) : {V}
    %r = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}} outs(%e1 : {V}) {{
    ^bb0(%out: i32):
      %i = linalg.index 0 : index
      %j = arith.addi %at, %c0 : index
      %column = arith.minui %i, %c2 : index
      %v = tensor.extract %z[%j, %column] : {T}
      linalg.yield %v : i32
    }} -> {V}"""
SUM = """%zero = arith.constant dense<0> : tensor<i32>
    %s = linalg.reduce ins(%z : TYPE) outs(%zero : tensor<i32>) dimensions = AXES (%a: i32, %b: i32) {
      %twice = arith.addi %b, %b : i32
      %next = arith.addi %a, %twice : i32
      linalg.yield %next : i32
    }
    %r = tensor.extract %s[] : tensor<i32>"""


def summed(type_, axes):
    """The sum weighs each element by its position."""
    return SUM.replace("TYPE", type_).replace("AXES", str(list(range(axes))))


FINE, WIDE = "tensor<?x2x2xi32>", "tensor<?x6xi32>"
PROGRAMS = {
    "a slice": program(V, SLICE),
    "a gather": program(V, GATHER),
    "a collapse": program("i32", f"""
        %flat = tensor.collapse_shape %y [[0, 1]] : {T} into {V}
        %other = tensor.collapse_shape %x [[0, 1]] : {T} into {V}
        %z = arith.muli %flat, %other : {V}
        {summed(V, 1)}"""),
    "an expansion": program("i32", f"""
        %flat = tensor.collapse_shape %x [[0, 1]] : {T} into {V}
        %square = arith.muli %flat, %flat : {V}
        %z = tensor.expand_shape %square [[0, 1, 2]] output_shape [%n, 2, 2] : {V} into {FINE}
        {summed(FINE, 3)}"""),
    "a pad": program("i32", f"""
        %z = tensor.pad %x low[2, 1] high[1, 1] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %k : i32
        }} : {T} to {WIDE}
        {summed(WIDE, 2)}"""),
    "a concat": program(T, f"""
        %row = arith.constant dense<[[1, 2, 3, 4]]> : tensor<1x4xi32>
        %z = tensor.concat dim(0) %x, %row, %y : ({T}, tensor<1x4xi32>, {T}) -> {T}
        %r = arith.muli %z, %z : {T}"""),
    "rows in a loop": program("i32", f"""
        %r = scf.for %t = %c0 to %n step %c1 iter_args(%total = %k) -> i32 {{
          %row = tensor.extract_slice %y[%t, 0] [1, 4] [1, 1] : {T} to tensor<4xi32>
          %v = tensor.extract %row[%c1] : tensor<4xi32>
          %next = arith.addi %total, %v : i32
          scf.yield %next : i32
        }}"""),
}  # fmt: skip


def rows(count):
    return np.arange(4 * count, dtype=np.int32).reshape(count, 4) % 7 - 2


def same_result(text, module, *arguments):
    wanted, got = (interpret(each, "f", arguments) for each in (parse(text), module))
    a, b = (
        np.asarray(r.data if hasattr(r, "holes") else r)
        for r in (*got.results, *wanted.results)
    )
    np.testing.assert_array_equal(a, b, strict=True)
    return got.counts, a.nbytes


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_temporary_grows_with_the_rows(name):
    module = transform(PROGRAMS[name], "bufferize{fuse}")
    for size in (*SIZES, 33):
        counts, result_bytes = same_result(
            PROGRAMS[name], module, rows(size), size // 2
        )
    # A loop whose size no operand gives takes a byte for each iteration.
    assert counts.peak_bytes - result_bytes < 3 * size


@pytest.mark.parametrize("name", ["a slice", "a gather", "a concat"])
def test_compiled_code_agrees_and_still_checks_its_indices(name):
    f = jit(PROGRAMS[name]).f
    for size in SIZES:
        wanted = interpret(parse(PROGRAMS[name]), "f", [rows(size), size // 2])
        np.testing.assert_array_equal(f(rows(size), size // 2), wanted.results[0].data)
    if name != "a concat":
        with pytest.raises((IndexError, ValueError)):
            f(rows(3), 5)


def test_a_slice_of_a_broadcast_is_still_checked():
    text = program("tensor<2xi32>", f"""
        %e1 = tensor.empty(%n) : {V}
        %z = linalg.fill ins(%k : i32) outs(%e1 : {V}) -> {V}
        %r = tensor.extract_slice %z[%at] [2] [1] : {V} to tensor<2xi32>""")  # fmt: skip
    f = jit(text).f
    assert f(rows(5), 3).tolist() == [7, 7]
    with pytest.raises(IndexError):
        f(rows(5), 4)


@pytest.mark.parametrize(
    "body",
    [
        f"""%z = arith.addi %a, %b : {T}
        %r = tensor.extract_slice %z[%at, 0] [%at, 4] [1, 1] : {T} to {T}""",
        f"""%z = tensor.concat dim(1) %a, %b : ({T}, {T}) -> tensor<?x8xi32>
        %w = arith.addi %z, %z : tensor<?x8xi32>
        %r = tensor.extract_slice %w[0, 2] [%at, 4] [1, 1] : tensor<?x8xi32> to {T}""",
    ],
)
def test_sizes_that_disagree_are_still_refused(body):
    f = jit(
        f"func.func @f(%a: {T}, %b: {T}, %at: index) -> {T} {{ {body}\nreturn %r : {T} }}"
    ).f
    assert f(rows(3), rows(3), 1).shape == (1, 4)
    with pytest.raises(ValueError, match="sizes"):
        f(rows(3), rows(5), 1)


def test_only_checks_that_can_fail_are_kept():
    text = f"""func.func @f(%a: {T}, %b: {T}) -> {T} {{
      %s = arith.addi %a, %b : {T}
      %t = arith.muli %s, %b : {T}
      %r = arith.subi %t, %b : {T}
      return %r : {T}
    }}"""
    checked = str(transform(text, "bufferize,insert-runtime-checks"))
    assert checked.count("do not fit") == 1
    with pytest.raises(ValueError, match="do not fit"):
        jit(text, fuse=False).f(rows(3), rows(2))


HEAD = f"""%fineN = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 2] : {T} into {FINE}
    %eN = tensor.empty(%n) : {FINE}
    %tN = linalg.transpose ins(%fineN : {FINE}) outs(%eN : {FINE}) permutation = [0, 2, 1]
    %hN = tensor.collapse_shape %tN [[0], [1, 2]] : {FINE} into {T}
"""
HEADS = "".join(HEAD.replace("N", str(n)) for n in range(3))
EIGHT, TWELVE, ONE = "tensor<?x8xi32>", "tensor<?x12xi32>", "tensor<?x1x4xi32>"
CONCATS = {
    "joined heads": program(TWELVE, f"""{HEADS}
        %r = tensor.concat dim(1) %h0, %h1, %h2 : ({T}, {T}, {T}) -> {TWELVE}"""),
    "one concat in another": program(TWELVE, f"""{HEADS}
        %z = tensor.concat dim(1) %h0, %h1 : ({T}, {T}) -> {EIGHT}
        %r = tensor.concat dim(1) %z, %h2 : ({EIGHT}, {T}) -> {TWELVE}"""),
    "along the open size": program(T, f"""{HEADS}
        %r = tensor.concat dim(0) %h0, %h1 : ({T}, {T}) -> {T}"""),
    "split parts": program("tensor<?x4x2xi32>", f"""
        %z = arith.muli %x, %x : {T}
        %a = tensor.expand_shape %y [[0], [1, 2]] output_shape [%n, 2, 2] : {T} into {FINE}
        %b = tensor.expand_shape %z [[0], [1, 2]] output_shape [%n, 2, 2] : {T} into {FINE}
        %r = tensor.concat dim(1) %a, %b : ({FINE}, {FINE}) -> tensor<?x4x2xi32>"""),
    "a stack": program("tensor<?x2x4xi32>", f"""
        %z = arith.muli %x, %x : {T}
        %a = tensor.expand_shape %y [[0, 1], [2]] output_shape [%n, 1, 4] : {T} into {ONE}
        %b = tensor.expand_shape %z [[0, 1], [2]] output_shape [%n, 1, 4] : {T} into {ONE}
        %r = tensor.concat dim(1) %a, %b : ({ONE}, {ONE}) -> tensor<?x2x4xi32>"""),
}  # fmt: skip


@pytest.mark.parametrize(
    "pipeline", ["bufferize", "bufferize{fuse}", "bufferize{shapes=0:5}"]
)
@pytest.mark.parametrize("name", CONCATS)
def test_reshaped_parts_are_computed_in_their_places(name, pipeline):
    module = transform(CONCATS[name], pipeline)
    for size in [5] if "shapes" in pipeline else SIZES:
        same_result(CONCATS[name], module, rows(size), 0)
    assert (str(module).count("memref.alloc("), str(module).count("memref.copy")) == (
        1,
        0,
    )
