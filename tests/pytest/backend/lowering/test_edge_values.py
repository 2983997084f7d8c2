"""Values that are easy to get wrong, on the interpreter and on both targets."""

import pytest

from backend.riscv.riscv_runs import main_of, words
from xdsl_bufferize.cli import main

EXTRAS = {"interpreter": [], "llvm": ["llvmlite"], "riscv": ["unicorn", "ziglang"]}


@pytest.fixture(params=EXTRAS)
def target(request):
    for name in EXTRAS[request.param]:
        pytest.importorskip(name)
    return request.param


@pytest.fixture
def run(target, tmp_path, capsys):
    def run(text, status=0):
        (path := tmp_path / "in.mlir").write_text(text)
        assert main(["run", "--target", target, str(path)]) == status
        out, err = capsys.readouterr()
        return err if status else words(out)

    return run


def printing(*lines):
    """`OP => TYPE` is printed; the other lines are kept."""
    for n, line in enumerate(lines):
        op, _, type = line.partition(" => ")
        yield f"%r{n} = {op}\nvector.print %r{n} : {type}" if type else line


def test_fma_rounds_once(run):
    # Each exact result lies just beside a tie, which an earlier rounding would hit.
    text = main_of(
        *printing(
            "%a = arith.constant 0x3F800800 : f32",
            "%tiny = arith.constant 1.0e-30 : f32",
            "%x = math.fma %a, %a, %tiny : f32",
            "arith.bitcast %x : f32 to i32 => i32",
            "%b = arith.constant 0x3FF0000004000000 : f64",
            "%c = arith.constant 0x3FF0000002000000 : f64",
            "%small = arith.constant 1.0e-40 : f64",
            "%y = math.fma %b, %c, %small : f64",
            "arith.bitcast %y : f64 to i64 => i64",
            "%huge = arith.constant -1.5e308 : f64",
            "%two = arith.constant 2.0 : f64",
            "%inf = arith.constant 0x7FF0000000000000 : f64",
            "math.fma %huge, %two, %two : f64 => f64",
            "math.fma %huge, %two, %inf : f64 => f64",
            "%zero = arith.constant -0.0 : f64",
            "%z = math.fma %zero, %two, %zero : f64",
            "arith.bitcast %z : f64 to i64 => i64",
        )
    )
    wanted = [0x3F801001, 0x3FF0000006000001, "-inf", "inf", -(1 << 63)]
    assert run(text) == list(map(str, wanted))


def test_reductions_wrap_and_order_as_arith_does(run):
    text = main_of(
        *printing(
            "%bits = arith.constant dense<[true, true, false]> : vector<3xi1>",
            "vector.reduction <add>, %bits : vector<3xi1> into i1 => i1",
            "vector.reduction <minsi>, %bits : vector<3xi1> into i1 => i1",
            "%nibbles = arith.constant dense<[7, 2]> : vector<2xi4>",
            "vector.reduction <add>, %nibbles : vector<2xi4> into i4 => i4",
            "vector.outerproduct %nibbles, %nibbles : vector<2xi4>, vector<2xi4> => vector<2x2xi4>",
            "%t = arith.constant dense<[8388607, 1]> : tensor<2xi24>",
            "%none = arith.constant dense<0> : tensor<i24>",
            "%sum = linalg.reduce { arith.addi } ins(%t : tensor<2xi24>) outs(%none : tensor<i24>) dimensions = [0]",
            "tensor.extract %sum[] : tensor<i24> => i24",
        )
    )
    assert run(text) == ["0", "1", "-7", "1", "-2", "-2", "4", "-8388608"]


def test_conversions_at_the_ends_of_a_range(run):
    text = main_of(
        *printing(
            "%big = arith.constant 0x43E8000000000000 : f64",
            "arith.fptoui %big : f64 to i64 => i64",
            "%one = arith.constant -1 : i8",
            "%least = arith.constant -128 : i8",
            "math.ipowi %one, %least : i8 => i8",
            "%wide = memref.alloca() : memref<i8>",
            "%narrow = memref.alloca() : memref<i4>",
            "%nine = arith.constant 9 : i8",
            "memref.store %nine, %wide[] : memref<i8>",
            "linalg.copy ins(%wide : memref<i8>) outs(%narrow : memref<i4>)",
            "memref.load %narrow[] : memref<i4> => i4",
        )
    )
    assert run(text) == [str(-(1 << 62)), "1", "-7"]


def test_an_unsigned_loop_reads_its_step_as_unsigned(run):
    text = main_of(
        "%start = arith.constant 1 : i4",
        "%end = arith.constant -1 : i4",
        "%step = arith.constant -7 : i4",
        "scf.for unsigned %i = %start to %end step %step : i4 { vector.print %i : i4 }",
    )
    assert run(text) == ["1", "-6"]


def test_two_nans_keep_their_signs(run):
    text = main_of(
        *printing(
            "%one = arith.constant 1.0 : f32",
            "%a = arith.constant 0x7FC00000 : f32",
            "%b = arith.constant 0xFFC00000 : f32",
            "math.copysign %one, %a : f32 => f32",
            "math.copysign %one, %b : f32 => f32",
        )
    )
    assert list(map(float, run(text))) == [1, -1]


def test_a_buffer_with_a_negative_stride_has_room(run):
    backwards = "memref<64xi32, strided<[-1], offset: 63>>"
    text = main_of(
        *printing(
            f"%a = memref.alloca() : {backwards}",
            f"%b = memref.alloca() : {backwards}",
            "%one = arith.constant 1 : i32",
            "%two = arith.constant 2 : i32",
            f"linalg.fill ins(%one : i32) outs(%a : {backwards})",
            f"linalg.fill ins(%two : i32) outs(%b : {backwards})",
            "%i = arith.constant 32 : index",
            f"memref.load %a[%i] : {backwards} => i32",
        )
    )
    assert run(text) == ["1"]


@pytest.mark.parametrize("target", ["llvm", "riscv"], indirect=True)
def test_a_reduction_of_no_lanes_gives_its_neutral_element(run):
    kinds = {"i8": ["minsi", "maxsi", "minui"], "f32": ["minimumf", "maximumf"]}
    text = main_of(
        "%m = arith.constant dense<false> : vector<2xi1>",
        "%i8 = arith.constant dense<3> : vector<2xi8>",
        "%f32 = arith.constant dense<3.0> : vector<2xf32>",
        *printing(
            *(
                f"vector.mask %m {{ vector.reduction <{kind}>, %{t} : vector<2x{t}> into {t} }} : vector<2xi1> -> {t} => {t}"
                for t in kinds
                for kind in kinds[t]
            )
        ),
    )
    assert run(text) == ["127", "-128", "-1", "inf", "-inf"]


def with_resources(text, **blobs):
    entries = ", ".join(f'{name}: "0x08000000{data}"' for name, data in blobs.items())
    return f"{text}\n{{-# dialect_resources: {{ builtin: {{ {entries} }} }} #-}}"


def test_resources_hold_constants(run):
    text = main_of(
        *printing(
            "%i = arith.constant 1 : index",
            "%t = arith.constant dense_resource<floats> : tensor<1x2xf32>",
            "%row = tensor.collapse_shape %t [[0, 1]] : tensor<1x2xf32> into tensor<2xf32>",
            "tensor.extract %row[%i] : tensor<2xf32> => f32",
            "arith.constant dense_resource<bits> : vector<2xi1> => vector<2xi1>",
            "arith.constant dense_resource<nibbles> : vector<2xi4> => vector<2xi4>",
            "%g = memref.get_global @g : memref<2xindex>",
            "memref.load %g[%i] : memref<2xindex> => index",
        ),
        beside="memref.global @g : memref<2xindex> = dense_resource<indices>",
    )
    blobs = {"floats": "0000803F00002040", "bits": "0001", "nibbles": "0F07", "indices": "0700000000000000" * 2}  # fmt: skip
    assert run(with_resources(text, **blobs)) == ["2.5", "0", "1", "-1", "7", "7"]


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "the file has no data for"), ("07", "is not the data of 2 elements")],
)
def test_a_bad_resource_is_refused(run, data, message):
    text = main_of(
        "%t = arith.constant dense_resource<blob> : tensor<2xi32>",
        "%i = arith.constant 1 : index",
        *printing("tensor.extract %t[%i] : tensor<2xi32> => i32"),
    )
    error = run(with_resources(text, blob=data) if data else text, 1)
    assert "in.mlir:2:6: error: " in error
    assert message in error


def test_a_tensor_of_vectors_is_refused(run):
    text = main_of(
        "%v = arith.constant dense<1> : vector<2xi32>",
        "%t = tensor.from_elements %v : tensor<1xvector<2xi32>>",
        "%i = arith.constant 0 : index",
        *printing("tensor.extract %t[%i] : tensor<1xvector<2xi32>> => vector<2xi32>"),
    )
    error = run(text, 1)
    assert "in.mlir:" in error
    assert "elements of type vector<2xi32>" in error or "store on vectors" in error


def test_bf16_rounds_after_each_op(run):
    text = main_of(
        "%t = arith.constant dense<[1.0, 256.0]> : tensor<2xbf16>",
        "%i = arith.constant 1 : index",
        "%x = tensor.extract %t[%i] : tensor<2xbf16>",
        "%one = arith.constant 1.0 : bf16",
        "%y = arith.addf %x, %one : bf16",
        *printing("arith.addf %y, %one : bf16 => bf16"),
    )
    assert run(text) == ["256"]


def test_a_narrow_integer_keeps_the_low_bits_of_a_float(run):
    text = main_of(
        *printing(
            "%a = arith.constant 300.0 : f32",
            "arith.fptosi %a : f32 to i8 => i8",
            "%pixel = arith.constant 200.0 : f32",
            "arith.fptosi %pixel : f32 to i8 => i8",
            "%b = arith.constant 70000.0 : f64",
            "arith.fptoui %b : f64 to i16 => i16",
            "%huge = arith.constant 1.0e30 : f32",
            "arith.fptosi %huge : f32 to i64 => i64",
            "arith.fptosi %huge : f32 to i32 => i32",
            "%nan = arith.constant 0xFFC00000 : f32",
            "arith.fptosi %nan : f32 to i32 => i32",
            "vector.print %nan : f32",
            "%million = arith.constant 1.0e6 : f64",
            "vector.print %million : f64",
        )
    )
    wanted = [44, -56, 4464, 2**63 - 1, 2**31 - 1, 0, "nan", "1e+06"]
    assert run(text) == list(map(str, wanted))


def test_fpowi_keeps_the_parity_of_a_large_power(run):
    text = main_of(
        "%a = arith.constant -1.0 : f64",
        "%n = arith.constant 9007199254740993 : i64",
        *printing("math.fpowi %a, %n : f64, i64 => f64"),
    )
    assert run(text) == ["-1"]


def test_outerproduct_rounds_once(run):
    text = main_of(
        "%a = arith.constant dense<1.000244140625> : vector<1xf32>",
        "%c = arith.constant dense<-1.00048828125> : vector<1x1xf32>",
        *printing(
            "vector.outerproduct %a, %a, %c : vector<1xf32>, vector<1xf32> => vector<1x1xf32>"
        ),
    )
    assert run(text) == ["5.96046e-08"]


def test_bitcast_of_unsigned_tensors(run):
    text = main_of(
        "%t = arith.constant dense<[1, 4294967295]> : tensor<2xui32>",
        "%b = tensor.bitcast %t : tensor<2xui32> to tensor<2xi32>",
        "%i = arith.constant 1 : index",
        *printing("tensor.extract %b[%i] : tensor<2xi32> => i32"),
    )
    assert run(text) == ["-1"]


@pytest.mark.parametrize("target", ["llvm", "riscv"], indirect=True)
def test_alloca_scope_gives_its_stack_back(run):
    text = main_of(
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
        "%n = arith.constant 100000 : index",
        "%trips = arith.constant 3000 : index",
        "%r = scf.for %i = %c0 to %trips step %c1 iter_args(%sum = %c0) -> index {",
        "%size = arith.addi %n, %i : index",
        "%x = memref.alloca_scope -> index {",
        "%m = memref.alloca(%size) : memref<?xindex>",
        "%at = arith.remui %sum, %n : index",
        "memref.store %c1, %m[%i] : memref<?xindex>",
        "%v = memref.load %m[%at] : memref<?xindex>",
        "memref.alloca_scope.return %v : index }",
        "%more = arith.addi %sum, %x : index",
        "scf.yield %more : index }",
        "vector.print %r : index",
    )
    assert run(text) == ["3000"]


def test_a_bad_index_stops_the_run_at_its_place(run):
    text = main_of(
        "%c4 = arith.constant 4 : index",
        "%one = arith.constant 1 : i32",
        "%a = tensor.splat %one : tensor<4xi32>",
        "%u = tensor.insert %one into %a[%c4] : tensor<4xi32>",
        "%c0 = arith.constant 0 : index",
        *printing("tensor.extract %u[%c0] : tensor<4xi32> => i32"),
    )
    error = run(text, 1)
    assert "in.mlir:5:6: error: " in error
    assert "out of bounds" in error.replace("-", " ")


@pytest.mark.parametrize("target", ["llvm", "riscv"], indirect=True)
@pytest.mark.parametrize(
    "failing",
    [
        "memref.alloc(%n, %n) : memref<?x?xi8>",
        "memref.alloca(%n) : memref<?xi8>",
    ],
)
def test_a_lack_of_memory_has_its_place(run, failing):
    type_ = failing.partition(" : ")[2]
    text = main_of(
        "%n = arith.constant 1000000000 : index",
        f"%m = {failing}",
        f"%p = memref.extract_aligned_pointer_as_index %m : {type_} -> index",
        "vector.print %p : index",
    )
    assert "in.mlir:3:6: error: " in run(text, 1)


def test_unranked_memrefs(run):
    text = main_of(
        "%t = arith.constant dense<[[7, 8, 9]]> : tensor<1x3xi32>",
        "%u = tensor.cast %t : tensor<1x3xi32> to tensor<*xi32>",
        "%v = func.call @same(%u) : (tensor<*xi32>) -> tensor<*xi32>",
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
        "%back = tensor.cast %v : tensor<*xi32> to tensor<?x3xi32>",
        *printing(
            "tensor.rank %v : tensor<*xi32> => index",
            "tensor.dim %v, %c1 : tensor<*xi32> => index",
            "tensor.extract %back[%c0, %c1] : tensor<?x3xi32> => i32",
        ),
        beside="func.func @same(%u: tensor<*xi32>) -> tensor<*xi32> { return %u : tensor<*xi32> }",
    )
    assert run(text) == ["2", "3", "8"]


def test_the_runner_library_prints(run):
    text = main_of(
        "%t = arith.constant dense<[[1.0, 2.5], [3.0, 4.0]]> : tensor<2x2xf32>",
        "%u = tensor.cast %t : tensor<2x2xf32> to tensor<*xf32>",
        "func.call @printMemrefF32(%u) : (tensor<*xf32>) -> ()",
        "%n = arith.constant -3 : i64",
        "func.call @printI64(%n) : (i64) -> ()",
        "func.call @printNewline() : () -> ()",
        beside="""func.func private @printMemrefF32(tensor<*xf32>)
        func.func private @printI64(i64)
        func.func private @printNewline()""",
    )
    printed = " ".join(run(text))
    assert printed.startswith("Unranked Memref base@ = 0x")
    assert printed.endswith(
        "rank = 2 offset = 0 sizes = [2 2] strides = [2 1] data = [[1 2.5] [3 4]] -3"
    )


def test_constants_keep_their_bits(run):
    text = main_of(
        *printing(
            "%nan = arith.constant 0x7F800001 : f32",
            "arith.bitcast %nan : f32 to i32 => i32",
            "%nans = arith.constant dense<0x7FA00002> : vector<2xf32>",
            "%lane = vector.extract %nans[1] : f32 from vector<2xf32>",
            "arith.bitcast %lane : f32 to i32 => i32",
            '%mask = arith.constant dense<"0x01"> : vector<8xi1>',
            "vector.extract %mask[0] : i1 from vector<8xi1> => i1",
            "vector.extract %mask[1] : i1 from vector<8xi1> => i1",
            '%odd = arith.constant dense<"0xFEFFFF020000"> : vector<2xi24>',
            "vector.extract %odd[0] : i24 from vector<2xi24> => i24",
            "%zeros = arith.constant dense<[0.0, -0.0]> : vector<2xf32>",
            "%zero = vector.extract %zeros[1] : f32 from vector<2xf32>",
            "arith.bitcast %zero : f32 to i32 => i32",
        )
    )
    expected = 0x7F800001, 0x7FA00002, 1, 0, -2, -(1 << 31)
    assert run(text) == list(map(str, expected))
