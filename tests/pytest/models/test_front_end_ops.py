"""The ops of torch-mlir and IREE: NumPy's numbers, on every way of running them."""

import numpy as np
import pytest
from backend.riscv.riscv_runs import assert_like_interpreter
from outcomes import BOUNDARIES, executed, parse, transform
from xdsl.printer import Printer

from xdsl_bufferize import BufferizationError, jit
from xdsl_bufferize.interpreter import interpret

TM, IREE = "tm_tensor", "iree_linalg_ext"
ELEMENTS = {"float32": "f32", "float16": "f16", "int32": "i32", "int64": "i64", "bool": "i1"}  # fmt: skip
random = np.random.default_rng(0)


def floats(*shape):
    return random.integers(-8, 8, shape).astype(np.float32) / 4


def ints(*values):
    return np.array(values, np.int32)


def type_of(array, dynamic=False):
    sizes = ["?" if dynamic and size > 2 else str(size) for size in array.shape]
    return f"tensor<{'x'.join([*sizes, ELEMENTS[array.dtype.name]])}>"


class Case:
    """One op. `head` is its name and clauses; a string among `ins` is a constant."""

    def __init__(self, head, ins, outs, body, wanted):
        self.head, self.ins, self.outs, self.wanted = head, ins, outs, wanted
        yields = f"{head.split('.')[0]}.yield"
        self.body = body and "{ ^bb0" + body.replace("yield", yields) + "}"
        self.arrays = [x for x in (*ins, *outs) if not isinstance(x, str)]

    def function(self, dynamic=False):
        names, types, lines, arguments = [], [], [], []
        for number, x in enumerate([*self.ins, *self.outs]):
            names.append(f"%t{number}")
            if isinstance(x, str):
                types.append(x.split(":")[1])
                lines.append(f"%t{number} = arith.constant {x}")
            else:
                types.append(type_of(x, dynamic))
                arguments.append(f"%t{number}: {types[-1]}")
        cut, count = len(self.ins), len(self.outs)
        results = ", ".join(types[cut:])
        ins = f"ins({', '.join(names[:cut])} : {', '.join(types[:cut])})" * bool(cut)
        return f"""func.func @f({", ".join(arguments)}) -> ({results}) {{
          {" ".join(lines)}
          %r:{count} = {self.head} {ins} outs({", ".join(names[cut:])} : {results})
            {self.body} {":" if "fft" in self.head else "->"} {results}
          return {", ".join(f"%r#{i}" for i in range(count))} : {results}
        }}"""

    def program(self):
        """With a `@main` that prints the results."""
        types, lines = list(map(type_of, self.arrays)), []
        for number, x in enumerate(self.arrays):
            literal = str(x.tolist()).lower() if x.size else ""
            lines.append(f"%a{number} = arith.constant dense<{literal}> : {type_of(x)}")
        names = ", ".join(f"%a{number}" for number in range(len(types)))
        results = ", ".join(map(type_of, self.outs))
        lines.append(
            f"%r:{len(self.outs)} = func.call @f({names}) : ({', '.join(types)}) -> ({results})"
        )
        lines += [f"%i{i} = arith.constant {i} : index" for i in range(16)]
        for number, x in enumerate(self.outs):
            for count, at in enumerate(np.ndindex(x.shape)):
                name, indices = f"%e{number}_{count}", ", ".join(f"%i{i}" for i in at)
                lines.append(f"{name} = tensor.extract %r#{number}[{indices}] : {type_of(x)}")  # fmt: skip
                lines.append(f"vector.print {name} : {ELEMENTS[x.dtype.name]}")
        body = "\n".join(lines)
        return f"{self.function()}\nfunc.func @main() {{\n{body}\nreturn }}"


def binary(op, type="f32"):
    return f"(%a: {type}, %b: {type}): %c = arith.{op} %a, %b : {type} yield %c : {type}"  # fmt: skip


def comparison(predicate, more=""):
    return f"(%a: f32, %b: f32{more}): %c = arith.cmpf {predicate}, %a, %b : f32 yield %c : i1"


def scans(dialect):
    x, start = floats(3, 5), floats(5)
    head = f"{dialect}.scan dimension(%d) inclusive(%s)"
    rests = x[:, :1] - np.cumsum(x, 1) + x[:, :1]
    yield "scan", Case(head % (1, "true"), [x], [x * 0, x[:, 0]], binary("subf"), [rests, rests[:, -1]])  # fmt: skip
    sums = np.cumsum([start, *x[:-1]], 0)
    yield "exclusive", Case(head % (0, "false"), [x], [x * 0, start], binary("addf"), [sums, sums[-1]])  # fmt: skip
    for name, row in (("one", x[:1]), ("none", x[:0])):
        yield f"scan of {name}", Case(head % (0, "true"), [row], [row * 0, start], binary("addf"), [row, start])  # fmt: skip


def sorts(dialect):
    x = np.round(floats(2, 13))
    places = np.indices(x.shape, np.int32)[1]
    for predicate, keys in (("olt", x), ("ole", x), ("oge", -x)):
        order = np.argsort(keys, kind="stable")
        wanted = [np.take_along_axis(x, order, 1), order]
        body = comparison(predicate, ", %i: i32, %j: i32")
        yield f"sort {predicate}", Case(f"{dialect}.sort dimension(1)", [], [x, places], body, wanted)  # fmt: skip
    if dialect == IREE:
        head = f"{IREE}.sort dimension(0) is_stable(true)"
        yield "sort into", Case(head, [x.T], [x.T * 0], comparison("olt"), [np.sort(x.T, 0)])  # fmt: skip
    head = f"{dialect}.topk dimension(1)"
    outs = [np.full((2, 4), -9, np.float32), np.full((2, 4), 99, np.int32)]
    wanted = [each[:, :4] for each in wanted]
    yield "topk", Case(head, [x], outs, comparison("ogt"), wanted)
    yield "topk with ties", Case(head, [x], outs, comparison("oge"), wanted)
    yield "topk of indices", Case(head, [x, places + 7], outs, comparison("ogt"), [wanted[0], wanted[1] + 7])  # fmt: skip


def scatters(dialect):
    def head(*axes):
        listed = ", ".join(map(str, axes))
        if dialect == TM:
            return f"{TM}.scatter {{dimension_map = array<i64: {listed}>}} unique_indices(false)"
        return f"{IREE}.scatter dimension_map = [{listed}] unique_indices(false)"

    x, rows, at = floats(4, 5), floats(3, 5), ints(2, 0, 2)
    added, last, points, boxes = x.copy(), x.copy(), x.copy(), x.copy()
    np.add.at(added, at, rows)
    yield "rows", Case(head(0), [rows, at[:, None]], [x], binary("addf"), [added])
    last[[0, 2]] = rows[1:]
    keep = "(%a: f32, %b: f32): yield %a : f32"
    yield "last wins", Case(head(0), [rows[:, None], at[:, None].astype(np.int64)], [x], keep, [last])  # fmt: skip
    points[[1, 3], [4, 0]] = rows[0, :2] - x[[1, 3], [4, 0]]
    yield "points", Case(head(1, 0), [rows[0, :2], ints([4, 1], [0, 3])], [x], binary("subf"), [points])  # fmt: skip
    boxes[1:4, 2:4] = rows[:, :2]
    yield "box", Case(head(0, 1), [rows[None, :, :2], ints([1, 2])], [x], keep, [boxes])
    if dialect == IREE:
        ins = [np.stack([rows, rows]), np.stack([at, at]), np.arange(6).reshape(2, 3) > 2]  # fmt: skip
        yield "masked", Case(head(0), ins, [x], binary("addf"), [added])
        ins = [rows[[0, 1, 0, 2]], ints(4, 0, -1, 2)]
        yield "outside", Case(head(0), ins, [x], keep, [last])


def attentions():
    q, k, v, out = floats(2, 3, 4), floats(2, 5, 4), floats(2, 5, 3), floats(2, 3, 3)
    bias, seen = floats(2, 3, 5), floats(2, 3, 5) > -1
    seen[0, 1] = False

    def attend(scores):
        powers = np.exp(scores.astype(float))
        return [powers / np.maximum(powers.sum(-1, keepdims=True), 1e-30) @ v]

    qk, name = q @ k.transpose(0, 2, 1), f"{TM}.attention"
    yield "attention", Case(name, [q, k, v], [out], "", attend(qk / 2))
    yield "bias", Case(name + " {scale = 0.3 : f64}", [q, k, v, bias], [out], "", attend(qk * 0.3 + bias))  # fmt: skip
    yield "mask", Case(name, [q, k, v, seen], [out], "", attend(np.where(seen, qk / 2, -np.inf)))  # fmt: skip
    maps = ["b, m, k", "b, s, k", "b, n, s", "", "m, s", "b, m, n"]
    maps = ", ".join(f"affine_map<(b, m, n, k, s) -> ({each})>" for each in maps)
    ins = [q, k, v.transpose(0, 2, 1), "0.25 : f32", bias[0]]
    body = "(%a: f32): %t = math.tanh %a : f32 yield %t : f32"
    yield "attention by maps", Case(f"{IREE}.attention <indexing_maps = [{maps}]>", ins, [out], body, attend(np.tanh(qk / 4) + bias[0]))  # fmt: skip


def transforms():
    x = floats(2, 8) + 1j * floats(2, 8)
    halves = np.concatenate([np.fft.fft(x[:, ::2]), np.fft.fft(x[:, 1::2])], 1)
    roots = np.exp(-1j * np.pi * np.arange(4) / 4)

    def parts(z):
        return [z.real.astype(np.float32), z.imag.astype(np.float32)]

    for name, ins in (("fft", []), ("fft with roots", parts(roots))):
        yield name, Case(f"{IREE}.fft", ["3 : index", *ins], parts(halves), "", parts(np.fft.fft(x)))  # fmt: skip


CASES = dict([*attentions(), *transforms()]) | {
    f"{dialect} {name}": case
    for dialect in (TM, IREE)
    for kind in (scans, sorts, scatters)
    for name, case in kind(dialect)
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_interpreted_before_and_after_bufferization(case):
    wanted = np.concatenate([each.ravel() for each in case.wanted])
    printed = interpret(parse(case.program())).output.split()
    np.testing.assert_allclose(list(map(float, printed)), wanted, 1e-4, 1e-5)
    executed(case.program(), "bufferize")


@each_case
def test_works_in_place(case):
    assert executed(case.program(), BOUNDARIES).cost("f") == (0, 0)


@each_case
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled(case, dynamic):
    pytest.importorskip("llvmlite")
    got = jit(case.function(dynamic)).f(*case.arrays)
    for mine, wanted in zip(got if len(case.outs) > 1 else [got], case.wanted, strict=True):  # fmt: skip
        np.testing.assert_allclose(mine, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize("name", [f"{TM} sort oge", "attention", "attention by maps"])
def test_with_no_heap_once_lowered(name):
    pipeline = "bufferize,lower-front-end-ops,assign-static-memory"
    executed(CASES[name].program(), pipeline)
    assert "memref.alloc(" not in str(transform(CASES[name].function(), pipeline))


@pytest.mark.parametrize("name", ["exclusive", "sort oge", "topk", "masked"])
def test_on_riscv(name):
    pytest.importorskip("unicorn")
    assert_like_interpreter(CASES[f"{IREE} {name}"].program(), "bufferize")


@each_case
@pytest.mark.parametrize("generic", [False, True])
def test_reads_what_it_prints(case, generic, capsys):
    module = parse(case.function())
    Printer(print_generic_format=generic).print_op(module)
    assert parse(capsys.readouterr().out).is_structurally_equivalent(module)


@pytest.mark.parametrize(("dialect", "order"), [(TM, [1, 2, 0, 4, 3]), (IREE, [1, 0, 4, 3, 2])])  # fmt: skip
@pytest.mark.parametrize("name", ["sort", "topk"])
def test_nans_go_where_the_frameworks_put_them(dialect, order, name):
    pytest.importorskip("llvmlite")
    x = np.float32([np.inf, np.nan, -np.nan, -np.inf, 3])
    head, free = f"{dialect}.{name} dimension(0)", np.full(5, 2**31 - 1, np.int32)
    case = Case(head, [x], [np.full_like(x, -np.inf), free], comparison("ogt"), None)
    if name == "sort":
        body = comparison("oge", ", %i: i32, %j: i32")
        case = Case(head, [], [x, ints(*range(5))], body, None)
    values, indices = jit(case.function()).f(*case.arrays)
    assert (values.tobytes(), indices.tolist()) == (x[order].tobytes(), order)
    interpreted = interpret(parse(case.function()), "f", case.arrays).results
    assert np.array_equal(interpreted[1].data, order)


def test_a_long_row_sorts_stably():
    pytest.importorskip("llvmlite")
    x = np.round(random.normal(size=(1, 100_003)) * 99).astype(np.float32)
    function = jit(CASES[f"{TM} sort ole"].function(True).replace("2x?", "?x?")).f
    _, order = function(x, np.indices(x.shape, np.int32)[1])
    assert (order == np.argsort(x, kind="stable")).all()


def test_half_precision_attention_sums_in_single():
    pytest.importorskip("llvmlite")
    q, v = np.zeros((1, 1, 2), np.float16), np.full((1, 5000, 2), 3, np.float16)
    case = Case(f"{TM}.attention", [q, v, v], [q], "", None)
    assert (jit(case.function()).f(*case.arrays) == 3).all()


def test_a_bad_index_or_size_stops_the_run():
    pytest.importorskip("llvmlite")
    case = CASES[f"{TM} rows"]
    function, (rows, at, x) = jit(case.function(True)).f, case.arrays
    with pytest.raises(Exception, match="out of bounds"):
        function(rows, at + 2, x)
    with pytest.raises(Exception, match="do not fit together"):
        function(rows[:2], at, x)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (f"{TM} scan", "dimension(1)", "dimension(2)", "no such dimension"),
        (f"{TM} scan", "tensor<3xf32>", "tensor<4xf32>", "one without the dimension"),
        (f"{TM} sort olt", "2x13xi32", "2x12xi32", "operands of one shape"),
        (f"{TM} topk", "%c : i1", "%a : f32", "yield i1"),
        (f"{TM} points", "i64: 1, 0", "i64: 1, 1", "cover the output's dimensions"),
        (f"{IREE} rows", "[0]", "[0, 1]", "a coordinate|coordinate for each"),
        ("attention", "2x5x3", "2x6x3", "do not fit together"),
        ("fft", "index", "i32", "an index as the stage"),
    ],
)
def test_a_malformed_op_is_refused(name, old, new, message):
    with pytest.raises(BufferizationError, match=f"test.mlir:3:.*({message})"):
        parse(CASES[name].function().replace(old, new))
