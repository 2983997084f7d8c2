"""An op of an unknown dialect may do anything, so no pass moves, merges or drops it."""

import re

import pytest
from outcomes import function, parse, transform

from xdsl_bufferize.interpreter import interpret

TICKS = """%u = "dev.tick"(%k) : (i32) -> i32
%v = "dev.tick"(%k) : (i32) -> i32"""
MAP = "affine_map<(i) -> (i)>"
HOLDERS = {
    "function": "@",
    "for": "$FOR { @ }",
    "for, at the end": '$FOR { @\n"dev.end"() : () -> () }',
    "for with a tensor": "%r = $FOR iter_args(%a = %t) -> ($T) { @\nscf.yield %a : $T }",
    "nested for": "$FOR { scf.for %i = %c0 to %c2 step %c1 { @ } }",
    "while": "%r = scf.while (%i = %c0) : (index) -> index { @\n%go = arith.cmpi slt, %i, %n : index\nscf.condition(%go) %i : index } do { ^bb0(%i: index): %next = arith.addi %i, %c1 : index\nscf.yield %next : index }",
    "if": "%go = arith.cmpi slt, %c3, %n : index\nscf.if %go { @ }",
    "switch": "scf.index_switch %n case 3 { @\nscf.yield } default { scf.yield }",
    "forall": "scf.forall (%i) in (%n) { @ }",
    "parallel": "scf.parallel (%i) = (%c0) to (%n) step (%c1) { @ }",
    "affine": "affine.for %i = 0 to 3 { @ }",
    "region": "scf.execute_region { @\nscf.yield }",
    "scope": "memref.alloca_scope { @ }",
    "generate": "%r = tensor.generate { ^bb0(%i: index): @\ntensor.yield %v : i32 } : $T",
    "generic": f'%r = linalg.generic {{indexing_maps = [{MAP}], iterator_types = ["parallel"]}} outs(%t : $T) {{ ^bb0(%o: i32): @\nlinalg.yield %v : i32 }} -> $T',
    "map": "%r = linalg.map ins(%t : $T) outs(%t : $T) (%a: i32, %o: i32) { @\nlinalg.yield %v : i32 }",
}
PIPELINES = [
    "canonicalize,cse,licm,dce,canonicalize",
    "one-shot-bufferize{allow-unknown-ops},canonicalize,cse",
    "bufferize{allow-unknown-ops fuse},canonicalize",
]


def ticks(text):
    """Runs the program, with a print in place of each unknown op."""
    text = re.sub(r'"dev.end"\(\) : \(\) -> \(\)', "", text)
    text = re.sub(
        r'(%\w+) = "dev.tick"\((%\w+)\) : \(i32\) -> i32',
        r"vector.print \2 : i32\n\1 = arith.addi \2, \2 : i32",
        text,
    )
    return interpret(parse(text), "main").output


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_it_runs_as_often_as_before(holder, pipeline):
    body = f"%t = tensor.splat %k : $T\n{HOLDERS[holder].replace('@', TICKS)}\nreturn"
    main = """func.func @main() {
      %n = arith.constant 3 : index
      %more = arith.constant 5 : index
      func.call @f(%n) : (index) -> ()
      func.call @f(%more) : (index) -> ()
      return
    }"""
    text = function("", "", body) + main
    assert ticks(str(transform(text, pipeline))) == ticks(text) != ""
