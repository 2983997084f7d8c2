"""The checker, on transformations that are wrong on purpose, and its command line."""

from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass

from xdsl_bufferize import parse_module
from xdsl_bufferize.checker import Reference, check
from xdsl_bufferize.cli import main
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.utils.diagnostics import BufferizationError

T, M = "tensor<4xi32>", "memref<4xi32>"
STRIDED = "memref<4xi32, strided<[?], offset: ?>>"
CONSTANTS = "%c0 = arith.constant 0 : index\n%k = arith.constant 777 : i32"
COPY = f"%n = bufferization.clone %a : {M} to {M}"


def function(parameters, results, body):
    return f"func.func @f({parameters}) -> ({results}) {{\n{CONSTANTS}\n{body}\n}}"


def update(mark=""):
    body = f"%r = tensor.insert %k into %a[%c0] : {T}\nreturn %r : {T}"
    return function(f"%a: {T} {mark}", T, body)


def store(name, type=M):
    return f"memref.store %k, {name}[%c0] : {type}"


def compare(before, after, freed=False):
    ctx = new_context(allow_unregistered=True)
    reference = Reference(parse_module(before, name="before", ctx=ctx))
    return reference.compare(parse_module(after, name="after", ctx=ctx), freed=freed)


IN_PLACE = function(f"%a: {M}", M, f"{store('%a')}\nreturn %a : {M}")
RIGHT = {
    "in-place": IN_PLACE,
    "strided": function(f"%a: {STRIDED}", STRIDED, f"{store('%a', STRIDED)}\nreturn %a : {STRIDED}"),
    "dropped-result": function(f"%a: {M}", "", f"{store('%a')}\nreturn"),
    "out-param": function(f"%a: {M}, %o: {M}", "", f"memref.copy %a, %o : {M} to {M}\n{store('%o')}\nreturn"),
}  # fmt: skip
WRONG = {
    "result #0 is": function(f"%a: {M}", M, f"return %a : {M}"),
    "is uninitialized at [1]": function(f"%a: {M}, %o: {M}", "", f"{store('%o')}\nreturn"),
    "no argument holds its value": function(f"%a: {M}", "", "return"),
    "cannot stand for": function("%a: i32", "", "return"),
    "the function is gone": "",
    "layout mismatch": function(f"%a: {STRIDED}", M, f"%v = memref.cast %a : {STRIDED} to {M}\n{store('%v')}\nreturn %v : {M}"),
    "use after free": function(f"%a: {M}", M, f"{COPY}\n{store('%n')}\nmemref.dealloc %n : {M}\nreturn %n : {M}"),
}  # fmt: skip


@pytest.mark.parametrize("name", RIGHT)
def test_follows_a_changed_signature(name):
    assert compare(update(), RIGHT[name]).compared == {"@f": 4}


@pytest.mark.parametrize("message", WRONG)
def test_finds_a_wrong_function(message):
    report = compare(update(), WRONG[message])
    assert not report
    assert report.failure.blame == "pipeline"
    assert message in report.failure.message


def test_read_only_argument_must_stay():
    report = compare(update("{bufferization.writable = false}"), IN_PLACE)
    assert report.failure.message.startswith("after:4:1: error: write to read-only")


def test_calling_convention_and_leaks_bind_only_when_freed():
    owned = f"{COPY}\n{store('%n')}\n"
    assert compare(update(), function(f"%a: {M}", M, f"{owned}return %n : {M}"), True)
    twice = function(f"%a: {T}", f"{T}, {T}", f"return %a, %a : {T}, {T}")
    for before, after, message in [
        (update(), IN_PLACE, "result #0 is an argument"),
        (update(), function(f"%a: {M}", M, f"{owned}%x = memref.alloc() : {M}\nreturn %n : {M}"), "leak"),
        (twice, function(f"%a: {M}", f"{M}, {M}", f"{COPY}\nreturn %n, %n : {M}, {M}"), "shares memory with result #0"),
    ]:  # fmt: skip
        assert compare(before, after)
        assert message in compare(before, after, freed=True).failure.message


def test_a_function_that_leaks_in_some_runs_may_leak_in_all():
    alloc = f"%m = memref.alloc() : {M}\n{store('%m')}"
    sometimes = function("%c: i1", "", f"scf.if %c {{ {alloc} }}\nreturn")
    always = function("%c: i1", "", f"{alloc}\nreturn")
    assert Reference(parse_module(sometimes), trials=16).compare(parse_module(always))
    never = function("%c: i1", "", "return")
    assert "leak" in compare(never, always).failure.message


def test_undefined_elements_may_become_anything():
    before = function(f"%a: {T}", T, f"%e = tensor.empty() : {T}\nreturn %e : {T}")
    assert compare(before, IN_PLACE)


def test_unknown_op_sees_the_same_operands():
    body = f"""%r = tensor.insert %k into %a[%c0] : {T}
      %x = "acme.use"(%a) : ({T}) -> i32
      return %x : i32"""
    snapshot = f"%t = bufferization.to_tensor %a : {M} to {T}"
    use = f'%x = "acme.use"(%t) : ({T}) -> i32\nreturn %x : i32'
    before = function(f"%a: {T}", "i32", body)
    assert compare(
        before, function(f"%a: {M}", "i32", f"{snapshot}\n{store('%a')}\n{use}")
    )
    late = compare(
        before, function(f"%a: {M}", "i32", f"{store('%a')}\n{snapshot}\n{use}")
    )
    assert "operand #0 of output 1 (acme.use) is 777 at [0]" in late.failure.message


@pytest.mark.parametrize(
    ("access", "is_right"), [("read", True), ("read-write", False)]
)
def test_external_function_may_spoil_its_argument(access, is_right):
    def program(type):
        body = f"func.call @g(%a) : ({type}) -> ()\nreturn %a : {type}"
        declaration = (
            f'func.func private @g({type} {{bufferization.access = "{access}"}})'
        )
        return f"{declaration}\n{function(f'%a: {type}', type, body)}"

    assert bool(compare(program(T), program(M))) is is_right


@dataclass(frozen=True)
class Idle(ModulePass):
    name = "idle"

    def apply(self, ctx, op):
        pass


@dataclass(frozen=True)
class DropInserts(CheckedPass):
    name = "drop-inserts"

    def run(self, ctx, module):
        for op in module.walk():
            if op.name == "tensor.insert":
                op.results[0].replace_all_uses_with(op.operands[1])


@dataclass(frozen=True)
class Composite(CheckedPass):
    name = "composite"

    def steps(self):
        return (Idle(), DropInserts(), Idle())

    def run(self, ctx, module):
        for step in self.steps():
            step.apply(ctx, module)


@dataclass(frozen=True)
class Raises(ModulePass):
    name = "raises"
    error: Exception

    def apply(self, ctx, op):
        raise self.error


def test_names_the_first_step_that_breaks_and_keeps_the_module():
    module = parse_module(update())
    text = str(module)
    failure = check(module, [Idle(), Composite(), Idle()]).failure
    assert (failure.blame, failure.step) == ("pipeline", "drop-inserts")
    assert str(module) == text


def test_tells_a_crash_from_a_refusal():
    assert check(update(), [Raises(KeyError())]).failure.blame == "pipeline"
    refusal = Raises(BufferizationError(None, "no"))
    assert check(update(), [refusal]).failure.blame == "refusal"


def test_blames_a_faulty_input():
    body = f"%e = tensor.empty() : {T}\n%x = tensor.extract %e[%c0] : {T}\nvector.print %x : i32\nreturn"
    assert check(function("", "", body), [DropInserts()]).failure.blame == "input"


def test_nothing_checked_is_no_success():
    body = f"%i = arith.constant 9 : index\n%x = tensor.extract %a[%i] : {T}\nreturn"
    report = check(function(f"%a: {T}", "", body), [Idle()])
    assert not report
    assert "out-of-bounds" in report.skipped["@f"]


MAIN = b"func.func @main() {\r\n\t%k = arith.constant 7 : i32\r\n\tvector.print %k : i32\r\n\treturn\r\n}"


def test_commands(tmp_path, capsys):
    path = tmp_path / "größe.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + MAIN)
    assert main(["run", "--target", "interpreter", str(path)]) == 0
    assert main(["check", str(path), "-p", "canonicalize"]) == 0
    assert capsys.readouterr().out == "7\n@main: same behaviour in 1 run\n"


@pytest.mark.parametrize(
    ("content", "command", "message"),
    [
        (None, ["check"], "p.mlir: error: No such file"),
        (MAIN[:50], ["check"], "p.mlir:2:"),
        (b"\xff\xfe", ["check"], "not UTF-8"),
        (MAIN, ["check", "-p", "buferize"], "did you mean 'bufferize'?"),
        (MAIN, ["check", "-p", "cse{"], "in the pipeline"),
        (MAIN, ["check", "--trails=3"], "did you mean '--trials'?"),
        (MAIN, ["check", "--seed=-1"], "--seed"),
        (b"", ["run", "--target", "interpreter"], "there is no function @main"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, capsys, content, command, message):
    path = tmp_path / "p.mlir"
    if content is not None:
        path.write_bytes(content)
    assert main([*command, str(path)]) == 1
    assert message in capsys.readouterr().err
