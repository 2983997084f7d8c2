"""The passes that stand beside bufferization in pipelines written for MLIR."""

import shlex
import subprocess

import pytest
from generator import RUNNABLE, program
from outcomes import BOUNDARIES, executed, function, parse, transform

from xdsl_bufferize.checker import check
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.driver.pipeline import load_pipeline
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.ir.read.lowering_hints import lowering_of
from xdsl_bufferize.universe import PASSES, STAND_INS, pass_factories

ANY_LOOP = BOUNDARIES.replace("}", " allow-return-allocs-from-loops}")
UNKNOWN = "one-shot-bufferize{allow-unknown-ops}"
FREEING = [
    "expand-realloc,ownership-based-buffer-deallocation,canonicalize,buffer-deallocation-simplification,bufferization-lower-deallocations",
    "expand-realloc{emit-deallocs=false},ownership-based-buffer-deallocation{private-function-dynamic-ownership}",
    "buffer-deallocation",
]


def as_in_mlir_opt(pipeline):
    return load_pipeline(pipeline, pass_factories(PASSES) | pass_factories(STAND_INS))


def names(module):
    return [op.name for op in module.walk()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "pipeline",
    [
        "convert-elementwise-to-linalg,convert-tensor-to-linalg,linalg-generalize-named-ops,linalg-fuse-elementwise-ops",
        f"convert-elementwise-to-linalg,empty-tensor-to-alloc-tensor,{ANY_LOOP},{FREEING[0]},convert-linalg-to-loops",
    ],
)
def test_generated_programs_keep_their_behaviour(pipeline, seed):
    report = check(program(seed, RUNNABLE), as_in_mlir_opt(pipeline), trials=1)
    assert report, report


GROWING = """
  %m = memref.alloc(%c2) : memref<?xi32>
  memref.store %k, %m[%c0] : memref<?xi32>
  %r = $FOR iter_args(%old = %m) -> (memref<?xi32>) {
    %rest = arith.remui %j, %c3 : index
    %size = arith.addi %rest, %c1 : index
    %new = memref.realloc %old(%size) : memref<?xi32> to memref<?xi32>
    scf.yield %new : memref<?xi32>
  }
  %x = memref.load %r[%c0] : memref<?xi32>
  return %x : i32"""


@pytest.mark.parametrize("pipeline", FREEING)
def test_each_spelling_of_deallocation_frees_everything(pipeline):
    found = executed(function("", "i32", GROWING), pipeline)
    assert "memref.realloc" not in found
    assert "memref.dealloc" in found


@pytest.mark.parametrize("pipeline", ["expand-realloc", FREEING[0]])
def test_a_resized_buffer_that_the_program_frees_stays_the_programs(pipeline):
    body = GROWING.replace("return", "memref.dealloc %r : memref<?xi32>\n  return")
    found = executed(function("", "i32", body), f"{pipeline},buffer-deallocation")
    assert names(found.module).count("memref.dealloc") == 2


def test_a_dealloc_op_is_lowered():
    body = """%m = memref.alloc() : memref<i32>
      %yes = arith.constant true
      bufferization.dealloc (%m : memref<i32>) if (%yes)
      return"""
    found = executed(function("", "", body), "bufferization-lower-deallocations")
    assert "bufferization.dealloc" not in found
    assert "memref.dealloc" in found


LAYER = function(
    "%a: $M, %b: $M, %v: $T",
    "$T",
    """%p = linalg.matmul ins(%a, %a : $M, $M) outs(%b : $M) -> $M
    %e = tensor.empty() : $M
    %w = linalg.broadcast ins(%v : $T) outs(%e : $M) dimensions = [0]
    %s = linalg.map { arith.subi } ins(%p, %w : $M, $M) outs(%e : $M)
    %t = linalg.transpose ins(%s : $M) outs(%e : $M) permutation = [1, 0]
    %r = linalg.reduce { arith.addi } ins(%t : $M) outs(%v : $T) dimensions = [1]
    return %r : $T""",
)


@pytest.mark.parametrize("first", ["canonicalize", BOUNDARIES])
def test_named_ops_become_generics(first):
    found = executed(LAYER, as_in_mlir_opt(f"{first},linalg-generalize-named-ops"))
    left = [op.name for op in found.module.walk() if structured(op)]
    assert left == ["linalg.generic"] * 5


def test_only_linalg_on_memrefs_becomes_loops():
    loops = "convert-linalg-to-loops"
    assert "scf.for" not in executed(LAYER, as_in_mlir_opt(loops))
    assert "linalg." not in executed(LAYER, as_in_mlir_opt(f"{BOUNDARIES},{loops}"))


@pytest.mark.parametrize(
    "body",
    [
        "tensor.yield %k : i32",
        "%x = arith.constant 5 : i32\ntensor.yield %x : i32",
        "%d = arith.subi %i, %c2 : index\n%q = arith.divsi %c3, %d : index\n%x = arith.index_cast %q : index to i32\ntensor.yield %x : i32",
    ],
    ids=["from above", "constant", "valid only on the border"],
)
def test_a_pad_becomes_an_insertion(body):
    pad = f"%r = tensor.pad %t low[2] high[%n] {{ ^bb0(%i: index): {body} }} : $T to $D"
    text = function("%t: $T", "$D", f"{pad}\nreturn %r : $D")
    assert "tensor.pad" not in executed(text, "convert-tensor-to-linalg")


CHAIN = function(
    "%a: $T, %b: $T",
    "$T",
    """%p = arith.muli %b, %a : $T
    %q = arith.addi %b, %p : $T
    %r = arith.subi %q, %b : $T
    return %r : $T""",
)


def test_elementwise_ops_are_fused():
    found = executed(CHAIN, "convert-elementwise-to-linalg,linalg-fuse-elementwise-ops")
    assert names(found.module).count("linalg.generic") == 1


def test_elementwise_ops_compute_into_a_dying_operand():
    assert executed(CHAIN, f"convert-elementwise-to-linalg,{BOUNDARIES}").cost() == (
        0,
        0,
    )


BACKED = "%t = bufferization.to_tensor %m restrict writable : memref<4xi32> to $T\n"


def test_an_elementwise_op_leaves_the_memref_of_its_operand_alone():
    body = f"{BACKED}%r = arith.muli %t, %t : $T\n%x = tensor.extract %r[%c1] : $T\nreturn %x : i32"
    text = function("%m: memref<4xi32>", "i32", body)
    assert executed(text, f"convert-elementwise-to-linalg,{BOUNDARIES}").cost() == (
        1,
        0,
    )


@pytest.mark.parametrize(
    "first", ["eliminate-empty-tensors", "empty-tensor-to-alloc-tensor"]
)
def test_dead_tensor_ops_go_unless_they_write_a_memref(first):
    body = f"""{BACKED}%e = tensor.empty() : $T
      %dead = linalg.fill ins(%k : i32) outs(%e : $T) -> $T
      %kept = linalg.fill ins(%k : i32) outs(%t : $T) -> $T
      return"""
    text = function("%m: memref<4xi32>", "", body)
    found = executed(text, as_in_mlir_opt(f"{first},{BOUNDARIES}"))
    assert found.cost() == (0, 0)
    assert names(found.module).count("linalg.fill") == 1


REREAD = """%t = bufferization.to_tensor %m restrict writable : memref<4xi32> to $T
  %sum = linalg.add ins(%t, %t : $T, $T) outs(%t : $T) -> $T
  %square = linalg.mul ins(%sum, %sum : $T, $T) outs(%sum : $T) -> $T
  %r = linalg.sub ins(%square, %sum : $T, $T) outs(%square : $T) -> $T
  %x = tensor.extract %r[%c0] : $T
  vector.print %x : i32"""


def test_mlir_is_wrong_where_it_needs_a_buffer_less_in_an_unknown_op(mlir_opt):
    """wse-stencil's uvbke has this form: a tensor is read again after an update."""
    text = function(
        "",
        "",
        f"""%m = memref.alloc() : memref<4xi32>
        linalg.fill ins(%k : i32) outs(%m : memref<4xi32>)
        "dev.region"() ({{ {REREAD}\n"dev.end"() : () -> () }}) : () -> ()
        return""",
        "@main",
    ).replace("%n: index", "")
    flags = "--allow-unregistered-dialect", "--one-shot-bufferize=allow-unknown-ops"
    theirs = subprocess.check_output([mlir_opt, *flags], input=text, text=True)

    def printed(text):
        text = text.replace('"dev.region"', '"scf.execute_region"')
        return int(
            interpret(parse(text.replace("dev.end", "scf.yield")), "main").output
        )

    assert printed(text) == printed(str(transform(text, UNKNOWN))) == 154 * 154 - 154
    assert printed(theirs) != printed(text)


def test_the_advice_for_tosa_works_on_a_loop(mlir_opt):
    text = """func.func @main() {
      %start = arith.constant dense<3> : tensor<i32>
      %limit = arith.constant dense<100> : tensor<i32>
      %end = tosa.while_loop (%x = %start) : (tensor<i32>) -> tensor<i32> {
        %go = tosa.greater %limit, %x : (tensor<i32>, tensor<i32>) -> tensor<i1>
        tosa.yield %go : tensor<i1>
      } do {
      ^bb0(%y: tensor<i32>):
        %next = tosa.add %y, %y : (tensor<i32>, tensor<i32>) -> tensor<i32>
        tosa.yield %next : tensor<i32>
      }
      %n = tensor.extract %end[] : tensor<i32>
      vector.print %n : i32
      return
    }"""
    _, *flags = shlex.split(lowering_of("tosa.while_loop").split("`")[1])
    lowered = subprocess.check_output([mlir_opt, *flags], input=text, text=True)
    assert interpret(transform(lowered, "bufferize"), "main").output == "192\n"
