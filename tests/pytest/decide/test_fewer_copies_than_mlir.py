"""Kinds of program in which we copy less than MLIR 22, executed to show that is right."""

import subprocess

import pytest
from outcomes import ANY_LOOP, executed, function, parse

from decide.test_loops import FILL, PARALLEL, PUT, forall
from xdsl_bufferize.checker import Reference

SKIPPED = (
    "one-shot-bufferize{dialect-filter=scf,tensor,bufferization copy-before-write}"
)
TAKE = "tensor.extract_slice %t[{}] [2] [1] : $T to $H"
COUNT = "%next = arith.addi %i, %c1 : index"
MORE = "%more = arith.cmpi slt, %i, %n : index"


def slices_through_if(first, second, target):
    return function("%t: $T, %c: i1", "$T", f"""
        %s = scf.if %c -> $H {{
          %a = {TAKE.format(first)}
          scf.yield %a : $H
        }} else {{
          %b = {TAKE.format(second)}
          scf.yield %b : $H
        }}
        %r = tensor.insert_slice %s into %t[{target}] [2] [1] : $H into $T
        return %r : $T""")  # fmt: skip


def while_loop(inits, passed, body, types="$T"):
    arguments = ", ".join(f"%b{i}: {type}" for i, type in enumerate(types.split(", ")))
    count = types.count("$")
    return f"""
        %r:{count + 1} = scf.while (%i = %c0, {inits}) : (index, {types}) -> (index, {types}) {{
          {MORE}
          {passed}
        }} do {{
        ^bb0(%i: index, {arguments}):
          {COUNT}
          {body}
        }}
        return {", ".join(f"%r#{i + 1}" for i in range(count))} : {types}"""


PASS_ON = function(
    "%t: $T $RO",
    "$T",
    "%r = $FOR iter_args(%a = %t) -> $T { scf.yield %a : $T }\n return %r : $T",
)
THROUGH_UNKNOWN = PASS_ON.replace(
    "scf.yield %a",
    '%u = "acme.step"(%a) : (tensor<4xi32>) -> tensor<4xi32>\n scf.yield %u',
)
PASS_ON_WHILE = function("%t: $T $RO", "$T", while_loop(
    "%a = %t", "scf.condition(%more) %i, %a : index, $T", "scf.yield %next, %b0 : index, $T"
))  # fmt: skip
SWAP = function("%t: $D, %u: $D", "$D, $D", """
    %r:2 = $FOR iter_args(%a = %t, %b = %u) -> ($D, $D) {
      %x = tensor.extract %b[%c0] : $D
      %y = arith.addi %x, %k : i32
      %w = tensor.insert %y into %a[%c0] : $D
      scf.yield %b, %w : $D, $D
    }
    return %r#0, %r#1 : $D, $D""")  # fmt: skip
CROSSED = "scf.condition(%more) %i, %z, %a : index, $T, $T"
BUMP = "%x = tensor.extract %b0[%c0] : $T\n %y = arith.addi %x, %k : i32\n %w = tensor.insert %y into %b0[%c0] : $T\n"

# Each: the program, its pipeline, and the copies in our output.
KINDS = {
    "a loop passes a read-only init on": (PASS_ON, ANY_LOOP, 0),
    "the same without the analysis": (PASS_ON, SKIPPED, 0),
    "the same in a while": (PASS_ON_WHILE, SKIPPED, 0),
    "a loop yields an unknown op's result": (THROUGH_UNKNOWN, SKIPPED, 0),
    "the same with the analysis": (THROUGH_UNKNOWN, ANY_LOOP.replace("}", " allow-unknown-ops}"), 0),
    "a loop yields its own init": (PASS_ON.replace("yield %a", "yield %t"), ANY_LOOP, 0),
    "a condition passes on a constant": (function("%t: $T", "$T", "%ones = arith.constant dense<[1, 2, 3, 4]> : $T" + while_loop(
        "%a = %t", "scf.condition(%more) %i, %ones : index, $T", "scf.yield %next, %t : index, $T"
    )), ANY_LOOP, 0),
    "two loops start from one tensor, which a callee writes": (
        function("%t: $T", "", "%x = tensor.extract %t[%c0] : $T\n %w = tensor.insert %k into %t[%c0] : $T\n"
                 "%y = tensor.extract %w[%c0] : $T\n vector.print %x : i32\n vector.print %y : i32\n return", "private @g")
        + function("%t: $T", "$T", "".join(
            f"%r{i} = $FOR iter_args(%a = %t) -> $T {{ func.call @g(%a, %n) : ($T, index) -> ()\n scf.yield %a : $T }}\n"
            for i in range(2)
        ) + "return %r1 : $T"),
        ANY_LOOP, 2,
    ),
    "both branches take the slice that is put back": (slices_through_if(1, 1, 1), ANY_LOOP, 0),
    "one branch does": (slices_through_if(0, 1, 1), ANY_LOOP, 2),
    "neither does": (slices_through_if(0, 2, 1), ANY_LOOP, 2),
    "a loop refills the destination of a tensor that it reads": (function("%t: $T", "$T", """
        %e = bufferization.alloc_tensor() : $T
        %first = linalg.fill ins(%k : i32) outs(%e : $T) -> $T
        %r = $FOR iter_args(%a = %t) -> $T {
          %x = tensor.extract %first[%c0] : $T
          vector.print %x : i32
          %y = arith.index_cast %j : index to i32
          %again = linalg.fill ins(%y : i32) outs(%e : $T) -> $T
          scf.yield %again : $T
        }
        return %r : $T"""), ANY_LOOP, 0),
    "an unread update before loops that read the old value": (function("%t: $T", "", f"""
        %lost = tensor.insert %k into %t[%c0] : $T
        $FOR {{
          scf.for %i = %c0 to %c2 step %c1 {{
            %s = {TAKE.format(0)}
            %x = tensor.extract %s[%c0] : $H
            vector.print %x : i32
          }}
        }}
        return"""), ANY_LOOP, 0),
    "a loop overwrites its iter_arg, and yields a tensor from above": (function("%t: $T, %u: $T", "$T, $T", """
        %r = $FOR iter_args(%a = %t) -> $T {
          %f = linalg.fill ins(%k : i32) outs(%a : $T) -> $T
          %x = tensor.extract %f[%c0] : $T
          vector.print %x : i32
          scf.yield %u : $T
        }
        return %r, %t : $T, $T"""), ANY_LOOP, 0),
    "an undefined tensor is inserted": (function("%t: $T", "i32", """
        %e = bufferization.alloc_tensor() : $H
        %r = tensor.insert_slice %e into %t[0] [2] [1] : $H into $T
        %x = tensor.extract %r[%c2] : $T
        return %x : i32"""), ANY_LOOP, 0),
    "an iteration inserts a fill of a tile, and then the tile": (
        forall(
            "%s = tensor.extract_slice %o[%i] [1] [1] : $T to $1\n" + FILL.format("%s"),
            PUT.format("%f", "%o") + PUT.format("%s", "%p"), "%o = %t, %p = %u", "$T, $T",
        ),
        ANY_LOOP, 1,
    ),
    "a fill trades places with a tile": (PARALLEL["a fill trades places"][0], ANY_LOOP, 1),
    "swapped yields": (SWAP, ANY_LOOP, 0),
    "swapped yields in a memory space": (
        SWAP.replace("xi32>", "xi32, 1>"), ANY_LOOP.replace("}", " use-encoding-for-memory-space}"), 0
    ),
    "a condition swaps": (function("%t: $T, %u: $T", "$T, $T", while_loop(
        "%a = %t, %z = %u", CROSSED, BUMP + "scf.yield %next, %w, %b1 : index, $T, $T", "$T, $T"
    )), ANY_LOOP, 0),
    "the body swaps back": (function("%t: $T, %u: $T", "$T, $T", while_loop(
        "%a = %t, %z = %u", CROSSED, BUMP + "scf.yield %next, %b1, %w : index, $T, $T", "$T, $T"
    )), ANY_LOOP, 0),
    "a condition passes on a slice": (function("%whole: tensor<16xi32>", "$D", "%t = tensor.cast %whole : tensor<16xi32> to $D" + while_loop(
        "%a = %t",
        "%size = tensor.dim %a, %c0 : $D\n %less = arith.subi %size, %c1 : index\n"
        "%s = tensor.extract_slice %a[1] [%less] [1] : $D to $D\n scf.condition(%more) %i, %s : index, $D",
        "%w = tensor.insert %k into %b0[%i] : $D\n scf.yield %next, %w : index, $D", "$D",
    )), ANY_LOOP, 0),
    "a while yields a reshaped new tensor": (function("%t: $T", "$T", while_loop(
        "%a = %t", "scf.condition(%more) %i, %a : index, $T",
        "%x = tensor.extract %b0[%c1] : $T\n %m = tensor.from_elements %x, %k, %k, %x : tensor<2x2xi32>\n"
        "%f = tensor.collapse_shape %m [[0, 1]] : tensor<2x2xi32> into $T\n scf.yield %next, %f : index, $T",
    )), ANY_LOOP, 0),
    "a while yields an inner loop's outer tensor": (function("%t: $T, %u: $T", "$T", while_loop(
        "%a = %t", "scf.condition(%more) %i, %a : index, $T",
        "%s = $FOR iter_args(%c = %b0) -> $T { scf.yield %u : $T }\n scf.yield %next, %s : index, $T",
    )), ANY_LOOP, 0),
    "a while yields an update of its init, through casts": (function("%t: $T", "$T", while_loop(
        "%a = %t", "scf.condition(%more) %i, %a : index, $T",
        "%d = tensor.cast %t : $T to $D\n %at = arith.remui %i, %c3 : index\n %w = tensor.insert %k into %d[%at] : $D\n"
        "%s = tensor.cast %w : $D to $T\n scf.yield %next, %s : index, $T",
    )), ANY_LOOP, 1),
    "a slice of the full run-time size is put back": (function("%t: $D", "$D", """
        %size = tensor.dim %t, %c0 : $D
        %r = scf.forall (%i) in (1) shared_outs(%o = %t) -> $D {
          %w = linalg.add ins(%o, %o : $D, $D) outs(%o : $D) -> $D
          scf.forall.in_parallel { tensor.parallel_insert_slice %w into %o[0] [%size] [1] : $D into $D }
        }
        return %r : $D"""), ANY_LOOP, 0),
    "a slice of the full static size is put back": (function("%t: $T", "$T", """
        %w = linalg.add ins(%t, %t : $T, $T) outs(%t : $T) -> $T
        %r = tensor.insert_slice %w into %t[0] [4] [1] : $T into $T
        return %r : $T"""), ANY_LOOP, 0),
    "a parallel loop whose result is unread": (function("%t: $T, %u: $T", "$T", """
        %r = scf.forall (%i) in (4) shared_outs(%o = %t) -> $T {
          %s = tensor.extract_slice %u[%i] [1] [1] : $T to tensor<1xi32>
          scf.forall.in_parallel { tensor.parallel_insert_slice %s into %o[%i] [1] [1] : tensor<1xi32> into $T }
        }
        return %t : $T"""), SKIPPED, 2),
    "an insert into a tensor of one element": (function("%t: tensor<1xi32>", "tensor<1xi32>, tensor<1xi32>", """
        %w = tensor.insert %k into %t[%c0] : tensor<1xi32>
        return %w, %t : tensor<1xi32>, tensor<1xi32>"""), ANY_LOOP, 0),
    "an unread reshape of an updated strided view": (function("%t: $M", "tensor<2x2xi32>", """
        %s = tensor.extract_slice %t[1, 1] [2, 2] [1, 1] : $M to tensor<2x2xi32>
        %w = tensor.insert %k into %s[%c0, %c1] : tensor<2x2xi32>
        %lost = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xi32> into $T
        return %w : tensor<2x2xi32>"""), ANY_LOOP, 0),
}  # fmt: skip


@pytest.mark.parametrize("name", KINDS)
def test_the_copies_that_we_spare_are_not_needed(name):
    text, pipeline, copies = KINDS[name]
    assert executed(text, pipeline).cost()[1] == copies


@pytest.mark.parametrize("name", ["another iteration's tile", "a fill trades places"])
def test_mlir_is_wrong_where_it_allocates_less(name, mlir_opt):
    text = PARALLEL[name][0]
    command = [mlir_opt, "--one-shot-bufferize=bufferize-function-boundaries"]
    theirs = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    )
    assert "memref.alloc" not in theirs.stdout
    assert (
        Reference(parse(text)).compare(parse(theirs.stdout)).failure.blame == "pipeline"
    )
