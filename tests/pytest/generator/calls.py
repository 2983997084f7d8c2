"""Functions and their calls."""

from dataclasses import dataclass, replace

from . import memrefs
from .buffers import glance
from .builder import Builder, Scope
from .escapes import call_new
from .hazards import unshared
from .regions import (
    arm,
    body,
    carried_values,
    declared,
    names_of,
    types_of,
    value_of,
)
from .values import is_buffer, listed, typed_list


@dataclass(frozen=True)
class Callee:
    """A writable memref result is new. Any other may be an alias, or a copy of one."""

    name: str
    parameters: list
    results: list
    silent: bool

    def call(self, b, count, operands):
        results = b.variables(self.results)
        b.line(
            f"{listed(names_of(results))} = func.call @{self.name}({count}, {listed(operands)}) "
            f": (index, {listed(self.parameters)}) -> ({listed(self.results)})"
        )
        return results


def _recurse(b, callee):
    """Call `callee`, the function being written, while its count is above zero."""
    more = b.op(f"arith.cmpi sgt, %n, {b.index_constant(0)} : index")
    results = b.variables(callee.results)
    b.line(
        f"{listed(names_of(results))} = scf.if {more} -> ({listed(callee.results)}) {{"
    )
    with b.nested("} else {"):
        operands = body(b, [], callee.parameters, 0)
        count = b.op(f"arith.subi %n, {b.index_constant(1)} : index")
        if b.one_in(3):
            callee = _relay(b, callee)
        b.line(f"scf.yield {typed_list(callee.call(b, count, operands))}")
    arm(b, callee.results)
    return results


def _header(callee, arguments, visibility="private ", marks=None, attributes=""):
    marks = marks or [""] * len(arguments)
    parameters = [p + m for p, m in zip(declared(arguments), marks, strict=True)]
    return (
        f"func.func {visibility}@{callee.name}(%n: index, {listed(parameters)}) "
        f"-> ({listed(callee.results)}){attributes}"
    )


def _relay(caller, callee):
    """A function that only calls `callee`, for mutual recursion."""
    relay = Callee(caller.fresh("relay"), callee.parameters, callee.results, True)
    b = Builder(caller.program)
    arguments = b.variables(callee.parameters, "%a")
    b.line(f"func.return {typed_list(callee.call(b, '%n', arguments))}")
    b.program.symbols[relay.name] = b.finish(_header(relay, arguments))
    return relay


def _return(b, values):
    values = [
        memrefs.cast(b, memrefs.duplicate(b, value), value.type)
        if is_buffer(value.type) and value.type.writable
        else value
        for value in values
    ]
    b.line(f"func.return {typed_list(values)}")


def _define(caller, parameters):
    silent = caller.scope.silent or caller.one_in(2)
    results = [caller.pick(parameters) for _ in range(caller.pick([1, 1, 2, 2, 3]))]
    recurses = caller.has("recursion") and caller.one_in(4)
    results = [
        replace(type, writable=recurses or caller.one_in(2))
        if is_buffer(type)
        else type
        for type in results
    ]
    callee = Callee(caller.fresh("f"), parameters, results, silent)
    b = Builder(
        caller.program,
        Scope(indices=[("%n", 2)], depth=caller.scope.depth + 1, silent=silent),
    )
    arguments = b.variables(parameters, "%a")
    if recurses:
        b.keep_all(arguments)
        values = body(b, _recurse(b, callee), results, 1)
    else:
        if b.has("cf") and b.one_in(5):
            early, late = b.fresh("^early"), b.fresh("^late")
            b.line(f"cf.cond_br {b.condition()}, {early}, {late}")
            b.line(f"{early}:")
            with b.nested(None, depth=b.scope.depth, has_blocks=True):
                _return(b, body(b, arguments, results, 1))
            b.line(f"{late}:")
        values = body(b, arguments, results, 3)
    _return(b, values)
    marks = [
        " {bufferization.writable = false}" * (not is_buffer(type) and b.one_in(6))
        for type in parameters
    ]
    # The memref arguments of a public function may not overlap.
    may_overlap = sum(map(is_buffer, parameters)) > 1
    visibility = "private " if may_overlap or b.below(3) < 2 else ""
    attributes = " attributes {no_inline}" * b.one_in(2)
    header = _header(callee, arguments, visibility, marks, attributes)
    b.program.symbols[callee.name] = b.finish(header)
    b.program.callees.append(callee)
    return callee


def call(b):
    known = [f for f in b.program.callees if f.silent or not b.scope.silent]
    if known and b.one_in(2):
        callee = b.pick(known)
        operands = [value_of(b, type) for type in callee.parameters]
    else:
        operands = [slot for slot in carried_values(b) if slot.defined]
        callee = _define(b, types_of(operands))
    for result in callee.call(b, b.index(2), operands):
        if is_buffer(result.type) and not result.type.writable:
            glance(b, result)
        else:
            b.keep(result)


def returned_twice(b):
    """A callee returns one new tensor twice. The caller writes one and reads the other."""
    results = call_new(b, [], lambda inner: [unshared(inner, (4,))] * 2)
    written, read = results[:: b.pick([1, -1])]
    b.insert(written)
    b.extract(b.keep(read))
