"""Statements with several blocks."""

from .control import execute_region
from .regions import (
    after_loop,
    arguments_for,
    body,
    carried_values,
    declared,
    trip_count,
    types_of,
    value_of,
)
from .values import listed, typed_list


def _branch(block, index, values):
    if index is None:
        return f"{block}({typed_list(values)})"
    return f"{block}({index}, {listed(values)} : index, {listed(types_of(values))})"


def branch_loop(b):
    if not b.scope.has_blocks:
        return execute_region(b, branch_loop)
    slots = carried_values(b)
    arguments, results = arguments_for(b, slots), b.variables(types_of(slots))
    (bound, least, most), index = trip_count(b), b.fresh("%i")
    head, inside, after = b.fresh("^head"), b.fresh("^body"), b.fresh("^exit")
    b.line(f"cf.br {_branch(head, b.index_constant(0), slots)}")
    b.line(f"{head}({index}: index, {listed(declared(arguments))}):")
    tests_first = not b.one_in(3)
    if tests_first:
        more = b.op(f"arith.cmpi slt, {index}, {bound} : index")
        b.line(f"cf.cond_br {more}, {inside}, {_branch(after, None, arguments)}")
        b.line(f"{inside}:")
    with b.nested(None, has_blocks=True):
        b.scope.indices.append((index, most))
        values = body(b, arguments, types_of(slots))
        if b.one_in(4):
            onward, early = b.fresh("^onward"), b.pick([values, arguments, slots])
            b.line(
                f"cf.cond_br {b.condition()}, {_branch(after, None, early)}, {onward}"
            )
            b.line(f"{onward}:")
            values, least = body(b, values, types_of(slots), 1), 0
        following = b.op(f"arith.addi {index}, {b.index_constant(1)} : index")
        again = _branch(head, following, values)
        if tests_first:
            b.line(f"cf.br {again}")
        else:
            more = b.op(f"arith.cmpi slt, {following}, {bound} : index")
            b.line(f"cf.cond_br {more}, {again}, {_branch(after, None, values)}")
    b.line(f"{after}({listed(declared(results))}):")
    after_loop(b, results, slots, least)
    if b.one_in(3):
        b.keep_all(arguments)


def diamond(b):
    if not b.scope.has_blocks:
        return execute_region(b, diamond)
    slots = carried_values(b)
    types, results = types_of(slots), b.variables(types_of(slots))
    left, right, join = b.fresh("^left"), b.fresh("^right"), b.fresh("^join")
    skips = b.one_in(3)
    other = (
        _branch(join, None, [value_of(b, type) for type in types]) if skips else right
    )
    first = _branch(left, None, slots)
    if b.has("rare-ops") and b.one_in(3):
        flag = b.op(f"arith.index_cast {b.hidden(b.below(3))} : index to i32")
        again = _branch(left, None, [value_of(b, type) for type in types])
        b.line(f"cf.switch {flag} : i32, [default: {first}, 1: {other}, 2: {again}]")
    else:
        b.line(f"cf.cond_br {b.condition()}, {first}, {other}")
    for block, arguments in [(left, arguments_for(b, slots)), (right, [])][: 2 - skips]:
        b.line(f"{block}({listed(declared(arguments))}):" if arguments else f"{block}:")
        with b.nested(None, has_blocks=True):
            b.line(f"cf.br {_branch(join, None, body(b, arguments, types, 1))}")
    b.line(f"{join}({listed(declared(results))}):")
    b.keep_all(results)


def tangle(b):
    """A cycle of two blocks that can be entered at either."""
    if not b.scope.has_blocks:
        return execute_region(b, tangle)
    slots = [slot for slot in carried_values(b) if slot.defined]
    types, (bound, _, most) = types_of(slots), trip_count(b)
    blocks, after = [b.fresh("^ping"), b.fresh("^pong")], b.fresh("^exit")
    results, zero = b.variables(types), b.index_constant(0)
    entries = listed(_branch(block, zero, slots) for block in blocks)
    b.line(f"cf.cond_br {b.condition()}, {entries}")
    for block, other in (blocks, blocks[::-1]):
        index, arguments = b.fresh("%i"), arguments_for(b, slots)
        b.line(f"{block}({index}: index, {listed(declared(arguments))}):")
        with b.nested(None, has_blocks=True):
            b.scope.indices.append((index, most))
            values, following = (
                body(b, arguments, types, 1),
                b.compute("addi", index, 1),
            )
            onward, out = (
                _branch(other, following, values),
                _branch(after, None, values),
            )
            b.line(f"cf.cond_br {b.compare('slt', following, bound)}, {onward}, {out}")
    b.line(f"{after}({listed(declared(results))}):")
    b.keep_all(results)
