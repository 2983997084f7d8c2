"""buffer-deallocation-pipeline, by running what it makes."""

import outcomes
import pytest
from xdsl.rewriter import Rewriter

from manage.memory_cases import FREE, RELAXED, driven, expand, run, run_apart, transform
from xdsl_bufferize import BufferizationError, parse_module
from xdsl_bufferize.interpreter import interpret

COMPARES = "extract_aligned_pointer_as_index"
SWAP = """%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (T, T) {
  scf.yield %q, %p : T, T
}"""


def test_a_buffer_is_freed_after_the_last_use_of_its_view():
    body = """new %a 1
    %v = memref.subview %a[1] [2] [1] : T to memref<2xi32, strided<[1], offset: 1>>
    new %b 2
    show %b
    new %c 3
    show %c
    show %v : memref<2xi32, strided<[1], offset: 1>>"""
    assert run(driven(body), FREE).counts.peak_bytes == 32


@pytest.mark.parametrize(
    "body",
    [
        f"new %a 1\nnew %b 2\n{SWAP}\nshow %r#0",
        f"new %a 1\nnew %b 2\n{SWAP}\nshow %r#0\nshow %a",
        """new %a 1
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a) -> (T) {
          new %q 2
          show %p
          scf.yield %q : T
        }
        show %r""",
        """new %a 1
        %r = scf.if %odd -> (T) {
          new %q 2
          scf.yield %q : T
        } else {
          scf.yield %a : T
        }
        show %r""",
        """new %a 1
        cf.br ^loop(%c0, %a : index, T)
        ^loop(%i: index, %p: T):
        show %p
        new %q 2
        %j = arith.addi %i, %c1 : index
        %again = arith.cmpi ult, %j, %n : index
        cf.cond_br %again, ^loop(%j, %q : index, T), ^done
        ^done:""",
    ],
    ids=["swap", "swap-and-outer-use", "new-each-iteration", "if", "cf-loop"],
)
def test_static_owners_need_no_flags(body):
    text = run(driven(body), FREE).text
    assert COMPARES not in text
    assert "arith.constant true" not in text
    assert "arith.constant false" not in text


def test_a_choice_between_buffers_is_settled_by_its_condition():
    body = "new %a 1\nnew %b 2\n%r = arith.select %odd, %a, %b : T\nnew %c 3\nshow %c\nshow %r"
    outcome = run(driven(body), FREE)
    assert outcome.counts.peak_bytes == 32
    assert COMPARES not in outcome.text


def test_cf_switch_passes_buffers():
    body = """new %a 1
    new %b 2
    %flag = arith.index_cast %n : index to i32
    cf.switch %flag : i32, [default: ^one(%a : T), 1: ^two(%b, %b : T, T), 2: ^one(%b : T)]
    ^two(%x: T, %y: T):
    show %x
    cf.br ^one(%y : T)
    ^never:
    cf.br ^one(%a : T)
    ^one(%z: T):
    show %z"""
    assert run(driven(body), FREE).printed == [1, 2, 2, 2, 1]


def test_a_rotated_result_is_copied_only_when_it_is_the_argument():
    callee = (
        f"func.func @f(%a: T, %n: index) -> T {{\nnew %b 2\n{SWAP}\nreturn %r#0 : T\n}}"
    )
    body = "new %a 1\n%r = func.call @f(%a, %n) : (T, index) -> T\nshow %r"
    outcome = run_apart(body, callee)
    assert outcome.printed == [1, 2, 1, 2]
    assert outcome.counts.bytes_copied == 2 * 16


def test_a_rotated_result_that_is_always_ours_has_no_copy():
    callee = f"func.func @f(%n: index) -> T {{\nnew %a 1\nnew %b 2\n{SWAP}\nshow %a\nreturn %r#0 : T\n}}"
    body = "%r = func.call @f(%n) : (index) -> T\nshow %r"
    assert "memref.copy" not in run(driven(body, callee), FREE).text


SHARING = (
    """new %a 1
    %r:4 = func.call @f(%a, %odd) : (T, i1) -> (T, T, T, T)
    show %r#2
    show %r#0
    show %r#3
    show %r#1""",
    """func.func private @f(%a: T, %c: i1) -> (T, T, T, T) {
      new %b 2
      new %d 3
      %s = arith.select %c, %a, %d : T
      return %a, %b, %b, %s : T, T, T, T
    }""",
)


def test_results_share_no_memory_for_callers_outside_the_module():
    assert run_apart(*SHARING).counts.bytes_copied == (4 + 4 + 2) * 16


@pytest.mark.parametrize("pipeline", [FREE, RELAXED])
def test_calls_within_the_module_share_and_flag_only_what_varies(pipeline):
    outcome = run(driven(*SHARING), pipeline)
    assert outcome.counts.bytes_copied == 0
    assert "memref<4xi32>, memref<4xi32>, i1) attributes" in outcome.text


def test_a_result_that_only_shares_another_s_buffer_can_carry_it_out_of_a_branch():
    callee = "func.func private @f() -> (T, T) {\nnew %a 1\nreturn %a, %a : T, T\n}"
    body = """%r = scf.execute_region -> T {
      %s:2 = func.call @f() : () -> (T, T)
      scf.yield %s#1 : T
    }
    show %r"""
    assert run(driven(body, callee), RELAXED).printed == [1] * 4


def test_a_second_run_on_a_recursive_function_that_frees_under_a_flag():
    callee = """func.func @f(%n: index, %given: T) -> T {
      new %a 1
      %deeper = arith.cmpi ugt, %n, %c0 : index
      %r = scf.if %deeper -> T {
        %s = func.call @f(%c0, %a) : (index, T) -> T
        scf.yield %s : T
      } else {
        scf.yield %given : T
      }
      show %r
      return %a : T
    }"""
    body = "new %a 2\n%r = func.call @f(%n, %a) : (index, T) -> T\nshow %r"
    assert run(driven(body, callee), f"{FREE},{FREE}").counts.bytes_copied == 0


@pytest.mark.parametrize("second", [FREE, RELAXED])
def test_a_second_run_changes_nothing(second):
    assert (
        run(driven(*SHARING), f"{RELAXED},{second}").text
        == run(driven(*SHARING), RELAXED).text
    )


@pytest.mark.parametrize(
    ("view", "type"),
    [
        (
            "memref.subview %a[1] [2] [2] : T to",
            "memref<2xi32, strided<[2], offset: 1>>",
        ),
        (
            "memref.subview %a[%c1] [%c2] [2] : T to",
            "memref<?xi32, strided<[2], offset: ?>>",
        ),
        (
            "memref.subview %a[1] [%c2] [%c2] : T to",
            "memref<?xi32, strided<[?], offset: 1>>",
        ),
    ],
)
def test_a_returned_view_of_an_argument_is_copied_with_its_layout(view, type):
    callee = (
        f"func.func @f(%a: T) -> {type} {{\n%v = {view} {type}\nreturn %v : {type}\n}}"
    )
    body = f"new %a 7\n%r = func.call @f(%a) : (T) -> {type}\nshow %r : {type}"
    assert run_apart(body, callee).counts.bytes_copied == 4 * 8


def test_an_unranked_argument_is_copied_when_returned():
    callee = "func.func @f(%a: memref<*xi32>) -> memref<*xi32> {\nreturn %a : memref<*xi32>\n}"
    body = """new %a 7
    %u = memref.cast %a : T to memref<*xi32>
    %r = func.call @f(%u) : (memref<*xi32>) -> memref<*xi32>
    %s = memref.cast %r : memref<*xi32> to T
    show %s"""
    assert run_apart(body, callee).counts.bytes_copied == 4 * 16


@pytest.mark.parametrize(("offset", "given"), [("3", "3"), ("?", "%c3")])
def test_a_returned_view_that_runs_backward_is_copied(offset, given):
    view = f"memref<4xi32, strided<[-1], offset: {offset}>>"
    text = outcomes.function("%m: memref<4xi32>", view, f"""
        %v = memref.reinterpret_cast %m to offset: [{given}], sizes: [4], strides: [-1] : memref<4xi32> to {view}
        return %v : {view}""")  # fmt: skip
    assert outcomes.executed(text, "buffer-deallocation-pipeline").cost() == (1, 1)


def test_a_copy_that_cannot_be_allocated_is_refused():
    type = "memref<4xi32, affine_map<(i)[s] -> (i mod 2 + s)>>"
    with pytest.raises(BufferizationError, match="result #0 may not be a new buffer"):
        transform(
            f"func.func @f(%a: {type}) -> {type} {{\nreturn %a : {type}\n}}", FREE
        )


def test_buffers_freed_by_hand_are_left_alone():
    callee = "func.func private @drop(%a: T) {\nmemref.dealloc %a : T\nreturn\n}"
    body = """new %a 1
    new %b 2
    new %c 3
    %d = bufferization.clone %c : T to T
    show %d
    memref.dealloc %a : T
    func.call @drop(%b) : (T) -> ()"""
    assert run(driven(body, callee), FREE).text.count("memref.dealloc") == 4


def test_a_result_is_copied_although_it_started_as_a_buffer_freed_by_hand():
    callee = """func.func @f(%given: T) -> T {
      new %a 1
      %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%p = %a) -> (T) {
        show %p
        scf.yield %given : T
      }
      memref.dealloc %a : T
      return %r : T
    }"""
    body = "new %a 2\n%r = func.call @f(%a) : (T) -> T\nshow %r"
    assert run_apart(body, callee).counts.bytes_copied == 4 * 16


@pytest.mark.parametrize("ending", ["", "memref.dealloc %r : memref<?xi32>"])
def test_realloc_in_a_loop(ending):
    body = f"""new %a 5 (%c2) : memref<?xi32>
    %r = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a) -> (memref<?xi32>) {{
      %size = arith.addi %i, %c1 : index
      %q = memref.realloc %p(%size) : memref<?xi32> to memref<?xi32>
      scf.yield %q : memref<?xi32>
    }}
    show %r : memref<?xi32>
    {ending}"""
    assert run(driven(body), FREE).printed == [5] * 4


def test_a_tensor_keeps_its_buffer_alive():
    body = """new %a 1
    %t = bufferization.to_tensor %a restrict : T to tensor<4xi32>
    %b = bufferization.to_buffer %t read_only : tensor<4xi32> to T
    show %b"""
    text = run(driven(body), FREE).text
    assert text.index("memref.load") < text.index("memref.dealloc %a")
    assert text.count("memref.dealloc") == 1


@pytest.mark.parametrize(
    ("leaves", "how"),
    [
        (
            "new %a 1\n%t = bufferization.to_tensor %a restrict : T to tensor<4xi32>",
            "is returned",
        ),
        (
            '%t = "my.op"() ({\nnew %a 1\n"my.yield"(%a) : (T) -> ()\n}) : () -> tensor<4xi32>',
            "is allocated in my.op",
        ),
    ],
)
def test_a_buffer_that_nobody_could_free_is_refused(leaves, how):
    text = (
        f"func.func @f() -> tensor<4xi32> {{\n{leaves}\nreturn %t : tensor<4xi32>\n}}"
    )
    with pytest.raises(BufferizationError, match=f"cannot free a buffer that {how}"):
        transform(text, FREE)


CALL = "%r, %q = func.call @f(%a) : (T) -> (T, T)\nshow %r\nshow %a\n"
CALLERS = {
    "no free": f"new %a 1\n{CALL}",
    "a free": f"new %a 1\n{CALL}memref.dealloc %r : T",
    "a free in a branch": f"new %a 1\n{CALL}scf.if %odd {{ memref.dealloc %r : T }}",
    "a free in a helper": "new %a 1\nfunc.call @helper(%a) : (T) -> ()",
    "a free of the other": f"%a = memref.alloca() : T\nset %a 1\n{CALL}memref.dealloc %q : T",
}


@pytest.mark.parametrize("returned", ["%a", "%new"])
@pytest.mark.parametrize("caller", CALLERS)
def test_an_external_function_may_return_its_argument(returned, caller):
    helper = f"func.func @helper(%a: T) {{\n{CALL}memref.dealloc %r : T\nreturn\n}}"
    text = driven(CALLERS[caller], f"func.func private @f(T) -> (T, T)\n{helper}")
    made = "new %new 1" if returned == "%new" else ""
    definition = f"""func.func private @f(%a: T) -> (T, T) {{
      {made}
      new %other 2
      return {returned}, %other : T, T
    }}"""
    module, function = (
        transform(text, FREE),
        parse_module(expand(definition)).body.block.first_op,
    )
    function.detach()
    Rewriter.replace_op(module.body.block.first_op, function)
    execution = interpret(module)
    assert execution.output.split() == ["1"] * 8
    assert execution.leak is None


def test_a_buffer_that_is_stored_is_not_freed():
    text = """func.func @f(%box: memref<T>) {
      new %a 1
      new %b 1
      memref.store %a, %box[] : memref<T>
      return
    }"""
    freed = str(transform(text, FREE))
    assert "memref.dealloc %b" in freed
    assert "memref.dealloc %a" not in freed


def test_unknown_ops_may_alias_what_they_see():
    text = """func.func @f() {
      new %a 1
      new %b 2
      %v = "my.view"(%a) : (T) -> T
      %r = "my.loop"() ({
        new %scratch 3
        "my.yield"(%b) : (T) -> ()
      }) : () -> T
      "my.use"(%v, %r) : (T, T) -> ()
      return
    }"""
    freed = str(transform(text, FREE))
    assert freed.index("memref.dealloc %scratch") < freed.index("my.yield")
    assert freed.index("my.use") < freed.index("memref.dealloc %a")
    assert freed.index("my.use") < freed.index("memref.dealloc %b")
    assert freed.count("memref.dealloc") == 3


def test_a_long_shift_register_frees_each_buffer_once():
    slots = range(9)
    body = "\n".join(f"new %a{i} {i}" for i in slots[:4])
    inits = ", ".join(f"%p{i} = %a{i % 4}" for i in slots)
    types = ", ".join("T" for _ in slots)
    body += f"""
    %iterations = arith.muli %n, %c4 : index
    %r:9 = scf.for %i = %c0 to %iterations step %c1 iter_args({inits}) -> ({types}) {{
      new %q 9
      show %p0
      %s = arith.select %odd, %q, %p5 : T
      scf.yield {", ".join(f"%p{i}" for i in slots[1:])}, %s : {types}
    }}
    show %r#2"""
    assert len(run(driven(body), FREE).printed) == 24 + 4


@pytest.mark.parametrize(("iterations", "printed"), [(0, "1"), (2, "1 2 2")])
def test_affine_loops_carry_flags(iterations, printed):
    callee = f"""func.func @f(%a: T) {{
      %r = affine.for %i = 0 to {iterations} iter_args(%p = %a) -> (T) {{
        new %q 2
        show %p
        affine.yield %q : T
      }}
      show %r
      return
    }}"""
    program = driven("new %a 1\nfunc.call @f(%a) : (T) -> ()", callee)
    execution = interpret(transform(program, f"{FREE},lower-affine"))
    assert execution.output.split() == printed.split() * 4
    assert execution.leak is None
