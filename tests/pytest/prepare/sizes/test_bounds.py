"""Bounds and fixed shapes for arguments, from marks and from options."""

import pickle

import numpy as np
import pytest
from outcomes import parse, transform

from xdsl_bufferize import BufferizationError, bufferize, check, jit
from xdsl_bufferize.cli import main
from xdsl_bufferize.interpreter import Fault, interpret
from xdsl_bufferize.utils.options import OptionError

T, OUT = "tensor<?x?xi32>", "tensor<?xi32>"
BODY = f"""{{
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %square = arith.muli %x, %x : {T}
  %padded = tensor.pad %square low[1, 0] high[0, 1] {{
  ^bb0(%i: index, %j: index):
    tensor.yield %seven : i32
  }} : {T} to {T}
  %flat = tensor.collapse_shape %x [[0, 1]] : {T} into {OUT}
  %both = tensor.concat dim(0) %flat, %flat : ({OUT}, {OUT}) -> {OUT}
  return %padded, %seven, %both : {T}, i32, {OUT}
}}"""
TYPES = f"({T}, i32, {OUT})"
PLAIN = f"func.func @f(%x: {T}) -> {TYPES} {BODY}"
MARKED = PLAIN.replace(f"%x: {T}", f"%x: {T} {{bufferize.bound = array<i64: 6, 4>}}", 1)
CALLING = f"""func.func private @inner(%x: {T}) -> {TYPES} attributes {{no_inline}} {BODY}
func.func @f(%x: {T}) -> {TYPES} {{
  %a:3 = func.call @inner(%x) : ({T}) -> {TYPES}
  %b:3 = func.call @inner(%a#0) : ({T}) -> {TYPES}
  return %b#0, %b#1, %a#2 : {T}, i32, {OUT}
}}"""
SHAPES = [(0, 0), (0, 3), (1, 1), (5, 3), (6, 4)]
STATIC = "bufferize{fuse static-memory bounds=x:6x4}"


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape) - 3


def expect(text, x, got):
    wanted = interpret(parse(text), "f", [x]).results
    for a, b in zip(got, wanted, strict=True):
        a, b = (v.data if hasattr(v, "holes") else v for v in (a, b))
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(
    ("text", "pipeline"),
    [
        (PLAIN, STATIC),
        (MARKED, "bufferize{static-memory}"),
        (CALLING, STATIC),
        (
            MARKED,
            "convert-elementwise-to-linalg,one-shot-bufferize{bufferize-function-boundaries "
            "function-boundary-type-conversion=identity-layout-map},assign-static-memory",
        ),
    ],
    ids=["option", "mark", "calls", "single passes"],
)
def test_static_memory_reports_the_sizes_of_open_results(text, pipeline):
    module = transform(text, pipeline)
    assert "memref.alloc" not in str(module)
    for shape in SHAPES:
        x = numbers(*shape)
        expect(text, x, interpret(module, "f", [x]).results)
    with pytest.raises(Fault, match=r"dimension 1 of argument 0 \(%x\) of @f is over"):
        interpret(module, "f", [numbers(2, 5)])
    assert check(text, pipeline)


def test_open_results_are_computed_in_buffers_outside_the_limit():
    module = transform(
        PLAIN, "bufferize{fuse static-memory memory-limit=0 bounds=0:6x4}"
    )
    assert (
        "%result: memref<35xi32> {bufferize.result = 0 : i64}, "
        "%result_1: memref<48xi32> {bufferize.result = 2 : i64}, "
        "%result_sizes: memref<2xindex> {bufferize.result_sizes = 0 : i64}, "
        "%result_sizes_1: memref<1xindex> {bufferize.result_sizes = 2 : i64}) -> i32"
    ) in str(module)


def test_a_saved_module_reports_sizes_and_a_refused_call_writes_nothing():
    f = pickle.loads(pickle.dumps(jit(transform(PLAIN, STATIC)))).f
    for shape in SHAPES:
        expect(PLAIN, numbers(*shape), f(numbers(*shape)))
    given = [np.full(35, 9, np.int32), np.full(48, 9, np.int32), np.full(2, 9)]
    with pytest.raises(ValueError, match=r"dimension 0 of argument 0 \(%x\).* of 6"):
        f(numbers(7, 1), *given)
    assert all((each == 9).all() for each in given)


def test_jit_plans_a_limit_for_the_bound():
    f = jit(PLAIN, bounds={"f": {"x": (6, 4)}}, memory_limit=512).f
    for shape in SHAPES:
        expect(PLAIN, numbers(*shape), f(numbers(*shape)))
    with pytest.raises(ValueError, match="over its bound of 4"):
        f(numbers(1, 5))


def test_a_limit_holds_through_calls_and_names_what_is_unbounded():
    module = transform(CALLING, "bufferize{memory-limit=1024 bounds=0:6x4}")
    run = interpret(module, "f", [numbers(6, 4)])
    expect(CALLING, numbers(6, 4), run.results)
    assert run.counts.peak_bytes <= 1024
    with pytest.raises(BufferizationError, match=r"memory-limit needs(.|\n)*f:0:NxN"):
        transform(CALLING, "bufferize{memory-limit=1024}")


def test_a_size_that_is_read_from_a_result_keeps_its_bound():
    """The result becomes a view of the caller's buffer, which `%m` is then read from."""
    text = """func.func @f(%n: index) -> (memref<?xi32>, i32) {
      %c0 = arith.constant 0 : index
      %seven = arith.constant 7 : i32
      %result = memref.alloc(%n) : memref<?xi32>
      linalg.fill ins(%seven : i32) outs(%result : memref<?xi32>)
      %m = memref.dim %result, %c0 : memref<?xi32>
      %copy = memref.alloc(%m) : memref<?xi32>
      memref.copy %result, %copy : memref<?xi32> to memref<?xi32>
      %first = memref.load %copy[%c0] : memref<?xi32>
      return %result, %first : memref<?xi32>, i32
    }"""
    module = transform(text, "bound-arguments{bounds=n:9},assign-static-memory")
    sevens, first = jit(module).f(3)
    assert (sevens.tolist(), first) == ([7, 7, 7], 7)


SPLAT = f"""func.func @f(%n: index) -> {OUT} {{
  %k = arith.constant 7 : i32
  %c2 = arith.constant 2 : index
  %size = arith.subi %n, %c2 : index
  %t = tensor.splat %k[%size] : {OUT}
  return %t : {OUT}
}}"""


def test_an_integer_can_be_bounded():
    f = jit(transform(SPLAT, "bufferize{static-memory bounds=n:9}")).f
    assert [f(n).tolist() for n in (2, 3, 9)] == [[], [7], [7] * 7]
    for n, message in (10, "bound of 9"), (-1, "bound of 9"), (1, "is negative"):
        with pytest.raises(ValueError, match=message):
            f(n)


def test_a_result_is_not_written_before_the_assertion_that_bounds_it():
    late = """vector.print %k : i32
      %fits = arith.cmpi ule, %n, %c2 : index
      cf.assert %fits, "too long"
      return"""
    with pytest.raises(BufferizationError, match="static bound on the size of this"):
        transform(SPLAT.replace("return", late), "bufferize{static-memory}")


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        (PLAIN, "", r"dimensions 0 and 1 of argument 0 \(%x\) of @f.*f:0:NxN"),
        (CALLING, "bounds=0:6", r"dimension 1 of argument 0 \(%x\) of @f.*i64: -1, N>"),
        (SPLAT, "", r"depends on argument 0 \(%n\) of @f.*--bound f:0:N"),
    ],
    ids=["tensor", "calls", "integer"],
)
def test_the_error_names_the_argument_to_bound(text, options, remedy):
    with pytest.raises(BufferizationError, match=remedy):
        transform(text, f"bufferize{{static-memory {options}}}")


LOOP = f"""func.func @f(%x: {T}, %y: {T}, %c: i1) -> {T} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : {T}
  %m = tensor.dim %x, %c1 : {T}
  %sum = arith.addi %x, %y : {T}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %sum) -> {T} {{
    %row = tensor.extract_slice %t[%i, 0] [1, %m] [1, 1] : {T} to {OUT}
    %new = scf.if %c -> {OUT} {{
      %square = arith.muli %row, %row : {OUT}
      scf.yield %square : {OUT}
    }} else {{
      scf.yield %row : {OUT}
    }}
    %next = tensor.insert_slice %new into %t[%i, 0] [1, %m] [1, 1] : {OUT} into {T}
    scf.yield %next : {T}
  }}
  return %r : {T}
}}"""


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fixed_shape_is_static_throughout(shape):
    bufferize(module := parse(PLAIN), shapes={0: shape})
    assert "?x" not in str(module)
    expect(PLAIN, numbers(*shape), interpret(module, "f", [numbers(*shape)]).results)


def test_a_fixed_shape_reaches_loops_branches_and_other_arguments():
    pipeline = "convert-elementwise-to-linalg,fix-shapes{shapes=x:5x3}"
    lines = str(transform(LOOP, pipeline)).splitlines()
    assert all("%y" in line for line in lines if "?x" in line)
    assert check(LOOP, "bufferize{shapes=x:5x3,y:5x3}")
    assert check(LOOP, "bufferize{fuse static-memory shapes=x:?x3 bounds=x:3}")


def test_jit_refuses_another_shape_than_the_fixed_one():
    with pytest.raises(ValueError, match=r"\(%x\) of @f must have shape \(2, \?\)"):
        jit(CALLING, shapes={"x": 2}).f(numbers(3, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": "16"}, r"bounds takes \[FUNCTION:\]ARGUMENT:SIZES, not '16'"),
        ({"bounds": {0: -1}}, "not '0:-1'"),
        ({"shapes": {0: (2.5, 1)}}, "not '0:2.5x1'"),
        ({"bounds": {0: 2**40}}, "sizes below"),
        ({"bounds": {3: 4}}, "@f has no argument '3'"),
        ({"bounds": {"g": {0: 4}}}, "there is no function @g"),
        ({"bounds": {0: (1, 2, 3)}}, "fewer than 3 dimensions"),
        ({"shapes": {"c": 1}}, "no ranked tensor or memref"),
        ({"bounds": {"c": 4}}, "4 does not fit the type i1"),
        ({"shapes": ["x:2", "x:3"]}, "is 2 already"),
        ({"shapes": {"x": 2, "y": 3}}, "every call would fail"),
        ({"shapes": {"x": 5}, "bounds": {"x": 4}}, "would fail: .* bound of 4"),
    ],
)
def test_bad_options_are_refused(options, message):
    module = parse(LOOP)
    with pytest.raises((OptionError, BufferizationError), match=message):
        bufferize(module, **options)
    assert str(module) == str(parse(LOOP))


def test_a_bad_mark_is_refused():
    with pytest.raises(BufferizationError, match="must be a number or a list"):
        transform(MARKED.replace("array<i64: 6, 4>", '"six"'), "bufferize")


MAIN = f"""{PLAIN}
func.func @main() {{
  %c1 = arith.constant 1 : index
  %t = arith.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %x = tensor.cast %t : tensor<3x2xi32> to {T}
  %r:3 = func.call @f(%x) : ({T}) -> {TYPES}
  %v = tensor.extract %r#0[%c1, %c1] : {T}
  vector.print %v : i32
  return
}}"""


@pytest.mark.parametrize(
    "options",
    [
        ["--target", "riscv", "-p", "bufferize{static-memory}", "--bound", "0:3x2"],
        ["-p", "bufferize{static-memory inline=false}", "--bound", "f:x:4x4"],
        ["--target", "interpreter", "-p", "bufferize{inline=0}", "--shape", "0:3x2"],
    ],
)
def test_the_commands_take_bounds_and_shapes(options, tmp_path, capfd):
    (path := tmp_path / "main.mlir").write_text(MAIN)
    assert main(["run", *options, str(path)]) == 0
    assert capfd.readouterr().out == "4\n"
    assert main(["run", *options[:-1], "0:2x2", str(path)]) == 1
    capfd.readouterr()
    assert main(["run", *options[:-1], "2", str(path)]) == 1
    assert capfd.readouterr().err.startswith("error: ")
