"""What `bufferize` saves, and which of its passes saves it."""

from pathlib import Path

import pytest
from decide.test_loops import CONFLICT, SCRATCH, SWAP, TWO_CYCLES, WHILE
from outcomes import ANY_LOOP, BOUNDARIES, executed, function, spell
from xdsl.dialects import func, memref, tensor

PROGRAMS = Path(__file__).parents[3] / "examples" / "programs"
CHOOSE = f"choose-destinations,{ANY_LOOP}"


def product(result, input):
    """A step that cannot be computed over its input."""
    return f"""
      %e{result} = tensor.empty() : $M
      %z{result} = linalg.fill ins(%k : i32) outs(%e{result} : $M) -> $M
      %{result} = linalg.matmul ins(%{input}, %w : $M, $M) outs(%z{result} : $M) -> $M"""


def read_back(body, arguments="%t: $M, %w: $M", type="$M", at="%c1, %c2"):
    """Returning %r itself would cost the copy that the calling convention asks for."""
    return function(
        arguments,
        "i32",
        f"{body}\n %x = tensor.extract %r[{at}] : {type}\n return %x : i32",
    )


def loop(body, init="%t", argument="%a", result="%r", type="$M", index="%j"):
    return f"{result} = scf.for {index} = %c0 to %n step %c1 iter_args({argument} = {init}) -> {type} {{{body}\n}}"


STENCIL = product("p", "a") + "\n scf.yield %p : $M"
INTERIOR = """
    %left = tensor.extract_slice %a[0] [6] [1] : $V to $I
    %right = tensor.extract_slice %a[2] [6] [1] : $V to $I
    %e = tensor.empty() : $I
    %sum = linalg.add ins(%left, %right : $I, $I) outs(%e : $I) -> $I
    %p = tensor.insert_slice %sum into %a[1] [6] [1] : $I into $V
    scf.yield %p : $V""".replace("$V", "tensor<8xi32>").replace("$I", "tensor<6xi32>")
FREE_OF_COSTS = {
    "conflict": CONFLICT,
    "swap": SWAP,
    "cycles": TWO_CYCLES,
    "scratch from above": SCRATCH,
    "while": WHILE,
    "stencil": read_back(loop(STENCIL)),
    "two levels": read_back(loop(loop(STENCIL, "%b", result="%s") + "scf.yield %s : $M", argument="%b", index="%i")),
    "three levels": read_back(loop(
        loop(loop(STENCIL, "%b", result="%s") + "scf.yield %s : $M", "%c", "%b", "%u", index="%i") + "scf.yield %u : $M",
        argument="%c", index="%h",
    )),
    "a step after an inner loop": read_back(loop(
        loop(STENCIL, "%b", result="%s") + product("q", "s") + "\n scf.yield %q : $M", argument="%b", index="%i"
    )),
    "three-way": read_back(f"""
        %r, %s = $FOR iter_args(%a = %t, %b = %t) -> ($M, $M) {{
          {product("p", "b")}
          %q = linalg.add ins(%p, %a : $M, $M) outs(%ep : $M) -> $M
          %old = tensor.extract %a[%c0, %c0] : $M
          vector.print %old : i32
          scf.yield %b, %q : $M, $M
        }}"""),
    "stencil in a while": read_back(loop(f"""
        %count, %s = scf.while (%i = %c0, %a = %b) : (index, $M) -> (index, $M) {{
          %more = arith.cmpi slt, %i, %c3 : index
          scf.condition(%more) %i, %a : index, $M
        }} do {{
        ^bb0(%i: index, %a: $M):
          {product("p", "a")}
          %next = arith.addi %i, %c1 : index
          scf.yield %next, %p : index, $M
        }}
        scf.yield %s : $M""", argument="%b")),
    "interior": read_back(loop(INTERIOR, type="tensor<8xi32>"), "%t: tensor<8xi32>", "tensor<8xi32>", "%c2"),
    "dynamic sizes": read_back(loop("""
        %size = tensor.dim %a, %c0 : $D
        %e = tensor.empty(%size) : $D
        %z = linalg.fill ins(%k : i32) outs(%e : $D) -> $D
        %p = linalg.matvec ins(%w, %a : tensor<?x?xi32>, $D) outs(%z : $D) -> $D
        scf.yield %p : $D""", type="$D"), "%t: $D, %w: tensor<?x?xi32>", "$D", "%c0"),
    "reshaped before the yield": read_back(loop(f"""
        %m = tensor.expand_shape %a [[0, 1]] output_shape [4, 4] : tensor<16xi32> into $M
        {product("p", "m")}
        %flat = tensor.collapse_shape %p [[0, 1]] : $M into tensor<16xi32>
        scf.yield %flat : tensor<16xi32>""", type="tensor<16xi32>"), "%t: tensor<16xi32>, %w: $M", "tensor<16xi32>", "%c2"),
    "a step under a condition": read_back(loop("""
        %odd = arith.cmpi eq, %j, %c1 : index
        %s = scf.if %odd -> $M {
          %e = tensor.empty() : $M
          %p = linalg.add ins(%a, %w : $M, $M) outs(%e : $M) -> $M
          scf.yield %p : $M
        } else {
          scf.yield %a : $M
        }
        scf.yield %s : $M""")),
}  # fmt: skip


@pytest.mark.parametrize("name", FREE_OF_COSTS)
def test_a_iteration_neither_allocates_nor_copies(name):
    assert executed(FREE_OF_COSTS[name], "bufferize").cost_in_loops() == (0, 0)


def test_a_read_only_init_is_copied_once_under_rotation():
    outcome = executed(read_back(loop(STENCIL), "%t: $M $RO, %w: $M"), "bufferize")
    assert (outcome.cost()[1], outcome.cost_in_loops()) == (1, (0, 0))


def test_what_cannot_rotate_is_copied_back():
    body = f"""
        %odd = arith.cmpi eq, %j, %c1 : index
        %s = scf.if %odd -> $M {{ {STENCIL} }} else {{ scf.yield %a : $M }}
        scf.yield %s : $M"""
    assert executed(read_back(loop(body)), "bufferize").cost_in_loops() == (0, 1)


def test_moving_the_read_up_leaves_no_allocation_or_copy():
    assert executed(CONFLICT, f"hoist-conflicting-reads,{BOUNDARIES}").cost() == (0, 0)


def test_a_read_that_depends_on_the_write_stays():
    text = function("%t: $T", "$T, i32", """
        %a = tensor.insert %k into %t[%c0] : $T
        %x = tensor.extract %a[%c0] : $T
        %i = arith.index_cast %x : i32 to index
        %at = arith.remui %i, %c1 : index
        %y = tensor.extract %t[%at] : $T
        return %a, %y : $T, i32""")  # fmt: skip
    assert executed(text, f"hoist-conflicting-reads,{BOUNDARIES}").cost() == (1, 1)


SUM = "%e = tensor.empty() : $H\n %s = linalg.add ins(%h, %h : $H, $H) outs(%e : $H) -> $H\n"
DESTINATIONS = {
    "a dying input": (read_back("""
        %e = tensor.empty() : $M
        %a = linalg.add ins(%t, %w : $M, $M) outs(%e : $M) -> $M
        %r = linalg.mul ins(%a, %a : $M, $M) outs(%e : $M) -> $M"""), (0, 0)),
    "a dead argument": (read_back(product("r", "w")), (0, 0)),
    "not a read-only argument": (read_back(product("r", "w"), "%t: $M $RO, %w: $M"), (1, 0)),
    "a slice": (function("%t: $T, %h: $H $RO", "$T", SUM + """
        %r = tensor.insert_slice %s into %t[1] [2] [1] : $H into $T
        return %r : $T"""), (0, 0)),
    "concat": (function("%h: $H $RO", "$T", SUM + """
        %p = linalg.mul ins(%h, %h : $H, $H) outs(%e : $H) -> $H
        %r = tensor.concat dim(0) %s, %p : ($H, $H) -> $T
        return %r : $T"""), (1, 0)),
    "pad": (function("%h: $H $RO", "$T", SUM + """
        %r = tensor.pad %s low[1] high[1] {
        ^bb0(%i: index):
          tensor.yield %k : i32
        } : $H to $T
        return %r : $T"""), (1, 0)),
    "a shared fill": (function("%t: $M, %w: $M", "$M, $M", product("p", "t") + """
        %q = linalg.matmul ins(%w, %t : $M, $M) outs(%zp : $M) -> $M
        return %p, %q : $M, $M"""), (2, 0)),
    "a uniform constant": (function("", "$T", """
        %zeros = arith.constant dense<0> : $T
        %r = tensor.insert %k into %zeros[%c1] : $T
        return %r : $T"""), (1, 0)),
}  # fmt: skip


@pytest.mark.parametrize("name", DESTINATIONS)
def test_chosen_destination(name):
    text, cost = DESTINATIONS[name]
    assert executed(text, CHOOSE).cost() == cost


def test_negative_zero_is_not_taken_for_a_uniform_constant():
    text = function("%x: f32", "tensor<3xf32>", """
        %zeros = arith.constant dense<[0.0, -0.0, 0.0]> : tensor<3xf32>
        %r = tensor.insert %x into %zeros[%c0] : tensor<3xf32>
        return %r : tensor<3xf32>""")  # fmt: skip
    assert executed(text, CHOOSE).cost() == (1, 1)


def test_eliminate_empty_tensors():
    pipeline = f"eliminate-empty-tensors,{BOUNDARIES}"
    text = DESTINATIONS["a slice"][0]
    assert (executed(text, BOUNDARIES).cost(), executed(text, pipeline).cost()) == (
        (1, 1),
        (0, 0),
    )
    into_memref = function("%m: memref<2xi32>, %h: $H", "", SUM + """
        bufferization.materialize_in_destination %s in restrict writable %m : ($H, memref<2xi32>) -> ()
        return""")  # fmt: skip
    assert executed(into_memref, pipeline).cost() == (0, 0)
    looks = "%x = memref.load %m[%c0] : memref<2xi32>\n vector.print %x : i32\n bufferization.mat"
    assert executed(
        into_memref.replace("bufferization.mat", looks), pipeline
    ).cost() == (1, 1)


@pytest.mark.parametrize(
    "body",
    [
        # It is inserted only where the offset is in bounds.
        SUM + """
        %at = arith.muli %n, %c3 : index
        %fits = arith.cmpi ule, %at, %c2 : index
        %r = scf.if %fits -> $T {
          %w = tensor.insert_slice %s into %t[%at] [2] [1] : $H into $T
          scf.yield %w : $T
        } else {
          scf.yield %t : $T
        }""",
        # What is inserted has its type, but may have another size.
        """
        %e = tensor.empty(%c3) : $D
        %three = linalg.fill ins(%k : i32) outs(%e : $D) -> $D
        %size = tensor.dim %three, %c0 : $D
        vector.print %size : index
        %two = tensor.cast %h : $H to $D
        %never = arith.cmpi slt, %n, %c0 : index
        %s = arith.select %never, %three, %two : $D
        %r = tensor.insert_slice %s into %t[1] [%c2] [1] : $D into $T""",
    ],
    ids=["guarded", "resized"],
)  # fmt: skip
@pytest.mark.parametrize("pipeline", ["eliminate-empty-tensors", "choose-destinations"])
def test_a_slice_that_may_not_fit_is_no_destination(body, pipeline):
    text = function("%t: $T, %h: $H", "$T", f"{body}\n return %r : $T")
    assert not executed(text, pipeline).ops(tensor.ExtractSliceOp)


def test_compose_slices():
    text = function("%t: tensor<16x4xi32>", "$H", """
        %a = tensor.extract_slice %t[%n, 1] [5, 1] [2, 1] : tensor<16x4xi32> to tensor<5xi32>
        %b = tensor.extract_slice %a[1] [2] [2] : tensor<5xi32> to $H
        return %b : $H""")  # fmt: skip
    assert len(executed(text, "compose-slices").ops(tensor.ExtractSliceOp)) == 1


def test_scalars_stay_out_of_the_heap():
    text = read_back(loop("""
        %e = tensor.empty() : $S
        %p = linalg.add ins(%a, %a : $S, $S) outs(%e : $S) -> $S
        %z = linalg.fill ins(%k : i32) outs(%e : $S) -> $S
        %dot = linalg.dot ins(%v, %v : $T, $T) outs(%z : $S) -> $S
        %q = linalg.sub ins(%p, %dot : $S, $S) outs(%e : $S) -> $S
        scf.yield %q : $S""", type="$S"), "%t: $S $RO, %v: $T", "$S", "").replace("$S", "tensor<i32>")  # fmt: skip
    outcome = executed(text, "bufferize")
    assert (outcome.cost(), len(outcome.ops(memref.AllocaOp))) == ((0, 0), 1)


@pytest.mark.parametrize(("mark", "calls"), [("", 0), (" attributes {no_inline}", 1)])
def test_inlining_respects_no_inline(mark, calls):
    text = spell(f"func.func private @g(%t: $T) -> $T{mark} {{ return %t : $T }}\n")
    text += function("%t: $T", "$T", "%r = call @g(%t) : ($T) -> $T\n return %r : $T")
    outcome = executed(text, "inline-tensor-calls")
    assert (len(outcome.ops(func.CallOp)), len(outcome.ops(func.FuncOp))) == (
        calls,
        1 + calls,
    )


@pytest.mark.parametrize(
    "path", sorted(PROGRAMS.glob("real/*.mlir")), ids=lambda path: path.stem
)
def test_real_programs_allocate_once(path):
    outcome = executed(path.read_text(), "bufferize")
    assert outcome.counts.allocations == 1
    assert outcome.cost_in_loops("kernel")[0] == 0


# At most this many allocations and bytes copied.
REPORTED = {
    "for-yields-swapped-buffers": (2, 32),
    "for-yields-outer-tensor": (4, 32),
    "running-max-old-value-read-late": (3, 0),
    "while-scratch-leaves-through-condition": (1, 0),
    "recursive-read-only-argument": (0, 0),
    "forall-tile-taken-from-init": (1, 0),
    "scratch-inside-execute-region": (1, 0),
    "disjoint-halves-updated-in-turn": (1, 32),
    "read-only-outs-then-insert": (1, 0),
    "generate-body-updates-outer-tensor": (2, 64),
    "same-tensor-returned-twice": (2, 16),
    "branch-loop-carries-tensor": (1, 24),
    "layer-results-freed-late": (5, 0),
}


@pytest.mark.parametrize("name", REPORTED)
@pytest.mark.parametrize("pipeline", ["bufferize", "bufferize{inline=false}"])
def test_reported_programs(name, pipeline):
    counts = executed(
        (PROGRAMS / "reported" / f"{name}.mlir").read_text(), pipeline
    ).counts
    allocations, copied = REPORTED[name]
    assert counts.allocations <= allocations
    assert counts.bytes_copied <= copied
    assert name != "layer-results-freed-late" or counts.peak_bytes == 32


@pytest.mark.parametrize(
    "pipeline", ["choose-destinations", "bufferize", "one-shot-bufferize"]
)
@pytest.mark.parametrize("order", ["%fixed, %loose", "%loose, %fixed"])
@pytest.mark.parametrize("result", ["tensor<?x4xi32>", "tensor<?x?xi32>"])
def test_pieces_that_differ_in_what_is_static(pipeline, order, result):
    types = order.replace("%fixed", "$M").replace("%loose", "tensor<?x?xi32>")
    text = function("%fixed: $M, %other: $M", result, f"""
        %loose = tensor.cast %other : $M to tensor<?x?xi32>
        %r = tensor.concat dim(0) {order} : ({types}) -> {result}
        return %r : {result}""")  # fmt: skip
    executed(text, pipeline)
