"""Whole-tensor arithmetic, globals, and the regions of `affine` and `shape`."""

import subprocess

import numpy as np
import pytest
from outcomes import ANY_LOOP, executed, function, parse, spell, transform

from xdsl_bufferize import BufferizationError, jit
from xdsl_bufferize.interpreter import interpret

# Each: the arguments, the type of %r, and how %r is made.
ELEMENTWISE = {
    "in a chain": ("%t: $D", "$D", """
        %same = arith.cmpi slt, %t, %t : $D
        %wide = arith.extui %same : tensor<?xi1> to $D
        %r = arith.subi %wide, %t : $D"""),
    "select by elements": ("%c: tensor<4xi1>, %t: $T, %u: $T", "$T", "%r = arith.select %c, %t, %u : tensor<4xi1>, $T"),
    "two results": ("%t: $T, %u: $T", "$T", """
        %low, %high = arith.mulsi_extended %t, %u : $T
        %r = arith.xori %low, %high : $T"""),
    "rank 0": ("%t: tensor<f32>", "tensor<f32>", "%r = math.absf %t : tensor<f32>"),
    "flags": ("%t: tensor<2x?xf32>", "tensor<2x?xf32>", "%r = arith.mulf %t, %t fastmath<nnan> : tensor<2x?xf32>"),
}  # fmt: skip
REGIONS = {
    "affine.for": ("%t: $T", "$T", """
        %r = affine.for %i = 0 to 4 iter_args(%a = %t) -> $T {
          %b = tensor.insert %k into %a[%i] : $T
          affine.yield %b : $T
        }"""),
    "affine.for that swaps": ("%t: $T, %u: $T", "$T", """
        %r, %s = affine.for %i = 0 to %n iter_args(%a = %t, %b = %u) -> ($T, $T) {
          %e = tensor.empty() : $T
          %c = linalg.add ins(%a, %b : $T, $T) outs(%e : $T) -> $T
          affine.yield %b, %c : $T, $T
        }
        %x = tensor.extract %t[%c1] : $T
        vector.print %x : i32"""),
    "affine.for that grows": ("%t: $D", "$D", """
        %r = affine.for %i = 0 to %n iter_args(%a = %t) -> $D {
          %b = tensor.concat dim(0) %a, %t : ($D, $D) -> $D
          affine.yield %b : $D
        }"""),
    "affine.if": ("%t: $T", "$T", """
        %r = affine.if affine_set<()[s] : (s - 2 >= 0)>()[%n] -> $T {
          %b = tensor.splat %k : $T
          affine.yield %b : $T
        } else {
          affine.yield %t : $T
        }"""),
    "shape.assuming": ("%t: $T", "$T", """
        %yes = shape.const_witness true
        %small = arith.cmpi sge, %n, %c0 : index
        %checked = shape.cstr_require %small, "negative"
        %both = shape.assuming_all %yes, %checked
        %s, %r = shape.assuming %both -> ($T, $T) {
          %b = tensor.insert %k into %t[%c1] : $T
          %c = tensor.splat %k : $T
          shape.assuming_yield %c, %b : $T, $T
        }
        %x = tensor.extract %t[%c1] : $T
        vector.print %x : i32"""),
}  # fmt: skip


def source(arguments, type, body):
    return function(arguments, type, f"{body}\nreturn %r : {type}")


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_arithmetic_on_tensors(name):
    text = source(*ELEMENTWISE[name])
    assert "linalg.generic" in executed(text, "convert-elementwise-to-linalg")
    assert "tensor<" not in executed(text, "bufferize")
    with pytest.raises(BufferizationError, match="run convert-elementwise-to-linalg"):
        transform(text, ANY_LOOP)


@pytest.mark.parametrize("pipeline", [ANY_LOOP, "bufferize"])
@pytest.mark.parametrize("name", REGIONS)
def test_regions_that_carry_tensors(name, pipeline):
    outcome = executed(source(*REGIONS[name]), pipeline)
    assert "tensor<" not in outcome
    if name == "affine.for" and pipeline == ANY_LOOP:
        assert outcome.cost() == (0, 0)


def test_a_constraint_is_checked_when_compiled():
    pytest.importorskip("llvmlite")
    compiled, t = jit(source(*REGIONS["shape.assuming"])).f, np.zeros(4, np.int32)
    assert compiled(t, 1).tolist() == [0, 77, 0, 0]
    with pytest.raises(Exception, match="negative"):
        compiled(t, -1)


GLOBALS = spell("""
ml_program.global private mutable @state(dense<[1, 2, 3, 4]> : $T) : $T
ml_program.global private mutable @calls(10 : i32) : i32
ml_program.global private @step(dense<[1, 0, 0, 1]> : $T) : $T
func.func @tick() -> ($T, i32) {
  %old = ml_program.global_load @state : $T
  %step = "ml_program.global_load_const"() <{global = @step}> : () -> $T
  %new = linalg.add ins(%old, %step : $T, $T) outs(%old : $T) -> $T
  ml_program.global_store @state = %new : $T
  %n = ml_program.global_load @calls : i32
  %m = arith.addi %n, %n : i32
  ml_program.global_store @calls = %m : i32
  return %old, %n : $T, i32
}
func.func @twice() -> ($T, $T, $T) {
  %a, %n = func.call @tick() : () -> ($T, i32)
  %b = ml_program.global_load @state : $T
  %c, %m = func.call @tick() : () -> ($T, i32)
  %d = ml_program.global_load_const @step : $T
  return %a, %b, %d : $T, $T, $T
}""")


@pytest.mark.parametrize("pipeline", [ANY_LOOP, "bufferize", "bufferize{inline=0}"])
def test_a_load_keeps_its_value_across_a_store(pipeline):
    assert "ml_program" not in executed(GLOBALS, pipeline)


def test_globals_last_from_call_to_call():
    pytest.importorskip("llvmlite")
    tick = jit(GLOBALS).tick
    got = [(list(state), calls) for state, calls in (tick(), tick())]
    assert got == [([1, 2, 3, 4], 10), ([2, 2, 3, 5], 20)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("store @state", "store @step", "cannot take the immutable @step"),
        ("const @step", "const @state", "cannot take the mutable @state"),
        ("load @calls", "load @state", "@state is of type"),
        ("load @calls", "load @other", "no ml_program.global @other"),
    ],
)
def test_a_bad_access_is_refused(old, new, message):
    with pytest.raises(BufferizationError, match=message):
        transform(GLOBALS.replace(old, new), "bufferize")


def test_random_fill_has_mlirs_numbers(mlir_opt):
    text = """func.func @main() {
      %low = arith.constant -2.0 : f64
      %high = arith.constant 5.0 : f64
      %seed = arith.constant 11 : i32
      %c0 = arith.constant 0 : index
      %e = tensor.empty() : tensor<3x4xf64>
      %r = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32) outs(%e : tensor<3x4xf64>) -> tensor<3x4xf64>
      %v = vector.transfer_read %r[%c0, %c0], %low : tensor<3x4xf64>, vector<3x4xf64>
      vector.print %v : vector<3x4xf64>
      return
    }"""
    command = [mlir_opt, "--linalg-generalize-named-ops"]
    generic = subprocess.check_output(command, input=text, text=True)
    ours = executed(text, "bufferize").module
    assert interpret(ours).output == interpret(parse(generic)).output


@pytest.mark.parametrize(
    ("op", "way_out"),
    [
        ('"stablehlo.abs"(%t) : ($T) -> $T', "iree-stablehlo-input"),
        ("tosa.add %t, %t : ($T, $T) -> $T", "tosa-to-linalg"),
        ('"my.op"(%t) : ($T) -> $T', "register_model"),
    ],
)
def test_a_refusal_gives_the_name_the_place_and_the_way_out(op, way_out):
    name = op.split('"')[1] if '"' in op else op.split()[0]
    with pytest.raises(BufferizationError, match=rf"(?s)test.mlir:7:6: .*{name}.*{way_out}"):  # fmt: skip
        transform(source("%t: $T", "$T", f"%r = {op}"), "bufferize")


def test_an_unreadable_op_of_a_front_end_gives_the_way_out():
    with pytest.raises(BufferizationError, match=r"stablehlo\.abs; lower it first"):
        parse(source("%t: $T", "$T", "%r = stablehlo.abs %t : $T"))
