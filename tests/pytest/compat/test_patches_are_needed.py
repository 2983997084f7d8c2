"""
One input for each patch in `compat/`. We get it right, and xDSL alone does not. When a
test fails because xDSL has caught up, delete the patch, unless an older xDSL needs it.
"""

from pathlib import Path

import pytest

import xdsl_bufferize.compat
from compat.stock_xdsl import outcome
from compat.test_guest import outcomes
from xdsl_bufferize import new_context
from xdsl_bufferize.utils.versions import NEWEST, OLDEST, XDSL

VALUES = {
    **{"i": "index", "c": "i1", "n": "i32", "x": "f32", "d": "f64"},
    **{"m": "memref<4xf32>", "dyn": "memref<?xf32>", "any": "memref<*xf32>"},
    **{"far": "memref<4xf32, 1>", "tag": "memref<1xi32>"},
    **{"t": "tensor<4xf32>", "q": "tensor<?xf32>", "s": "tensor<f32>"},
    **{"v": "vector<4xf32>", "w": "vector<4xi32>", "k": "vector<4xi1>"},
    **{"a": "tensor<4x4xf32>", "b": "tensor<4x4xi8>", "shape": "tensor<1xindex>"},
}
T, M, A = VALUES["t"], VALUES["m"], VALUES["a"]
ID = "affine_map<(i) -> (i)>"
PAD = "tensor.pad %t low[1] high[0] {{ ^bb0(%j: index): {} tensor.yield %{} : f32 }} : tensor<4xf32> to tensor<5xf32>"
LOADING_PAD = PAD.format("%y = memref.load %m[%i] : memref<4xf32>", "y")


def case(body, has="", lacks=None, pipeline=""):
    """The output must have one text, and lack another."""
    arguments = ", ".join(f"%{name}: {type}" for name, type in VALUES.items())
    text = f"func.func @f({arguments}) {{\n{body}\nfunc.return\n}}"
    return (
        pipeline,
        body if body.startswith(("func.func", "memref.global")) else text,
        has,
        lacks,
    )


def dead(body, name):
    return case(body, lacks=name, pipeline="dce")


def through(narrow, name):
    body = f"%y = arith.index_cast %j : index to {narrow}\n%z = arith.sitofp %y : {narrow} to f32"
    pad = PAD.format(body, "z")
    return f'%{name} = {pad}\n"test.op"(%{name}) : (tensor<5xf32>) -> ()'


def attribute(text, has=""):
    return case(f'"test.op"() {{a = {text}}} : () -> ()', has)


CASES = {
    "affine": [
        case(f"affine.apply {ID}(%i) {{note}}", "{note}"),
        dead(f'"affine.min"(%i) <{{map = {ID}}}> : (index) -> index', "affine.min"),
        case(f"affine.load %m[symbol(%i)] : {M}"),
        case("affine.if affine_set<(i) : (i >= 0)>(%i) {}"),
        case("affine.parallel (%j) = (0) to (4) {}"),
    ],
    "affine_maps": [attribute("affine_map<()[a, b] -> (a * b)>")],
    "arith": [
        case("arith.sitofp %w : vector<4xi32> to vector<4xf32>"),
        case("arith.extsi %w : vector<4xi32> to vector<4xi64>"),
        case("arith.index_cast %w : vector<4xi32> to vector<4xindex>"),
        dead("arith.extsi %n : i32 to i64", "extsi"),
        case("arith.select %k, %v, %v : vector<4xi1>, vector<4xf32>"),
        case(
            "arith.cmpi eq, %w, %w : vector<4xi32>", "-> vector<4xi1>", None, "generic"
        ),
        case("arith.trunci %n overflow<nsw> : i32 to i8"),
        case("arith.truncf %d upward : f64 to f32"),
    ],
    "bufferization": [
        case(f"bufferization.to_buffer %t : {T} to memref<4xf32, strided<[2]>>"),
        case(f"bufferization.to_buffer %t {{note}} : {T} to {M}"),
        case(
            f'"bufferization.alloc_tensor"() <{{memory_space = 1, operandSegmentSizes = array<i32: 0, 0, 0>}}> : () -> {T}'
        ),
    ],
    "cf": [case("cf.cond_br %c weights([1, 2]), ^a, ^a\n^a:")],
    "core": [
        case("func.func private @f(tensor<4 x f32>)"),
        case("cf.br ^0\n^0:"),
        case(f"{through('i16', 'p')}\n{through('i24', 'r')}", "i24", None, "cse"),
        case(
            'func.func private @g()\nfunc.func @f() { "acme.loop"() ({ func.call @g() : () -> ()\n"acme.end"() : () -> () }) : () -> ()\nfunc.return }',
            pipeline="unregistered",
        ),
    ],
    "dense": [
        attribute("dense<[0.0, -0.0]> : tensor<2xf32>", "-0.0"),
        attribute('dense<"0x05"> : tensor<3xi1>', "[true, false, true]"),
        attribute("sparse<[[1]], [5]> : tensor<3xi32>", "[0, 5, 0]"),
    ],
    "func": [
        case('func.func private @f(i1 {bufferization.access = "read"})', "access"),
        case(
            'func.func @f() { "func.call"() <{callee = @f, no_inline}> : () -> ()\nfunc.return }'
        ),
    ],
    "gpu": [
        case("gpu.thread_id x"),
        case(
            "gpu.launch blocks(%b0, %b1, %b2) in (%g0 = %i, %g1 = %i, %g2 = %i) threads(%t0, %t1, %t2) in (%s0 = %i, %s1 = %i, %s2 = %i) { gpu.terminator }"
        ),
    ],
    "linalg": [
        case(
            f"linalg.matmul ins(%b, %b : tensor<4x4xi8>, tensor<4x4xi8>) outs(%a : {A}) -> {A}",
            "sitofp",
            None,
            "generic",
        ),
        case(
            f"linalg.transpose ins(%a : {A}) outs(%a : {A}) permutation = [1, 0] {{note}}",
            "{note}",
        ),
        case(
            f"linalg.reduce {{ arith.addf }} ins(%t : {T}) outs(%s : tensor<f32>) dimensions = [0]"
        ),
        case(
            f'linalg.generic {{indexing_maps = [{ID}, {ID}], iterator_types = ["parallel"]}} outs(%t, %t : {T}, {T}) {{ ^bb0(%y: f32, %z: f32): linalg.yield %y, %z : f32, f32 }} -> ({T}, {T})'
        ),
    ],
    "memref": [
        case(f"memref.copy %m, %m : {M} to {M}"),
        case(f'"memref.copy"(%m, %dyn) : ({M}, memref<?xf32>) -> ()'),
        case(f'"memref.copy"(%m, %any) : ({M}, memref<*xf32>) -> ()'),
        case(f"memref.cast %m : {M} to memref<?xf32>"),
        case(f"memref.dim {{note}} %m, %i : {M}"),
        case(f'"memref.load"(%m, %i) <{{alignment = 4}}> : ({M}, index) -> f32'),
        case(f"memref.global @g : {M}"),
        case(f"memref.atomic_rmw addf %x, %m[%i] : (f32, {M}) -> f32"),
        case(
            f"memref.dma_start %m[%i], %far[%i], %i, %tag[%i] : {M}, memref<4xf32, 1>, memref<1xi32>"
        ),
    ],
    "ml_program": [
        case(f'"ml_program.global_load_const"() <{{global = @g}}> : () -> {T}')
    ],
    "numbers": [
        attribute("0x7F800001 : f32", "0x7f800001"),
        attribute("dense<[1.5, 2.5]> : tensor<2xf128>", "2.5"),
        attribute("dense<[1, 2]> : tensor<2xi128>"),
    ],
    "properties": [
        case("arith.divsi %n, %n exact : i32", "exact"),
        case(f"memref.alloc() alignment = 64 : {M}"),
    ],
    "resources": [
        # In its second text, xDSL renames the resource anew at each mention.
        case(
            'func.func @f() attributes {a = dense_resource<blob> : tensor<1xi8>, b = dense_resource<blob> : tensor<1xi8>} { func.return }\n{-# dialect_resources: {builtin: {blob: "0x0100000007"}} #-}',
            "0x0100000007",
            "blob_1",
        )
    ],
    "scf": [
        case("scf.for unsigned %j = %i to %i step %i {}"),
        case("scf.if %c -> f32 { scf.yield %x : f32 } else { scf.yield %x : f32 }"),
        case("scf.while : () -> () { scf.condition(%c) } do { scf.yield }"),
        case("scf.execute_region no_inline { scf.yield }"),
        case("scf.index_switch %i default {}"),
        case("scf.parallel (%j) = (%i) to (%i) step (%i) {}"),
    ],
    "tensor": [
        case(f"tensor.empty() {{note}} : {T}", "{note}"),
        case(
            "tensor.reshape %q(%shape) : (tensor<?xf32>, tensor<1xindex>) -> tensor<*xf32>"
        ),
        case(
            "tensor.expand_shape %s [] output_shape [1] : tensor<f32> into tensor<1xf32>"
        ),
        case(PAD.format("", "x").replace("low[1]", "low[%i]")),
        case(
            f'%p = {LOADING_PAD}\nmemref.store %x, %m[%i] : {M}\n%other = {LOADING_PAD}\n"test.op"(%p, %other) : (tensor<5xf32>, tensor<5xf32>) -> ()',
            "%other",
            None,
            "cse",
        ),
    ],
    "tosa": [
        dead(f'"tosa.const"() <{{values = dense<0.0> : {T}}}> : () -> {T}', "tosa")
    ],
    "vector": [
        case("vector.print %x : f32"),
        case(
            f"vector.maskedstore %m[%i], %k, %v {{alignment = 4}} : {M}, vector<4xi1>, vector<4xf32>",
            "<{alignment",
            None,
            "generic",
        ),
        case(f"vector.transfer_read %m[%i], %x {{note}} : {M}, vector<4xf32>", "note"),
    ],
}
ALL = [(name, *each) for name, cases in CASES.items() for each in cases]
MACHINERY = {"__init__", "asking", "context", "older", "patching"}


def is_right(output, has, lacks):
    return (
        not output.startswith("refused")
        and has in output
        and not (lacks and lacks in output)
    )


@pytest.fixture(scope="module")
def alone():
    # Each goes twice, since xDSL keeps resources from one text to the next.
    texts = [(pipeline, text) for _, pipeline, text, *_ in ALL for _ in range(2)]
    return outcomes(texts, "--alone")[1::2]


@pytest.mark.parametrize("number", range(len(ALL)), ids=[name for name, *_ in ALL])
def test_patch_is_needed(alone, number):
    _, pipeline, text, *wanted = ALL[number]
    new_context()
    ours = outcome(pipeline, text)
    assert is_right(ours, *wanted), ours
    assert not is_right(alone[number], *wanted), f"xDSL has caught up with:\n{text}"


def test_each_file_of_patches_has_cases():
    folder = Path(xdsl_bufferize.compat.__file__).parent
    assert {path.stem for path in folder.glob("*.py")} == CASES.keys() | MACHINERY


def test_an_older_xdsl_is_still_supported():
    """Otherwise `compat/older.py` can go."""
    assert OLDEST < (0, 75) <= NEWEST
    assert OLDEST <= XDSL <= NEWEST
