"""Buffers of open size share one arena, whose offsets are right for every size."""

import numpy as np
import pytest
from outcomes import parse, transform

from xdsl_bufferize import BufferizationError, jit
from xdsl_bufferize.interpreter import interpret


def chain(sizes, before="", repeats=None):
    """Each buffer is filled from the one before it, whose sum it gets."""
    body, total = "", "%seed"
    for n, (size, width) in enumerate(sizes):
        type_ = f"tensor<?x{width}xi32>"
        body += f"""%e{n} = tensor.empty({size}) : {type_}
          %t{n} = linalg.fill ins({total} : i32) outs(%e{n} : {type_}) -> {type_}\n"""
        if n:
            # The last buffer is read only now, so two are live at a time.
            old = f"tensor<?x{sizes[n - 1][1]}xi32>"
            body += f"""%s{n} = linalg.reduce {{arith.addi}} ins(%t{n - 1} : {old}) outs(%zero : tensor<i32>) dimensions = [0, 1]
              %x{n} = tensor.extract %s{n}[] : tensor<i32>\n"""
            total = f"%x{n}"
    if repeats:
        body = f"""%looped = scf.for %i = %c0 to {repeats} step %c1 iter_args(%seed = %one) -> i32 {{
          {body} scf.yield {total} : i32 }}"""
    return f"""func.func @f(%n: index, %m: index) -> i32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c16 = arith.constant 16 : index
      %{"one" if repeats else "seed"} = arith.constant 1 : i32
      %zero = arith.constant dense<0> : tensor<i32>
      %both = arith.muli %n, %m : index
      {before}
      {body}
      return {"%looped" if repeats else total} : i32
    }}"""


MIXED = [("%n", 5), ("%m", 7), ("%both", 3), ("%n", 9), ("%m", 2), ("%n", 1)]
BOUNDED = """%few = arith.cmpi ule, %n, %c16 : index
  cf.assert %few, "too many" """


def counts(text, pipeline, *sizes):
    arguments = list(map(np.int64, sizes))
    wanted, got = (
        interpret(m, "f", arguments) for m in (parse(text), transform(text, pipeline))
    )
    assert got.results == wanted.results
    assert got.leak is None
    return got.counts


@pytest.mark.parametrize("sizes", [(0, 0), (1, 40), (40, 1), (9, 11)])
def test_one_arena_serves_sizes_in_any_proportion(sizes):
    assert counts(chain(MIXED), "bufferize", *sizes).allocations == 1


def test_dead_buffers_give_their_room_to_later_ones():
    widths = [("%n", width) for width in (5, 7, 3, 9, 2, 6, 1)]
    assert counts(chain(widths), "bufferize", 64, 0).peak_bytes <= 64 * 4 * 13


@pytest.mark.parametrize("trips", [0, 3])
def test_the_arena_is_made_before_a_loop_that_keeps_its_sizes(trips):
    widths = [("%n", width) for width in (5, 7, 3, 9)]
    found = counts(chain(widths, repeats="%m"), "bufferize", 8, trips)
    assert (found.allocations, found.loop_allocations) == (1, 0)


@pytest.mark.parametrize("size", [2**60, 2**62, 2**64 // 12 + 1])
def test_a_size_that_overflows_is_an_error(size):
    with pytest.raises(MemoryError, match="a buffer is too large"):
        jit(chain([("%n", 3), ("%n", 1), ("%n", 2)]), fuse=False).f(size, 1)


@pytest.mark.parametrize("options", ["static-memory", "memory-limit=1024"])
def test_an_assertion_bounds_a_size(options):
    widths = [("%n", width) for width in (5, 7, 3, 9)]
    with pytest.raises(BufferizationError, match="needs a static bound"):
        transform(chain(widths), f"bufferize{{{options}}}")
    found = counts(chain(widths, BOUNDED), f"bufferize{{{options}}}", 16, 0)
    assert found.peak_bytes <= 1024


def test_an_assertion_bounds_only_what_follows_it():
    text = chain([("%n", 5), ("%n", 7)]).replace(
        "return", f"vector.print %n : index\n{BOUNDED}\nreturn"
    )
    with pytest.raises(BufferizationError, match="needs a static bound"):
        transform(text, "bufferize{static-memory}")


@pytest.mark.parametrize("options", ["memory-limit=256", "static-memory"])
def test_a_loop_that_yields_a_new_tensor_of_its_first_size_keeps_the_bound(options):
    text = """func.func @f(%x: tensor<?xi32> {bufferization.writable = false}, %m: index) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %n = tensor.dim %x, %c0 : tensor<?xi32>
      %small = arith.cmpi sle, %n, %c8 : index
      cf.assert %small, "too long"
      %r = scf.for %i = %c0 to %m step %c1 iter_args(%t = %x) -> tensor<?xi32> {
        %e = tensor.empty(%n) : tensor<?xi32>
        %u = linalg.add ins(%t, %x : tensor<?xi32>, tensor<?xi32>) outs(%e : tensor<?xi32>) -> tensor<?xi32>
        scf.yield %u : tensor<?xi32>
      }
      %s = arith.muli %r, %x : tensor<?xi32>
      return %s : tensor<?xi32>
    }"""
    done = interpret(transform(text, f"bufferize{{{options}}}"), "f", [[1, 2, 3], 2])
    assert list(done.results[0].data) == [3, 12, 27]
