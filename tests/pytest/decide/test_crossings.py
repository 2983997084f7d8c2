"""Where tensors meet memrefs: escapes, late snapshots and writes through tensors."""

from pathlib import Path

import pytest
from outcomes import ANY_LOOP, PREPARE, executed, function, parse, transform

from xdsl_bufferize import BufferizationError
from xdsl_bufferize.interpreter import interpret

B = "memref<4xi32>"
FREE = "buffer-deallocation-pipeline"
FILES = sorted((Path(__file__).parent / "crossings").glob("*.mlir"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize(
    "pipeline",
    [
        "bufferize",
        f"canonicalize,{ANY_LOOP},{FREE}",
        f"{ANY_LOOP},buffer-loop-hoisting,buffer-results-to-out-params",
    ],
)
def test_prints_what_the_file_expects(path, pipeline):
    text = path.read_text()
    if "out-params" in pipeline and "?" in text:
        pipeline = pipeline.rpartition(",")[0]
    expected = text.splitlines()[0].removeprefix("// EXPECT:").split()
    assert interpret(transform(text, pipeline)).output.split() == expected


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_interpreter_reads_the_file_as_it_expects(path):
    text = path.read_text()
    expected = text.splitlines()[0].removeprefix("// EXPECT:").split()
    assert interpret(parse(text)).output.split() == expected


ADD = "linalg.add ins({0}, {0} : $T, $T) outs({1} : $T) -> $T"
WRITES = {
    "an unused result": f"%r = {ADD.format('%t', '%o')}",
    "an unused insert": "%r = tensor.insert %k into %o[%c1] : $T",
    "a fill that is updated": """
        %f = linalg.fill ins(%k : i32) outs(%o : $T) -> $T
        %x = tensor.extract %t[%c0] : $T
        %r = tensor.insert %x into %f[%c1] : $T
        %y = tensor.extract %f[%c1] : $T
        vector.print %y : i32""",
    "the old contents are read later": f"""
        %r = {ADD.format("%t", "%o")}
        %x = tensor.extract %o[%c0] : $T
        vector.print %x : i32""",
    "an input that dies there": f"""
        %e = tensor.empty() : $T
        %a = {ADD.format("%t", "%e")}
        %r = {ADD.format("%a", "%o")}""",
    "a slice": """
        %s = tensor.extract_slice %o[1] [2] [1] : $T to $H
        %r = linalg.fill ins(%k : i32) outs(%s : $H) -> $H""",
    "a loop": """
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %o) -> $T {
          %u = tensor.insert %k into %a[%i] : $T
          scf.yield %u : $T
        }""",
    "a parallel loop": """
        %s = tensor.extract_slice %t[0] [2] [1] : $T to $H
        %r = scf.forall (%i) = (0) to (4) step (2) shared_outs(%a = %o) -> $T {
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %s into %a[%i] [2] [1] : $H into $T
          }
        }""",
    "a tile that is only sometimes inserted": """
        %e = tensor.empty() : $H
        %f = linalg.fill ins(%k : i32) outs(%e : $H) -> $H
        %odd = arith.index_cast %n : index to i1
        scf.if %odd {
          %r = tensor.insert_slice %f into %o[1] [2] [1] : $H into $T
        }""",
    "no write at all": f"""
        %e = tensor.empty() : $T
        %a = {ADD.format("%o", "%e")}
        %x = tensor.extract %a[%c0] : $T
        vector.print %x : i32""",
}


def writing(body):
    start = f"%o = bufferization.to_tensor %out restrict writable : {B} to $T"
    return function(f"%t: $T, %out: {B}", "", f"{start}\n{body}\nreturn")


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize(
    "pipeline",
    [
        "bufferize",
        "canonicalize",
        "cse",
        f"eliminate-empty-tensors,{PREPARE},{ANY_LOOP}",
    ],
)
def test_a_write_through_a_tensor_reaches_the_memref(name, pipeline):
    executed(writing(WRITES[name]), pipeline)


def test_a_tile_is_computed_in_the_memref():
    text = writing("""
        %e = tensor.empty() : $H
        %f = linalg.fill ins(%k : i32) outs(%e : $H) -> $H
        %r = tensor.insert_slice %f into %o[1] [2] [1] : $H into $T""")
    assert executed(text, "bufferize").cost() == (0, 0)


def test_a_write_that_cannot_reach_its_memref_is_refused():
    text = writing("""
        %odd = arith.index_cast %n : index to i1
        %constant = arith.constant dense<[1, 2, 3, 4]> : $T
        %either = arith.select %odd, %o, %constant : $T
        %r = tensor.insert %k into %either[%c1] : $T""")
    with pytest.raises(BufferizationError, match="cannot write through %either"):
        transform(text, "bufferize")


@pytest.mark.parametrize("start", ["{0}\n$FOR {{", "$FOR {{\n{0}"])
def test_a_late_snapshot_with_no_one_first_use_is_refused(start):
    text = function("", "", f"""
        %m = memref.alloc() : {B}
        {start.format(f"%t = bufferization.to_tensor %m : {B} to $T")}
          memref.store %k, %m[%c0] : {B}
          %x = tensor.extract %t[%c0] : $T
          vector.print %x : i32
        }}
        memref.store %k, %m[%c1] : {B}
        return""")  # fmt: skip
    with pytest.raises(BufferizationError, match="cannot tell which contents"):
        transform(text, "bufferize")


def test_a_late_snapshot_in_a_later_block():
    text = function("", "i32", f"""
        %m = memref.alloc() : {B}
        cf.br ^fill
        ^fill:
        %t = bufferization.to_tensor %m : {B} to $T
        linalg.fill ins(%k : i32) outs(%m : {B})
        %x = tensor.extract %t[%c0] : $T
        cf.br ^end
        ^end:
        memref.store %k, %m[%c1] : {B}
        return %x : i32""")  # fmt: skip
    assert list(interpret(transform(text, "bufferize"), "f", [0]).results) == [77]


@pytest.mark.parametrize("restrict", ["", "restrict"])
def test_a_tensor_outlives_the_scope_of_its_stack_buffer(restrict):
    text = function("", "i32", f"""
        %r = memref.alloca_scope -> ($T) {{
          %m = memref.alloca() : {B}
          linalg.fill ins(%k : i32) outs(%m : {B})
          %t = bufferization.to_tensor %m {restrict} : {B} to $T
          memref.alloca_scope.return %t : $T
        }}
        %x = tensor.extract %r[%c0] : $T
        return %x : i32""")  # fmt: skip
    assert executed(text, "bufferize").cost() == (1, 1)


def test_the_yield_error_says_that_shapes_may_differ():
    text = function("%t: $D", "$D", """
        %r = $FOR iter_args(%a = %t) -> $D {
          %s = tensor.extract_slice %t[0] [%n] [1] : $D to $D
          scf.yield %s : $D
        }
        return %r : $D""")  # fmt: skip
    with pytest.raises(BufferizationError, match="its shape may differ"):
        transform(text, f"{PREPARE},one-shot-bufferize")


@pytest.mark.parametrize(
    "first",
    [
        "",
        "one-shot-bufferize{allow-return-allocs-from-loops dialect-filter=tensor,bufferization},",
    ],
)
def test_a_tensor_is_copied_into_the_memory_space_that_it_meets(first):
    text = function("%t: $T", "i32", """
        %placed = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : $T
        %r = $FOR iter_args(%a = %placed) -> $T {
          %x = tensor.extract %a[%c1] : $T
          %u = tensor.from_elements %x, %k, %x, %k : $T
          scf.yield %u : $T
        }
        %v = tensor.extract %r[%c0] : $T
        return %v : i32""")  # fmt: skip
    executed(text, f"{first}bufferize")


def test_a_write_that_a_filter_leaves_out_is_not_lost():
    text = writing(WRITES["an unused result"])
    with pytest.raises(BufferizationError, match=r"linalg\.add cannot write through"):
        transform(text, "one-shot-bufferize{dialect-filter=bufferization}")
    executed(text, "one-shot-bufferize{dialect-filter=tensor},bufferize")
