"""bufferize{static-memory}, memory-limit, and results that live in arguments."""

import random

import numpy as np
import pytest
from outcomes import executed, function, parse, transform

from xdsl_bufferize import BufferizationError, jit
from xdsl_bufferize.cli import main
from xdsl_bufferize.interpreter import interpret
from xdsl_bufferize.utils.options import OptionError

STATIC = "bufferize{static-memory}"
ADD = "linalg.add ins({0}, {1} : $T, $T) outs(%e : $T) -> $T"
MUL = ADD.replace("add", "mul")
TWO = function("%a: $T $RO, %b: $T $RO", "i32, $T", f"""
    %e = tensor.empty() : $T
    %s = {ADD.format("%a", "%b")}
    %p = {MUL.format("%a", "%b")}
    %r = {MUL.format("%s", "%p")}
    return %k, %r : i32, $T""")  # fmt: skip
PROGRAMS = {
    "temporaries": TWO,
    "a reshaped result": function("%a: $T $RO", "tensor<2x2xi32>", f"""
        %e = tensor.empty() : $T
        %s = {ADD.format("%a", "%a")}
        %r = tensor.expand_shape %s [[0, 1]] output_shape [2, 2] : $T into tensor<2x2xi32>
        return %r : tensor<2x2xi32>"""),
    "one tensor twice, and an argument": function("%a: $T", "$T, $T, $T", f"""
        %e = tensor.empty() : $T
        %s = {ADD.format("%a", "%a")}
        return %s, %s, %a : $T, $T, $T"""),
    "a callee in a loop": TWO.replace("func.func", "func.func private").replace("{\n", "attributes {no_inline} {\n", 1) + function("%a: $T", "$T", """
        %r = $FOR iter_args(%x = %a) -> $T {
          %y:2 = func.call @f(%x, %a, %n) : ($T, $T, index) -> (i32, $T)
          scf.yield %y#1 : $T
        }
        return %r : $T""", name="@g"),
    "a result in its callee's scratch": function("%x: $T, %c: i1", "$T", """
        %e = tensor.empty() : $T
        %other = tensor.from_elements %k, %k, %k, %k : $T
        %new = linalg.add ins(%x, %other : $T, $T) outs(%e : $T) -> $T
        %last = tensor.extract %new[%c3] : $T
        %turned = tensor.from_elements %last, %k, %last, %k : $T
        %first = tensor.extract %other[%c0] : $T
        vector.print %first : i32
        %r = arith.select %c, %turned, %x : $T
        return %r : $T""").replace("func.func", "func.func private").replace("{\n", "attributes {no_inline} {\n", 1) + function("%a: $T", "", """
        %true = arith.constant true
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a) -> $T {
          %y = func.call @f(%x, %true, %n) : ($T, i1, index) -> $T
          %old = tensor.extract %x[%c0] : $T
          vector.print %old : i32
          %new = tensor.extract %y[%c0] : $T
          %z = tensor.insert %new into %y[%c3] : $T
          scf.yield %z : $T
        }
        return""", name="@g"),
    "a loop of branches": function("%a: $T $RO", "$T", """
        cf.br ^head(%c0, %a, %a : index, $T, $T)
      ^head(%i: index, %x: $T, %older: $T):
        %u = tensor.extract %x[%c1] : $T
        %v = tensor.extract %older[%c0] : $T
        %w = arith.addi %u, %v : i32
        %y = tensor.from_elements %w, %u, %v, %k : $T
        %next = arith.addi %i, %c1 : index
        %more = arith.cmpi ult, %i, %n : index
        cf.cond_br %more, ^head(%next, %y, %x : index, $T, $T), ^end
      ^end:
        return %older : $T"""),
    "a bounded size": function("%a: $T $RO", "i32", """
        %m = arith.minui %n, %c3 : index
        %size = arith.addi %m, %c1 : index
        %t = tensor.splat %k[%size] : $D
        %x = tensor.extract %t[%m] : $D
        return %x : i32"""),
    "parallel iterations": function("%a: $M", "$M", """
        %r = scf.forall (%i) in (4) shared_outs(%o = %a) -> $M {
          %row = tensor.extract_slice %o[%i, 0] [1, 4] [1, 1] : $M to $T
          %x = tensor.extract %row[%c3] : $T
          %new = tensor.from_elements %x, %k, %x, %x : $T
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %new into %o[%i, 0] [1, 4] [1, 1] : $T into $M
          }
        }
        return %r : $M"""),
}  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_allocation_is_left(name):
    outcome = executed(PROGRAMS[name], STATIC)
    assert outcome.cost()[0] == 0
    assert "-> memref" not in str(outcome.module.body.block.last_op).splitlines()[0]


def test_results_and_scratch_are_the_last_arguments():
    outcome = executed(TWO, STATIC)
    assert outcome.cost() == (0, 0)
    assert (
        "%result: memref<4xi32> {bufferize.result = 1 : i64}, %scratch: memref<16xi8> {bufferize.scratch = 64 : i64}) -> i32"
        in outcome
    )


def test_our_tools_supply_the_new_arguments():
    module, a = transform(TWO, STATIC), np.arange(4, dtype=np.int32)
    number, result = jit(module).f(a, a, 0)
    assert (number, result.tolist()) == (77, [0, 2, 16, 54])
    jit(module).f(a, a, 0, given := np.zeros_like(a))
    assert given.tolist() == result.tolist()
    assert interpret(module, "f", [a, a, 0]).results[1].data.tolist() == result.tolist()


@pytest.mark.parametrize("target", ["interpreter", "llvm", "riscv"])
def test_run_supplies_them(target, tmp_path, capfd):
    (path := tmp_path / "main.mlir").write_text(
        """func.func @main() {
          %c1 = arith.constant 1 : index
          %k = arith.constant 7 : i32
          %t = tensor.splat %k : tensor<4xi32>
          %x = tensor.extract %t[%c1] : tensor<4xi32>
          vector.print %x : i32
          return
        }"""
    )
    assert main(["run", "-p", STATIC, "--target", target, str(path)]) == 0
    assert capfd.readouterr().out == "7\n"


@pytest.mark.parametrize(
    ("results", "end", "message"),
    [
        (
            "i32",
            "%x = tensor.extract %t[%c0] : $D\nreturn %x : i32",
            "7:.*static bound",
        ),
        ("$D", "return %t : $D", "8:.*static bound"),
    ],
)
def test_an_unbounded_size_is_refused(results, end, message):
    with pytest.raises(BufferizationError, match=f"test.mlir:{message}"):
        transform(
            function("", results, f"%t = tensor.splat %k[%n] : $D\n{end}"), STATIC
        )


def puzzle(seed, space=""):
    """Buffers that fill 64 KiB at all times, cut at random."""
    chance, blocks = random.Random(seed), [(0, 64, 64)]
    while len(blocks) < 60:
        first, last, size = blocks.pop(chance.randrange(len(blocks)))
        if chance.random() < 0.5 and size > 1:
            cut = chance.randrange(1, size)
            blocks += (first, last, cut), (first, last, size - cut)
        elif last - first > 1:
            cut = chance.randrange(first + 1, last)
            blocks += (first, cut, size), (cut, last, size)
        else:
            blocks.append((first, last, size))
    lines = []
    ends = [(b[side], 1 - side, i) for i, b in enumerate(blocks) for side in (0, 1)]
    for _, starts, i in sorted(ends):
        type = f"memref<{blocks[i][2] * 256}xi32{space}>"
        if starts:
            lines += (
                f"%b{i} = memref.alloc() : {type}",
                f"%v{i} = arith.constant {i} : i32",
                f"linalg.fill ins(%v{i} : i32) outs(%b{i} : {type})",
            )
        else:
            lines += (
                f"%x{i} = memref.load %b{i}[%c0] : {type}",
                f"vector.print %x{i} : i32",
            )
    return function("", "", "\n".join([*lines, "return"]))


def scratch_bytes(module):
    return module.body.block.first_op.args[-1].type.get_shape()[0]


def test_a_search_fits_what_the_quick_packing_does_not():
    text = max(map(puzzle, range(8)), key=lambda t: scratch_bytes(transform(t, STATIC)))
    limit = scratch_bytes(transform(text, STATIC)) - 1
    assert limit > 65536
    pipeline = f"bufferize{{static-memory memory-limit={limit}}}"
    fitted = executed(text, pipeline).module
    assert scratch_bytes(fitted) <= limit
    assert str(transform(text, pipeline)) == str(fitted)


@pytest.mark.parametrize(
    "step", ["bufferize{static-memory ", "bufferize{", "plan-memory{"]
)
@pytest.mark.parametrize(("space", "name"), [("", ""), (', "L1"', "L1:")])
def test_a_limit_is_kept_or_the_error_gives_the_peak(step, space, name):
    text = puzzle(1, space)
    module = transform(
        text, f'{step}memory-limit="{name}80000"}},buffer-deallocation-pipeline'
    )
    assert interpret(module, "f", [0]).counts.peak_bytes <= 80000
    transform(text, f'{step}memory-limit="other:1"}}')
    with pytest.raises(
        BufferizationError,
        match=r"needs \d+ bytes.*is 65536 bytes\ntest.mlir:.*live at the peak",
    ):
        transform(text, f'{step}memory-limit="{name}65535"}}')


@pytest.mark.parametrize("step", ["assign-static-memory{", "plan-memory{"])
def test_two_spellings_of_a_space_share_its_limit(step):
    narrow, wide = "memref<64xi8, 1 : i32>", "memref<64xi8, 1 : i64>"
    text = f"""func.func @f(%x: i8, %i: index) -> i8 {{
      %a = memref.alloc() : {narrow}
      %b = memref.alloc() : {wide}
      memref.store %x, %a[%i] : {narrow}
      memref.copy %a, %b : {narrow} to {wide}
      %y = memref.load %b[%i] : {wide}
      return %y : i8
    }}"""
    module = transform(text, step + 'memory-limit="1:128"}')
    assert list(interpret(module, "f", [7, 3]).results) == [7]
    with pytest.raises(BufferizationError, match="needs 128 bytes"):
        transform(text, step + 'memory-limit="1:127"}')


def test_a_limit_counts_the_copy_of_a_returned_argument():
    text = function("%t: $T", "$T", "return %t : $T")
    transform(text, "bufferize{memory-limit=16}")
    with pytest.raises(BufferizationError, match="needs 16 bytes"):
        transform(text, "bufferize{memory-limit=15}")


def test_a_limit_is_a_number():
    with pytest.raises(OptionError, match="BYTES or SPACE:BYTES, not 'lots'"):
        transform(TWO, "bufferize{memory-limit=lots}")


STEP = function("%cache: $M MARK, %row: $T", "$M", """
    %r = tensor.insert_slice %row into %cache[%c1, 0] [1, 4] [1, 1] : $T into $M
    return %r : $M""")  # fmt: skip
ALIASED = "{tf.aliasing_output = 0 : i32}"


@pytest.mark.parametrize("pipeline", ["bufferize", STATIC, "bufferize,bufferize"])
def test_a_step_writes_one_row_of_its_cache(pipeline):
    assert executed(STEP.replace("MARK", ALIASED), pipeline).cost() == (0, 1)


@pytest.mark.parametrize(
    ("mark", "aliases"), [(ALIASED, None), ("", {0: 0}), ("", {"f": {0: 0}})]
)
def test_jit_returns_the_donated_array(mark, aliases):
    step = jit(STEP.replace("MARK", mark), input_output_aliases=aliases).f
    cache, row = np.zeros((4, 4), np.int32), np.ones(4, np.int32)
    assert np.shares_memory(step(cache, row, 0), cache)
    assert cache.sum(axis=1).tolist() == [0, 4, 0, 0]
    cache = np.zeros((4, 4), np.int32)
    cache.flags.writeable = False
    assert (step(cache, row, 0).sum(), cache.sum()) == (4, 0)


@pytest.mark.parametrize(
    "returned", ["%b, %a, %s", "%s, %s, %a", "%s, %a, %b", "%a, %b, %a", "%v, %s, %b"]
)
def test_aliased_results_may_change_places(returned):
    marked = f"%a: $T {ALIASED}, %b: $T {ALIASED.replace('0', '1')}"
    text = function(marked, "$T, $T, $T", f"""
        %e = tensor.empty() : $T
        %s = {ADD.format("%a", "%b")}
        %v = tensor.insert %k into %b[%c0] : $T
        return {returned} : $T, $T, $T""")  # fmt: skip
    executed(text, "bufferize")
    executed(text, STATIC)


def test_a_wrong_alias_is_refused():
    with pytest.raises(
        ValueError, match="argument 1 and result 0 are not tensors of one"
    ):
        jit(parse(STEP.replace("MARK", "")), input_output_aliases={1: 0})
    with pytest.raises(BufferizationError, match="there is no such result"):
        transform(STEP.replace("MARK", ALIASED.replace("0", "3")), "bufferize")


B = "memref<4xi32>"
NEW = f"memref.alloc() : {B}"


@pytest.mark.parametrize(
    "body",
    [
        f"""%first = memref.alloca() : {B}
        %r = $FOR iter_args(%old = %first) -> {B} {{
          %new = {NEW}
          memref.copy %old, %new : {B} to {B}
          scf.yield %new : {B}
        }}""",
        f"""%a = {NEW}
        memref.store %k, %a[%c0] : {B}
        %b = {NEW}
        memref.store %k, %b[%c0] : {B}
        memref.dealloc %a : {B}
        memref.dealloc %b : {B}""",
    ],
)
def test_a_limit_counts_buffers_that_are_held_after_their_last_use(body):
    text = function("", "", f"{body}\nreturn")
    transform(text, "plan-memory{memory-limit=32}")
    with pytest.raises(BufferizationError, match="needs 32 bytes"):
        transform(text, "plan-memory{memory-limit=31}")


@pytest.mark.parametrize(
    ("result", "allocations"),
    [
        ("tensor.insert %k into %t[%c0] : $D", 0),
        ("tensor.concat dim(0) %t, %t : ($D, $D) -> $D", 1),
    ],
)
def test_an_argument_holds_only_a_result_of_its_size(result, allocations):
    text = function(f"%t: $D {ALIASED}", "$D", f"%r = {result}\nreturn %r : $D")
    assert executed(text, "bufferize").cost()[0] == allocations


def test_our_tools_return_a_result_that_static_memory_leaves_in_its_argument():
    module = transform(STEP.replace("MARK", ALIASED), f"{STATIC},bufferize")
    arguments = np.zeros((4, 4), np.int32), np.ones(4, np.int32), 0
    assert interpret(module, "f", arguments).results[0].data.sum() == 4
    assert jit(module).f(*arguments).sum() == 4


@pytest.mark.parametrize("pipeline", ["plan-memory", "assign-static-memory"])
def test_two_spellings_of_a_space_get_an_arena_each(pipeline):
    narrow, wide = "memref<64xi8, 1 : i32>", "memref<64xi8, 1 : i64>"
    text = f"""func.func @f(%x: i8, %i: index) -> i8 {{
      %a = memref.alloc() : {narrow}
      %b = memref.alloc() : {narrow}
      %c = memref.alloc() : {wide}
      %d = memref.alloc() : {wide}
      memref.store %x, %a[%i] : {narrow}
      memref.copy %a, %c : {narrow} to {wide}
      memref.copy %c, %d : {wide} to {wide}
      memref.copy %a, %b : {narrow} to {narrow}
      %y = memref.load %b[%i] : {narrow}
      %z = memref.load %d[%i] : {wide}
      %sum = arith.addi %y, %z : i8
      return %sum : i8
    }}"""
    module = transform(text, pipeline)
    views = [op for op in module.walk() if op.name == "memref.view"]
    assert len(views) == 4
    assert len({view.source for view in views}) == 2
    for view in views:
        assert view.source.type.memory_space == view.result.type.memory_space
    assert list(interpret(module, "f", [7, 3]).results) == [14]
