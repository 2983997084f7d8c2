"""Fusion and scheduling: the same bits, in less memory."""

from pathlib import Path

import numpy as np
import pytest
from generator import fusion_program
from outcomes import Outcome, parse, transform
from xdsl.dialects import linalg, memref, tensor

from xdsl_bufferize import explain, jit
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.dialects.linalg import structured
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.value_types.element_sizes import static_bytes

FUSED = "bufferize{fuse}"
PROGRAMS = Path(__file__).parents[4] / "examples" / "programs"
V, M = "tensor<64xf32>", "tensor<8x8xf32>"


def exactly(text, pipeline):
    report = Reference(parse(text), trials=2, tolerance=0, all_functions=True).check(pipeline)  # fmt: skip
    assert report, report
    return Outcome(transform(text, pipeline))


def computing(outcome):
    """The names of the linalg ops other than fills, and of the ops in each."""
    return [
        [inner.name.split(".")[1] for inner in op.regions[0].ops][:-1]
        for op in outcome.module.walk()
        if structured(op) and not isinstance(op, linalg.ops.FillOp)
    ]


def allocated(outcome):
    return sum(static_bytes(op.memref.type) for op in outcome.ops(memref.AllocOp))


def program(arguments, result, *lines):
    """`name = op a, b : type` is a named op into a new tensor; `%r` is returned."""
    body = ["%zero = arith.constant 0.0 : f32"]
    for line in lines:
        if not line.startswith("%"):
            name, _, op, operands = line.split(" ", 3)
            operands, _, tail = operands.partition(" : ")
            types, _, tail = tail.partition(" -> ")
            type, _, clause = (tail or types).partition(" ")
            types = types if tail else ", ".join([type] * len(operands.split(",")))
            body.append(f"%e{name} = tensor.empty() : {type}")
            into = f"%e{name}"
            if op in ("matmul", "batch_matmul", "sum"):
                body.append(f"%f{name} = linalg.fill ins(%zero : f32) outs({into} : {type}) -> {type}")  # fmt: skip
                into = f"%f{name}"
            op = "reduce { arith.addf }" if op == "sum" else op
            line = f"%{name} = linalg.{op} ins({operands} : {types}) outs({into} : {type}) {clause or '-> ' + type}"
        body.append(line)
    return f"func.func @f({arguments}) -> {result} {{\n" + "\n".join(body) + f"\nreturn %r : {result}\n}}"  # fmt: skip


def padded(name, source, low, high, type, result):
    indices = ", ".join(f"%i{n}: index" for n in range(len(low)))
    return f"%{name} = tensor.pad {source} low{low} high{high} {{ ^bb0({indices}): tensor.yield %zero : f32 }} : {type} to {result}"


@pytest.mark.parametrize("seed", range(24))
def test_generated_graphs_keep_their_bits(seed):
    reference = Reference(parse(fusion_program(seed)), trials=1, tolerance=0)
    pipeline = [FUSED, "fold-views", FUSED, "fuse-elementwise,read-through-pads"][seed % 4]  # fmt: skip
    report = reference.check(pipeline)
    assert report, report


def test_a_weight_is_neither_transposed_nor_broadcast():
    X, W, T, B, R = (f"tensor<{s}xf32>" for s in ("5x2x3", "4x3", "3x4", "5x3x4", "5x2x4"))  # fmt: skip
    text = program(
        f"%x: {X}",
        R,
        f"%w = arith.constant dense<[[1., 2., 3.], [4., 5., 6.], [7., 8., 9.], [1., 0., 2.]]> : {W}",
        f"t = transpose %w : {W} -> {T} permutation = [1, 0]",
        f"b = broadcast %t : {T} -> {B} dimensions = [0]",
        f"r = batch_matmul %x, %b : {X}, {B} -> {R}",
    )
    outcome = exactly(text, FUSED)
    assert computing(outcome) == [["mulf", "addf"]]
    assert (allocated(outcome), len(outcome.ops(memref.GlobalOp))) == (5 * 2 * 4 * 4, 1)
    assert "linalg.batch_matmul" in exactly(text, "bufferize")


def test_a_contraction_stays_a_plain_product():
    text = program(
        f"%x: {M}", M, f"a = abs %x : {M}", f"p = matmul %a, %x : {M}",
        f"s = add %p, %x : {M}", f"r = negf %s : {M}",
    )  # fmt: skip
    assert computing(exactly(text, FUSED)) == [["absf"], ["mulf", "addf"], ["addf", "negf"]]  # fmt: skip


def test_fusion_goes_through_reshapes_by_splitting_a_loop():
    text = program(
        f"%x: {M}, %y: {V}", V, f"t = transpose %x : {M} -> {M} permutation = [1, 0]",
        f"e = exp %t : {M}", f"%c = tensor.collapse_shape %e [[0, 1]] : {M} into {V}",
        f"r = add %c, %y : {V}",
    )  # fmt: skip
    outcome = exactly(text, FUSED)
    assert (computing(outcome), outcome.cost()) == ([["exp", "addf"]], (1, 0))


@pytest.mark.parametrize(("op", "count"), [("sub %b, %t", 2), ("div %b, %t", 3)])
def test_only_cheap_work_is_repeated(op, count):
    S = "tensor<8xf32>"
    text = program(
        f"%x: {S}", S, f"b = broadcast %x : {S} -> {M} dimensions = [0]",
        f"t = broadcast %x : {S} -> {M} dimensions = [1]", f"d = {op} : {M}",
        f"u = sum %d : {M} -> {S} dimensions = [0]", f"v = sum %d : {M} -> {S} dimensions = [1]",
        f"%r = tensor.insert_slice %u into %v[0] [8] [1] : {S} into {S}",
    )  # fmt: skip
    assert len(computing(exactly(text, "fuse-elementwise"))) == count


def test_a_long_sum_of_products_keeps_few_of_them_alive():
    lines = [f"s0 = abs %x : {M}"]
    for n in range(8):
        lines += [f"p{n} = matmul %x, %x : {M}", f"s{n + 1} = add %s{n}, %p{n} : {M}"]
    text = program(f"%x: {M}", M, *lines, f"r = negf %s8 : {M}")
    assert allocated(exactly(text, FUSED)) <= allocated(exactly(text, "bufferize"))


def test_a_stencil_reads_through_its_pad():
    P = "tensor<66xf32>"
    slices = [f"%s{n} = tensor.extract_slice %p[{n}] [64] [1] : {P} to {V}" for n in (0, 2)]  # fmt: skip
    text = program(f"%x: {V}", V, padded("p", "%x", [1], [1], V, P), *slices, f"r = add %s0, %s2 : {V}")  # fmt: skip
    assert exactly(text, FUSED).cost() == (1, 0)
    assert exactly(text, "bufferize").cost() == (2, 1)
    assert exactly(text, "fuse-elementwise").ops(tensor.PadOp)


def test_sizes_that_are_known_only_at_run_time():
    text = """
    func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %m = tensor.dim %x, %c0 : tensor<?xf32>
      %e = tensor.empty(%m, %n) : tensor<?x?xf32>
      %b = linalg.broadcast ins(%x : tensor<?xf32>) outs(%e : tensor<?x?xf32>) dimensions = [1]
      %s = arith.mulf %b, %b : tensor<?x?xf32>
      %r = linalg.reduce { arith.addf } ins(%s : tensor<?x?xf32>) outs(%y : tensor<?xf32>) dimensions = [1]
      return %r : tensor<?xf32>
    }"""
    assert "?x?" not in exactly(text, FUSED)


def test_an_unused_result_is_not_computed():
    text = f"""
    func.func @f(%x: {M}, %a: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<8xf32> {{
      %r:2 = linalg.reduce ins(%x, %x : {M}, {M}) outs(%a, %b : tensor<8xf32>, tensor<8xf32>) dimensions = [1]
        (%p: f32, %q: f32, %s: f32, %t: f32) {{
          %u = arith.addf %p, %s : f32
          %v = arith.mulf %q, %t : f32
          linalg.yield %u, %v : f32, f32
        }}
      return %r#1 : tensor<8xf32>
    }}"""
    assert computing(exactly(text, "fuse-elementwise")) == [["mulf"]]


def test_a_write_through_a_tensor_stays():
    text = program(
        f"%m: memref<64xf32>, %x: {V}", V,
        f"%t = bufferization.to_tensor %m restrict writable : memref<64xf32> to {V}",
        f"%w = linalg.abs ins(%x : {V}) outs(%t : {V}) -> {V}", f"r = negf %w : {V}",
    )  # fmt: skip
    assert computing(exactly(text, FUSED)) == [["absf"], ["negf"]]


def test_a_read_is_not_put_off_past_a_write_that_would_then_copy():
    S = "tensor<2xf32>"
    text = program(
        f"%x: {V}, %i: index", S, f"%s = tensor.extract_slice %x[0] [2] [1] : {V} to {S}",
        f"a = exp %s : {S}", f"%y = tensor.insert %zero into %x[%i] : {V}",
        f"%t = tensor.extract_slice %y[1] [2] [1] : {V} to {S}", f"r = add %a, %t : {S}",
    )  # fmt: skip
    assert exactly(text, FUSED).cost()[1] == 0


def test_readers_run_before_the_op_that_can_then_overwrite():
    S = "tensor<8xf32>"
    text = program(
        f"%x: {M}", M, f"p = matmul %x, %x : {M}", f"e = exp %p : {M}",
        f"s = sum %p : {M} -> {S} dimensions = [0]",
        f"%r = tensor.insert_slice %s into %e[0, 0] [1, 8] [1, 1] : {S} into {M}",
    ).replace(f"%x: {M}", f"%x: {M} {{bufferization.writable = false}}")  # fmt: skip
    scheduled = exactly(text, "schedule-for-memory,bufferize")
    assert (allocated(scheduled), allocated(exactly(text, "bufferize"))) == (288, 512)


def test_a_tensor_is_made_when_it_is_needed():
    S = "tensor<8xf32>"
    lines = [f"p{n} = matmul %x, %x : {M}" for n in range(6)]
    lines += [f"s{n} = sum %p{n} : {M} -> {S} dimensions = [0]" for n in range(6)]
    names, types = ", ".join(f"%s{n}" for n in range(6)), ", ".join([S] * 6)
    lines.append(f"%r = tensor.concat dim(0) {names} : ({types}) -> tensor<48xf32>")
    text = program(f"%x: {M}", "tensor<48xf32>", *lines)
    assert allocated(exactly(text, "schedule-for-memory,bufferize")) == 256 + 192
    assert allocated(exactly(text, "bufferize")) > 5 * 256


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a = abs %x : $", "r = matmul %a, %x : $"], "linalg.matmul reads it, and has to stay a plain product"),
        (["a = matmul %x, %x : $", "r = matmul %a, %a : $"], "it is the result of a reduction"),
        (["a = exp %x : $", "t = transpose %a : $ -> $ permutation = [1, 0]", "r = add %a, %t : $"], "computed 2 times"),
        ([padded("a", "%x", [0, 0], [0, 1], M, "tensor<8x9xf32>"), "%s = tensor.extract_slice %a[0, 1] [8, 8] [1, 1] : tensor<8x9xf32> to $", "r = matmul %s, %x : $"], "result of tensor.pad"),
    ],
)  # fmt: skip
def test_explain_says_why_a_temporary_is_left(lines, cause):
    text = program(f"%x: {M} {{bufferization.writable = false}}", M, *(line.replace("$", M) for line in lines))  # fmt: skip
    causes = [finding.cause for finding in explain(text, FUSED).findings]
    assert any(cause in each for each in causes), causes


def test_explain_says_why_a_pad_of_dynamic_width_is_left():
    D = "tensor<?xf32>"
    text = program(f"%x: {D}, %width: index", D, padded("p", "%x", [1], [1], D, D).replace("low[1]", "low[%width]"), f"%r = arith.negf %p : {D}")  # fmt: skip
    causes = [finding.cause for finding in explain(text, FUSED).findings]
    assert any("its border is dynamic" in each for each in causes), causes


@pytest.mark.parametrize(
    ("name", "share"),
    [("real/kmeans", 0.2), ("real/floyd-warshall", 0.7), ("more/n-body", 0.4), ("more/maxwell", 0.7), ("more/nested-smoother", 1)],
)  # fmt: skip
def test_examples_take_less_memory(name, share):
    text = (PROGRAMS / f"{name}.mlir").read_text()
    plain, fused = (interpret(transform(text, p), "main") for p in ("bufferize", FUSED))
    assert fused.output == plain.output
    assert fused.counts.peak_bytes <= share * plain.counts.peak_bytes


@pytest.mark.parametrize("shape", [(3, 40), (70, 5000), (1, 9000)])
def test_compiled_borders(shape):
    """Long rows run in blocks, and each stretch between two borders by itself."""
    pytest.importorskip("llvmlite")
    rows, n = shape
    T, P, A, B = (f"tensor<{rows + a}x{b}xf32>" for a, b in ((0, n), (2, n + 3), (0, 7), (0, n - 7)))  # fmt: skip
    text = program(
        f"%x: {T}", T, padded("p", "%x", [1, 2], [1, 1], T, P),
        f"%s = tensor.extract_slice %p[0, 0] [{rows}, {n}] [1, 1] : {P} to {T}",
        f"%t = tensor.extract_slice %p[1, 3] [{rows}, {n}] [1, 1] : {P} to {T}",
        f"%a = tensor.extract_slice %x[0, 0] [{rows}, 7] [1, 1] : {T} to {A}",
        f"%b = tensor.extract_slice %x[0, 7] [{rows}, {n - 7}] [1, 1] : {T} to {B}",
        f"%c = tensor.concat dim(1) %b, %a : ({B}, {A}) -> {T}",
        f"d = sub %s, %t : {T}", f"r = add %d, %c : {T}",
    )  # fmt: skip
    assert len(computing(Outcome(transform(text, FUSED)))) == 1
    x = np.random.default_rng(0).random(shape, np.float32)
    p = np.pad(x, [(1, 1), (2, 1)])
    assert (jit(text).f(x) == p[:-2, :-3] - p[1:-1, 3:] + np.roll(x, -7, 1)).all()


def on_splat(op, operands, type, splat_type, numbers):
    """One result for each number, which the op gets as `%s`, a splat, beside `%x`."""
    T, S = f"tensor<4096x{type}>", f"tensor<4096x{splat_type}>"
    lines = []
    for i, number in enumerate(numbers):
        names = operands.replace("%s", f"%s{i}")
        types = f"{T}, {S}" if op == "fpowi" else T
        lines += [
            f"%s{i} = arith.constant dense<{number}> : {S}",
            f"%r{i} = {'arith' if op == 'maxnumf' else 'math'}.{op} {names} : {types}",
        ]
    results, types = (", ".join(f(i) for i in range(len(numbers))) for f in ("%r{}".format, lambda _: T))  # fmt: skip
    return f"func.func @f(%x: {T}) -> ({types}) {{ {' '.join(lines)} return {results} : {types} }}"


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.parametrize(
    ("op", "operands", "numbers", "exact"),
    [
        ("powf", "%x, %s", [2.0, 3.0, 0.5, -1.0, -0.5, 7.0], np.power),
        ("powf", "%s, %x", [2.0, 8.0, 10.0], lambda x, s: np.power(s, x)),
        ("maxnumf", "%x, %s", [0.0, 1.0], lambda x, s: np.fmax(x, s) + 0.0),
        ("fpowi", "%x, %s", [2, 3, -1, 9], np.power),
        ("sinh", "%s", [n / 16 for n in range(1, 25)], lambda x, s: np.sinh(s + np.zeros_like(x))),
    ],
)  # fmt: skip
def test_a_splat_that_becomes_a_constant_gives_the_same_bits(
    op, operands, numbers, exact, type
):
    pytest.importorskip("llvmlite")
    text = on_splat(op, operands, type, "i32" if op == "fpowi" else type, numbers)
    x = (np.random.default_rng(0).random(4096) * 3).astype(f"float{type[1:]}")
    x[:6] = 0.0, -0.0, np.inf, -np.inf, np.nan, -2
    plain, fused = jit(text, fuse=False).f(x), jit(text).f(x)
    for number, a, b in zip(numbers, plain, fused, strict=True):
        with np.errstate(all="ignore"):
            right = exact(x.astype(float), np.full(x.shape, float(number)))
            right, bound = right.astype(x.dtype), 2 * np.finfo(x.dtype).eps
        np.testing.assert_allclose(a, right, rtol=bound)
        is_number = ~np.isnan(right)
        assert (np.signbit(a) == np.signbit(right))[is_number].all()
        assert a[is_number].tobytes() == b[is_number].tobytes()
