"""Statements with regions or blocks."""

from . import tensors
from .builder import Type, Var
from .regions import (
    after_loop,
    arguments_for,
    arm,
    body,
    carried_values,
    declared,
    names_of,
    set_aside,
    trip_count,
    types_of,
)
from .tensors import extract, listed, typed_list, update


def for_loop(b):
    slots = carried_values(b)
    arguments, results = arguments_for(b, slots), b.variables(types_of(slots))
    (bound, least, most), index = trip_count(b), b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(arguments, slots, strict=True))
    b.line(
        f"{listed(names_of(results))} = scf.for {index} = {b.index_constant(0)} to {bound} "
        f"step {b.index_constant(1)} iter_args({pairs}) -> ({listed(types_of(slots))}) {{"
    )
    with b.nested():
        b.scope.indices.append((index, max(most - 1, 0)))
        b.line(f"scf.yield {typed_list(body(b, arguments, types_of(slots)))}")
    after_loop(b, results, slots, least)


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
    b.scope.tensors += results


def result_types(b):
    return [b.any(lambda type: True).type for _ in range(b.pick([1, 1, 2]))]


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
    b.scope.tensors += results


def execute_region(b, first=None):
    types = result_types(b)
    results = b.variables(types)
    b.line(f"{listed(names_of(results))} = scf.execute_region -> ({listed(types)}) {{")
    with b.nested(has_blocks=True):
        if first:
            first(b)
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")
    b.scope.tensors += results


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
        b.scope.tensors += arguments


def diamond(b):
    if not b.scope.has_blocks:
        return execute_region(b, diamond)
    slots = carried_values(b)
    types, results = types_of(slots), b.variables(types_of(slots))
    left, right, join = b.fresh("^left"), b.fresh("^right"), b.fresh("^join")
    skips = b.one_in(3)
    other = _branch(join, None, [b.of(type) for type in types]) if skips else right
    b.line(f"cf.cond_br {b.condition()}, {_branch(left, None, slots)}, {other}")
    for block, arguments in [(left, arguments_for(b, slots)), (right, [])][: 2 - skips]:
        b.line(f"{block}({listed(declared(arguments))}):" if arguments else f"{block}:")
        with b.nested(None, has_blocks=True):
            b.line(f"cf.br {_branch(join, None, body(b, arguments, types, 1))}")
    b.line(f"{join}({listed(declared(results))}):")
    b.scope.tensors += results


def forall(b):
    init = tensors.ranked(b)
    shape = init.type.shape
    inits = [b.destination(init) if b.one_in(3) else init]
    if b.one_in(5):
        inits.append(b.shaped(shape))
    rows = 2 if shape[0] % 2 == 0 and b.below(3) else 1
    set_aside(b, b.static((rows, *shape[1:])))
    trips = shape[0] // rows - (shape[0] > rows and b.one_in(6))
    shared, results = arguments_for(b, inits), b.variables(types_of(inits))
    index = b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(shared, inits, strict=True))
    b.line(
        f"{listed(names_of(results))} = scf.forall ({index}) in ({trips}) "
        f"shared_outs({pairs}) -> ({listed(types_of(inits))}) {{"
    )
    with b.nested(silent=True):
        first = b.op(f"affine.apply affine_map<(d0) -> (d0 * {rows})>({index})")
        b.scope.indices.append((index, trips - 1))
        offsets = [first] + [0] * len(shape[1:])
        part = tensors.box(b, shape, offsets, (rows, *shape[1:]))
        b.scope.slices.append(part)
        sources = [
            b.pick([own, own, outer, init])
            for own, outer in zip(shared, inits, strict=True)
        ]
        tiles = [part.extract(b, source) for source in sources]
        del b.scope.tensors[-len(tiles) :]
        values = body(b, tiles, types_of(tiles), 1)
        b.line("scf.forall.in_parallel {")
        with b.nested():
            for value, own in zip(values, shared, strict=True):
                b.line(
                    f"tensor.parallel_insert_slice {value} into {own}{part.text} : {value.type} into {own.type}"
                )
    after_loop(b, results, inits, trips * rows == shape[0])


def _element(b):
    """One element, in a region that repeats without looking like a loop."""
    if b.has("bodies") and b.one_in(2):
        old = b.any()
        before = extract(b, old)
        return b.arith("add", before, extract(b, update(b, old)))
    return extract(b) if b.one_in(2) else b.scalar()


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
    tensors.pointwise(b, [source], b.destination(source), body=lambda: _element(b))
