"""The verifier of plans, on plans that are broken on purpose."""

import pytest
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_bufferize import check, parse_module
from xdsl_bufferize.checker.plans import broken_invariant
from xdsl_bufferize.checker.trials import MAX_STEPS, attempts, functions_of
from xdsl_bufferize.decide.decisions import Action, Decision
from xdsl_bufferize.interfaces.settings import BUFFERIZE_SETTINGS
from xdsl_bufferize.rewrite import one_shot

PRELUDE = """
!T = tensor<4xi32>
!H = tensor<2xi32>
func.func private @external(!T)
func.func private @poke(%t: !T, %k: i32) -> !T {
  %r = linalg.fill ins(%k : i32) outs(%t : !T) -> !T
  return %r : !T
}
func.func @f(%a: !T, %k: i32) -> (!T, !T) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
"""
# Each needs one copy or new buffer, and defines the results %x and %y.
NEEDS_A_BUFFER = {
    "old value": """
      %x = tensor.insert %k into %a[%c0] : !T
      %y = tensor.cast %a : !T to !T""",
    "constant": """
      %c = arith.constant dense<1> : !T
      %x = tensor.insert %k into %c[%c0] : !T
      %y = tensor.cast %a : !T to !T""",
    "callee": """
      %x = func.call @poke(%a, %k) : (!T, i32) -> !T
      %y = tensor.cast %a : !T to !T""",
    "external function": """
      func.call @external(%a) : (!T) -> ()
      %x = tensor.cast %a : !T to !T
      %y = tensor.cast %a : !T to !T""",
    "overlapping slices": """
      %s = tensor.extract_slice %a[0] [2] [1] : !T to !H
      %x = tensor.insert_slice %s into %a[1] [2] [1] : !H into !T
      %y = tensor.cast %x : !T to !T""",
    "body reads the destination": """
      %x = linalg.map outs(%a : !T) (%o: i32) {
        %e = tensor.extract %a[%c0] : !T
        %n = arith.addi %e, %k : i32
        linalg.yield %n : i32
      }
      %y = tensor.cast %x : !T to !T""",
    "next iteration": """
      %e = tensor.splat %k : !T
      %x = scf.for %i = %c0 to %c2 step %c1 iter_args(%s = %e) -> !T {
        %u = tensor.insert %k into %a[%i] : !T
        %n = linalg.add ins(%s, %u : !T, !T) outs(%s : !T) -> !T
        scf.yield %n : !T
      }
      %y = tensor.cast %x : !T to !T""",
    "parallel loop": """
      %x = scf.forall (%i) in (2) shared_outs(%s = %a) -> !T {
        %p = tensor.splat %k : tensor<1xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %p into %s[%i] [1] [1] : tensor<1xi32> into !T
        }
      }
      %y = tensor.cast %a : !T to !T""",
}


def program(body):
    return f"{PRELUDE}{body}\nreturn %x, %y : !T, !T\n}}"


def planned(body):
    """The state of @f's plan, and a function that gives the verdict on it."""
    module = parse_module(program(body))
    rewriter = PatternRewriter(InsertPoint.at_start(module.body.block))
    plans = one_shot.final_plans(module, BUFFERIZE_SETTINGS, rewriter)
    function = functions_of(module)["@f"]
    (trial,) = attempts(function, 0, 1, MAX_STEPS)
    state = plans[0].plan.states[function]
    return state, lambda: broken_invariant(plans, function, trial)


@pytest.mark.parametrize("name", NEEDS_A_BUFFER)
def test_rejects_a_plan_with_a_copy_taken_out(name):
    state, verdict = planned(NEEDS_A_BUFFER[name])
    assert verdict() is None
    assert len(state.decisions) + len(state.detached) == 1
    state.decisions.clear()
    state.detached.clear()
    assert "wrong plan" in str(verdict())


def test_rejects_a_new_buffer_where_the_contents_are_needed():
    state, verdict = planned(NEEDS_A_BUFFER["old value"])
    (use,) = state.decisions
    state.decisions[use] = Decision(Action.NEW_BUFFER)
    assert "operand #0 has lost its element [0]" in str(verdict())


def test_rejects_a_write_that_is_wrongly_called_redundant():
    state, verdict = planned(NEEDS_A_BUFFER["overlapping slices"])
    (use,) = state.decisions
    state.redundant.add(use._replace(number=1))
    assert "has lost its element [1]" in str(verdict())


def test_check_finds_a_wrong_plan_that_gives_right_numbers(monkeypatch):
    text = program("""
      %same = tensor.extract %a[%c0] : !T
      %x = tensor.insert %same into %a[%c0] : !T
      %y = tensor.cast %a : !T to !T""")
    options = "function-boundary-type-conversion=identity-layout-map"
    pipeline = f"one-shot-bufferize{{bufferize-function-boundaries {options}}}"
    final_plans = one_shot.final_plans
    assert check(text, pipeline)

    def without_copies(*arguments):
        plans = final_plans(*arguments)
        for state in plans[0].plan.states.values():
            state.decisions.clear()
        return plans

    monkeypatch.setattr(one_shot, "final_plans", without_copies)
    failure = check(text, pipeline).failure
    assert (failure.blame, failure.step) == ("pipeline", "one-shot-bufferize")
    assert "wrong plan: func.return" in failure.message
