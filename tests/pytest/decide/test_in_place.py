"""Which writes `one-shot-bufferize` makes in place, outside of loops."""

import pytest
from outcomes import BOUNDARIES, executed, function, spell

# Each: arguments, results, body, and the allocations and copies that it should get.
CASES = {
    "last use": ("%t: $T", "$T", "%a = tensor.insert %k into %t[%c0] : $T\n return %a : $T", (0, 0)),
    "read-only argument": ("%t: $T $RO", "$T", "%a = tensor.insert %k into %t[%c0] : $T\n return %a : $T", (1, 1)),
    "old value read later": ("%t: $T", "$T, i32", """
        %a = tensor.insert %k into %t[%c0] : $T
        %x = tensor.extract %t[%c0] : $T
        return %a, %x : $T, i32""", (1, 1)),
    "size is no read": ("%t: $D", "$D, index", """
        %a = tensor.insert %k into %t[%c0] : $D
        %x = tensor.dim %t, %c0 : $D
        return %a, %x : $D, index""", (0, 0)),
    "overwriting needs no copy": ("%t: $T", "$T, $T", """
        %a = linalg.fill ins(%k : i32) outs(%t : $T) -> $T
        return %a, %t : $T, $T""", (1, 0)),
    "an empty tensor is never copied": ("", "i32, i32", """
        %e = tensor.empty() : $T
        %five = arith.constant 5 : i32
        %a = tensor.insert %k into %e[%c0] : $T
        %b = tensor.insert %five into %e[%c0] : $T
        %x = tensor.extract %a[%c0] : $T
        %y = tensor.extract %b[%c0] : $T
        return %x, %y : i32, i32""", (2, 0)),
    "elementwise over its input": ("%t: $T", "$T", """
        %a = linalg.add ins(%t, %t : $T, $T) outs(%t : $T) -> $T
        return %a : $T""", (0, 0)),
    "transpose over its input": ("%t: $M", "$M", """
        %a = linalg.transpose ins(%t : $M) outs(%t : $M) permutation = [1, 0]
        return %a : $M""", (1, 0)),
    "elementwise over a shifted view": ("%t: $T", "$H", """
        %lo = tensor.extract_slice %t[0] [2] [1] : $T to $H
        %mid = tensor.extract_slice %t[1] [2] [1] : $T to $H
        %a = linalg.add ins(%lo, %lo : $H, $H) outs(%mid : $H) -> $H
        return %a : $H""", (1, 0)),
    "disjoint slices": ("%t: $T", "$H, $H", """
        %lo = tensor.extract_slice %t[0] [2] [1] : $T to $H
        %hi = tensor.extract_slice %t[2] [2] [1] : $T to $H
        %a = tensor.insert %k into %lo[%c1] : $H
        return %a, %hi : $H, $H""", (0, 0)),
    "interleaved slices": ("%t: $T", "$H, $H", """
        %even = tensor.extract_slice %t[0] [2] [2] : $T to $H
        %odd = tensor.extract_slice %t[1] [2] [2] : $T to $H
        %a = tensor.insert %k into %even[%c1] : $H
        return %a, %odd : $H, $H""", (0, 0)),
    "disjoint at a run-time offset": ("%t: tensor<16xi32>", "$H, $H", """
        %m = arith.addi %n, %c2 : index
        %lo = tensor.extract_slice %t[%n] [2] [1] : tensor<16xi32> to $H
        %hi = tensor.extract_slice %t[%m] [2] [1] : tensor<16xi32> to $H
        %a = tensor.insert %k into %lo[%c1] : $H
        return %a, %hi : $H, $H""", (0, 0)),
    "a slice of a slice, put back": ("%t: $M", "$M", """
        %rows = tensor.extract_slice %t[1, 0] [2, 4] [1, 1] : $M to tensor<2x4xi32>
        %part = tensor.extract_slice %rows[1, 1] [1, 2] [1, 1] : tensor<2x4xi32> to $H
        %new = tensor.insert %k into %part[%c1] : $H
        %rows2 = tensor.insert_slice %new into %rows[1, 1] [1, 2] [1, 1] : $H into tensor<2x4xi32>
        %r = tensor.insert_slice %rows2 into %t[1, 0] [2, 4] [1, 1] : tensor<2x4xi32> into $M
        return %r : $M""", (0, 0)),
    "a slice of a slice, put back at once": ("%t: $M", "$M", """
        %rows = tensor.extract_slice %t[1, 0] [2, 4] [1, 1] : $M to tensor<2x4xi32>
        %part = tensor.extract_slice %rows[1, 1] [1, 2] [1, 1] : tensor<2x4xi32> to $H
        %new = tensor.insert %k into %part[%c1] : $H
        %r = tensor.insert_slice %new into %t[2, 1] [1, 2] [1, 1] : $H into $M
        return %r : $M""", (0, 0)),
    "nested slices are copied once, at the outermost": ("%t: $M $RO", "$M", """
        %rows = tensor.extract_slice %t[1, 0] [2, 4] [1, 1] : $M to tensor<2x4xi32>
        %part = tensor.extract_slice %rows[1, 1] [1, 2] [1, 1] : tensor<2x4xi32> to $H
        %new = tensor.insert %k into %part[%c1] : $H
        %rows2 = tensor.insert_slice %new into %rows[1, 1] [1, 2] [1, 1] : $H into tensor<2x4xi32>
        %r = tensor.insert_slice %rows2 into %t[1, 0] [2, 4] [1, 1] : tensor<2x4xi32> into $M
        return %r : $M""", (2, 3)),
    "a shift within one tensor is staged": ("%t: $T", "$T", """
        %s = tensor.extract_slice %t[0] [3] [1] : $T to tensor<3xi32>
        %r = tensor.insert_slice %s into %t[1] [3] [1] : tensor<3xi32> into $T
        return %r : $T""", (1, 2)),
    "so is one whose result is unused": ("%t: $T", "", """
        %s = tensor.extract_slice %t[0] [3] [1] : $T to tensor<3xi32>
        %r = tensor.insert_slice %s into %t[1] [3] [1] : tensor<3xi32> into $T
        return""", (1, 2)),
    "select may be either": ("%t: $T, %u: $T, %c: i1", "$T, i32", """
        %s = arith.select %c, %t, %u : $T
        %a = tensor.insert %k into %s[%c0] : $T
        %x = tensor.extract %u[%c0] : $T
        return %a, %x : $T, i32""", (1, 1)),
    "branches do not see each other": ("%t: $T, %c: i1", "$T", """
        %r = scf.if %c -> $T {
          %a = tensor.insert %k into %t[%c0] : $T
          scf.yield %a : $T
        } else {
          %x = tensor.extract %t[%c0] : $T
          %b = tensor.insert %x into %t[%c1] : $T
          scf.yield %b : $T
        }
        return %r : $T""", (0, 0)),
    "nor do blocks": ("%t: $T, %c: i1", "$T", """
        cf.cond_br %c, ^write, ^join(%t : $T)
      ^join(%r: $T):
        return %r : $T
      ^write:
        %a = tensor.insert %k into %t[%c0] : $T
        cf.br ^join(%a : $T)
      ^never:
        cf.br ^join(%t : $T)""", (0, 0)),
    "a switch": ("%t: $T, %u: $T", "$T, $T", """
        %r = scf.index_switch %n -> $T
        case 1 { scf.yield %t : $T }
        default { scf.yield %u : $T }
        %a = tensor.insert %k into %r[%c0] : $T
        return %a, %t : $T, $T""", (1, 1)),
    "a strided view is copied to be flattened": ("%t: $M", "$M, $T", """
        %s = tensor.extract_slice %t[1, 1] [2, 2] [1, 1] : $M to tensor<2x2xi32>
        %flat = tensor.collapse_shape %s [[0, 1]] : tensor<2x2xi32> into $T
        %new = tensor.insert %k into %flat[%c3] : $T
        %back = tensor.expand_shape %new [[0, 1]] output_shape [2, 2] : $T into tensor<2x2xi32>
        %r = tensor.insert_slice %back into %t[1, 1] [2, 2] [1, 1] : tensor<2x2xi32> into $M
        return %r, %new : $M, $T""", (1, 2)),
    "a snapshot is copied only before a write": ("%m: memref<4xi32>", "i32, i32", """
        %first = bufferization.to_tensor %m : memref<4xi32> to $T
        %x = tensor.extract %first[%c0] : $T
        %second = bufferization.to_tensor %m : memref<4xi32> to $T
        memref.store %k, %m[%c0] : memref<4xi32>
        %y = tensor.extract %second[%c0] : $T
        return %x, %y : i32, i32""", (1, 1)),
    "to_buffer is a write": ("%t: $T", "i32", """
        %m = bufferization.to_buffer %t : $T to memref<4xi32, strided<[?], offset: ?>>
        memref.store %k, %m[%c0] : memref<4xi32, strided<[?], offset: ?>>
        %x = tensor.extract %t[%c0] : $T
        return %x : i32""", (1, 1)),
    "a read-only buffer holds on to its tensor": ("%t: $T", "$T, i32", """
        %m = bufferization.to_buffer %t read_only : $T to memref<4xi32, strided<[?], offset: ?>>
        %a = tensor.insert %k into %t[%c0] : $T
        %x = memref.load %m[%c0] : memref<4xi32, strided<[?], offset: ?>>
        return %a, %x : $T, i32""", (1, 1)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_cost_and_behaviour(name):
    *program, cost = CASES[name]
    assert executed(function(*program), BOUNDARIES).cost() == cost


def test_too_many_possible_buffers_are_given_up_safely():
    steps = "".join(
        f"""%e{i} = tensor.splat %k : $T
            %s{i + 1} = arith.select %c, %s{i}, %e{i} : $T\n"""
        for i in range(40)
    )
    body = (
        f"{steps} %a = tensor.insert %k into %s40[%c0] : $T\n return %a, %s0 : $T, $T"
    )
    assert executed(function("%s0: $T, %c: i1", "$T, $T", body), BOUNDARIES).cost() == (
        41,
        1,
    )


def test_a_cycle_with_two_entries():
    body = """
        cf.cond_br %c, ^a(%t, %c0 : $T, index), ^b(%t, %c0 : $T, index)
      ^a(%x: $T, %i: index):
        %old = tensor.extract %t[%c0] : $T
        vector.print %old : i32
        %y = tensor.insert %k into %x[%c0] : $T
        cf.br ^b(%y, %i : $T, index)
      ^b(%z: $T, %j: index):
        %next = arith.addi %j, %c1 : index
        %more = arith.cmpi slt, %next, %c3 : index
        cf.cond_br %more, ^a(%z, %next : $T, index), ^done
      ^done:
        return %z : $T"""
    assert executed(function("%t: $T, %c: i1", "$T", body), BOUNDARIES).cost() == (1, 1)


def test_ops_outside_of_functions_and_in_nested_modules():
    text = spell("""
      %k = arith.constant dense<[1, 2, 3, 4]> : $T
      %c = arith.constant 0 : index
      %x = tensor.extract %k[%c] : $T
      module @inner {
        func.func @g(%i: index) -> i32 {
          %k2 = arith.constant dense<[5, 6, 7, 8]> : $T
          %y = tensor.extract %k2[%i] : $T
          return %y : i32
        }
      }""")
    outcome = executed(text, BOUNDARIES)
    assert "tensor<" not in outcome
    assert str(outcome.module).count("memref.global") == 2
