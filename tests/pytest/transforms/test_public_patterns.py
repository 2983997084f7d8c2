"""Each public pattern under xDSL's default walker, which goes on until nothing changes."""

import re
from functools import cache
from pathlib import Path

import pytest
from decide.test_loops import CONFLICT, SWAP
from generator import program
from models.test_op_models import program as using
from outcomes import function, parse
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.memref import AllocOp
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from xdsl_bufferize import Allocator, patterns
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass

ROOT = Path(__file__).parents[3]

ON_TENSORS = function("%t: $T, %u: $T", "$H, i32, $T, $T, $T", """
  %wide = tensor.extract_slice %t[1] [3] [1] : $T to tensor<3xi32>
  %narrow = tensor.extract_slice %wide[1] [2] [1] : tensor<3xi32> to $H
  %box = tensor.from_elements %k : tensor<i32>
  %twice = linalg.add ins(%box, %box : tensor<i32>, tensor<i32>) outs(%box : tensor<i32>) -> tensor<i32>
  %once = tensor.extract %box[] : tensor<i32>
  %two = tensor.extract %twice[] : tensor<i32>
  %e = tensor.empty() : $T
  %fill = linalg.fill ins(%once : i32) outs(%e : $T) -> $T
  %changed = tensor.insert %two into %fill[%c0] : $T
  %sum = linalg.add ins(%t, %u : $T, $T) outs(%e : $T) -> $T
  %all = scf.forall (%i) in (4) shared_outs(%out = %sum) -> ($T) {
    %tile = tensor.extract_slice %sum[%i] [1] [1] : $T to tensor<1xi32>
    %new = linalg.add ins(%tile, %tile : tensor<1xi32>, tensor<1xi32>) outs(%tile : tensor<1xi32>) -> tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %out[%i] [1] [1] : tensor<1xi32> into $T
    }
  }
  return %narrow, %two, %changed, %fill, %all : $H, i32, $T, $T, $T""")  # fmt: skip
ON_MEMREFS = function("%t: $T, %m: memref<4xi32>", "i32", """
  %e = tensor.empty() : $T
  %sum = linalg.add ins(%t, %t : $T, $T) outs(%e : $T) -> $T
  bufferization.materialize_in_destination %sum in restrict writable %m : ($T, memref<4xi32>) -> ()
  %copy = bufferization.clone %m : memref<4xi32> to memref<4xi32>
  %x = scf.execute_region -> i32 {
    %y = memref.load %copy[%c1] : memref<4xi32>
    scf.yield %y : i32
  }
  %true = arith.constant true
  bufferization.dealloc (%copy : memref<4xi32>) if (%true)
  return %x : i32""")  # fmt: skip
TO_MANAGE = function("%m: $B, %c: i1", "$B, $B", """
  %late = memref.alloc() : $B
  memref.copy %m, %late : $B to $B
  %x = memref.load %late[%c0] : $B
  $FOR {
    %scratch = memref.alloc() : $B
    memref.copy %m, %scratch : $B to $B
    memref.store %x, %scratch[%c1] : $B
    memref.copy %scratch, %m : $B to $B
  }
  %either = scf.if %c -> $B {
    %new = memref.alloc() : $B
    memref.copy %m, %new : $B to $B
    scf.yield %new : $B
  } else {
    scf.yield %m : $B
  }
  memref.dealloc %late : $B
  return %m, %either : $B, $B""", name="private @g") + function("%m: $B, %c: i1", "i32", """
  %own = memref.alloc() : $B
  memref.copy %m, %own : $B to $B
  %r:2 = call @g(%own, %c, %n) : ($B, i1, index) -> ($B, $B)
  %v = memref.load %r#1[%c1] : $B
  return %v : i32""")  # fmt: skip
FREED = function("", "i32", """
  %t = tensor.splat %k : $T
  %v = tensor.extract %t[%c0] : $T
  bufferization.dealloc_tensor %t : $T
  return %v : i32""")  # fmt: skip
CALLS = CONFLICT.replace("@f", "@g") + function(
    "%t: $T", "$T", "%r = call @g(%t, %n) : ($T, index) -> $T\n return %r : $T"
)
TEXTS = [
    ON_TENSORS,
    ON_MEMREFS,
    TO_MANAGE.replace("$B", "memref<4xi32>"),
    FREED,
    CALLS,
    CONFLICT,
    SWAP,
    *map(using, ("splat", "generate", "uniform pad", "concat")),
    *(
        (ROOT / "tests" / "filecheck" / "canonicalize" / f"{name}.mlir").read_text()
        for name in ("loops", "memrefs", "snapshots")
    ),
]


class Aligning(Allocator):
    def allocate(self, op):
        return [AllocOp(op.dynamic_sizes, [], op.memref.type, IntegerAttr(256, 64))]


OPTIONS = {
    "UseAllocator": [Aligning()],
    "OneShotBufferize": [
        OneShotBufferizePass(
            bufferize_function_boundaries=True,
            allow_return_allocs_from_loops=True,
            allow_unknown_ops=True,
            move_pinned_writes=True,
        )
    ],
}


TEXTS.append("""func.func private @made(%x: i32) -> memref<4xi32> {
  %m = memref.alloc() : memref<4xi32>
  %all = memref.subview %m[0] [4] [1] : memref<4xi32> to memref<4xi32, strided<[1]>>
  linalg.fill ins(%x : i32) outs(%all : memref<4xi32, strided<[1]>>)
  return %m : memref<4xi32>
}
func.func @f(%x: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %m = func.call @made(%x) : (i32) -> memref<4xi32>
  %y = memref.load %m[%c0] : memref<4xi32>
  return %y : i32
}""")


@cache
def prepared(text):
    module = parse(text)
    return module, Reference(module, trials=2)


class Bounded(RewritePattern):
    """Turns a walk with no end into a failure."""

    def __init__(self, pattern):
        self.pattern, self.changes = pattern, 0

    def match_and_rewrite(self, op, rewriter):
        self.pattern.match_and_rewrite(op, rewriter)
        self.changes += rewriter.has_done_action
        assert self.changes < 1000


def changes(text, *names):
    """Whether the patterns change the program. They must keep its behaviour."""
    original, reference = prepared(text)
    module = original.clone()
    made = [getattr(patterns, name)(*OPTIONS.get(name, ())) for name in names]
    pattern = GreedyRewritePatternApplier(made, dce_enabled=False)
    changed = PatternRewriteWalker(Bounded(pattern)).rewrite_module(module)
    if changed:
        validate(module)
        assert reference.compare(module)
    return changed


@pytest.mark.parametrize("name", patterns.__all__)
def test_a_pattern_ends_and_keeps_the_meaning(name):
    assert sum(changes(text, name) for text in TEXTS)


@pytest.mark.parametrize("seed", [1, 11, 13, 15, 46])
def test_all_patterns_can_share_a_walker(seed):
    assert changes(program(seed), *patterns.__all__)


@pytest.mark.parametrize("path", ["heat-jacobi", "kmeans", "tiled-forall"])
@pytest.mark.parametrize("order", [{}, {"walk_reverse": True}, {"walk_regions_first": True}])  # fmt: skip
def test_a_callers_walker_bufferizes_and_hears_of_each_op(path, order):
    module = parse((ROOT / "examples/programs/real" / f"{path}.mlir").read_text())
    reference, known = Reference(module.clone()), set(module.walk())
    listener = PatternRewriterListener(
        operation_insertion_handler=[lambda op: known.update(op.walk())],
        operation_removal_handler=[lambda op: known.difference_update(op.walk())],
    )
    steps = [
        patterns.OneShotBufferize(*OPTIONS["OneShotBufferize"]),
        patterns.PlanMemory(),
        patterns.FreeBuffers(),
    ]
    pattern = GreedyRewritePatternApplier(steps)
    assert PatternRewriteWalker(pattern, listener=listener, **order).rewrite_module(
        module
    )
    validate(module)
    assert "tensor<" not in str(module).replace("dense<", "")
    assert reference.compare(module, freed=True)
    assert known == set(module.walk())


def test_a_whole_module_pattern_serves_one_module_after_another():
    walker = PatternRewriteWalker(
        patterns.OneShotBufferize(*OPTIONS["OneShotBufferize"])
    )
    assert all(walker.rewrite_module(parse(text)) for text in (CONFLICT, SWAP))


def test_the_manual_lists_every_pattern():
    section = (ROOT / "docs" / "api.md").read_text().split("\n## Patterns")[1]
    rows = [
        row for row in section.split("\n## ")[0].splitlines() if row.startswith("|")
    ]
    assert sorted(re.findall(r"`([A-Z]\w+)", "".join(rows))) == patterns.__all__
