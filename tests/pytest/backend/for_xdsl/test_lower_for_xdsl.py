"""The output of `lower-for-xdsl`, executed by xDSL alone and by our own checker."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from generator import RUNNABLE, program
from outcomes import executed, function, parse, transform
from xdsl.xdsl_opt_main import xDSLOptMain

from xdsl_bufferize import BufferizationError
from xdsl_bufferize.interpreter import interpret

PYTHON = os.environ.get("STOCK_XDSL_PYTHON", sys.executable)
"""CI names one in a venv that has xDSL and nothing of ours."""
STATIC = "bufferize{static-memory},lower-for-xdsl"
T = "tensor<8x8xf64>"
A, B = np.random.default_rng(0).integers(-9, 9, (2, 8, 8)).astype(float)


def op(result, name, a, b, out=None, type=T):
    empty = "" if out else f"%e{result} = tensor.empty() : {type}\n"
    return f"{empty}%{result} = linalg.{name} ins(%{a}, %{b} : {type}, {type}) outs(%{out or 'e' + result} : {type}) -> {type}\n"


def loop(end, step, carried, body):
    inits = ", ".join(f"%{name} = %{init}" for name, init, _ in carried)
    types = ", ".join(type for *_, type in carried)
    return f"%l:{len(carried)} = scf.for %i = %c0 to %c{end} step %c{step} iter_args({inits}) -> ({types}) {{\n{body} : {types}\n}}\n"


def fibonacci(a, b, count):
    return fibonacci(b, a + b, count - 1) if count else b


ID = "affine_map<(i, j) -> (i, j)>"
ROWS, CORNER = "tensor<2x8xf64>", "tensor<2x2xf64>"
KERNELS = {
    "chain": (
        op("s", "add", "a", "b")
        + op("p", "mul", "a", "b")
        + op("d", "sub", "a", "b")
        + op("q", "mul", "s", "p")
        + op("r", "add", "q", "d"),
        (A + B) * (A * B) + (A - B),
    ),
    "matmul": (
        f"%z = arith.constant 0.0 : f64\n%e = tensor.empty() : {T}\n%f = linalg.fill ins(%z : f64) outs(%e : {T}) -> {T}\n"
        + op("r", "matmul", "a", "b", "f"),
        A @ B,
    ),
    "into an argument": (op("r", "matmul", "a", "a", "b"), A @ A + B),
    "rotation": (
        loop(
            5,
            1,
            [("x", "a", T), ("y", "b", T)],
            op("s", "add", "x", "y") + "scf.yield %y, %s",
        )
        + op("r", "add", "l#1", "l#1"),
        2 * fibonacci(A, B, 5),
    ),
    "tiles": (
        loop(
            8,
            2,
            [("o", "b", T)],
            "".join(
                f"%{v}s = tensor.extract_slice %{v}[%i, 0] [2, 8] [1, 1] : {T} to {ROWS}\n"
                for v in "ao"
            )
            + op("s", "add", "as", "os", "os", ROWS)
            + f"%n = tensor.insert_slice %s into %o[%i, 0] [2, 8] [1, 1] : {ROWS} into {T}\nscf.yield %n",
        ).replace("%l:1", "%r"),
        A + B,
    ),
    "nested slices": (
        f"%rows = tensor.extract_slice %a[4, 0] [2, 8] [2, 1] : {T} to {ROWS}\n%cube = tensor.expand_shape %rows [[0], [1, 2]] output_shape [2, 4, 2] : {ROWS} into tensor<2x4x2xf64>\n"
        f"%c = tensor.extract_slice %cube[0, 3, 0] [2, 1, 2] [1, 1, 1] : tensor<2x4x2xf64> to {CORNER}\n%r = tensor.insert_slice %c into %b[0, 0] [2, 2] [1, 1] : {CORNER} into {T}\n",
        np.block([[A[4::2, 6:], B[:2, 2:]], [B[2:]]]),
    ),
    "two results": (
        f'%e = tensor.empty() : {T}\n%g:2 = linalg.generic {{indexing_maps = [{ID}, {ID}, {ID}], iterator_types = ["parallel", "parallel"]}} ins(%a : {T}) outs(%e, %e : {T}, {T}) {{\n'
        f"^bb0(%x: f64, %p: f64, %q: f64):\n%sum = arith.addf %x, %x : f64\n%square = arith.mulf %x, %x : f64\nlinalg.yield %sum, %square : f64, f64\n}} -> ({T}, {T})\n"
        + op("r", "sub", "g#0", "g#1"),
        2 * A - A * A,
    ),
    "forall with a temporary": (
        f"%r = scf.forall (%i) = (0) to (8) step (2) shared_outs(%o = %b) -> ({T}) {{\n"
        f"%x = tensor.extract_slice %o[%i, 0] [2, 8] [1, 1] : {T} to {ROWS}\n"
        + op("p", "mul", "x", "x", None, ROWS)
        + op("s", "add", "p", "x", "x", ROWS)
        + f"scf.forall.in_parallel {{ tensor.parallel_insert_slice %s into %o[%i, 0] [2, 8] [1, 1] : {ROWS} into {T} }}\n}}\n",
        B * B + B,
    ),
    "scalars that swap": (
        f"%u = tensor.extract %a[%c0, %c0] : {T}\n%v = tensor.extract %a[%c0, %c1] : {T}\n"
        + loop(
            5,
            1,
            [("x", "u", "f64"), ("y", "v", "f64")],
            "%s = arith.addf %x, %y : f64\nscf.yield %y, %s",
        )
        + f"%r = tensor.splat %l#1 : {T}\n",
        np.full((8, 8), fibonacci(*A[0, :2], 5)),
    ),
    "an inner loop that reads the outer scalar": (
        f"%u = tensor.extract %a[%c0, %c0] : {T}\n"
        + loop(
            2,
            1,
            [("x", "u", "f64")],
            "%zero = arith.constant 0.0 : f64\n"
            "%n = scf.for %j = %c0 to %c5 step %c1 iter_args(%s = %zero) -> (f64) {\n"
            "%t = arith.addf %s, %x : f64\nscf.yield %t : f64\n}\nscf.yield %n",
        ).replace("%l:1", "%l")
        + f"%r = tensor.splat %l : {T}\n",
        np.full((8, 8), 25 * A[0, 0]),
    ),
}
SNITCH = ("chain", "matmul", "into an argument", "rotation")


def kernel(name):
    constants = "".join(
        f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 5, 8)
    )
    return f"func.func public @f(%a: {T}, %b: {T}) -> {T} {{\n{constants}{KERNELS[name][0]}return %r : {T}\n}}"


def on_stock_xdsl(cases, a=A, b=B):
    done = subprocess.run(
        [PYTHON, Path(__file__).with_name("stock_runs.py")],
        input=json.dumps([(*case, [[*a.flat], [*b.flat]]) for case in cases]),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", KERNELS)
def test_xdsl_alone_gives_numpys_numbers(name, tmp_path, capsys):
    (path := tmp_path / "in.mlir").write_text(kernel(name))
    xDSLOptMain(args=[str(path), "-p", STATIC]).run()
    text = capsys.readouterr().out
    targets = ["interpreter", "riscv", "pointers", *["snitch"] * (name in SNITCH)]
    # xDSL's allocator never spills, and has too few registers for three nested loops.
    targets += ["registers"] * (
        name not in ("rotation", "tiles", "forall with a temporary")
    )
    outcomes = on_stock_xdsl((each, text) for each in targets)
    found = dict(zip(targets, outcomes, strict=True))
    assert not {"memref.load", "memref.store"} & set(found.pop("pointers"))
    if name in SNITCH:
        assert "riscv_snitch.scfgwi" in found.pop("snitch")
    for memory in found.values():
        assert memory[2] == [*KERNELS[name][1].flat]


@pytest.mark.parametrize(
    ("result", "reshape"),
    [
        ("tensor<64xf64>", f"collapse_shape %s [[0, 1]] : {T}"),
        (
            "tensor<8x2x4xf64>",
            f"expand_shape %s [[0], [1, 2]] output_shape [8, 2, 4] : {T}",
        ),
    ],
)
def test_a_reshaped_result_is_computed_in_its_argument(
    result, reshape, tmp_path, capsys
):
    mark = "{bufferization.writable = false}"
    (path := tmp_path / "in.mlir").write_text(
        f"""func.func @f(%a: {T} {mark}, %b: {T} {mark}) -> {result} {{
          %s = arith.subf %a, %b : {T}
          %r = tensor.{reshape} into {result}
          return %r : {result}
        }}"""
    )
    xDSLOptMain(args=[str(path), "-p", STATIC]).run()
    (memory,) = on_stock_xdsl([("interpreter", capsys.readouterr().out)])
    assert memory[2] == [*(A - B).flat]


def test_a_maximum_keeps_a_nan(tmp_path, capsys):
    body = f"""%r = linalg.max ins(%a, %b : {T}, {T}) outs(%a : {T}) -> {T}
      return %r : {T}"""
    (path := tmp_path / "in.mlir").write_text(
        f"func.func public @f(%a: {T}, %b: {T}) -> {T} {{ {body} }}"
    )
    xDSLOptMain(args=[str(path), "-p", STATIC]).run()
    a, b = np.reshape(np.meshgrid(*[[np.nan, np.inf, -np.inf, 0, 1, -2, 1e300, 3]] * 2), (2, -1))  # fmt: skip
    (memory,) = on_stock_xdsl([("riscv", capsys.readouterr().out)], a, b)
    np.testing.assert_array_equal(memory[2], np.maximum(a, b))


@pytest.mark.parametrize(
    "pipeline", ["bufferize,lower-for-xdsl", f"{STATIC}{{subviews}}"]
)
@pytest.mark.parametrize("name", KERNELS)
def test_other_ways_in(name, pipeline):
    found = executed(kernel(name), pipeline)
    assert "memref.view" not in found
    assert "memref.copy" not in found
    assert ("memref.subview" in found) <= ("subviews" in pipeline)


def test_an_arena_is_known_in_printed_text():
    """Its slots overlap, so their offsets do not show that they are separate buffers."""
    sizes = [8, 16, 4, 12, 2]
    types = [f"tensor<8x{size}xf32>" for size in sizes]
    weights = [f"tensor<{a}x{b}xf32>" for a, b in pairwise(sizes)]
    body = "".join(
        f"%z{i} = arith.constant dense<0.0> : {types[i + 1]}\n"
        f"%x{i + 1} = linalg.matmul ins(%x{i}, %w{i} : {types[i]}, {weight}) outs(%z{i} : {types[i + 1]}) -> {types[i + 1]}\n"
        for i, weight in enumerate(weights)
    )
    arguments = ", ".join(f"%w{i}: {weight}" for i, weight in enumerate(weights))
    text = function(
        f"%x0: {types[0]}, {arguments}", types[-1], f"{body}return %x4 : {types[-1]}"
    )
    printed = str(transform(text, "bufferize"))
    assert "memref.view" in printed
    assert "memref.view" not in executed(printed, "lower-for-xdsl")


def test_a_reshape_by_a_shape_tensor_becomes_indices():
    body = """%shape = tensor.from_elements %c3, %c2 : tensor<2xindex>
      %r = tensor.reshape %a(%shape) : (tensor<2x3xi32>, tensor<2xindex>) -> tensor<3x2xi32>
      %s = arith.addi %r, %r : tensor<3x2xi32>
      return %s : tensor<3x2xi32>"""
    text = function("%a: tensor<2x3xi32>", "tensor<3x2xi32>", body)
    assert "memref.reshape" not in executed(text, STATIC + "{riscv=false}")


def test_a_callee_gets_its_scratch_in_parts():
    callee = kernel("chain").replace("public @f", "private @g")
    calls = "".join(
        f"%{r} = func.call @g(%{x}, %b) : ({T}, {T}) -> {T}\n" for r, x in ("sa", "rs")
    )
    text = f"{callee}\nfunc.func @f(%a: {T}, %b: {T}) -> {T} {{\n{calls}return %r : {T}\n}}"
    assert "xi8>" not in executed(text, STATIC.replace("{", "{inline=0 "))


@pytest.mark.parametrize("predicate", ["sle", "sgt", "sge", "ult", "ugt", "uge"])
def test_comparisons_keep_their_meaning(predicate):
    body = "\n".join(
        f"%{r} = arith.cmpi {predicate}, %x, %{y} : i32" for r, y in ("py", "qx")
    )
    found = executed(
        function("%x: i32, %y: i32", "i1, i1", f"{body}\nreturn %p, %q : i1, i1"),
        "lower-for-xdsl",
    )
    assert f"cmpi {predicate}" not in found


@pytest.mark.parametrize(
    ("arguments", "body", "message"),
    [
        ("%m: memref<4xi8>, %x: i8", "memref.store %x, %m[%c0] : memref<4xi8>", "i8"),
        (
            "%m: memref<i32>, %x: f32",
            "%i = arith.fptosi %x : f32 to i32\nmemref.store %i, %m[] : memref<i32>",
            "round to the nearest",
        ),
        ("", "%m = memref.alloc(%n) : memref<?xf32>", "of a dynamic size"),
        (
            "%a: memref<f32>, %b: memref<f32>, %v: f32",
            "$FOR iter_args(%x = %a, %y = %b) -> (memref<f32>, memref<f32>) {\nmemref.store %v, %x[] : memref<f32>\nscf.yield %y, %x : memref<f32>, memref<f32>\n}",
            "whose memrefs change places",
        ),
    ],
)
def test_what_xdsl_would_miscompile_is_refused(arguments, body, message):
    with pytest.raises(BufferizationError, match=f"test.mlir:.*{message}"):
        transform(function(arguments, "", f"{body}\nreturn"), "lower-for-xdsl")


def test_generated_programs_are_right_or_refused():
    taken = 0
    for seed in range(12):
        text, pipeline = program(seed, RUNNABLE), "bufferize,lower-for-xdsl{riscv=0}"
        try:
            lowered = transform(text, pipeline)
        except BufferizationError:
            continue
        assert (
            interpret(lowered, "main").output == interpret(parse(text), "main").output
        )
        taken += 1
    assert taken >= 3
