"""What the interpreter computes, against answers from elsewhere."""

import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.interpreter import Tensor, interpret, semantics
from xdsl_bufferize.interpreter.machine import SEMANTICS

PROGRAMS = sorted((Path(__file__).parents[3] / "examples/programs").rglob("*.mlir"))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_example_prints_its_expected_numbers(path):
    text = path.read_text()
    expected = " ".join(re.findall(r"// EXPECT:(.*)", text)).split()
    printed = interpret(parse_module(text)).output.split()
    assert [float(n) for n in printed] == pytest.approx(
        [float(n) for n in expected], rel=1e-3, abs=1e-6
    )


def evaluate(body, types, result, *arguments):
    parameters = ", ".join(f"%{n}: {t}" for n, t in zip("abcd", types, strict=False))
    text = f"""func.func @f({parameters}) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %pad = arith.constant -1.0 : f32
      {body}
      return %r : {result}
    }}"""
    (value,) = interpret(parse_module(text), "f", arguments).results
    if isinstance(value, Tensor):
        assert not value.holes().any()
        return value.data
    return value


@pytest.mark.parametrize(
    ("op", "type", "a", "b", "expected"),
    [
        ("addi", "i8", 100, 100, -56),
        ("addi", "i4", 7, 1, -8),
        ("addi", "i1", 1, 1, 0),
        ("muli", "i64", 1 << 62, 6, -(1 << 63)),
        ("divsi", "i32", -7, 2, -3),
        ("remsi", "i32", -7, 2, -1),
        ("floordivsi", "i32", -7, 2, -4),
        ("ceildivsi", "i32", -7, 2, -3),
        ("divui", "i8", -2, 2, 127),
        ("divui", "i4", -2, 2, 7),
        ("ceildivui", "i8", -1, 2, -128),
        ("shrui", "i8", -128, 7, 1),
        ("shrsi", "i8", -128, 7, -1),
        ("maxui", "i16", -1, 5, -1),
        ("minsi", "i1", 1, 0, 1),
        ("maximumf", "f32", np.nan, 1, np.nan),
        ("maxnumf", "f32", np.nan, 1, 1),
        ("minimumf", "f64", -2, 1, -2),
    ],
)
def test_arithmetic(op, type, a, b, expected):
    for spelled, shape in ((type, ()), (f"vector<2x{type}>", (2,))):
        body = f"%r = arith.{op} %a, %b : {spelled}"
        result = evaluate(
            body, [spelled] * 2, spelled, np.full(shape, a), np.full(shape, b)
        )
        np.testing.assert_equal(result, expected)


@pytest.mark.parametrize(
    ("predicate", "expected"),
    {
        "false": "0000", "oeq": "0100", "ogt": "0010", "oge": "0110", "olt": "1000", "ole": "1100",
        "one": "1010", "ord": "1110", "ueq": "0101", "ugt": "0011", "uge": "0111", "ult": "1001",
        "ule": "1101", "une": "1011", "uno": "0001", "true": "1111",
    }.items(),
)  # fmt: skip
def test_float_comparison(predicate, expected):
    body = f"%r = arith.cmpf {predicate}, %a, %b : vector<4xf32>"
    result = evaluate(
        body, ["vector<4xf32>"] * 2, "vector<4xi1>", [0, 1, 2, np.nan], [1] * 4
    )
    assert "".join(str(int(bit)) for bit in result) == expected


A = np.arange(12.0).reshape(3, 4)
T = "tensor<3x4xf32>"
SQUARE = "tensor<3x3xf32>"
PACKED = "tensor<2x2x2x2xf32>"
PACK = f"""%e = tensor.empty() : {PACKED}
  %p = linalg.pack %a padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %e : {T} -> {PACKED}"""
READ = f"%v = vector.transfer_read %a[%c0, %c0], %pad : {T}, vector<3x4xf32>"
CASES = {
    "strided-slice": (
        f"%r = tensor.extract_slice %a[1, 1] [1, 2] [1, 2] : {T} to tensor<2xf32>",
        A[1, 1::2],
    ),
    "pad": (
        f"""%r = tensor.pad %a low[1, 0] high[0, 2] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %pad : f32
        }} : {T} to tensor<4x6xf32>""",
        np.pad(A, [(1, 0), (0, 2)], constant_values=-1),
    ),
    "gather": (
        f"""%i = arith.constant dense<[[2], [0]]> : tensor<2x1xindex>
        %r = tensor.gather %a[%i] gather_dims([0]) : ({T}, tensor<2x1xindex>) -> tensor<2x4xf32>""",
        A[[2, 0]],
    ),
    "scatter": (
        f"""%i = arith.constant dense<[[2], [0], [1]]> : tensor<3x1xindex>
        %r = tensor.scatter %a into %a[%i] scatter_dims([0]) unique : ({T}, {T}, tensor<3x1xindex>) -> {T}""",
        A[[1, 2, 0]],
    ),
    "matmul": (
        f"""%e = tensor.empty() : tensor<4x3xf32>
        %t = linalg.transpose ins(%a : {T}) outs(%e : tensor<4x3xf32>) permutation = [1, 0]
        %z = tensor.splat %pad : {SQUARE}
        %r = linalg.matmul ins(%a, %t : {T}, tensor<4x3xf32>) outs(%z : {SQUARE}) -> {SQUARE}""",
        A @ A.T - 1,
    ),
    "reduce": (
        f"""%z = tensor.splat %pad : tensor<4xf32>
        %r = linalg.reduce {{ arith.addf }} ins(%a : {T}) outs(%z : tensor<4xf32>) dimensions = [0]""",
        A.sum(0) - 1,
    ),
    "convolution": (
        f"""%w = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
        %z = tensor.splat %pad : {SQUARE}
        %r = linalg.conv_2d ins(%a, %w : {T}, tensor<1x2xf32>) outs(%z : {SQUARE}) -> {SQUARE}""",
        A[:, :3] + 2 * A[:, 1:] - 1,
    ),
    "softmax": (
        f"%r = linalg.softmax dimension(1) ins(%a : {T}) outs(%a : {T}) -> {T}",
        np.exp(A) / np.exp(A).sum(1, keepdims=True),
    ),
    "pack": (
        PACK.replace("%p =", "%r ="),
        np.vstack([A, [-1] * 4]).reshape(2, 2, 2, 2).transpose(2, 0, 1, 3),
    ),
    "unpack": (
        f"""{PACK}
        %r = linalg.unpack %p outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %a : {PACKED} -> {T}""",
        A,
    ),
    "turned-masked-read": (
        f"""%m = arith.constant dense<[[true, false], [true, true], [true, true]]> : vector<3x2xi1>
        %r = vector.transfer_read %a[%c1, %c0], %pad, %m {{permutation_map = affine_map<(i, j) -> (j, i)>}} : {T}, vector<2x3xf32>""",
        [[4, 8, -1], [-1, 9, -1]],
    ),
    "broadcast-read": (
        f"%r = vector.transfer_read %a[%c0, %c1], %pad {{in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (i, 0)>}} : {T}, vector<3x2xf32>",
        A[:, [1, 1]],
    ),
    "masked-write": (
        f"""%v = vector.broadcast %pad : f32 to vector<4xf32>
        %m = vector.create_mask %c1 : vector<4xi1>
        %r = vector.mask %m {{ vector.transfer_write %v, %a[%c1, %c1] : vector<4xf32>, {T} }} : vector<4xi1> -> {T}""",
        np.where(A == 5, -1, A),
    ),
    "vector-gather": (
        f"""%i = arith.constant dense<[2, 99, 0]> : vector<3xi32>
        %m = arith.constant dense<[true, false, true]> : vector<3xi1>
        %v = vector.broadcast %pad : f32 to vector<3xf32>
        %r = vector.gather %a[%c1, %c1][%i], %m, %v : {T}, vector<3xi32>, vector<3xi1>, vector<3xf32> into vector<3xf32>""",
        [7, -1, 5],
    ),
    "multi-reduction": (
        f"""{READ}
        %z = vector.broadcast %pad : f32 to vector<3xf32>
        %r = vector.multi_reduction <mul>, %v, %z [1] : vector<3x4xf32> to vector<3xf32>""",
        -A.prod(1),
    ),
    "outer-product": (
        f"""{READ}
        %x = vector.extract %v[1] : vector<4xf32> from vector<3x4xf32>
        %y = vector.extract_strided_slice %x {{offsets = [1], sizes = [2], strides = [1]}} : vector<4xf32> to vector<2xf32>
        %r = vector.outerproduct %x, %y : vector<4xf32>, vector<2xf32>""",
        np.outer(A[1], A[1, 1:3]),
    ),
    "parallel-sum": (
        f"""%c3 = arith.constant 3 : index
        %s = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%pad) -> f32 {{
          %x = tensor.extract %a[%i, %i] : {T}
          scf.reduce(%x : f32) {{
          ^bb0(%p: f32, %q: f32):
            %t = arith.addf %p, %q : f32
            scf.reduce.return %t : f32
          }}
        }}
        %r = tensor.from_elements %s : tensor<1xf32>""",
        [np.trace(A) - 1],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_shaped_op(name):
    body, expected = CASES[name]
    kind = "vector" if re.search(r"%r = vector\.(?!mask)", body) else "tensor"
    type = f"{kind}<{'x'.join(map(str, np.shape(expected)))}xf32>"
    np.testing.assert_allclose(evaluate(body, [T], type, A), expected, rtol=1e-5)


def test_a_reduction_adds_in_the_order_of_its_loops():
    terms = np.random.default_rng(0).normal(size=(40, 50)).astype(np.float32)
    expected = np.float32(-1)
    for term in terms.flat:
        expected += term
    body = """%z = tensor.splat %pad : tensor<f32>
      %r = linalg.reduce { arith.addf } ins(%a : tensor<40x50xf32>) outs(%z : tensor<f32>) dimensions = [0, 1]"""
    assert evaluate(body, ["tensor<40x50xf32>"], "tensor<f32>", terms) == expected


def test_another_project_registers_an_op(monkeypatch):
    monkeypatch.setitem(SEMANTICS, "demo.reverse", None)

    @semantics("demo.reverse")
    def reverse(machine, op, operands):
        return [Tensor(operands[0].data[::-1])]

    text = """func.func @f(%t: tensor<3xi32>) -> tensor<3xi32> {
      %r = "demo.reverse"(%t) : (tensor<3xi32>) -> tensor<3xi32>
      return %r : tensor<3xi32>
    }"""
    module = parse_module(text, ctx=new_context(allow_unregistered=True))
    assert list(interpret(module, "f", [[1, 2, 3]]).results[0].data) == [3, 2, 1]


def test_affine_loop_and_branch():
    body = """%r = "affine.for"(%pad) <{lowerBoundMap = affine_map<() -> (0)>, upperBoundMap = affine_map<() -> (4)>, step = 1 : index, operandSegmentSizes = array<i32: 0, 0, 1>}> ({
      ^bb0(%i: index, %sum: f32):
        %x = "affine.load"(%a, %i) <{map = affine_map<(i) -> (1, 3 - i)>}> : (memref<3x4xf32>, index) -> f32
        %next = "affine.if"(%i) <{condition = affine_set<(i) : (i - 2 >= 0)>}> ({
          %more = arith.addf %sum, %x : f32
          "affine.yield"(%more) : (f32) -> ()
        }, {
          "affine.yield"(%sum) : (f32) -> ()
        }) : (index) -> f32
        "affine.yield"(%next) : (f32) -> ()
      }) : (f32) -> f32"""
    assert evaluate(body, ["memref<3x4xf32>"], "f32", A) == A[1, :2].sum() - 1


UNARY = "absf sqrt rsqrt exp log tanh erf round roundeven floor cbrt"
BINARY = "addf subf mulf divf remf maximumf minimumf maxnumf"


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        *((f"math.{name}", "%a") for name in UNARY.split()),
        *((f"arith.{name}", "%a, %b") for name in BINARY.split()),
        ("math.powf", "%a, %b"),
        ("math.fma", "%a, %b, %a"),
    ],
)
def test_bf16_is_f32_rounded(op, operands):
    a, b = [0.5, 2.5, 3.140625, 201], [-3, 0.375, 1, 7]

    def on(type, a, b):
        return evaluate(f"%r = {op} {operands} : {type}", [type] * 2, type, a, b)

    wanted = on("vector<4xf32>", a, b).astype(bfloat16)
    for got, want in (
        (on("vector<4xbf16>", a, b), wanted),
        (on("bf16", a[2], b[2]), wanted[2]),
    ):
        assert got.dtype == bfloat16
        assert np.all(got == want)


def test_bf16_rounds_at_each_step_of_a_sum_and_once_from_f64():
    body = """%zero = arith.constant dense<0.0> : tensor<bf16>
      %r = linalg.reduce { arith.addf } ins(%a : tensor<3xbf16>) outs(%zero : tensor<bf16>) dimensions = [0]"""
    assert evaluate(body, ["tensor<3xbf16>"], "tensor<bf16>", [256, 1, 1]) == 256
    body = "%r = arith.truncf %a : f64 to bf16"
    assert evaluate(body, ["f64"], "bf16", 1 + 2**-8 + 2**-40) == 1 + 2**-7


def test_check_compares_bf16():
    text = """func.func @f(%a: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
      %s = linalg.softmax dimension(1) ins(%a : tensor<2x3xbf16>) outs(%a : tensor<2x3xbf16>) -> tensor<2x3xbf16>
      %r = linalg.add ins(%s, %a : tensor<2x3xbf16>, tensor<2x3xbf16>) outs(%s : tensor<2x3xbf16>) -> tensor<2x3xbf16>
      return %r : tensor<2x3xbf16>
    }"""
    reference = Reference(parse_module(text))
    assert reference.check("bufferize")
    wrong = reference.compare(parse_module(text.replace("linalg.add", "linalg.sub")))
    assert wrong.failure.blame == "pipeline"
