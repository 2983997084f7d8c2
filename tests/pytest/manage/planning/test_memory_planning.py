"""plan-memory, by running what it makes. `driven` runs each body four times."""

import pytest

from manage.memory_cases import RELAXED, driven, expand, run, transform
from xdsl_bufferize import parse_module
from xdsl_bufferize.manage.planning.report import describe_memory
from xdsl_bufferize.utils.diagnostics import place

PLAN = f"plan-memory,{RELAXED}"
TYPED = f"plan-memory{{arena=false}},{RELAXED}"
BIG, HALF, ANY = "memref<512xi32>", "memref<256xi32>", "memref<?xi32>"
MIXED = f"""new %a 1 : {BIG}
show %a : {BIG}
new %b 2 : {HALF}
new %c 3 : {HALF}
show %b : {HALF}
show %c : {HALF}
new %d 4 : {HALF}
show %d : {HALF}"""


def loop(body, end="%c3"):
    return f"scf.for %i = %c0 to {end} step %c1 {{\n{body}\n}}"


def costs(body, pipeline=PLAN, others=""):
    counts = run(driven(body, others), pipeline).counts
    return counts.allocations / 4, counts.peak_bytes


@pytest.mark.parametrize("body", [MIXED, loop(MIXED)])
def test_one_arena_reaches_the_peak_of_live_bytes(body):
    assert costs(body) == (1, 2048)


def test_without_an_arena_only_equal_types_share():
    outcome = run(driven(MIXED), TYPED)
    assert "memref.view" not in outcome.text
    assert (outcome.counts.allocations, outcome.counts.peak_bytes) == (3 * 4, 2048)


def test_a_lone_buffer_needs_no_arena():
    outcome = run(driven(loop("new %a 1\nshow %a")), PLAN)
    assert outcome.counts.allocations == 4
    assert "memref.view" not in outcome.text


def test_a_life_starts_at_the_first_use():
    body = f"%late = memref.alloc() : {HALF}\n{MIXED}\nset %late 5 : {HALF}\nshow %late : {HALF}"
    assert costs(body) == (1, 2048)


def test_scratch_from_above_a_loop_occupies_only_its_part_of_a_iteration():
    iteration = f"{MIXED}\nset %s 5 : {BIG}\nshow %s : {BIG}"
    assert costs(f"%s = memref.alloc() : {BIG}\n{loop(iteration)}") == (1, 2048)


def test_contents_that_outlive_a_iteration_are_kept():
    iteration = f"{MIXED}\nshow %s : {BIG}\nset %s 5 : {BIG}"
    assert costs(f"new %s 9 : {BIG}\n{loop(iteration)}") == (1, 4096)


def test_a_buffer_that_crosses_the_back_edge_stays_in_its_loop():
    body = """new %a 1
    %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %a) -> (T) {
      new %q 2
      show %p
      set %q 3
      scf.yield %q : T
    }"""
    assert run(driven(body), PLAN).printed == [1, 3, 3] * 4


def test_a_buffer_that_leaves_through_the_condition_is_hoisted():
    callee = """func.func @f(%n: index) -> T {
      %last, %r = scf.while (%i = %c0) : (index) -> (index, T) {
        new %a 1
        %again = arith.cmpi ult, %i, %n : index
        scf.condition(%again) %i, %a : index, T
      } do {
      ^bb0(%i: index, %p: T):
        show %p
        %j = arith.addi %i, %c1 : index
        scf.yield %j : index
      }
      return %r : T
    }"""
    assert costs("%r = func.call @f(%n) : (index) -> T\nshow %r", others=callee) == (
        1,
        16,
    )


def test_a_loop_of_branches():
    body = f"""cf.br ^loop(%c0 : index)
    ^loop(%i: index):
    {MIXED}
    %j = arith.addi %i, %c1 : index
    %again = arith.cmpi ult, %j, %c3 : index
    cf.cond_br %again, ^loop(%j : index), ^done
    ^done:"""
    assert costs(body) == (1, 2048)


@pytest.mark.parametrize("iterations", range(5))
def test_a_known_trip_count_tells_which_rotated_buffer_is_left(iterations):
    body = f"""new %a 1
    new %b 2
    new %c 3
    %r:3 = scf.for %i = %c0 to %c{iterations} step %c1 iter_args(%p = %a, %q = %b, %s = %c) -> (T, T, T) {{
      scf.yield %q, %s, %p : T, T, T
    }}
    new %d 4
    new %e 5
    show %d
    show %e
    show %r#0"""
    assert costs(body) == (1, 48)


def test_invariant_dynamic_sizes_are_hoisted_and_shared():
    iteration = f"""%size = arith.addi %n, %c1 : index
    new %a 1 (%size) : {ANY}
    show %a : {ANY}
    %same = memref.dim %a, %c0 : {ANY}
    new %b 2 (%same) : {ANY}
    show %b : {ANY}"""
    assert costs(loop(iteration)) == (1, 16)


def test_a_size_that_is_negative_when_the_loop_has_no_iterations():
    iteration = f"%size = arith.subi %n, %c1 : index\nnew %a 1 (%size) : {ANY}"
    assert costs(loop(iteration, "%n")) == (1, 8)


def test_a_bounded_size_is_hoisted_as_its_bound():
    iteration = f"""%size = affine.min affine_map<(d) -> (5 - 2 * d, 2)>(%i)
    new %a 1 (%size) : {ANY}
    show %a : {ANY}"""
    assert costs(loop(iteration)) == (1, 8)


@pytest.mark.parametrize(("type", "expected"), [("T", (1, 96)), (BIG, (6, 2048))])
def test_parallel_iterations_get_slices_only_when_those_are_small(type, expected):
    iteration = f"new %a 1 : {type}\nshow %a : {type}"
    assert (
        costs(f"scf.forall (%i, %j) = (1, 0) to (6, 2) step (2, 1) {{\n{iteration}\n}}")
        == expected
    )


def test_an_arena_is_not_held_across_a_hungry_call():
    callee = f"func.func private @f() {{\nnew %a 1 : {BIG}\nshow %a : {BIG}\nreturn\n}}"
    again = MIXED.replace("%", "%again_")
    body = f"{MIXED}\nfunc.call @f() : () -> ()\n{again}"
    assert costs(body, others=callee) == (3, 2048)


def test_the_result_serves_as_scratch_before_its_first_use():
    callee = f"""func.func @f() -> {BIG} {{
      new %a 1 : {BIG}
      new %b 2 : {BIG}
      show %a : {BIG}
      new %r 3 : {BIG}
      show %b : {BIG}
      return %r : {BIG}
    }}"""
    assert costs(
        f"%r = func.call @f() : () -> {BIG}\nshow %r : {BIG}", others=callee
    ) == (2, 4096)


def test_a_callee_may_hand_an_arena_buffer_back():
    callee = "func.func private @id(%a: T) -> T {\nreturn %a : T\n}"
    body = f"new %x 8\n%y = func.call @id(%x) : (T) -> T\n{MIXED}\nshow %y"
    assert costs(body, others=callee) == (1, 2048 + 16)


def test_views_keep_the_locations_of_their_allocations():
    def places(module, name):
        return [place(op) for op in module.walk() if op.name == name]

    before = places(parse_module(expand(driven(MIXED))), "memref.alloc")
    assert places(transform(driven(MIXED), "plan-memory"), "memref.view") == before


def test_the_report_matches_the_run():
    module = parse_module(expand(driven(MIXED)))
    text = str(module)
    body, main = describe_memory(module)
    assert str(module) == text
    assert [buffer.size for buffer in body.buffers] == [2048, 1024, 1024, 1024]
    _, b, c, _ = body.buffers
    assert b.first < c.first <= b.last
    assert {b.offset, c.offset} == {0, 1024}
    assert main.peak == main.live_bytes == costs(MIXED)[1]
