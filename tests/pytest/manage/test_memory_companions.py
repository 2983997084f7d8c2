"""MLIR's companion passes, by running what they make."""

import pytest

from manage.memory_cases import FREE, driven, run, transform
from xdsl_bufferize.utils.diagnostics import BufferizationError

ANY = "memref<?xi32>"
OUT = "buffer-results-to-out-params"


def test_equivalent_results_are_dropped_through_calls_and_casts():
    callees = f"""func.func private @outer(%a: T) -> ({ANY}, T) {{
      %r = func.call @inner(%a) : (T) -> {ANY}
      new %b 2
      return %r, %b : {ANY}, T
    }}
    func.func private @inner(%a: T) -> {ANY} {{
      %r = memref.cast %a : T to {ANY}
      return %r : {ANY}
    }}"""
    body = f"new %a 1\n%r:2 = func.call @outer(%a) : (T) -> ({ANY}, T)\nshow %r#0 : {ANY}\nshow %r#1"
    outcome = run(driven(body, callees), f"drop-equivalent-buffer-results,{FREE}")
    assert outcome.counts.bytes_copied == 0
    assert "@outer(%a: memref<4xi32>) -> memref<4xi32> {" in outcome.text


@pytest.mark.parametrize(
    ("option", "kept"), [("", True), ("{private-only=false}", False)]
)
def test_public_functions_keep_their_results_by_default(option, kept):
    callee = "func.func @id(%a: T) -> T {\nreturn %a : T\n}"
    body = "new %a 1\n%r = func.call @id(%a) : (T) -> T\nshow %r"
    outcome = run(
        driven(body, callee), f"drop-equivalent-buffer-results{option},{FREE}"
    )
    assert ("@id(%a: memref<4xi32>) ->" in outcome.text) is kept
    assert outcome.counts.bytes_copied == 0


def twice(visibility):
    callee = f"func.func {visibility} @f() -> (T, index, T) {{\nnew %a 1\nnew %b 2\nreturn %a, %c2, %b : T, index, T\n}}"
    return driven(
        "%r:3 = func.call @f() : () -> (T, index, T)\nshow %r#0\nshow %r#2", callee
    )


@pytest.mark.parametrize(("options", "copies"), [("", 2), ("{hoist-static-allocs}", 0)])
def test_out_params(options, copies):
    outcome = run(twice("private"), f"{OUT}{options},{FREE}")
    assert "(memref<4xi32>, memref<4xi32>) -> index" in outcome.text
    assert outcome.counts.bytes_copied == copies * 4 * 16


def test_out_params_of_public_functions_on_request():
    assert (
        "-> (memref<4xi32>, index, memref<4xi32>)"
        in run(twice(""), f"{OUT},{FREE}").text
    )
    changed = run(twice(""), f"{OUT}{{modify-public-functions add-result-attr}},{FREE}")
    assert changed.text.count("{bufferize.result}") == 2


def dynamic(size):
    callee = f"func.func private @f(%n: index) -> {ANY} {{\nnew %a 1 ({size}) : {ANY}\nreturn %a : {ANY}\n}}"
    return driven(f"%r = func.call @f(%c3) : (index) -> {ANY}\nshow %r : {ANY}", callee)


def test_a_dynamic_out_param_takes_its_size_from_an_argument():
    counts = run(dynamic("%n"), f"{OUT}{{hoist-dynamic-allocs}},{FREE}").counts
    assert (counts.allocations, counts.peak_bytes, counts.bytes_copied) == (4, 12, 0)


def test_an_out_param_of_unknown_size_is_refused():
    with pytest.raises(BufferizationError, match="not known before the call"):
        transform(dynamic("%c2"), OUT)


def test_buffer_hoisting_moves_what_leaves_a_branch():
    body = """new %a 1
    %r = scf.if %odd -> (T) {
      new %leaves 2
      new %stays 3
      show %stays
      scf.yield %leaves : T
    } else {
      scf.yield %a : T
    }
    show %r"""
    text = run(driven(body), f"buffer-hoisting,{FREE}").text
    assert text.index("%leaves =") < text.index("scf.if") < text.index("%stays =")


LOOP = f"""scf.for %i = %c1 to %c4 step %c1 {{
  new %fixed 1
  new %varies 2 (%i) : {ANY}
  %stack = memref.alloca() : T
  memref.copy %fixed, %stack : T to T
  show %stack
}}"""


def test_buffer_loop_hoisting():
    outcome = run(driven(LOOP), f"buffer-loop-hoisting,{FREE}")
    assert outcome.counts.allocations == 4 * (1 + 3)
    assert outcome.text.index("%stack =") < outcome.text.index("scf.for")


@pytest.mark.parametrize(
    ("options", "heap"), [("", 3), ("{max-alloc-size-in-bytes=15}", 6)]
)
def test_promote_buffers_to_stack(options, heap):
    outcome = run(driven(LOOP), f"promote-buffers-to-stack{options},{FREE}")
    assert outcome.counts.allocations == 4 * heap


def test_a_returned_buffer_is_not_promoted():
    assert (
        "alloca" not in run(twice("private"), f"promote-buffers-to-stack,{FREE}").text
    )


def test_optimize_allocation_liveness():
    body = f"""new %a 1
    %v = memref.cast %a : T to {ANY}
    new %b 2
    show %b
    new %c 3
    show %v : {ANY}
    memref.dealloc %a : T
    memref.dealloc %b : T
    memref.dealloc %c : T"""
    assert run(driven(body), "optimize-allocation-liveness").counts.peak_bytes == 32


def test_convert_bufferization_to_memref():
    body = """new %a 1
    %b = bufferization.clone %a : T to T
    %true = arith.constant true
    %kept = arith.select %odd, %a, %b : T
    %owned = bufferization.dealloc (%a, %b, %a : T, T, T) if (%odd, %true, %true) retain (%kept : T)
    show %kept
    bufferization.dealloc (%kept : T) if (%owned)"""
    assert (
        "bufferization."
        not in run(driven(body), "convert-bufferization-to-memref").text
    )
