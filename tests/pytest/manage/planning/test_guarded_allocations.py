"""A large allocation leaves its loop, but is made only if the program makes it."""

import pytest

from manage.memory_cases import FREE, run, transform
from xdsl_bufferize.interpreter import Fault, interpret

# `%runs` is how often the table is needed: 0 or 3 times.
NESTS = {
    "for": "scf.for %i = %c0 to %runs step %c1 {\nTABLE\n}",
    "invariant test": """%any = arith.cmpi ne, %runs, %c0 : index
        scf.for %i = %c0 to %c3 step %c1 {
          scf.if %any {\nTABLE\n}
        }""",
    "else": """%none = arith.cmpi eq, %runs, %c0 : index
        scf.for %i = %c0 to %c3 step %c1 {
          scf.if %none {
          } else {\nTABLE\n}
        }""",
    "varying test": """scf.for %i = %c0 to %c4 step %c1 {
          %now = arith.cmpi ult, %i, %runs : index
          scf.if %now {\nTABLE\n}
        }""",
    "triangle": """scf.for %i = %c0 to %runs step %c1 {
          scf.for %j = %c0 to %i step %c1 {\nTABLE\n}
        }""",
    "while": """%last = scf.while (%i = %c0) : (index) -> index {
          %more = arith.cmpi ult, %i, %runs : index
          scf.condition(%more) %i : index
        } do {
        ^bb0(%j: index):
          TABLE
          %next = arith.addi %j, %c1 : index
          scf.yield %next : index
        }""",
    "branches": """cf.br ^head(%c0 : index)
        ^head(%i: index):
          %more = arith.cmpi ult, %i, %runs : index
          cf.cond_br %more, ^body, ^end
        ^body:
          TABLE
          %next = arith.addi %i, %c1 : index
          cf.br ^head(%next : index)
        ^end:""",
}
TABLES = {
    "dynamic": "new %a 5 (%n) : memref<?xi32>\nshow %a : memref<?xi32>",
    "static": "new %a 5 : memref<300000xi32>\nshow %a : memref<300000xi32>",
    "arena": """new %a 5 : memref<300000xi32>
        new %b 6 : memref<300001xi32>
        show %a : memref<300000xi32>
        show %b : memref<300001xi32>""",
}


def program(nest, table, runs):
    return f"""func.func @f(%runs: index, %n: index) {{
      {NESTS[nest].replace("TABLE", TABLES[table])}
      return
    }}
    func.func @main() {{
      %n = arith.constant 300000 : index
      func.call @f(%c{runs}, %n) : (index, index) -> ()
      return
    }}"""


@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize(
    ("table", "step"),
    [
        *((table, "plan-memory") for table in TABLES),
        ("dynamic", "buffer-loop-hoisting"),
    ],
)
def test_it_is_made_once_or_not_at_all(nest, table, step):
    pipeline = f"{step},{FREE}"
    assert (
        interpret(transform(program(nest, table, 0), pipeline)).counts.peak_bytes == 0
    )
    assert run(program(nest, table, 3), pipeline).counts.allocations == 1


def test_two_branches_do_not_share_a_large_arena():
    text = """func.func @main() {
      %no = arith.constant false
      scf.if %no {
        new %a 5 : memref<300000xi32>
        show %a : memref<300000xi32>
      } else {
        new %b 1
        new %c 2 : memref<8xi32>
        show %b
        show %c : memref<8xi32>
      }
      return
    }"""
    assert run(text, f"plan-memory,{FREE}").counts.peak_bytes < 100


@pytest.mark.parametrize(
    "step", ["plan-memory", "buffer-loop-hoisting", "buffer-hoisting"]
)
@pytest.mark.parametrize(
    "check", ['cf.assert %fits, "too many"', "func.call @check(%fits) : (i1) -> ()"]
)
def test_an_assertion_fails_before_the_allocation_that_it_guards(step, check):
    def asserting(size):
        return f"""func.func @check(%fits: i1) {{
          cf.assert %fits, "too many"
          return
        }}
        func.func @f(%n: index) {{
          %most = arith.constant 1000 : index
          %fits = arith.cmpi ule, %n, %most : index
          scf.for %i = %c0 to %c3 step %c1 {{
            %any = arith.cmpi ne, %n, %c0 : index
            %r = scf.if %any -> memref<?xi32> {{
              {check}
              new %a 5 (%n) : memref<?xi32>
              scf.yield %a : memref<?xi32>
            }} else {{
              new %b 6 (%c1) : memref<?xi32>
              scf.yield %b : memref<?xi32>
            }}
            show %r : memref<?xi32>
          }}
          return
        }}
        func.func @main() {{
          %n = arith.constant {size} : index
          func.call @f(%n) : (index) -> ()
          return
        }}"""

    with pytest.raises(Fault, match="too many"):
        interpret(transform(asserting(1 << 50), f"{step},{FREE}"))
    counts = run(asserting(9), f"{step},{FREE}").counts
    assert step == "buffer-hoisting" or counts.allocations <= 2
