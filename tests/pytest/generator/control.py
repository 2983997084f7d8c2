"""Statements with regions."""

from .generics import pointwise
from .printing import observe_leftovers
from .regions import (
    arguments_for,
    arm,
    body,
    carried_buffers,
    carried_values,
    counted_loop,
    declared,
    names_of,
    statements,
    trip_count,
    types_of,
)
from .tensors import update
from .values import Type, Var, listed, typed_list


def for_loop(b):
    slots = carried_values(b)
    types = types_of(slots)
    spacing = {"first": b.below(3), "stride": 1 + b.below(3)} if b.one_in(5) else {}
    b.keep_all(
        counted_loop(b, slots, lambda *received: body(b, received, types), **spacing)
    )


def while_loop(b):
    slots = carried_values(b)
    arguments, (bound, _, most) = arguments_for(b, slots), trip_count(b)
    passed = types_of(slots)
    if b.one_in(3):
        passed = b.pick([passed[::-1], passed[:1], [*passed, b.any().type]])
    results, inner = b.variables(passed), b.variables(passed, "%a")
    before, after = b.fresh("%i"), b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(arguments, slots, strict=True))
    b.line(
        f"{b.fresh()}, {listed(names_of(results))} = scf.while ({before} = {b.index_constant(0)}, {pairs}) "
        f": (index, {listed(types_of(slots))}) -> (index, {listed(passed)}) {{"
    )
    with b.nested("} do {"):
        b.scope.indices.append((before, most))
        plain = passed == types_of(slots) and all(slot.defined for slot in slots)
        values = (
            arguments if plain and b.below(3) == 0 else body(b, arguments, passed, 1)
        )
        more = b.op(f"arith.cmpi slt, {before}, {bound} : index")
        b.line(
            f"scf.condition({more}) {before}, {listed(values)} : index, {listed(passed)}"
        )
    with b.nested():
        b.line(f"^bb0({after}: index, {listed(declared(inner))}):")
        b.scope.indices.append((after, most))
        values = body(b, inner, types_of(slots), 1)
        following = b.op(f"arith.addi {after}, {b.index_constant(1)} : index")
        b.line(
            f"scf.yield {following}, {listed(values)} : index, {listed(types_of(slots))}"
        )
    b.keep_all(results)


def result_types(b):
    values = [b.any(lambda type: True) for _ in range(b.pick([1, 1, 2]))]
    return types_of(values + carried_buffers(b))


def conditional(b):
    types = result_types(b)
    results = b.variables(types)
    head = f"{listed(names_of(results))} ="
    if b.one_in(5):
        index = b.index(2) if b.scope.indices else b.hidden(b.below(3))
        b.line(f"{head} scf.index_switch {index} -> {listed(types)}")
        for case in ("case 0", "case 2", "default")[b.below(2) :]:
            b.line(f"{case} {{")
            arm(b, types)
    else:
        b.line(f"{head} scf.if {b.condition()} -> ({listed(types)}) {{")
        arm(b, types, "} else {")
        arm(b, types)
    b.keep_all(results)


def execute_region(b, first=None):
    types = result_types(b)
    results = b.variables(types)
    b.line(f"{listed(names_of(results))} = scf.execute_region -> ({listed(types)}) {{")
    with b.nested(has_blocks=True):
        if first:
            first(b)
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")
    b.keep_all(results)


def effects_only(b):
    """A region without results: it can only print, and write memrefs."""
    index, (bound, _, most) = b.fresh("%i"), trip_count(b)
    zero, one = b.index_constant(0), b.index_constant(1)
    kind = b.below(4 if b.has("rare-ops") else 2)
    if kind == 1:
        b.line(f"scf.if {b.condition()} {{")
    elif kind == 2:
        b.line(f"affine.for {index} = 0 to {most} {{")
    elif kind == 3:
        b.line("memref.alloca_scope {")
    else:
        b.line(f"scf.for {index} = {zero} to {bound} step {one} {{")
    with b.nested():
        start = len(b.scope.tensors)
        if kind in (0, 2):
            b.scope.indices.append((index, max(most - 1, 0)))
        statements(b, 3)
        observe_leftovers(b, start)


def _element(b):
    """One element, in a region that repeats without looking like a loop."""
    if b.has("bodies") and b.one_in(2):
        old = b.any()
        before = b.extract(old)
        return b.arith("add", before, b.extract(update(b, old)))
    return b.extract() if b.one_in(2) else b.scalar()


def _indexed_body(b, shape, close):
    with b.nested(close, silent=True):
        indices = [(b.fresh("%i"), size - 1) for size in shape]
        b.line(f"^bb0({listed(f'{name}: index' for name, _ in indices)}):")
        b.scope.indices += indices
        b.line(f"tensor.yield {_element(b)} : {b.element}")


def generate(b):
    type = b.type(b.pick([(4,), (2,), (2, 2)]))
    result = Var(b.fresh(), type)
    b.line(f"{result.name} = tensor.generate {b.sizes(type)} {{")
    _indexed_body(b, type.shape, f"}} : {type}")
    b.keep(result)


def pad(b):
    source = b.any(
        lambda t: t.rank and not t.ragged and max(t.shape) <= 4, [(2,), (4,)]
    )
    low, high = b.pick([(1, 1), (0, 2), (2, 0), (0, 0)])
    shape = tuple(low + size + high for size in source.type.shape)
    result = Var(b.fresh(), Type(b.element, shape, source.type.dynamic))
    low, high = (listed(amount for _ in shape) for amount in (low, high))
    b.line(f"{result.name} = tensor.pad {source} low[{low}] high[{high}] {{")
    _indexed_body(b, shape, f"}} : {source.type} to {result.type}")
    b.keep(result)


def busy_generic(b):
    source = b.any()
    pointwise(b, [source], b.destination(source), body=lambda: _element(b))
