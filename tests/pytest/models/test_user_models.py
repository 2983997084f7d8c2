"""Models from outside the package: honest ones, lying ones and broken ones."""

import numpy as np
import pytest
from generator import program as generated
from xdsl.dialects import linalg, math
from xdsl.dialects.builtin import MemRefType, f32

from xdsl_bufferize import (
    BufferizationError,
    Model,
    bufferize,
    check,
    new_context,
    parse_module,
    register_model,
)
from xdsl_bufferize.effects import (
    Alias,
    Carry,
    Forward,
    New,
    Part,
    Read,
    Runs,
    View,
    Write,
)
from xdsl_bufferize.interpreter import Buffer, Tensor, destination, machine, semantics
from xdsl_bufferize.ir.queries import Operand
from xdsl_bufferize.models import registry
from xdsl_bufferize.models.user_models import UserModel
from xdsl_bufferize.value_types.slices import Slice

T = "tensor<4xf32>"
FRONT, BACK = Slice([0], [2], [1]), Slice([2], [2], [1])


@pytest.fixture(autouse=True)
def _forget_what_is_registered(monkeypatch):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    known = dict(machine.SEMANTICS)
    yield
    for name in machine.SEMANTICS.keys() - known.keys():
        del machine.SEMANTICS[name]


def teach(effects, meaning=None, name="my.op", **members):
    """`effects` gets the op's result, and `meaning` its operands."""
    members["effects"] = lambda self, op: effects(op.results[0])
    register_model(name, type("Taught", (Model,), members)())
    if meaning is not None:
        semantics(name)(lambda _, op, operands: meaning(*operands)[: len(op.results)])


def program(x=T, result=T):
    """All zeros, each used once: no lie can show in what this prints."""
    return f"""func.func @main() {{
      %x = arith.constant dense<0.0> : {x}
      %y = arith.constant dense<0.0> : {T}
      %r = "my.op"(%x, %y) : ({x}, {T}) -> {result}
      %c0 = arith.constant 0 : index
      %e = tensor.extract %r[%c0] : {result}
      vector.print %e : f32
      return
    }}"""


def into(compute, where=...):
    def meaning(x, y):
        out = destination(y)
        out.write(where, compute(x.read().data, y.read().data))
        return [out]

    return meaning


def with_scratch(x, y):
    results = into(np.add)(x, y)
    if isinstance(x, Buffer):
        x.write(..., np.float32(7))
    return results


def clear_then_add(x, y):
    out = destination(y)
    out.write(..., np.float32(0))
    out.write(..., out.read().data + x.read().data)
    return [out]


def front_of_y(x, y):
    return [
        y.view(y.offset, [2], y.strides) if isinstance(y, Buffer) else y.read(np.s_[:2])
    ]


def front_of_y_copied(self, op, builder):
    made = builder.allocate(MemRefType(f32, [2]))
    builder.copy(builder.subview(op.operands[1], FRONT, made.type), made)
    return [made]


def subtract_on_buffers(self, op, builder):
    x, y = op.operands
    builder.insert(linalg.ops.SubOp([x, y], [y], []))
    return [y]


def add_on_buffers(self, op, builder):
    x, y = op.operands
    builder.insert(linalg.ops.AddOp([x, y], [y], []))
    return [y]


def case(meaning, honest, lying, message, text=None, **lying_members):
    return meaning, honest, lying, message, text or program(), lying_members


HALF = "tensor<2xf32>"
CLAIMS = {
    "unread": case(
        into(np.add),
        lambda r: [Read(0), Write(1, r, reads=True)],
        lambda r: [Write(1, r, reads=True)],
        "operand #0 is not read, but result #0 depends on its contents",
    ),
    "overwritten": case(
        into(np.multiply),
        lambda r: [Write(1, r, reads=True, elementwise=[0])],
        lambda r: [Read(0), Write(1, r)],
        "operand #1 is overwritten without being read, but result #0 depends",
    ),
    "wholly overwritten": case(
        into(lambda x, y: x[:2], np.s_[:2]),
        lambda r: [Read(0), Write(1, r, Part.SOME)],
        lambda r: [Read(0), Write(1, r)],
        "operand #1 is overwritten without being read",
    ),
    "kept": case(
        into(lambda x, y: x[:2], np.s_[:2]),
        lambda r: [Read(0), Write(1, r, FRONT)],
        lambda r: [Read(0), Write(1, r, BACK)],
        "only a slice of operand #1 is written, but other elements change",
    ),
    "copied": case(
        into(lambda x, y: -x, np.s_[:2]),
        lambda r: [Read(0), Write(1, r, FRONT)],
        lambda r: [Write(1, r, FRONT, source=0)],
        "operand #0 is copied into operand #1, but",
        program(x=HALF),
    ),
    "elementwise": case(
        into(lambda x, y: x[::-1]),
        lambda r: [Read(0), Write(1, r)],
        lambda r: [Write(1, r, elementwise=[0])],
        "operand #0 is read elementwise, but a change to one element changes another",
    ),
    "elementwise in one buffer": case(
        clear_then_add,
        lambda r: [Read(0), Write(1, r)],
        lambda r: [Write(1, r, elementwise=[0])],
        "operand #0 is read elementwise, but in the destination's own buffer",
    ),
    "unwritten": case(
        with_scratch,
        lambda r: [Write(0, None, reads=True), Write(1, r, reads=True)],
        lambda r: [Read(0), Write(1, r, reads=True)],
        "operand #0 is not written, but its buffer changes",
    ),
    "new": case(
        front_of_y,
        lambda r: [View(1, r, FRONT)],
        lambda r: [Read(1), New(r)],
        "result #0 is new, but it shares memory with operand #1",
        program(result=HALF),
    ),
    "undefined": case(
        front_of_y,
        lambda r: [View(1, r)],
        lambda r: [Read(1), New(r, defined=False)],
        "result #0 has no contents, but",
        program(result=HALF),
    ),
    "the part of a view": case(
        front_of_y,
        lambda r: [View(1, r, FRONT)],
        lambda r: [View(1, r, BACK)],
        "result #0 views that part of operand #1, but it has other elements",
        program(result=HALF),
    ),
    "view": case(
        front_of_y,
        lambda r: [View(1, r, FRONT)],
        lambda r: [View(1, r, FRONT)],
        "result #0 is in the buffer of operand #1, but it is in another",
        program(result=HALF),
        rewrite=front_of_y_copied,
    ),
    "alias": case(
        front_of_y,
        lambda r: [Read(1), Alias(r, [0, 1])],
        lambda r: [Read(1), Alias(r, [0])],
        "result #0 does not alias operand #1, but they share memory",
        program(result=HALF),
    ),
    "rewrite": case(
        into(np.add),
        lambda r: [Read(0), Write(1, r, reads=True)],
        lambda r: [Read(0), Write(1, r, reads=True)],
        "its memref form does the same, but there result #0 is",
        rewrite=subtract_on_buffers,
    ),
}


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_lie_is_caught_though_the_program_hides_it(claim):
    meaning, honest, lying, message, text, members = CLAIMS[claim]
    teach(honest, meaning)
    assert str(check(text)) == "@main: same behaviour in 1 run"
    teach(lying, meaning, **members)
    report = check(text)
    assert not report
    assert report.failure.blame == "model"
    assert f"<input>:4:12: error: the model of my.op says that {message}" in str(report)


def test_a_model_without_semantics_is_said_to_be_unchecked():
    teach(lambda r: [Read(0), Write(1, r, reads=True)], rewrite=add_on_buffers)
    assert "the model of my.op: not checked: the op has no semantics" in str(
        check(program())
    )


def test_elementwise_implies_a_read():
    teach(lambda r: [Write(1, r, reads=True, elementwise=[0])], into(np.add))
    assert check(f"""func.func @f(%x: {T}, %y: {T}, %k: f32, %i: index) -> ({T}, {T}) {{
      %other = tensor.insert %k into %x[%i] : {T}
      %r = "my.op"(%x, %y) : ({T}, {T}) -> {T}
      return %r, %other : {T}, {T}
    }}""")


def test_a_model_for_a_class_of_xdsl():
    text = f"""func.func @f(%x: {T}) -> {T} {{
      %r = math.sqrt %x : {T}
      return %r : {T}
    }}"""

    class Sqrt(Model[math.SqrtOp]):
        def effects(self, op):
            yield Write(0, op.result, reads=True)

        def rewrite(self, op, builder):
            with builder.each_index(builder.sizes(op.operand)) as at:
                root = builder.value(math.SqrtOp(builder.load(op.operand, at)))
                builder.store(root, op.operand, at)
            return [op.operand]

    register_model(math.SqrtOp, Sqrt())
    bufferize(module := parse_module(text))
    assert "tensor<" not in str(module)
    assert str(check(text, "bufferize")) == "@f: same behaviour in 4 runs"


def loop(body):
    return f"""func.func @f(%x: {T}, %y: {T}) -> ({T}, {T}) {{
      %r:2 = "my.thrice"(%x, %y) ({{
      ^iteration(%a: {T}, %b: {T}):
        {body}
      }}) : ({T}, {T}) -> ({T}, {T})
      return %r#0, %r#1 : {T}, {T}
    }}"""


def step(out, *yielded):
    return f"""%c = linalg.add ins(%a, %b : {T}, {T}) outs({out} : {T}) -> {T}
        "my.yield"({", ".join(yielded)}) : ({T}, {T}) -> ()"""


def teach_loop(order=(0, 1)):
    """A loop that stays on memrefs."""

    def effects(result):
        op, body = result.op, result.op.regions[0].block
        for i, j in enumerate(order):
            yield Carry(i, body.args[i], Operand(body.last_op, j), op.results[i])

    teach(effects, name="my.thrice", runs=Runs.REPEATEDLY)

    @semantics("my.thrice")
    def thrice(machine, op, carried):
        for _ in range(3):
            carried = machine.run_region(op.regions[0], carried)
        return carried


@pytest.mark.parametrize("body", [step("%a", "%c", "%b"), step("%a", "%b", "%c")])
def test_a_kept_loop_may_update_and_swap_its_buffers(body):
    teach_loop()
    assert str(check(loop(body), "bufferize")) == "@f: same behaviour in 4 runs"


def test_an_unregistered_loop_may_call_functions():
    teach_loop()
    body = f"func.call @show(%a) : ({T}) -> ()\n" + step("%a", "%c", "%b")
    show = f'func.func private @show({T} {{bufferization.access = "read"}})'
    assert str(check(show + loop(body))) == "@f: same behaviour in 4 runs"


def test_a_kept_loop_that_yields_a_new_buffer_is_refused():
    teach_loop()
    body = f"""%c = bufferization.alloc_tensor() copy(%a) : {T}
        "my.yield"(%c, %c) : ({T}, {T}) -> ()"""
    failure = check(loop(body), "bufferize").failure
    assert failure.blame == "refusal"
    assert (
        "<input>:5:9: error: cannot free a buffer that is allocated in my.thrice"
        in failure.message
    )


def test_lies_about_a_loop_are_caught():
    text = loop(step("%a", "%c", "%b"))
    teach_loop(order=(1, 0))
    assert (
        "is carried from iteration to iteration, but an iteration starts with"
        in str(check(text))
    )
    teach(lambda r: [New(r)], name="my.thrice")
    text = f"""func.func @f(%x: {T}) -> {T} {{
      %r = "my.thrice"() ({{ "my.yield"() : () -> () }}) : () -> {T}
      return %r : {T}
    }}"""
    semantics("my.thrice")(
        lambda machine, op, _: [
            Tensor(
                np.float32([len(machine.run_region(op.regions[0])) for _ in range(4)])
            )
        ]
    )
    assert "its regions run once, but one runs again" in str(check(text))


MISTAKES = {
    r"raised ZeroDivisionError\(.*\) in `effects`\n.*raised from .*test_user_models.py": (lambda r: 1 / 0, {}),
    "names operand #0 in a Read, but that is f32, not a tensor": (lambda r: [Read(0), Write(1, r)], {}),
    "names operand #2 in a Write, but operands go by index": (lambda r: [Write(2, r)], {}),
    "does not say where result #0 lives": (lambda r: [Read(1)], {}),
    "describes result #0 twice": (lambda r: [Write(1, r), New(r)], {}),
    "gives 1, which is not an effect": (lambda r: [1], {}),
    "gives a New a value that is no tensor defined by the op": (lambda r: [New(r.op.operands[1])], {}),
    "gives a Slice that does not have the rank": (lambda r: [View(1, r, Slice([0, 0], [4], [1]))], {}),
    r"raised KeyError\(1\) in `rewrite`": (lambda r: [Write(1, r)], {"rewrite": lambda *_: {}[1]}),
    r"gives 0 value\(s\) for 1 result": (lambda r: [Write(1, r)], {"rewrite": lambda *_: []}),
    "replaces result #0 by f32, not memref<4xf32>": (lambda r: [Write(1, r)], {"rewrite": lambda _, op, b: op.operands[:1]}),
    "asks for a buffer of type f32": (lambda r: [Write(1, r)], {"operand_type": lambda *_: f32}),
}  # fmt: skip


@pytest.mark.parametrize("message", MISTAKES)
def test_a_broken_model_gets_an_error_with_its_place(message):
    effects, members = MISTAKES[message]
    teach(effects, **members)
    text = f"""func.func @f(%k: f32, %y: {T}) -> {T} {{
      %r = "my.op"(%k, %y) : (f32, {T}) -> {T}
      return %r : {T}
    }}"""
    module = parse_module(text, ctx=new_context(allow_unregistered=True))
    before = str(module)
    with pytest.raises(
        BufferizationError, match=f"^<input>:2:12: error: the model of my.op {message}"
    ):
        bufferize(module)
    assert str(module) == before


def test_an_op_that_takes_no_memrefs_needs_a_rewrite():
    teach(lambda r: [Write(1, r, reads=True)], name="tensor.insert")
    module = parse_module(f"""func.func @f(%k: f32, %y: {T}, %i: index) -> {T} {{
      %r = tensor.insert %k into %y[%i] : {T}
      return %r : {T}
    }}""")
    with pytest.raises(BufferizationError, match=r"makes an invalid tensor\.insert"):
        bufferize(module)


def test_a_model_class_is_not_a_model():
    with pytest.raises(TypeError, match="an instance"):
        register_model("my.op", Model)


@pytest.mark.parametrize("seed", range(4))
def test_our_own_models_stand_the_same_test(seed):
    for name, model in registry.MODELS.items():
        if name.startswith(("tensor.", "linalg.", "vector.", "scf.")):
            registry.MODELS[name] = UserModel(model)
    assert check(generated(seed))


@pytest.mark.parametrize("swaps", [False, True])
def test_check_tests_a_view_that_is_a_block_argument(swaps):
    def effects(self, op):
        block = op.regions[0].block
        yield View(0, block.args[0], Part.ALL)
        yield Carry(1, block.args[1], Operand(block.last_op, 0), op.results[0])

    members = {"effects": effects, "runs": Runs.REPEATEDLY}
    register_model("my.launch", type("Launch", (Model,), members)())

    @semantics("my.launch")
    def launch(machine, op, operands):
        x, y = operands
        return machine.run_region(op.regions[0], [y if swaps else x, y])

    report = check(f"""func.func @f(%x: {T}, %y: {T}) -> {T} {{
      %r = "my.launch"(%x, %y) ({{ ^bb0(%a: {T}, %d: {T}):
        %s = linalg.add ins(%a, %a : {T}, {T}) outs(%d : {T}) -> {T}
        "my.yield"(%s) : ({T}) -> () }}) : ({T}, {T}) -> {T}
      return %r : {T}
    }}""")
    assert bool(report) is not swaps
    assert ("block argument #0 views that part" in str(report)) is swaps


def test_a_region_computes_into_the_destination_that_it_is_given():
    def effects(self, op):
        block = op.regions[0].block
        yield from (Forward(Operand(op, i), block.args[i]) for i in range(2))
        yield Forward(Operand(block.last_op, 0), op.results[0])

    register_model("my.once", type("Once", (Model,), {"effects": effects})())

    @semantics("my.once")
    def once(machine, op, operands):
        return machine.run_region(op.regions[0], operands)

    assert check(f"""func.func @f(%x: {T}, %y: {T}) -> {T} {{
      %r = "my.once"(%x, %y) ({{ ^bb0(%a: {T}, %d: {T}):
        %s = linalg.add ins(%a, %a : {T}, {T}) outs(%d : {T}) -> {T}
        "my.yield"(%s) : ({T}) -> () }}) : ({T}, {T}) -> {T}
      return %r : {T}
    }}""")
