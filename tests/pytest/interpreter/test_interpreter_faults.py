"""Each fault that the interpreter reports, at the line marked HERE."""

import pytest

from xdsl_bufferize import parse_module
from xdsl_bufferize.interpreter import Counts, Fault, FaultKind, interpret

PRELUDE = """
memref.global "private" constant @table : memref<4xi32> = dense<[1, 2, 3, 4]>
func.func private @local() -> memref<4xi32> {
  %s = memref.alloca() : memref<4xi32>
  return %s : memref<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %k = arith.constant 7 : i32
  %m = memref.alloc() : memref<4xi32>
"""
FREE = "memref.dealloc %m : memref<4xi32>"
LOW = "memref<3xi32, strided<[1]>>"
HIGH = "memref<3xi32, strided<[1], offset: 1>>"
SHIFTED = f"""
  %low = memref.subview %m[0] [3] [1] : memref<4xi32> to {LOW}
  %high = memref.subview %m[1] [3] [1] : memref<4xi32> to {HIGH}"""

FAULTS = {
    "print-uninitialized": (
        FaultKind.UNDEFINED,
        """%x = memref.load %m[%c0] : memref<4xi32>
        %y = arith.addi %x, %k : i32
        vector.print %y : i32 // HERE""",
    ),
    "branch-on-empty": (
        FaultKind.UNDEFINED,
        """%e = tensor.empty() : tensor<2xi1>
        %x = tensor.extract %e[%c0] : tensor<2xi1>
        scf.if %x {} // HERE""",
    ),
    "use-after-free": (
        FaultKind.USE_AFTER_FREE,
        f"""{SHIFTED}
        {FREE}
        memref.store %k, %high[%c0] : {HIGH} // HERE""",
    ),
    "stack-after-return": (
        FaultKind.USE_AFTER_FREE,
        """%s = func.call @local() : () -> memref<4xi32>
        memref.store %k, %s[%c0] : memref<4xi32> // HERE""",
    ),
    "double-free": (FaultKind.DOUBLE_FREE, f"{FREE}\n{FREE} // HERE"),
    "free-global": (
        FaultKind.INVALID_FREE,
        """%g = memref.get_global @table : memref<4xi32>
        memref.dealloc %g : memref<4xi32> // HERE""",
    ),
    "store-past-end": (
        FaultKind.OUT_OF_BOUNDS,
        "memref.store %k, %m[%c4] : memref<4xi32> // HERE",
    ),
    "negative-index": (
        FaultKind.OUT_OF_BOUNDS,
        """%i = arith.subi %c0, %c1 : index
        %x = memref.load %m[%i] : memref<4xi32> // HERE""",
    ),
    "slice-past-end": (
        FaultKind.OUT_OF_BOUNDS,
        """%e = tensor.empty() : tensor<4xi32>
        %s = tensor.extract_slice %e[%c1] [%c4] [1] : tensor<4xi32> to tensor<?xi32> // HERE""",
    ),
    "view-past-arena": (
        FaultKind.OUT_OF_BOUNDS,
        """%a = memref.alloc() : memref<16xi8>
        %v = memref.view %a[%c4][] : memref<16xi8> to memref<4xi32> // HERE""",
    ),
    "false-in-bounds": (
        FaultKind.OUT_OF_BOUNDS,
        "%v = vector.transfer_read %m[%c1], %k {in_bounds = [true]} : memref<4xi32>, vector<4xi32> // HERE",
    ),
    "write-constant": (
        FaultKind.READ_ONLY,
        """%g = memref.get_global @table : memref<4xi32>
        linalg.fill ins(%k : i32) outs(%g : memref<4xi32>) // HERE""",
    ),
    "overlapping-copy": (
        FaultKind.OVERLAP,
        f"{SHIFTED}\nmemref.copy %low, %high : {LOW} to {HIGH} // HERE",
    ),
    "shared-scratch": (
        FaultKind.RACE,
        """scf.forall (%i) in (2) {
          memref.store %k, %m[%c0] : memref<4xi32> // HERE
        }""",
    ),
    "write-what-another-iteration-read": (
        FaultKind.RACE,
        """scf.forall (%i) in (2) {
          %x = memref.load %m[%c1] : memref<4xi32>
          memref.store %x, %m[%i] : memref<4xi32> // HERE
        }""",
    ),
    "tiles-overlap": (
        FaultKind.RACE,
        """%e = tensor.empty() : tensor<4xi32>
        %t = tensor.splat %k : tensor<2xi32>
        %r = scf.forall (%i) in (2) shared_outs(%o = %e) -> (tensor<4xi32>) {
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %t into %o[%i] [2] [1] : tensor<2xi32> into tensor<4xi32> // HERE
          }
        }""",
    ),
    "cast-away-offset": (
        FaultKind.LAYOUT,
        """%v = memref.subview %m[%c1] [3] [1] : memref<4xi32> to memref<3xi32, strided<[1], offset: ?>>
        %w = memref.cast %v : memref<3xi32, strided<[1], offset: ?>> to memref<3xi32> // HERE""",
    ),
    "cast-to-wrong-size": (
        FaultKind.SHAPE,
        """%e = tensor.empty(%c1) : tensor<?xi32>
        %w = tensor.cast %e : tensor<?xi32> to tensor<4xi32> // HERE""",
    ),
    "copy-between-sizes": (
        FaultKind.SHAPE,
        """%n = memref.alloc(%c1) : memref<?xi32>
        memref.copy %n, %m : memref<?xi32> to memref<4xi32> // HERE""",
    ),
    "divide-by-zero": (FaultKind.INVALID, "%q = arith.divui %c1, %c0 : index // HERE"),
}


def text(body):
    return f"{PRELUDE}{body}\nreturn\n}}"


def run(body):
    return interpret(parse_module(text(body), name="p.mlir"))


@pytest.mark.parametrize("name", FAULTS)
def test_fault_names_its_line(name):
    kind, body = FAULTS[name]
    line = text(body).partition("HERE")[0].count("\n") + 1
    with pytest.raises(Fault, match=rf"^p.mlir:{line}:\d+: error: ") as caught:
        run(body)
    assert caught.value.kind is kind


def test_leak_names_its_allocation():
    assert str(run("").leak).startswith("p.mlir:12:8: error: leak")
    assert run(FREE).leak is None


def test_endless_loop_and_recursion_stop():
    spin = "func.func @main() {\n cf.br ^a\n^a:\n cf.br ^a\n}"
    with pytest.raises(Fault, match="no end after 100 steps"):
        interpret(parse_module(spin), max_steps=100)
    recurse = "func.func @main() {\n func.call @main() : () -> ()\n return\n}"
    with pytest.raises(Fault, match="calls nest over 1000 deep"):
        interpret(parse_module(recurse))


def test_undefined_elements_may_be_copied():
    output = run("""
      memref.store %k, %m[%c1] : memref<4xi32>
      %n = memref.alloc() : memref<4xi32>
      memref.copy %m, %n : memref<4xi32> to memref<4xi32>
      %x = memref.load %n[%c1] : memref<4xi32>
      vector.print %x : i32""").output
    assert output == "7\n"


def test_overlapping_linalg_op_runs_as_its_loops_do():
    output = run(f"""
      %g = memref.get_global @table : memref<4xi32>
      memref.copy %g, %m : memref<4xi32> to memref<4xi32>
      {SHIFTED}
      linalg.add ins(%low, %low : {LOW}, {LOW}) outs(%high : {HIGH})
      %v = vector.load %m[%c0] : memref<4xi32>, vector<4xi32>
      vector.print %v : vector<4xi32>""").output
    assert output == "( 1, 2, 4, 8 )\n"


def test_views_of_an_arena_share_its_bytes():
    output = run("""
      %a = memref.alloc() : memref<16xi8>
      %v = memref.view %a[%c0][] : memref<16xi8> to memref<4xi32>
      %w = memref.view %a[%c4][] : memref<16xi8> to memref<2xi16>
      memref.store %k, %v[%c1] : memref<4xi32>
      %x = memref.load %w[%c0] : memref<2xi16>
      vector.print %x : i16""").output
    assert output == "7\n"


def test_counts():
    counts = run(f"""
      linalg.fill ins(%k : i32) outs(%m : memref<4xi32>)
      scf.for %i = %c0 to %c4 step %c1 {{
        %n = bufferization.clone %m : memref<4xi32> to memref<4xi32>
        memref.dealloc %n : memref<4xi32>
      }}
      %sum = memref.alloc() : memref<i32>
      memref.store %k, %sum[] : memref<i32>
      linalg.dot ins(%m, %m : memref<4xi32>, memref<4xi32>) outs(%sum : memref<i32>)
      {FREE}""").counts
    # The peak includes the stack buffer of @local.
    assert counts == Counts(6, 4, 32 + 16, 64, 16 + 64 + 4 + 16)


def test_allocations_in_a_branch_loop_are_counted_from_its_first_iteration():
    counts = run("""
      cf.br ^loop(%c0 : index)
    ^loop(%i: index):
      %n = memref.alloc() : memref<4xi32>
      %j = arith.addi %i, %c1 : index
      %more = arith.cmpi slt, %j, %c4 : index
      cf.cond_br %more, ^loop(%j : index), ^done
    ^done:
      %last = memref.alloc() : memref<4xi32>""").counts
    assert (counts.allocations, counts.loop_allocations) == (6, 4)
