"""Constants keep their bits, and weights are held once."""

import gc
import tracemalloc
from io import StringIO

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, f32
from xdsl.printer import Printer

from xdsl_bufferize import (
    BufferizationError,
    apply_passes,
    bufferize,
    explain,
    new_context,
    parse_module,
)
from xdsl_bufferize.dialects.resources import RESOURCES, inlined
from xdsl_bufferize.ir.read.validation import allow_nesting

from .test_dialects_against_mlir import mlir, printed
from .test_dialects_against_mlir import pytestmark as needs_mlir

INTEGERS = {
    f"{sign}i{width}": width
    for sign in ("", "s", "u")
    for width in (1, 2, 4, 7, 8, 12, 16, 24, 32, 33, 48, 64, 72, 128)
} | {"index": 64}
FLOATS = {"f16": 16, "bf16": 16, "tf32": 19, "f32": 32, "f64": 64, "f80": 80}
FLOATS |= {"f128": 128, "f8E5M2": 8, "f8E4M3FN": 8, "f8E4M3FNUZ": 8, "f8E8M0FNU": 8}
FLOATS |= {"f6E2M3FN": 6, "f4E2M1FN": 4}
WIDTHS = INTEGERS | FLOATS
COMPLEX = {
    f"complex<{part}>": part for part in ("f16", "f32", "f64", "i1", "i4", "i24")
}


def bits_of(name):
    """Any bits, but often those of a zero, an infinity or a NaN."""
    width = WIDTHS[name]
    top = st.integers(0, min(width, 17)).map(lambda n: (1 << width) - (1 << width - n))
    edge = st.builds(
        lambda high, low, sign: (high | low) % (1 << width) ^ sign << width - 1,
        top,
        st.integers(0, 3),
        st.booleans(),
    )
    bits = edge | st.integers(0, (1 << width) - 1)
    # MLIR gives no meaning to an f80 whose leading bit disagrees with its exponent.
    leading = 1 << 63
    if name == "f80":
        return bits.map(lambda x: x | leading if x >> 64 & 0x7FFF else x & ~leading)
    return bits


@st.composite
def literal(draw, element):
    part = COMPLEX.get(element, element)
    size, parts = -(-WIDTHS[part] // 8), 1 + (element in COMPLEX)
    count = draw(st.sampled_from([1, 2, 8, 9, 104]))
    some = draw(st.lists(bits_of(part), min_size=1, max_size=3))
    numbers = [some[i * i // 2 % len(some)] for i in range(count * parts)]
    data = b"".join(each.to_bytes(size, "little") for each in numbers)
    if WIDTHS.get(element) == 1:
        packed = sum(bit << i for i, bit in enumerate(numbers))
        data = packed.to_bytes(-(-count // 8), "little")
    dense = f'dense<"0x{data.hex()}"> : tensor<{count}x{element}>'
    return f"{dense}, {some[0]:#x} : {element}" if element in FLOATS else dense


@pytest.fixture(scope="module", autouse=True)
def deep_stack():
    """Hypothesis objects if parsing raises the limit while it runs."""
    allow_nesting()


def exactly(text):
    """MLIR's print with all elements in hex, which rounds nothing."""
    return mlir(text, "--mlir-print-elementsattrs-with-hex-if-larger=0")


@needs_mlir
@seed(1)
@settings(max_examples=8, deadline=None, database=None, phases=[Phase.generate])
@given(st.tuples(*map(literal, [*WIDTHS, *COMPLEX])))
def test_bits_survive_the_way_to_mlir_and_back(literals):
    text = "\n".join(f"module attributes {{t.a = [{x}]}} {{}}" for x in literals)
    for source in (text, mlir(text), exactly(text)):
        ours = printed(parse_module(source))
        assert exactly(ours).splitlines() == exactly(source).splitlines()
        assert parse_module(ours).is_structurally_equivalent(parse_module(source))


def value_of(literal):
    return parse_module(f"%0 = arith.constant {literal}").body.block.first_op.value


@needs_mlir
def test_a_large_mask_is_packed_as_mlir_packs_it():
    text = f'%0 = arith.constant dense<"0x{"1B07" * 4500}"> : tensor<71999xi1>'
    assert '"0x1B071B' in (ours := printed(parse_module(text)))
    assert mlir(ours) == mlir(text)


@pytest.mark.parametrize(
    ("text", "element", "values"),
    [
        # As version 0.1 and xDSL print them.
        ("FF0000" * 40, "i1", [-1, 0, 0] * 40),
        ("F907" * 60, "i4", [-7, 7] * 60),
        ("FFFFFFFF02000000" * 60, "i24", [-1, 2] * 60),
        # As MLIR 22 does.
        ("01", "i1", [-1] + [0] * 7),
        ("0907", "i4", [-7, 7]),
        ("0907", "ui4", [9, 7]),
        ("FFFFFF020000", "i24", [-1, 2]),
        # As later versions do.
        ("010001", "i1", [-1, 0, -1]),
        ("01", "i1", [-1] * 20),
    ],
)
def test_hex_of_each_version_is_read(text, element, values):
    dense = value_of(f'dense<"0x{text}"> : tensor<{len(values)}x{element}>')
    assert list(dense.get_values()) == values


def test_a_sparse_constant_is_zero_elsewhere():
    dense = value_of("sparse<[[0, 1], [1, 2]], [5, 6]> : tensor<2x3xi32>")
    assert dense.get_values() == (0, 5, 0, 0, 0, 6)
    assert value_of("sparse<1, 5> : tensor<3xi32>").get_values() == (0, 5, 0)
    with pytest.raises(BufferizationError, match=r"\[3\] is outside"):
        value_of("sparse<[[3]], [5]> : tensor<3xi32>")


def test_wide_floats_are_not_folded_as_doubles():
    module = parse_module("""func.func @f() -> f128 {
      %a = arith.constant 1.0 : f128
      %b = arith.constant 3.0 : f128
      %c = arith.divf %a, %b : f128
      return %c : f128
    }""")
    apply_passes(module, "canonicalize")
    assert "arith.divf" in printed(module)


def test_a_splat_is_the_same_however_it_is_made():
    listed = DenseIntOrFPElementsAttr.from_list(TensorType(f32, [3]), [0.5] * 3)
    splat = value_of("dense<0.5> : tensor<3xf32>")
    assert {listed} == {splat}
    assert splat.data.data == f32.pack([0.5] * 3)
    assert [each.value.data for each in splat.iter_attrs()] == [0.5] * 3
    assert not value_of("dense<[0.0, -0.0]> : tensor<2xf32>").is_splat()


def reading(literal, count, end=""):
    return f"""func.func @f() -> f32 {{
      %i = arith.constant 7 : index
      %w = arith.constant {literal} : tensor<{count}xf32>
      %x = tensor.extract %w[%i] : tensor<{count}xf32>
      return %x : f32
    }} {end}"""


def resource(name, digits):
    blobs = (
        f'{{-# dialect_resources: {{builtin: {{{name}: "0x04000000{digits}"}}}} #-}}'
    )
    return reading(f"dense_resource<{name}>", len(digits) // 8, blobs)


def peak_bytes(action):
    action()  # Imports and templates are not what is measured.
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_splat_stays_one_element():
    def use():
        module = parse_module(reading("dense<0.5>", 1 << 26))
        explain(module).html()
        bufferize(module)
        assert "dense<5.000000e-01>" in printed(module)

    assert peak_bytes(use) < 1 << 22


@pytest.mark.parametrize("form", ["hex", "resource"])
def test_weights_are_not_copied(form):
    count = 1 << 22
    digits = "0000803F00000040" * (count // 2)
    hexed = reading(f'dense<"0x{digits}">', count)
    module = parse_module(hexed if form == "hex" else resource("large", digits))

    def use():
        assert len(explain(module).html()) < 1 << 16
        bufferize(module.clone())

    assert peak_bytes(use) < count


def test_a_resource_lives_as_long_as_its_users():
    ctx = new_context()
    copy = parse_module(resource("passing", "0000803F" * 8), ctx=ctx).clone()
    gc.collect()
    printer = Printer(stream := StringIO())
    printer.print_op(copy)
    printer.print_metadata(ctx.loaded_dialects)
    assert f'passing: "0x04000000{"0000803F" * 8}"' in stream.getvalue()
    literal = list(copy.walk())[3].value
    assert inlined(literal).get_values() == (1.0,) * 8
    del copy, printer, literal
    gc.collect()
    assert RESOURCES.lookup("passing") is None
