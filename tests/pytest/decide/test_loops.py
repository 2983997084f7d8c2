"""Loops under `one-shot-bufferize`, with and without the preprocessing."""

import pytest
from generator import RUNNABLE, program
from outcomes import (
    ANY_LOOP,
    BOUNDARIES,
    PREPARE,
    Outcome,
    executed,
    function,
    spell,
    transform,
)
from xdsl.dialects.bufferization import AllocTensorOp, MaterializeInDestinationOp

from xdsl_bufferize import BufferizationError

NESTED = function("%t: $D", "$D", """
    %r = $FOR iter_args(%a = %t) -> $D {
      %s = scf.for %i = %c0 to %c2 step %c1 iter_args(%b = %a) -> $D {
        %x = tensor.extract %b[%c0] : $D
        %y = arith.addi %x, %k : i32
        %w = tensor.insert %y into %b[%c0] : $D
        scf.yield %w : $D
      }
      scf.yield %s : $D
    }
    return %r : $D""")  # fmt: skip
CONFLICT = function("%t: $T", "$T", """
    %r = $FOR iter_args(%a = %t) -> $T {
      %new = tensor.insert %k into %a[%c1] : $T
      %old = tensor.extract %a[%c1] : $T
      vector.print %old : i32
      scf.yield %new : $T
    }
    return %r : $T""")  # fmt: skip
SWAP = function("%t: $T, %u: $T", "$T, $T", """
    %r:2 = $FOR iter_args(%a = %t, %b = %u) -> ($T, $T) {
      %sum = linalg.add ins(%a, %b : $T, $T) outs(%a : $T) -> $T
      scf.yield %b, %sum : $T, $T
    }
    return %r#0, %r#1 : $T, $T""")  # fmt: skip
TWO_CYCLES = function("%t: $T, %u: $T, %v: $T, %w: $T, %x: $T", "$T, $T, $T, $T, $T", """
    %r:5 = $FOR iter_args(%a = %t, %b = %u, %c = %v, %d = %w, %e = %x) -> ($T, $T, $T, $T, $T) {
      scf.yield %b, %c, %a, %e, %d : $T, $T, $T, $T, $T
    }
    return %r#0, %r#1, %r#2, %r#3, %r#4 : $T, $T, $T, $T, $T""")  # fmt: skip
OUTER = function("%t: $D", "$D", """
    %r = $FOR iter_args(%a = %t) -> $D {
      %x = tensor.extract %a[%c0] : $D
      %w = tensor.insert %k into %a[%c0] : $D
      %y = tensor.extract %w[%c0] : $D
      vector.print %x : i32
      vector.print %y : i32
      scf.yield %t : $D
    }
    return %r : $D""")  # fmt: skip
TWICE = function("%t: $T", "$T, $T", """
    %r:2 = $FOR iter_args(%a = %t, %b = %t) -> ($T, $T) {
      %w = tensor.insert %k into %a[%c0] : $T
      %sum = linalg.add ins(%w, %b : $T, $T) outs(%w : $T) -> $T
      scf.yield %sum, %sum : $T, $T
    }
    return %r#0, %r#1 : $T, $T""")  # fmt: skip
SCRATCH = function("%t: $T", "$T", """
    %e = tensor.empty() : $T
    %r = $FOR iter_args(%a = %t) -> $T {
      %x = arith.index_cast %j : index to i32
      %new = linalg.fill ins(%x : i32) outs(%e : $T) -> $T
      %old = tensor.extract %a[%c0] : $T
      vector.print %old : i32
      scf.yield %new : $T
    }
    return %r : $T""")  # fmt: skip
WHILE = function("%t: $T, %u: $T", "$T, $T", """
    %r:3 = scf.while (%i = %c0, %a = %t, %b = %u) : (index, $T, $T) -> ($T, index, $T) {
      %more = arith.cmpi slt, %i, %n : index
      %w = tensor.insert %k into %a[%c0] : $T
      scf.condition(%more) %b, %i, %w : $T, index, $T
    } do {
    ^bb0(%p: $T, %j: index, %q: $T):
      %next = arith.addi %j, %c1 : index
      %sum = linalg.add ins(%p, %q : $T, $T) outs(%q : $T) -> $T
      scf.yield %next, %p, %sum : index, $T, $T
    }
    return %r#0, %r#2 : $T, $T""")  # fmt: skip
SHRINKS = function("", "$D", """
    %c9 = arith.constant 9 : index
    %t = tensor.generate %c9 {
    ^bb0(%i: index):
      %x = arith.index_cast %i : index to i32
      tensor.yield %x : i32
    } : $D
    %r = $FOR iter_args(%a = %t) -> $D {
      %size = tensor.dim %a, %c0 : $D
      %less = arith.subi %size, %c1 : index
      %s = tensor.extract_slice %a[1] [%less] [1] : $D to $D
      scf.yield %s : $D
    }
    return %r : $D""")  # fmt: skip
SLICE_READ_LATE = function("%t: $T", "$T", """
    %r = $FOR iter_args(%a = %t) -> $T {
      %s = tensor.extract_slice %a[0] [2] [1] : $T to $H
      %w = tensor.insert %k into %a[%c0] : $T
      %x = tensor.extract %s[%c0] : $H
      vector.print %x : i32
      scf.yield %w : $T
    }
    return %r : $T""")  # fmt: skip
READ_ONLY = function("%t: $T $RO", "$T", """
    %r = $FOR iter_args(%a = %t) -> $T {
      %d = tensor.cast %a : $T to $D
      %x = tensor.extract %d[%c0] : $D
      vector.print %x : i32
      %s = tensor.cast %d : $D to $T
      scf.yield %s : $T
    }
    return %r : $T""")  # fmt: skip
CALLS = NESTED.replace("@f", "private @g") + function("%t: $D", "$D", """
    %r = $FOR iter_args(%a = %t) -> $D {
      %s = func.call @g(%a, %n) : ($D, index) -> $D
      scf.yield %s : $D
    }
    return %r : $D""")  # fmt: skip

ACCEPTED = {"nested": NESTED, "read-only": READ_ONLY, "calls": CALLS}
REFUSED = {
    "conflict": CONFLICT,
    "swap": SWAP,
    "cycles": TWO_CYCLES,
    "outer": OUTER,
    "twice": TWICE,
    "scratch": SCRATCH,
    "while": WHILE,
}
ALL = {**ACCEPTED, **REFUSED, "shrinks": SHRINKS, "slice": SLICE_READ_LATE}


@pytest.mark.parametrize("name", ACCEPTED)
@pytest.mark.parametrize("before", ["", f"{PREPARE},"])
def test_loop_needs_no_allocation_or_copy(name, before):
    assert executed(ACCEPTED[name], before + BOUNDARIES).cost() == (0, 0)


def test_a_slice_is_copied_rather_than_the_iter_arg():
    outcome = executed(SLICE_READ_LATE, BOUNDARIES)
    assert outcome.cost() == (1, 1)
    assert ": memref<2xi32>\n" in outcome


@pytest.mark.parametrize("name", [*REFUSED, "shrinks"])
def test_default_refuses_another_buffer(name):
    message = r"test.mlir:\d+:\d+: error: Yield operand #\d is not equivalent to the corresponding iter bbArg"
    with pytest.raises(BufferizationError, match=message):
        transform(ALL[name], BOUNDARIES)


@pytest.mark.parametrize(
    "text", [CONFLICT, CONFLICT.replace(">, %n", spell("> $RO, %n"))]
)
def test_refusal_names_the_write_the_read_and_the_ways_out(text):
    with pytest.raises(BufferizationError) as refusal:
        transform(text, BOUNDARIES)
    line = {
        word: n
        for n, each in enumerate(text.splitlines(), 1)
        for word in each.split()[:1]
    }
    message = str(refusal.value)
    assert f":{line['%new']}:14: note: tensor.insert would overwrite %a" in message
    assert f":{line['%old']}:14: note: the later read" in message
    for way_out in (PREPARE, "allow-return-allocs-from-loops", "`bufferize`"):
        assert way_out in message


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    "pipeline",
    [
        ANY_LOOP,
        f"{PREPARE},{ANY_LOOP}",
        "one-shot-bufferize{allow-return-allocs}",
        "bufferize",
    ],
)
def test_every_loop_keeps_its_behaviour(name, pipeline):
    assert "tensor." not in executed(ALL[name], pipeline)


@pytest.mark.parametrize("name", [*REFUSED, "calls"])
@pytest.mark.parametrize("then", [BOUNDARIES, "one-shot-bufferize"])
def test_preprocessing_makes_the_default_accept(name, then):
    assert "tensor." not in executed(ALL[name], f"{PREPARE},{then}")


@pytest.mark.parametrize("name", ALL)
def test_preprocessing_twice_changes_nothing(name):
    once = transform(ALL[name], PREPARE)
    assert str(transform(ALL[name], f"{PREPARE},{PREPARE}")) == str(once)


@pytest.mark.parametrize(
    ("text", "stages", "wraps"),
    [(SWAP, 1, 2), (TWO_CYCLES, 2, 5), (CONFLICT, 0, 1), (SHRINKS, 0, 0)],
)
def test_preprocessing_stages_once_a_cycle(text, stages, wraps):
    outcome = executed(text, PREPARE)
    assert len(outcome.ops(AllocTensorOp)) == stages
    assert len(outcome.ops(MaterializeInDestinationOp)) == wraps


def check_preprocessing_promises(seed):
    """With static shapes, it makes every loop acceptable and spoils none."""
    text = program(seed, RUNNABLE - {"dynamic"})
    prepared = str(transform(text, PREPARE))
    assert str(transform(prepared, PREPARE)).count("bufferization.") == prepared.count(
        "bufferization."
    )
    transform(prepared, "one-shot-bufferize")
    after = Outcome(transform(prepared, BOUNDARIES))
    try:
        before = Outcome(transform(text, BOUNDARIES))
    except BufferizationError:
        return
    assert before.cost_in_loops()[1] or not after.cost_in_loops()[1]


def test_preprocessing_a_while_that_passes_one_tensor_twice():
    text = WHILE.replace("%b, %i, %w :", "%a, %i, %a :").replace(
        "%next, %p, %sum", "%next, %sum, %p"
    )
    executed(text.replace("ins(%p, %q", "ins(%q, %q"), f"{PREPARE},one-shot-bufferize")


@pytest.mark.parametrize("seed", range(15))
def test_preprocessing_on_generated_programs(seed):
    check_preprocessing_promises(seed)


def test_swapping_passes_the_buffers_on():
    assert executed(SWAP, ANY_LOOP).cost() == (0, 0)


@pytest.mark.parametrize(("uses", "verdict"), [("%a", "false"), ("%filled", "true")])
def test_a_loop_reads_its_init_only_if_it_sees_it(uses, verdict):
    text = function("%t: $T", "$T", f"""
        %before = tensor.insert %k into %t[%c0] : $T
        %r = $FOR iter_args(%a = %t) -> $T {{
          %s = tensor.extract_slice %a[0] [2] [1] : $T to $H
          %five = arith.constant 5 : i32
          %part = linalg.fill ins(%five : i32) outs(%s : $H) -> $H
          %filled = linalg.fill ins(%five : i32) outs(%a : $T) -> $T
          %x = tensor.extract {uses}[%c0] : $T
          vector.print %x : i32
          scf.yield %filled : $T
        }}
        %out = linalg.fill ins(%k : i32) outs(%before : $T) -> $T
        return %out : $T""")  # fmt: skip
    executed(text, ANY_LOOP)
    marked = str(transform(text, ANY_LOOP.replace("}", " test-analysis-only}")))
    line = next(line for line in marked.splitlines() if "%before = " in line)
    assert f'__inplace_operands_attr__ = ["none", "{verdict}", "none"]' in line


def test_a_structured_loop_after_a_loop_of_branches_repeats_its_reads():
    text = function("%t: $T", "", """
        cf.br ^head(%c0 : index)
      ^head(%i: index):
        %next = arith.addi %i, %c1 : index
        %more = arith.cmpi slt, %next, %c2 : index
        cf.cond_br %more, ^head(%next : index), ^done
      ^done:
        scf.for %j = %c0 to %c3 step %c1 {
          %x = tensor.extract %t[%c0] : $T
          %y = arith.addi %x, %k : i32
          %w = tensor.insert %y into %t[%c0] : $T
          %z = tensor.extract %w[%c0] : $T
          vector.print %z : i32
        }
        return""")  # fmt: skip
    assert executed(text, BOUNDARIES).cost() == (1, 1)


def forall(body, inserts, outs="%o = %t", results="$T"):
    count = results.count("$")
    returned = ", ".join(f"%r#{i}" for i in range(count))
    return function("%t: $T, %u: $T", results, f"""
        %r:{count} = scf.forall (%i) in (4) shared_outs({outs}) -> ({results}) {{
          {body}
          scf.forall.in_parallel {{ {inserts} }}
        }}
        return {returned} : {results}""".replace("$1", "tensor<1xi32>"))  # fmt: skip


PUT = "tensor.parallel_insert_slice {} into {}[%i] [1] [1] : $1 into $T\n"
TAKE = "{} = tensor.extract_slice {}[{}] [1] [1] : $T to $1\n"
FILL = "%f = linalg.fill ins(%k : i32) outs({} : $1) -> $1\n"
PARALLEL = {
    "own tile": (forall(TAKE.format("%s", "%o", "%i") + FILL.format("%s"), PUT.format("%f", "%o")), (0, 0)),
    "scratch from above": (forall(TAKE.format("%s", "%u", "0") + FILL.format("%s"), PUT.format("%f", "%o")), (1, 1)),
    "another iteration's tile": (
        forall("%m = arith.subi %c3, %i : index\n" + TAKE.format("%s", "%o", "%m"), PUT.format("%s", "%o")),
        (1, 2),
    ),
    "tiles trade places": (
        forall(
            TAKE.format("%s", "%o", "%i") + TAKE.format("%z", "%p", "%i"),
            PUT.format("%s", "%p") + PUT.format("%z", "%o"),
            "%o = %t, %p = %u",
            "$T, $T",
        ),
        (1, 3),
    ),
    "a fill trades places": (
        forall(
            TAKE.format("%s", "%o", "%i") + TAKE.format("%z", "%p", "%i") + FILL.format("%z"),
            PUT.format("%s", "%p") + PUT.format("%f", "%o"),
            "%o = %t, %p = %u",
            "$T, $T",
        ),
        (0, 1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PARALLEL)
def test_parallel_iterations_do_not_race(name):
    text, cost = PARALLEL[name]
    assert executed(text, BOUNDARIES).cost() == cost
    executed(text, "bufferize")
