"""MLIR must give our print of a program the meaning that it gives the program."""

import shutil
import subprocess
from io import StringIO
from pathlib import Path

import pytest
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.printer import Printer

from xdsl_bufferize import parse_module
from xdsl_bufferize.dialects.linalg import NAMED_OPS, structured
from xdsl_bufferize.dialects.linalg.table import ARITY, TABLE

pytestmark = pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="needs MLIR")

ROOT = Path(__file__).parents[3]
PROGRAMS = [
    *sorted((ROOT / "tests/filecheck/dialects").glob("*.mlir")),
    *sorted((ROOT / "examples/programs/real").glob("tiled-*.mlir")),
]


def mlir(text, *options):
    command = ["mlir-opt-22", "--mlir-print-op-generic", "--mlir-print-local-scope"]
    done = subprocess.run(
        [*command, *options], input=text, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(module, generic=False):
    stream = StringIO()
    Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue()


@pytest.mark.parametrize(
    "path",
    [path for path in PROGRAMS if path.stem not in ("invalid", "newer-mlir")],
    ids=lambda path: path.stem,
)
def test_round_trip(path):
    text = path.read_text()
    meaning = mlir(text, "--allow-unregistered-dialect")
    module = parse_module(text)
    for ours in (
        printed(module),
        printed(module, True),
        printed(parse_module(meaning)),
    ):
        assert mlir(ours, "--allow-unregistered-dialect") == meaning


def named_op(name, source, target):
    """A function that holds one op of the table, on memrefs of dynamic sizes."""
    signature = TABLE[name].signature.rpartition(":")[2].replace("*", "i j")
    ranks = [len(term.split()) for term in signature.replace("->", ",").split(",")]
    elements = [source] * (len(ranks) - 1) + [target]
    if name == "select":
        elements[0] = "i1"
    types = [
        f"memref<{'?x' * rank}{element}>" if rank or i == len(ranks) - 1 else element
        for i, (rank, element) in enumerate(zip(ranks, elements, strict=True))
    ]
    attributes = ""
    if "strides" in NAMED_OPS[f"linalg.{name}"].get_irdl_definition().properties:
        count = signature.count("+")
        attributes = (
            f"{{strides = dense<{[2, 3, 5][:count]}> : tensor<{count}xi64>, "
            f"dilations = dense<{[7, 11, 13][:count]}> : tensor<{count}xi64>}}"
        )
    elif "cast" in TABLE[name].properties and source == "i8":
        attributes = "{cast = #linalg.type_fn<cast_unsigned>}"
    arguments = ", ".join(f"%a{i}: {each}" for i, each in enumerate(types))
    inputs = ", ".join(f"%a{i}" for i in range(len(types) - 1))
    return f"""
    func.func @{name}_{source}_{target}({arguments}) {{
      linalg.{name} {attributes} ins({inputs} : {", ".join(types[:-1])})
        outs(%a{len(types) - 1} : {types[-1]})
      return
    }}"""


def element_types(name):
    if name == "div_unsigned":
        return [("i32", "i32")]
    if name in ("add", "mul"):
        return [(each, each) for each in ("f32", "i32", "i1", "complex<f32>")]
    if name in ("sub", "div", "max", "min", "select", "fill"):
        return [("f32", "f32"), ("i32", "i32")]
    if name in ARITY:
        return [("f32", "f32")]
    if name.endswith("_unsigned"):
        return [("i32", "i32"), ("i8", "i32")]
    return [
        ("f32", "f32"),
        ("i8", "i32"),
        ("f16", "f32"),
        ("i16", "f32"),
        ("f32", "i8"),
    ]


def test_named_ops_have_the_maps_and_bodies_of_mlir():
    text = "".join(
        named_op(name, *pair)
        for name in TABLE
        if name != "fill_rng_2d"  # Its numbers are compared instead.
        for pair in element_types(name)
    ).replace("_complex<f32>", "_complex")
    module = parse_module(text)
    assert mlir(printed(module, True)) == mlir(printed(module)) == mlir(text)
    generalized = parse_module(mlir(text, "--linalg-generalize-named-ops"))
    pairs = zip(
        filter(structured, module.walk()),
        filter(structured, generalized.walk()),
        strict=True,
    )
    for named, generic in pairs:
        assert isinstance(generic, GenericOp)
        ours, theirs = structured(named), structured(generic)
        assert [str(each) for each in ours.indexing_maps] == [
            str(each) for each in theirs.indexing_maps
        ], named.name
        assert ours.iterator_types == theirs.iterator_types, named.name
        # Generalizing hoists the constant out of this one body.
        if named.name != "linalg.reciprocal":
            assert ours.body.is_structurally_equivalent(theirs.body), named.name


def test_view_of_ops_with_dimension_lists():
    text = """
    func.func @f(%a: memref<2x3x4xf32>, %t: memref<4x2x3xf32>, %r: memref<3xf32>) {
      linalg.transpose ins(%a : memref<2x3x4xf32>) outs(%t : memref<4x2x3xf32>) permutation = [2, 0, 1]
      linalg.broadcast ins(%r : memref<3xf32>) outs(%a : memref<2x3x4xf32>) dimensions = [0, 2]
      linalg.reduce { arith.subf } ins(%a : memref<2x3x4xf32>) outs(%r : memref<3xf32>) dimensions = [0, 2]
      linalg.map { math.exp } ins(%a : memref<2x3x4xf32>) outs(%a : memref<2x3x4xf32>)
      return
    }"""
    generalized = mlir(text, "--linalg-generalize-named-ops")
    ours, theirs = (
        list(filter(None, map(structured, parse_module(each).walk())))
        for each in (text, generalized)
    )
    assert len(ours) == 4
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.indexing_maps == other.indexing_maps
        assert mine.iterator_types == other.iterator_types
        assert mine.body.is_structurally_equivalent(other.body)
