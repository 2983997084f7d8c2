"""Calls and function boundaries."""

import pytest
from outcomes import BOUNDARIES, executed, function, spell
from xdsl.dialects import func

IDENTITY = "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}"
WRITER = function(
    "%t: $T",
    "$T",
    "%a = tensor.insert %k into %t[%c0] : $T\n return %a : $T",
    "private @g",
)
READER = function("%t: $T", "$T", "return %t : $T", "private @g")
KEEPS_OLD = function(
    "%t: $T",
    "$T, $T",
    "%r = call @g(%t, %n) : ($T, index) -> $T\n return %r, %t : $T, $T",
)
PIPELINES = [
    BOUNDARIES,
    IDENTITY + ",buffer-deallocation-pipeline",
    "bufferize",
    "bufferize{inline=false}",
]


def recursive(name, other, leaf):
    return function("%t: $T", "$T", f"""
        %stop = arith.cmpi sle, %n, %c0 : index
        cf.cond_br %stop, ^leaf, ^deeper
      ^leaf:
        {leaf}
      ^deeper:
        %m = arith.subi %n, %c1 : index
        %r = call {other}(%t, %m) : ($T, index) -> $T
        %x = tensor.extract %t[%c0] : $T
        vector.print %x : i32
        return %r : $T""", f"private {name}")  # fmt: skip


WRITES = "%a = tensor.insert %k into %t[%c0] : $T\n return %a : $T"
CASES = {
    "writes": (WRITER + KEEPS_OLD, (1, 1)),
    "only reads": (READER + KEEPS_OLD, (0, 0)),
    "recursive reader": (recursive("@g", "@g", "return %t : $T") + KEEPS_OLD, (0, 0)),
    "a write deep in mutual recursion": (
        recursive("@g", "@h", "return %t : $T") + recursive("@h", "@g", WRITES) + KEEPS_OLD,
        (0, 0),
    ),
    "a write that only a recursive call reaches": (
        (recursive("@g", "@h", "return %t : $T") + recursive("@h", "@g", WRITES)).replace("extract %t", "extract %r")
        + KEEPS_OLD,
        (1, 1),
    ),
    "one tensor as two operands": (
        function("%t: $T, %u: $T", "$T", """
            %a = tensor.insert %k into %t[%c0] : $T
            %b = linalg.add ins(%a, %u : $T, $T) outs(%a : $T) -> $T
            return %b : $T""", "private @g")
        + function("%t: $T", "$T", "%r = call @g(%t, %t, %n) : ($T, $T, index) -> $T\n return %r : $T"),
        (1, 1),
    ),
    "one tensor as two results": (
        function("", "$T, $T", "%a = tensor.splat %k : $T\n return %a, %a : $T, $T", "private @g")
        + function("%x: i32", "$T, $T", """
            %r:2 = call @g(%n) : (index) -> ($T, $T)
            %a = tensor.insert %x into %r#0[%c0] : $T
            return %a, %r#1 : $T, $T"""),
        (1, 1),
    ),
    "a returned constant": (
        function("", "$T", "%a = arith.constant dense<[1, 2, 3, 4]> : $T\n return %a : $T", "private @g")
        + function("", "$T", "%t = call @g(%n) : (index) -> $T\n" + WRITES),
        (1, 1),
    ),
    "a returned view of the argument": (
        function("%t: $T", "$H", "%s = tensor.extract_slice %t[1] [2] [1] : $T to $H\n return %s : $H", "private @g")
        + function("%t: $T", "$T, $H", """
            %s = call @g(%t, %n) : ($T, index) -> $H
            %a = tensor.insert %k into %t[%c1] : $T
            return %a, %s : $T, $H"""),
        (1, 1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_caller_copies_only_when_it_must(name):
    text, cost = CASES[name]
    assert executed(text, BOUNDARIES).cost("f") == cost


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("pipeline", PIPELINES[1:])
def test_other_conventions(name, pipeline):
    assert "tensor<" not in executed(CASES[name][0], pipeline)


@pytest.mark.parametrize(
    ("access", "cost"),
    [
        (None, (1, 1)),
        ("read-write", (1, 1)),
        ("write", (1, 0)),
        ("read", (0, 0)),
        ("none", (0, 0)),
    ],
)
def test_external_function_and_its_access(access, cost):
    attribute = f' {{bufferization.access = "{access}"}}' if access else ""
    text = spell(f"func.func private @g($T{attribute})\n") + function(
        "%t: $T", "$T", "call @g(%t) : ($T) -> ()\n return %t : $T"
    )
    assert executed(text, BOUNDARIES).cost() == cost


WINDOW = function("%t: $H", "i32", "%x = tensor.extract %t[%c1] : $H\n return %x : i32", "@g") + function("%t: $T", "i32", """
    %s = tensor.extract_slice %t[1] [2] [1] : $T to $H
    %x = call @g(%s, %n) : ($H, index) -> i32
    return %x : i32""")  # fmt: skip


def test_an_offset_is_never_cast_away():
    assert executed(WINDOW, IDENTITY).cost() == (1, 1)


@pytest.mark.parametrize(
    "text",
    [
        WINDOW,
        WRITER.replace("private ", "") + KEEPS_OLD.replace("%r, %t :", "%r, %r :"),
    ],
)
def test_calls_inside_the_module_do_not_copy_for_the_convention(text):
    outcome = executed(text, "bufferize{inline=false}")
    assert outcome.cost("g_body") == (0, 0)
    returned = len(outcome.ops(func.ReturnOp, "f")[0].operands)
    assert outcome.cost("f") == ((2, 2) if returned == 2 else (0, 0))
    assert all(
        "strided" not in str(f.function_type)
        for f in outcome.ops(func.FuncOp)
        if not f.sym_visibility
    )


@pytest.mark.parametrize(
    "layout",
    [
        "strided<[2], offset: 3>",
        "strided<[?], offset: 1>",
        "affine_map<(d0) -> (d0 + 5)>",
    ],
)
def test_buffer_layout_is_met_by_the_caller(layout):
    callee = WRITER.replace(
        "<4xi32>, %n", f"<4xi32> {{bufferization.buffer_layout = {layout}}}, %n"
    )
    outcome = executed(callee + KEEPS_OLD, BOUNDARIES)
    assert layout[:8] in str(outcome.ops(func.FuncOp, "g")[0].function_type.inputs)
    assert outcome.cost() == (1, 1)
