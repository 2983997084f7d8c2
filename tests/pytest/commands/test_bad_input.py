"""Bad input gets a message with its place and cause, and loses nothing."""

from dataclasses import dataclass
from typing import Literal

import pytest
from xdsl.context import Context
from xdsl.dialects import builtin, func, scf, tensor
from xdsl.traits import SymbolTable
from xdsl.utils.arg_spec import parse_spec
from xdsl.xdsl_opt_main import xDSLOptMain

from xdsl_bufferize import parse_module
from xdsl_bufferize.cli import main
from xdsl_bufferize.compat.context import new_context, register_dialects
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.ir.read.validation import MAX_NESTING
from xdsl_bufferize.utils.diagnostics import BufferizationError, place
from xdsl_bufferize.utils.options import OptionError

PASS = "convert-bufferization-to-memref"

GOOD = """\
func.func @f(%m: memref<4xf32>, %i: index) -> f32 {
  %x = memref.load %m[%i] : memref<4xf32>
  return %x : f32
}
"""


def function(*lines):
    header = "func.func @f(%t: tensor<4xf32>, %m: memref<4xf32>, %i: index, %c: i1) {"
    return "\n".join([header, *lines, "return", "}"])


def nested(depth):
    return function(*["scf.if %c {"] * depth, *"}" * depth)


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    """Run `xdsl-opt` on in.mlir, and give its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *options, passes=PASS, name="in.mlir"):
        if text is not None:
            (tmp_path / name).write_bytes(
                text.encode() if isinstance(text, str) else text
            )
        status = 0
        try:
            xDSLOptMain(args=[name, "-p", passes, *options]).run()
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


BAD = {
    "cut off": (GOOD[:74], "2:23: error: unexpected end of file"),
    "type mismatch": (
        function("%0 = tensor.extract %t[%i] : tensor<5xf32>"),
        "2:21: error: operand is used with type tensor<5xf32>",
    ),
    "negative padding": (
        function(
            "%0 = tensor.pad %t low[-1] high[2] {",
            "^bb0(%j: index):",
            "%x = tensor.extract %t[%i] : tensor<4xf32>",
            "tensor.yield %x : f32",
            "} : tensor<4xf32> to tensor<5xf32>",
        ),
        "2:6: error: invalid tensor.pad: a padding is negative",
    ),
    "undefined": (
        function("%0 = arith.addi %i, %no : index"),
        "2:21: error: %no is not defined",
    ),
    "defined later": (
        function("%a = arith.addi %b, %i : index", "%b = arith.addi %i, %i : index"),
        "2:6: error: %b is used before its definition",
    ),
    "own result": (
        function("%a = arith.addi %a, %i : index"),
        "2:6: error: %a is used before",
    ),
    "not dominated": (
        function(
            "cf.cond_br %c, ^a, ^b",
            "^a: %x = arith.addi %i, %i : index",
            "cf.br ^b",
            "^b: %y = arith.addi %x, %i : index",
        ),
        "5:10: error: %x is used before",
    ),
    "no terminator": (
        GOOD.replace("return %x : f32", ""),
        "2:8: error: a block of func.func ends without",
    ),
    "missing block": (function("cf.br ^gone", "^a:"), "2:7: error: "),
    "missing callee": (
        function("call @g() : () -> ()"),
        "2:1: error: invalid func.call: '@g' could not be found",
    ),
    "call types": (
        "func.func private @g(i1)\n" + function("call @g(%i) : (index) -> ()"),
        "3:1: error: invalid func.call: operand type mismatch",
    ),
    "missing global": (
        function("%0 = memref.get_global @g : memref<4xf32>"),
        "2:6: error: invalid memref.get_global: there is no global @g",
    ),
    "missing function": (
        function("%0 = func.constant @g : () -> ()"),
        "2:6: error: invalid func.constant: there is no function @g",
    ),
    "function type": (
        function("%0 = func.constant @f : () -> ()"),
        "2:6: error: invalid func.constant: @f has the type (tensor<4xf32>, ",
    ),
    "colour codes": ("\n\x1b[1m" + GOOD, "2:1: error: unexpected character '\\x1b'"),
    "invisible": (
        GOOD.replace(" = ", " =\u200b"),
        "2:7: error: unexpected character '\\u200b'",
    ),
    "indices": (
        function("%0 = tensor.extract %t[] : tensor<4xf32>"),
        "2:6: error: invalid tensor.extract: expected 1 indices",
    ),
    "load indices": (
        function("%0 = memref.load %m[] : memref<4xf32>"),
        "2:6: error: invalid memref.load",
    ),
    "yield types": (
        function(
            "%0 = scf.if %c -> i1 { scf.yield %c : i1 } else { scf.yield %i : index }"
        ),
        "2:6: error: invalid scf.if: it yields (index), where (i1) is expected",
    ),
    "branch types": (
        function("cf.br ^a(%i : index)", "^a(%x: i1):"),
        "2:1: error: invalid cf.br: it passes (index), where (i1) is expected",
    ),
    "slice type": (
        function(
            "%0 = tensor.extract_slice %t[0] [2] [1] : tensor<4xf32> to tensor<3xf32>"
        ),
        "2:6: error: invalid tensor.extract_slice: the sizes do not match",
    ),
    "own induction variable": (
        function("scf.for %j = %i to %j step %i {}"),
        "2:1: error: %j is used before its definition",
    ),
    "own iter_arg": (
        function(
            "%0 = scf.for %j = %i to %i step %i iter_args(%1 = %1) -> i1 { scf.yield %1 : i1 }"
        ),
        "2:6: error: operand #3 is used before its definition",
    ),
    "view layout": (
        function("%0 = memref.subview %m[1] [2] [1] : memref<4xf32> to memref<2xf32>"),
        "2:6: error: invalid memref.subview: the view has the layout strided<[1], offset: 1>, unlike",
    ),
    "reinterpreted layout": (
        function(
            "%0 = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [2] : memref<4xf32> to memref<2xf32>"
        ),
        "2:6: error: invalid memref.reinterpret_cast: the view has the layout strided<[2]>",
    ),
    "float width": (
        function("%x = arith.constant 1.0 : f32", "%0 = arith.truncf %x : f32 to f64"),
        "3:6: error: invalid arith.truncf: cannot convert f32 to f64",
    ),
    "converted shape": (
        function("%0 = arith.fptosi %t : tensor<4xf32> to i32"),
        "2:6: error: invalid arith.fptosi: cannot convert tensor<4xf32> to i32",
    ),
    "cast layout": (
        function("%0 = memref.cast %m : memref<4xf32> to memref<4xf32, strided<[2]>>"),
        "2:6: error: invalid memref.cast: the view has the layout strided<[1]>",
    ),
    "cast space": (
        function("%0 = memref.cast %m : memref<4xf32> to memref<4xf32, 1>"),
        "2:6: error: invalid memref.cast: expected one memory space",
    ),
    "strides": (
        function("%0 = memref.alloc() : memref<4xf32, strided<[1, 1]>>"),
        "2:30: error: expected one stride for each dimension",
    ),
    "concat dimension": (
        function("%0 = tensor.concat dim(-1) %t : (tensor<4xf32>) -> tensor<4xf32>"),
        "2:6: error: invalid tensor.concat",
    ),
    "broadcast": (
        function(
            "%v = vector.step : vector<4xindex>",
            "%0 = vector.broadcast %v : vector<4xindex> to vector<3xindex>",
        ),
        "3:6: error: invalid vector.broadcast: only a dimension of size 1",
    ),
    "condition shape": (
        function(
            "%k = vector.constant_mask [1] : vector<2xi1>",
            "%0 = arith.select %k, %t, %t : vector<2xi1>, tensor<4xf32>",
        ),
        "3:6: error: invalid arith.select: expected an i1, or a condition",
    ),
    "output shape": (
        function(
            "%0 = memref.expand_shape %m [[0, 1]] output_shape [4, 1] : memref<4xf32> into memref<2x2xf32>"
        ),
        "2:6: error: invalid memref.expand_shape: output_shape does not match",
    ),
    "gathered shape": (
        function(
            "%k = tensor.empty() : tensor<3x1xindex>",
            "%0 = tensor.gather %t[%k] gather_dims([0]) : (tensor<4xf32>, tensor<3x1xindex>) -> tensor<2xf32>",
        ),
        "3:6: error: invalid tensor.gather: tensor<2xf32> does not hold one slice",
    ),
    "mask size": (
        function("%0 = vector.constant_mask [5] : vector<4xi1>"),
        "2:6: error: invalid vector.constant_mask: expected sizes within",
    ),
    "vector slice": (
        function(
            "%v = vector.step : vector<4xindex>",
            "%0 = vector.insert_strided_slice %v, %v {offsets = [1], strides = [1]} : vector<4xindex> into vector<4xindex>",
        ),
        "3:6: error: invalid vector.insert_strided_slice: vector<4xindex> does not fit",
    ),
    "renamed": (
        function("%0 = bufferization.to_memref %t : memref<4xf32>"),
        "2:6: error: bufferization.to_memref is now bufferization.to_buffer",
    ),
    "misspelt op": (
        function("%0 = tensor.extrct %t[%i] : tensor<4xf32>"),
        "2:6: error: unknown op tensor.extrct; did you mean tensor.extract?",
    ),
    "too deep": (
        nested(5000),
        f"{MAX_NESTING + 1}:1: error: regions are nested more than",
    ),
    "not text": (b"// fine\n\xff\xfe", "2:1: error: the file is not UTF-8 text"),
}


@pytest.mark.parametrize("kind", BAD)
def test_bad_program(opt, tmp_path, kind):
    text, message = BAD[kind]
    (tmp_path / "out.mlir").write_text("precious")
    status, output, errors = opt(text, "-o", "out.mlir")
    assert (status, output) == (1, "")
    assert errors.startswith(f"in.mlir:{message}")
    assert (tmp_path / "out.mlir").read_text() == "precious"


def test_every_prefix_of_a_program_is_refused_with_a_place():
    ctx = new_context()
    for length in range(1, len(GOOD) - 1):
        if GOOD[:length].rstrip().endswith((")", "-> f32")):
            continue  # A declaration.
        with pytest.raises(BufferizationError, match=r"^<input>:\d+:\d+: error: "):
            parse_module(GOOD[:length], ctx=ctx)


def test_missing_file_and_bad_pipelines(opt):
    assert opt(None) == (1, "", "in.mlir: error: No such file or directory\n")
    status, _, errors = opt(GOOD, passes=f"{PASS},canonicalise")
    assert status == 1
    assert "did you mean 'canonicalize'?" in errors
    assert opt(GOOD, passes=PASS + "{fast}")[::2] == (
        1,
        f"xdsl-opt: error: {PASS} has no option 'fast'; it has none\n",
    )


@pytest.mark.parametrize(
    "text",
    [
        GOOD.replace("\n", "\r\n"),
        "// old line ends\r" + GOOD.replace("\n", "\r"),
        "\ufeff" + GOOD,
        GOOD.replace("  ", "\t"),
        "// größe → 大\n" + GOOD.rstrip(),
        GOOD.replace("f32\n", "f32 loc(#a)\n") + '#a = loc("f.py":1:2 to :9)\n',
        GOOD.replace("f32\n", 'f32 loc(fused<"why">["f.py":1:2, "name"])\n'),
    ],
)
def test_files_as_people_save_them(opt, text):
    clean = opt(GOOD)
    assert "memref.load" in clean[1]
    assert opt(text, name="größe 1.mlir") == clean


def test_output_file_may_be_the_input(opt, tmp_path):
    expected = opt(GOOD)[1]
    assert opt(GOOD, "-o", "in.mlir") == (0, "", "")
    assert (tmp_path / "in.mlir").read_text() == expected


def test_split_input_counts_lines_from_the_top(opt):
    text = GOOD + "// -----\n" + BAD["missing callee"][0] + "\n// -----\n" + GOOD
    status, output, _ = opt(text, "--split-input-file", "--verify-diagnostics")
    assert status == 0
    assert "in.mlir:7:1: error: invalid func.call" in output
    assert output.count("memref.load") == 2


def test_nesting_up_to_the_limit(opt):
    status, output, _ = opt(nested(MAX_NESTING - 2))
    assert status == 0
    assert output.count("scf.if") == MAX_NESTING - 2


def test_blocks_in_any_order_and_nested_modules():
    body = function(
        "cf.br ^first",
        "^second: %y = arith.addi %x, %x : index",
        "cf.cond_br %c, ^first, ^end",
        "^first: %x = arith.addi %i, %i : index",
        "cf.br ^second",
        "^dead: %z = arith.addi %y, %x : index",
        "cf.br ^end",
        "^end:",
    )
    module = parse_module(f"module @outer {{ module {{\n{body}\n}} }}", name="p.mlir")
    assert [place(op) for op in module.walk() if op.name == "arith.addi"] == [
        "p.mlir:4:15",
        "p.mlir:6:14",
        "p.mlir:8:13",
    ]


@dataclass(frozen=True)
class Spoiler(CheckedPass):
    name = "spoiler"

    be_quick: bool = False
    layout: Literal["identity-map", "any-map"] = "any-map"
    alignment: int | None = None
    skip: tuple[str, ...] = ()

    def run(self, ctx, module):
        module.body.block.first_op.detach()
        module.attributes["spoilt"] = builtin.UnitAttr()
        raise BufferizationError(module, "refused")


def test_a_refusal_leaves_the_module_as_it_was():
    module = parse_module(GOOD)
    before = str(module)
    with pytest.raises(BufferizationError, match="refused"):
        Spoiler().apply(new_context(), module)
    assert str(module) == before
    assert place(module.body.block.first_op) == "<input>:1:1"
    module.verify()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", Spoiler()),
        ("be-quick", Spoiler(be_quick=True)),
        ("be-quick=1 layout=identity-map", Spoiler(True, "identity-map")),
        ("be_quick=0 alignment=16", Spoiler(alignment=16)),
        ("skip=a", Spoiler(skip=("a",))),
        ('skip=a,"b.c,d" be-quick', Spoiler(True, skip=("a", "b.c", "d"))),
    ],
)
def test_options(options, expected):
    assert Spoiler.from_spec(parse_spec(f"spoiler{{{options}}}")) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("be-quik", "did you mean 'be-quick'"),
        ("be-quick=2", "takes true or false, not '2'"),
        ("layout=identity", "did you mean 'identity-map'"),
        ("alignment=wide", "takes an integer"),
        ("alignment", "takes one value"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(OptionError, match=message):
        Spoiler.from_spec(parse_spec(f"spoiler{{{options}}}"))


def test_a_callers_own_context():
    ctx = Context()
    for dialect in (builtin.Builtin, func.Func, scf.Scf, tensor.Tensor):
        ctx.load_dialect(dialect)
    register_dialects(ctx)
    register_dialects(ctx)
    text = function(
        "scf.forall (%j) in (2) {}",
        "%0 = memref.realloc %m : memref<4xf32> to memref<8xf32>",
    )
    names = [op.name for op in parse_module(text, ctx=ctx).walk()]
    assert names[2:5] == ["scf.forall", "scf.forall.in_parallel", "memref.realloc"]


def test_symbols_are_found_after_they_change():
    module = parse_module("func.func private @a()\nfunc.func private @b()")
    a, b = module.ops
    assert SymbolTable.lookup_symbol(module, "a") is a
    a.detach()
    assert SymbolTable.lookup_symbol(module, "a") is None
    b.sym_name = builtin.StringAttr("a")
    assert SymbolTable.lookup_symbol(module, "b") is None
    assert SymbolTable.lookup_symbol(module, "a") is b


def test_spaces_in_a_pipeline(opt):
    assert opt(GOOD, passes=f" {PASS}{{ }} ,\n cse ") == opt(GOOD)


def test_a_global_keeps_its_resource(opt):
    status, output, _ = opt(
        'memref.global "private" constant @g : memref<1xi32> = dense_resource<data>\n'
        '{-# dialect_resources: { builtin: { data: "0x0400000007000000" } } #-}'
    )
    assert status == 0
    assert "0x0400000007000000" in output


def test_a_resource_keeps_its_data_when_its_name_was_used_before(opt):
    for data in ("0x0400000001000000", "0x0400000002000000"):
        _, output, _ = opt(
            "%0 = arith.constant dense_resource<again> : tensor<1xi32>\n"
            f'{{-# dialect_resources: {{ builtin: {{ again: "{data}" }} }} #-}}'
        )
        assert data in output


def test_a_misspelt_pass_is_ours_to_report_only_if_it_is_near_one_of_ours(opt):
    assert opt(GOOD, passes="cse,one-shot-bufferise") == (
        1,
        "",
        "xdsl-opt: error: there is no pass 'one-shot-bufferise'; "
        "did you mean 'one-shot-bufferize'?\n",
    )
    with pytest.raises(ValueError, match="Unrecognized passes"):
        opt(GOOD, passes="canonicalise")


def test_a_nested_pipeline(opt):
    status, _, errors = opt(GOOD, passes="builtin.module(one-shot-bufferize)")
    assert status == 1
    assert "list the passes without builtin.module(...)" in errors


def test_a_stock_pass_that_refuses_gives_one_line(opt, capsys):
    fill = "%0 = linalg.copy ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>"
    passes = f"convert-linalg-to-loops,{PASS}"
    status, _, errors = opt(function(fill), passes=passes)
    assert (status, errors.count("\n")) == (1, 1)
    assert main(["explain", "in.mlir", "-p", passes]) == 1
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    "option", ["--tolerance=nan", "--tolerance=inf", "--trials=0", "--seed=-1"]
)
def test_numbers_that_would_check_nothing(option, capsys):
    assert main(["check", "in.mlir", option]) == 1
    assert "expected a finite number of at least" in capsys.readouterr().err


def test_bytecode_is_named(opt):
    status, _, errors = opt(b"ML\xefR\x0dMLIR22\x00")
    assert status == 1
    assert errors.startswith("in.mlir:1:1: error: the file is MLIR bytecode; `mlir-opt")


def test_the_depth_of_an_affine_expression_is_limited(opt):
    def summing(terms):
        total = " + ".join(["d floordiv 2"] * terms)
        return function(f"%0 = affine.apply affine_map<(d) -> ({total})>(%i)")

    assert opt(summing(1000))[0] == 0
    status, _, errors = opt(summing(5000))
    assert (status, errors.count("\n")) == (1, 1)
    assert "error: an affine expression is more than 1000 operations deep" in errors
