"""Where tensors meet memrefs, and memrefs that are reached without their names."""

import pytest

from xdsl_bufferize import check, parse_module
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.interpreter import Fault, FaultKind, interpret

PRELUDE = """
!T = tensor<4xi32>
!H = tensor<2xi32>
!M = memref<4xi32>
func.func private @fill(%t: !T, %k: i32) -> !T {
  %r = linalg.fill ins(%k : i32) outs(%t : !T) -> !T
  return %r : !T
}
func.func private @same(%t: !T) -> !T { return %t : !T }
func.func private @poke(%m: !M, %k: i32) {
  linalg.fill ins(%k : i32) outs(%m : !M)
  return
}
func.func @main() -> !M {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1 : i32
  %k = arith.constant 7 : i32
  %m = memref.alloc() : !M
"""
ONES = "linalg.fill ins(%one : i32) outs(%m : !M)\n"
BACKED = ONES + "%t = bufferization.to_tensor %m restrict writable : !M to !T\n"
SNAPSHOT = "%t = bufferization.to_tensor %m : !M to !T\n"
STORE = "memref.store %k, %m[%c0] : !M\n"
PRINT = "%x = tensor.extract %t[%c0] : !T\nvector.print %x : i32\n"
UNSPECIFIED = "[-- -- -- --]"
MEMORY = {
    "unused result": (BACKED + "%r = tensor.insert %k into %t[%c1] : !T", "[1 7 1 1]"),
    "views": (
        BACKED + """%s = tensor.expand_shape %t [[0, 1]] output_shape [2, 2] : !T into tensor<2x2xi32>
        %h = tensor.extract_slice %s[0, 1] [2, 1] [1, 1] : tensor<2x2xi32> to !H
        %r = linalg.fill ins(%k : i32) outs(%h : !H) -> !H""",
        "[1 7 1 7]",
    ),
    "slice put back": (
        BACKED + """%h = tensor.extract_slice %t[0] [2] [1] : !T to !H
        %f = linalg.fill ins(%k : i32) outs(%h : !H) -> !H
        %u = tensor.insert_slice %f into %t[0] [2] [1] : !H into !T
        %r = tensor.insert %k into %u[%c3] : !T""",
        "[7 7 1 7]",
    ),
    "loop": (
        BACKED + """scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t) -> !T {
          %r = tensor.insert %k into %a[%i] : !T
          scf.yield %r : !T
        }""",
        "[7 7 7 1]",
    ),
    "materialize": (
        BACKED + """%s = tensor.splat %k : !T
        %r = bufferization.materialize_in_destination %s in %t : (!T, !T) -> !T""",
        "[7 7 7 7]",
    ),
    "copy is not backed": (
        BACKED + """%s = bufferization.alloc_tensor() copy(%t) : !T
        %r = tensor.insert %k into %s[%c1] : !T""",
        "[1 1 1 1]",
    ),
    "not writable": (
        BACKED.replace(" writable", "") + "%r = tensor.insert %k into %t[%c1] : !T",
        "[1 1 1 1]",
    ),
    "call that reads": (BACKED + "%r = func.call @same(%t) : (!T) -> !T", "[1 1 1 1]"),
    "call that writes": (BACKED + "%r = func.call @fill(%t, %k) : (!T, i32) -> !T", UNSPECIFIED),
    "to_buffer": (BACKED + "%b = bufferization.to_buffer %t : !T to !M", UNSPECIFIED),
    "older version": (
        BACKED + "%r = tensor.insert %k into %t[%c1] : !T\n%s = tensor.insert %k into %t[%c0] : !T",
        UNSPECIFIED,
    ),
    "yield of another origin": (
        BACKED + """scf.for %i = %c0 to %c1 step %c1 iter_args(%a = %t) -> !T {
          %r = tensor.splat %k : !T
          scf.yield %r : !T
        }""",
        UNSPECIFIED,
    ),
    "stored memref": (
        ONES + """%box = memref.alloca() : memref<!M>
        memref.store %m, %box[] : memref<!M>
        %n = memref.load %box[] : memref<!M>
        memref.store %k, %n[%c3] : !M""",
        "[1 1 1 7]",
    ),
    "indirect call": (
        "%f = func.constant @poke : (!M, i32) -> ()\nfunc.call_indirect %f(%m, %k) : (!M, i32) -> ()",
        "[7 7 7 7]",
    ),
    "raw address": (
        ONES + """%a = memref.extract_aligned_pointer_as_index %m : !M -> index
        %i = arith.index_cast %a : index to i64
        %p = llvm.inttoptr %i : i64 to !llvm.ptr
        %q = llvm.getelementptr %p[2] : (!llvm.ptr) -> !llvm.ptr, i32
        llvm.store %k, %q : i32, !llvm.ptr""",
        "[1 1 7 1]",
    ),
}  # fmt: skip


def program(body):
    return parse_module(f"{PRELUDE}{body}\nreturn %m : !M\n}}")


@pytest.mark.parametrize("name", MEMORY)
def test_what_the_memref_holds(name):
    body, expected = MEMORY[name]
    assert str(interpret(program(body)).results[0]) == expected


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        (BACKED + "%r = tensor.insert %k into %t[%c0] : !T\n" + PRINT, "1"),
        (ONES + SNAPSHOT + STORE + PRINT, "1"),
        (SNAPSHOT + "%n = tensor.dim %t, %c0 : !T\n" + STORE + PRINT, "7"),
        (SNAPSHOT + ONES + "%u = tensor.cast %t : !T to !T\n" + STORE + PRINT, "1"),
    ],
)
def test_what_the_tensor_holds(body, printed):
    assert interpret(program(body)).output.strip() == printed


def test_an_address_outside_every_memref_is_a_fault():
    with pytest.raises(Fault) as caught:
        interpret(program(MEMORY["raw address"][0].replace("%p[2]", "%p[4]")))
    assert caught.value.kind is FaultKind.OUT_OF_BOUNDS


def test_check_accepts_a_write_through():
    load = "\n%x = memref.load %m[%c0] : !M\nvector.print %x : i32"
    assert check(program(MEMORY["materialize"][0] + load))


def test_check_blames_the_input_for_a_write_behind_a_restrict_tensor():
    assert check(program(BACKED + STORE + PRINT)).failure.blame == "input"


@pytest.mark.parametrize(
    ("memref", "place"),
    [
        ("memref.get_global @g : memref<i32>", "the global @g"),
        ("memref.load %box[] : memref<memref<i32>>", "the memref at [] of argument #0"),
    ],
)
def test_check_compares_memory_that_outlasts_the_call(memref, place):
    text = f"""memref.global @g : memref<i32> = dense<0>
      func.func @f(%box: memref<memref<i32>>) {{
        %k = arith.constant 777 : i32
        %m = {memref}
        memref.store %k, %m[] : memref<i32>
        return
      }}"""
    reference = Reference(parse_module(text))
    assert reference.compare(parse_module(text))
    wrong = reference.compare(parse_module(text.replace("777", "778")))
    assert f"at the end, {place} is 778, not 777" in wrong.failure.message
