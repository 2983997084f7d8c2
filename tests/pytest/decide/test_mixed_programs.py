"""Tensors that meet memrefs, memory spaces, unusual types and guards."""

import pytest
from outcomes import ANY_LOOP, executed, function, parse, spell, transform
from xdsl.dialects import cf, memref, tensor

from xdsl_bufferize import BufferizationError
from xdsl_bufferize.interpreter import interpret

B = "memref<4xi32>"
IDENTITY = ANY_LOOP.replace(
    "}", " function-boundary-type-conversion=identity-layout-map}"
)
DOUBLE = "linalg.add ins({0}, {0} : $T, $T) outs({1} : $T) -> $T"
FIRST = "%v = tensor.extract %r[%c0] : $T\n return %v : i32"

PROGRAMS = {
    "a snapshot that leaves a branch": function(f"%a: {B}, %b: {B}, %c: i1", "i32", f"""
        %r = scf.if %c -> $T {{
          %x = bufferization.to_tensor %a : {B} to $T
          scf.yield %x : $T
        }} else {{
          memref.store %k, %b[%c1] : {B}
          %y = bufferization.to_tensor %b : {B} to $T
          scf.yield %y : $T
        }}
        memref.store %k, %a[%c0] : {B}
        {FIRST}"""),
    "a memref that the next iteration reads": function(f"%t: $T, %start: {B}", "i32", f"""
        %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%last = %start, %s = %k) -> ({B}, i32) {{
          %x = arith.index_cast %i : index to i32
          %f = linalg.fill ins(%x : i32) outs(%t : $T) -> $T
          %m = bufferization.to_buffer %f : $T to {B}
          %v = memref.load %last[%c0] : {B}
          scf.yield %m, %v : {B}, i32
        }}
        return %r#1 : i32"""),
    "a memref of an iter_arg that is a snapshot on later iterations": function(f"%m: {B}, %start: {B}", "i32", f"""
        %first = arith.constant dense<[9, 8, 7, 6]> : $T
        %s = bufferization.to_tensor %m : {B} to $T
        %r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %first, %last = %start) -> ($T, {B}) {{
          %lent = bufferization.to_buffer %a read_only : $T to {B}
          scf.yield %s, %lent : $T, {B}
        }}
        memref.store %k, %m[%c0] : {B}
        %v = memref.load %r#1[%c0] : {B}
        return %v : i32"""),
    **{
        f"a memref of an iter_arg that {how} an outer loop's buffer": function(f"%t: $T, %start: {B}", "i32", f"""
        %first = arith.constant dense<[9, 8, 7, 6]> : $T
        %o:2 = scf.for %p = %c0 to %c2 step %c1 iter_args(%last = %start, %s = %k) -> ({B}, i32) {{
          %x = arith.index_cast %p : index to i32
          %f = linalg.fill ins(%x : i32) outs(%t : $T) -> $T
          %v = memref.load %last[%c1] : {B}
          %r:2 = scf.for %i = %c0 to {iterations} step %c1 iter_args(%a = {init}, %b = %start) -> ($T, {B}) {{
            %u = {update}
            %lent = bufferization.to_buffer %u read_only : $T to {B}
            %new = tensor.splat %x : $T
            scf.yield {following}, %lent : $T, {B}
          }}
          scf.yield %r#1, %v : {B}, i32
        }}
        return %o#1 : i32""")
        for how, iterations, init, update, following in [
            ("borrows", "%c2", "%first", "tensor.cast %a : $T to $T", "%f"),
            ("owns", "%c1", "%f", "tensor.insert %k into %a[%c0] : $T", "%new"),
        ]
    },
    "offsets that differ only in the types that they are cast from": function("", "i32", """
        %t = tensor.splat %k : tensor<300xi32>
        %zero = arith.constant 0 : i32
        %wide = arith.constant -1 : i8
        %narrow = arith.constant -1 : i4
        %a = arith.index_castui %wide : i8 to index
        %b = arith.index_castui %narrow : i4 to index
        %s = tensor.extract_slice %t[%a] [4] [1] : tensor<300xi32> to $T
        %u = tensor.insert %zero into %s[%c0] : $T
        %r = tensor.insert_slice %u into %t[%b] [4] [1] : $T into tensor<300xi32>
        %v = tensor.extract %r[%b] : tensor<300xi32>
        return %v : i32"""),
    "a snapshot that is the input of an op whose body writes its memref": function(f"%m: {B}, %t: $T", "$T", f"""
        %s = bufferization.to_tensor %m : {B} to $T
        %r = linalg.map ins(%s : $T) outs(%t : $T) (%x: i32, %o: i32) {{
          memref.store %k, %m[%c3] : {B}
          linalg.yield %x : i32
        }}
        return %r : $T"""),
    "a copy that runs backward": function("%t: $T", "i32", """
        %m = bufferization.to_buffer %t : $T to memref<4xi32, strided<[-1], offset: 3>>
        %v = memref.load %m[%c3] : memref<4xi32, strided<[-1], offset: 3>>
        return %v : i32"""),
    "a tile in a cycle of branches with two entries": function("%t: $T, %c: i1", "$T", """
        %false = arith.constant false
        %r = scf.forall (%i) in (2) shared_outs(%out = %t) -> ($T) {
          %tile = tensor.extract_slice %out[%i] [2] [2] : $T to $H
          %new = scf.execute_region -> $H {
            cf.cond_br %c, ^a(%tile : $H), ^b(%tile : $H)
          ^a(%x: $H):
            cf.br ^b(%x : $H)
          ^b(%y: $H):
            cf.cond_br %false, ^a(%y : $H), ^end
          ^end:
            %u = tensor.insert %k into %y[%c0] : $H
            scf.yield %u : $H
          }
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %new into %out[%i] [2] [2] : $H into $T
          }
        }
        return %r : $T"""),
    "a snapshot of a memref that came through a tensor": function(f"%m: {B}", "i32", f"""
        %t = bufferization.to_tensor %m restrict : {B} to $T
        %b = bufferization.to_buffer %t read_only : $T to {B}
        %r = bufferization.to_tensor %b : {B} to $T
        memref.store %k, %m[%c0] : {B}
        {FIRST}"""),
    "a tensor and its memref in one call": function(f"%t: $T, %m: {B}", "$T, i32", f"""
        %u = tensor.insert %k into %t[%c0] : $T
        %v = memref.load %m[%c0] : {B}
        return %u, %v : $T, i32""", "private @g") + function("%t: $T", "$T, i32", f"""
        %m = bufferization.to_buffer %t read_only : $T to {B}
        %u, %v = call @g(%t, %m, %n) : ($T, {B}, index) -> ($T, i32)
        return %u, %v : $T, i32"""),
    "a returned snapshot of the stack": function("", "$T", f"""
        %a = memref.alloca() : {B}
        linalg.fill ins(%k : i32) outs(%a : {B})
        %t = bufferization.to_tensor %a : {B} to $T
        return %t : $T""", "private @g") + function("", "i32", f"%r = call @g(%n) : (index) -> $T\n {FIRST}"),
    "dealloc_tensor of a movable destination": function("%t: $T", "i32", f"""
        %b = bufferization.alloc_tensor() : $T
        %r = {DOUBLE.format("%t", "%b")}
        %v = tensor.extract %r[%c0] : $T
        bufferization.dealloc_tensor %r : $T
        return %v : i32"""),
    "a loop in a memory space": function("%t: $M", "i32", """
        %a = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : $M
        %r = $FOR iter_args(%p = %a) -> $M {
          %q = linalg.transpose ins(%p : $M) outs(%p : $M) permutation = [1, 0]
          scf.yield %q : $M
        }
        %v = tensor.extract %r[%c0, %c1] : $M
        return %v : i32"""),
    "shared_outs as scratch": function(f"%t: $T, %m: {B}", "", f"""
        %r = scf.forall (%i) in (4) shared_outs(%s = %t) -> $T {{
          %x = arith.index_cast %i : index to i32
          %f = linalg.fill ins(%x : i32) outs(%s : $T) -> $T
          %v = tensor.extract %f[%c0] : $T
          memref.store %v, %m[%i] : {B}
          scf.forall.in_parallel {{ }}
        }}
        return"""),
    "a memref used only in a dead block": function("%t: $T", "$T", f"""
        %m = bufferization.to_buffer %t read_only : $T to {B}
        %u = tensor.insert %k into %t[%c0] : $T
        return %u : $T
      ^dead:
        %v = memref.load %m[%c0] : {B}
        return %t : $T"""),
    "unsigned constants": function("%x: ui8", "tensor<2xui8>, ui8", """
        %one = arith.constant dense<200> : tensor<ui8>
        %two = arith.constant dense<200> : tensor<2xui8>
        %r = tensor.insert %x into %two[%c0] : tensor<2xui8>
        %v = tensor.extract %one[] : tensor<ui8>
        return %r, %v : tensor<2xui8>, ui8"""),
    "a strided view, reshaped without its rank": function("%t: $M", "i32", """
        %column = tensor.extract_slice %t[0, 1] [4, 1] [1, 1] : $M to $T
        %u = tensor.cast %column : $T to tensor<*xi32>
        %shape = arith.constant dense<2> : tensor<2xindex>
        %e = tensor.reshape %u(%shape) : (tensor<*xi32>, tensor<2xindex>) -> tensor<2x2xi32>
        %v = tensor.extract %e[%c1, %c1] : tensor<2x2xi32>
        return %v : i32"""),
}  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("pipeline", [IDENTITY, "bufferize"])
def test_behaviour_is_kept(name, pipeline):
    assert "tensor<" not in executed(PROGRAMS[name], pipeline)


@pytest.mark.parametrize(
    "write",
    [
        f"linalg.map {{ arith.addi }} ins(%a, %a : {B}, {B}) outs(%a : {B})",
        f"linalg.matvec ins(%w, %b : memref<4x4xi32>, {B}) outs(%a : {B})",
    ],
    ids=["map", "matvec"],
)
@pytest.mark.parametrize("pipeline", [IDENTITY, "canonicalize,bufferize"])
def test_a_snapshot_does_not_see_a_linalg_op_on_its_memref(write, pipeline):
    body = f"%r = bufferization.to_tensor %a : {B} to $T\n {write}\n {FIRST}"
    text = function(f"%a: {B}, %b: {B}, %w: memref<4x4xi32>", "i32", body)
    assert executed(text, pipeline).cost()[1] == 1


def test_a_buffer_stays_in_its_memory_space():
    outcome = executed(PROGRAMS["a loop in a memory space"], "bufferize")
    assert {
        alloc.memref.type.memory_space.value.data
        for alloc in outcome.ops(memref.AllocOp)
    } == {1}


@pytest.mark.parametrize(
    ("argument", "destination"),
    [
        (B, f"bufferization.to_tensor %out restrict writable : {B} to $T"),
        ("$T", "tensor.cast %out : $T to $T"),
    ],
)
def test_a_materialized_tensor_is_not_overwritten(argument, destination):
    text = function(f"%t: $T $RO, %out: {argument}", "i32", f"""
        %d = {destination}
        %m = bufferization.materialize_in_destination %t in %d : ($T, $T) -> $T
        %e = tensor.empty() : $T
        %r = {DOUBLE.format("%m", "%e")}
        {FIRST}""")  # fmt: skip
    caller = f"""
      func.func @main() {{
        %c0 = arith.constant 0 : index
        %in = memref.get_global @in : {B}
        %out = memref.alloca() : {B}
        %doubled = call @f(%in, %out, %c0) : ({B}, {B}, index) -> i32
        %kept = memref.load %out[%c0] : {B}
        vector.print %doubled : i32
        vector.print %kept : i32
        return
      }}
      memref.global constant @in : {B} = dense<5>
    }}"""
    module = parse(str(transform(text, "bufferize")).removesuffix("}") + caller)
    assert interpret(module, "main").output.split() == ["10", "5"]


def test_a_uniform_complex_constant_is_copied():
    text = function("%x: complex<f32>", "$C", """
        %a = arith.constant dense<(1.0, 2.0)> : $C
        %r = tensor.insert %x into %a[%c0] : $C
        return %r : $C""").replace("$C", "tensor<4xcomplex<f32>>")  # fmt: skip
    assert str(transform(text, "bufferize")).count("memref.copy") == 1


def test_a_read_stays_behind_its_guard():
    text = function("%t: $T", "$T, i32", """
        %u = tensor.insert %k into %t[%c0] : $T
        %ok = arith.cmpi ule, %n, %c3 : index
        cf.assert %ok, "out of range"
        %v = tensor.extract %t[%n] : $T
        return %u, %v : $T, i32""")  # fmt: skip
    ops = executed(text, "hoist-conflicting-reads").ops((cf.AssertOp, tensor.ExtractOp))
    assert [op.name for op in ops] == ["cf.assert", "tensor.extract"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (function("%t: $T", "$T", '%r = "my.op"(%t) : ($T) -> $T\n return %r : $T'), "my.op"),
        (spell('"gpu.module"() <{sym_name = "m"}> ({' + function("", "i32", f"%r = arith.constant dense<[1, 2, 3, 4]> : $T\n {FIRST}") + "}) : () -> ()"), "arith.constant"),
    ],
)  # fmt: skip
def test_bufferize_refuses_what_it_cannot_bufferize(text, name):
    with pytest.raises(
        BufferizationError, match=f"error: op was not bufferized: {name}"
    ):
        transform(text, "bufferize")


@pytest.mark.parametrize(
    ("between", "copies"),
    [
        ('printf.print_format "hello"', 0),
        (f"memref.store %m, %box[] : memref<{B}>\n func.call @other() : () -> ()", 1),
        ("func.call @other() : () -> ()", 0),
    ],
)
def test_a_snapshot_is_copied_only_if_other_code_can_reach_its_memref(between, copies):
    text = "func.func private @other()\n" + function(f"%box: memref<{B}>", "i32", f"""
        %m = memref.alloc() : {B}
        linalg.fill ins(%k : i32) outs(%m : {B})
        %r = bufferization.to_tensor %m : {B} to $T
        {between}
        {FIRST}""")  # fmt: skip
    assert str(transform(text, IDENTITY)).count("memref.copy") == copies


def test_strides_over_an_empty_dimension_are_open():
    text = function("%t: $E", "tensor<8x0xi32>", """
        %r = tensor.concat dim(0) %t, %t : ($E, $E) -> tensor<8x0xi32>
        return %r : tensor<8x0xi32>""").replace("$E", "tensor<4x0xi32>")  # fmt: skip
    assert "memref<4x0xi32, strided<[?, 1]" in executed(text, "bufferize")


def test_space_0_is_the_default_space():
    text = function("%m: memref<4xi32, 0>", "", """
        %r = memref.cast %m : memref<4xi32, 0> to memref<?xi32>
        return""")  # fmt: skip
    assert "memref.cast" in str(transform(text, "bufferize"))


def test_inlining_does_not_nest_past_the_limit():
    def nest(callee):
        body = f"%r = func.call @f{callee}(%t, %n) : ($T, index) -> $T\n"
        for level in range(28):
            inner = "%r" + "r" * level
            body = f"{inner}r = scf.execute_region -> $T {{ {body} scf.yield {inner} : $T }}\n"
        return f"{body} return %{'r' * 29} : $T"

    text = function("%t: $T", "$T", "return %t : $T", name="private @f0")
    for number in range(1, 10):
        name = f"private @f{number}" if number < 9 else "@f"
        text += function("%t: $T", "$T", nest(number - 1), name=name)
    assert "tensor<" not in executed(text, "bufferize")
