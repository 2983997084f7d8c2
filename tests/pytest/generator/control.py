"""Regions, blocks and functions, and the choice of each statement."""

from dataclasses import dataclass

from . import tensors
from .buffers import use_buffer
from .builder import SHAPES, Builder, Scope, Type, Var
from .printing import observe, observe_leftovers
from .tensors import extract, listed, typed_list, update

MAX_DEPTH = 3


def _parameters(variables):
    return [f"{var.name}: {var.type}" for var in variables]


def _names(variables):
    return [var.name for var in variables]


def _types(variables):
    return [var.type for var in variables]


def _slots(b):
    """The first values of what a loop or a call carries, often of one type."""
    first = b.any(lambda type: True)
    if b.has("ragged") and b.has("dynamic") and b.one_in(10):
        first = b.of(Type(b.element, (None,), (True,)))
    slots = [first]
    for _ in range(b.pick([0, 1, 0, 1, 2])):
        kind = b.below(6)
        if kind == 5 and not first.type.ragged:
            slots.append(b.keep(b.empty(first.type)))
        elif kind == 4:
            slots.append(b.any())
        else:
            slots.append(b.new(first.type) if kind % 2 else b.of(first.type))
    return slots


def _arguments(b, slots):
    arguments = b.variables(_types(slots), "%a")
    for argument, slot in zip(arguments, slots, strict=True):
        argument.defined = slot.defined
    return arguments


def _next_value(b, type, own, arguments, style):
    """What a region passes on in one slot, where it received `own`."""
    alike = [var for var in arguments if var.type == type and var.defined]
    kind = style if style is not None and b.below(4) else b.below(6)
    if own is not None and kind < 3:
        if type.ragged and own.defined and b.one_in(2):
            return tensors.resize(b, own)
        step = [update, tensors.recompute, tensors.stencil][kind]
        value = step(b, own)
        return value if value.defined else tensors.elementwise(b, value)
    if alike and kind in (3, 4):
        after = alike.index(own) + 1 if own in alike else b.below(len(alike))
        neighbour = alike[after % len(alike)]
        return update(b, neighbour) if kind == 4 and b.one_in(2) else neighbour
    return b.of(type)


def body(b, arguments, types, most=2):
    """Fill a region that receives `arguments`; return defined tensors of `types`."""
    start = len(b.scope.tensors)
    b.scope.tensors += arguments
    statements(b, most)
    style = b.pick([0, None, 3, 4, 1, 0])
    owns = [
        arguments[n] if n < len(arguments) and arguments[n].type == type else None
        for n, type in enumerate(types)
    ]
    owns = [
        own or (b.of(type) if b.one_in(2) else None)
        for own, type in zip(owns, types, strict=True)
    ]
    values = [
        _next_value(b, type, own, arguments, style)
        for type, own in zip(types, owns, strict=True)
    ]
    if b.one_in(4):
        statements(b, 1)
    observe_leftovers(b, start + len(arguments), values)
    return values


def _trips(b):
    count = b.pick([2, 3, 1, 0, 3, 2, 4])
    if b.scope.indices and b.one_in(5):
        return b.index(3), 0, 3
    return b.hidden(count), count, count


def _after_loop(b, results, slots, least):
    for result, slot in zip(results, slots, strict=True):
        result.defined = slot.defined or least > 0
        b.keep(result)


def for_loop(b):
    slots = _slots(b)
    arguments, results = _arguments(b, slots), b.variables(_types(slots))
    (bound, least, most), index = _trips(b), b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(arguments, slots, strict=True))
    b.line(
        f"{listed(_names(results))} = scf.for {index} = {b.index_constant(0)} to {bound} "
        f"step {b.index_constant(1)} iter_args({pairs}) -> ({listed(_types(slots))}) {{"
    )
    with b.nested():
        b.scope.indices.append((index, max(most - 1, 0)))
        b.line(f"scf.yield {typed_list(body(b, arguments, _types(slots)))}")
    _after_loop(b, results, slots, least)


def while_loop(b):
    slots = _slots(b)
    arguments, (bound, _, most) = _arguments(b, slots), _trips(b)
    passed = _types(slots)
    if b.one_in(3):
        passed = b.pick([passed[::-1], passed[:1], [*passed, b.any().type]])
    results, inner = b.variables(passed), b.variables(passed, "%a")
    before, after = b.fresh("%i"), b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(arguments, slots, strict=True))
    b.line(
        f"{b.fresh()}, {listed(_names(results))} = scf.while ({before} = {b.index_constant(0)}, {pairs}) "
        f": (index, {listed(_types(slots))}) -> (index, {listed(passed)}) {{"
    )
    with b.nested("} do {"):
        b.scope.indices.append((before, most))
        plain = passed == _types(slots) and all(slot.defined for slot in slots)
        values = (
            arguments if plain and b.below(3) == 0 else body(b, arguments, passed, 1)
        )
        more = b.op(f"arith.cmpi slt, {before}, {bound} : index")
        b.line(
            f"scf.condition({more}) {before}, {listed(values)} : index, {listed(passed)}"
        )
    with b.nested():
        b.line(f"^bb0({after}: index, {listed(_parameters(inner))}):")
        b.scope.indices.append((after, most))
        values = body(b, inner, _types(slots), 1)
        following = b.op(f"arith.addi {after}, {b.index_constant(1)} : index")
        b.line(
            f"scf.yield {following}, {listed(values)} : index, {listed(_types(slots))}"
        )
    b.scope.tensors += results


def _result_types(b):
    return [b.any(lambda type: True).type for _ in range(b.pick([1, 1, 2]))]


def _arm(b, types, close="}", **changes):
    with b.nested(close, **changes):
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")


def conditional(b):
    types = _result_types(b)
    results = b.variables(types)
    head = f"{listed(_names(results))} ="
    if b.one_in(5):
        index = b.index(2) if b.scope.indices else b.hidden(b.below(3))
        b.line(f"{head} scf.index_switch {index} -> {listed(types)}")
        for case in ("case 0", "case 2", "default")[b.below(2) :]:
            b.line(f"{case} {{")
            _arm(b, types)
    else:
        b.line(f"{head} scf.if {b.condition()} -> ({listed(types)}) {{")
        _arm(b, types, "} else {")
        _arm(b, types)
    b.scope.tensors += results


def execute_region(b, first=None):
    types = _result_types(b)
    results = b.variables(types)
    b.line(f"{listed(_names(results))} = scf.execute_region -> ({listed(types)}) {{")
    with b.nested(has_blocks=True):
        if first:
            first(b)
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")
    b.scope.tensors += results


def _branch(block, index, values):
    if index is None:
        return f"{block}({typed_list(values)})"
    return f"{block}({index}, {listed(values)} : index, {listed(_types(values))})"


def branch_loop(b):
    if not b.scope.has_blocks:
        return execute_region(b, branch_loop)
    slots = _slots(b)
    arguments, results = _arguments(b, slots), b.variables(_types(slots))
    (bound, least, most), index = _trips(b), b.fresh("%i")
    head, inside, after = b.fresh("^head"), b.fresh("^body"), b.fresh("^exit")
    b.line(f"cf.br {_branch(head, b.index_constant(0), slots)}")
    b.line(f"{head}({index}: index, {listed(_parameters(arguments))}):")
    tests_first = not b.one_in(3)
    if tests_first:
        more = b.op(f"arith.cmpi slt, {index}, {bound} : index")
        b.line(f"cf.cond_br {more}, {inside}, {_branch(after, None, arguments)}")
        b.line(f"{inside}:")
    with b.nested(None, has_blocks=True):
        b.scope.indices.append((index, most))
        values = body(b, arguments, _types(slots))
        following = b.op(f"arith.addi {index}, {b.index_constant(1)} : index")
        again = _branch(head, following, values)
        if tests_first:
            b.line(f"cf.br {again}")
        else:
            more = b.op(f"arith.cmpi slt, {following}, {bound} : index")
            b.line(f"cf.cond_br {more}, {again}, {_branch(after, None, values)}")
    b.line(f"{after}({listed(_parameters(results))}):")
    _after_loop(b, results, slots, least)
    if b.one_in(3):
        b.scope.tensors += arguments


def diamond(b):
    if not b.scope.has_blocks:
        return execute_region(b, diamond)
    slots = _slots(b)
    types, results = _types(slots), b.variables(_types(slots))
    left, right, join = b.fresh("^left"), b.fresh("^right"), b.fresh("^join")
    skips = b.one_in(3)
    other = _branch(join, None, [b.of(type) for type in types]) if skips else right
    b.line(f"cf.cond_br {b.condition()}, {_branch(left, None, slots)}, {other}")
    for block, arguments in [(left, _arguments(b, slots)), (right, [])][: 2 - skips]:
        b.line(
            f"{block}({listed(_parameters(arguments))}):" if arguments else f"{block}:"
        )
        with b.nested(None, has_blocks=True):
            b.line(f"cf.br {_branch(join, None, body(b, arguments, types, 1))}")
    b.line(f"{join}({listed(_parameters(results))}):")
    b.scope.tensors += results


def forall(b):
    init = tensors.ranked(b)
    shape = init.type.shape
    inits = [b.destination(init) if b.one_in(3) else init]
    if b.one_in(5):
        inits.append(b.shaped(shape))
    rows = 2 if shape[0] % 2 == 0 and b.below(3) else 1
    trips = shape[0] // rows - (shape[0] > rows and b.one_in(6))
    shared, results = _arguments(b, inits), b.variables(_types(inits))
    index = b.fresh("%i")
    pairs = listed(f"{a.name} = {s}" for a, s in zip(shared, inits, strict=True))
    b.line(
        f"{listed(_names(results))} = scf.forall ({index}) in ({trips}) "
        f"shared_outs({pairs}) -> ({listed(_types(inits))}) {{"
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
        values = body(b, tiles, _types(tiles), 1)
        b.line("scf.forall.in_parallel {")
        with b.nested():
            for value, own in zip(values, shared, strict=True):
                b.line(
                    f"tensor.parallel_insert_slice {value} into {own}{part.text} : {value.type} into {own.type}"
                )
    _after_loop(b, results, inits, trips * rows == shape[0])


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


@dataclass(frozen=True)
class Callee:
    name: str
    parameters: list
    results: list
    silent: bool

    def call(self, b, count, operands):
        results = b.variables(self.results)
        b.line(
            f"{listed(_names(results))} = func.call @{self.name}({count}, {listed(operands)}) "
            f": (index, {listed(self.parameters)}) -> ({listed(self.results)})"
        )
        b.scope.tensors += results
        return results


def _recurse(b, callee):
    """Call `callee`, the function being written, while its count is above zero."""
    more = b.op(f"arith.cmpi sgt, %n, {b.index_constant(0)} : index")
    results = b.variables(callee.results)
    b.line(
        f"{listed(_names(results))} = scf.if {more} -> ({listed(callee.results)}) {{"
    )
    with b.nested("} else {"):
        operands = body(b, [], callee.parameters, 0)
        count = b.op(f"arith.subi %n, {b.index_constant(1)} : index")
        if b.one_in(3):
            callee = _relay(b, callee)
        b.line(f"scf.yield {typed_list(callee.call(b, count, operands))}")
    _arm(b, callee.results)
    b.scope.tensors += results


def _header(callee, arguments, visibility="private ", marks=None, attributes=""):
    marks = marks or [""] * len(arguments)
    parameters = [p + m for p, m in zip(_parameters(arguments), marks, strict=True)]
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
    b.program.functions[relay.name] = b.finish(_header(relay, arguments))
    return relay


def _define(caller, parameters):
    silent = caller.scope.silent or caller.one_in(2)
    results = [caller.pick(parameters) for _ in range(caller.pick([1, 1, 2, 2, 3]))]
    callee = Callee(caller.fresh("f"), parameters, results, silent)
    b = Builder(
        caller.program,
        Scope(indices=[("%n", 2)], depth=caller.scope.depth + 1, silent=silent),
    )
    arguments = b.variables(parameters, "%a")
    if b.has("recursion") and b.one_in(4):
        b.scope.tensors += arguments
        _recurse(b, callee)
        values = body(b, b.scope.tensors[-len(results) :], results, 1)
    else:
        values = body(b, arguments, results, 3)
    b.line(f"func.return {typed_list(values)}")
    marks = [" {bufferization.writable = false}" * b.one_in(6) for _ in arguments]
    visibility = b.pick(["private ", "private ", ""])
    attributes = " attributes {no_inline}" * b.one_in(2)
    header = _header(callee, arguments, visibility, marks, attributes)
    b.program.functions[callee.name] = b.finish(header)
    b.program.callees.append(callee)
    return callee


def call(b):
    known = [f for f in b.program.callees if f.silent or not b.scope.silent]
    if known and b.one_in(2):
        callee = b.pick(known)
        operands = [b.of(type) for type in callee.parameters]
    else:
        operands = [slot for slot in _slots(b) if slot.defined]
        callee = _define(b, _types(operands))
    callee.call(b, b.index(2), operands)


def change(b):
    if b.scope.tensors:
        update(b, b.recent(b.scope.tensors))


def create(b):
    type = b.type(b.pick(SHAPES))
    b.keep(b.empty(type)) if b.one_in(3) else b.new(type)


# Each statement with its weight, and the features that it needs.
_FLAT = [
    (change, 14),
    (extract, 4),
    (observe, 2),
    (create, 2),
    (tensors.chain, 3),
    (tensors.view, 4),
    (tensors.select, 2),
    (tensors.concat, 1),
    (tensors.recast, 1, "dynamic"),
    (tensors.resize, 1, "dynamic", "ragged"),
    (tensors.reshape, 3, "reshape"),
    (use_buffer, 2, "buffers", "snapshots"),
]
_NESTING = [
    (for_loop, 14),
    (while_loop, 4),
    (conditional, 5),
    (execute_region, 1),
    (generate, 1),
    (pad, 2),
    (busy_generic, 1),
    (forall, 3, "forall"),
    (branch_loop, 2, "cf"),
    (diamond, 1, "cf"),
    (call, 7, "calls"),
]


def statement(b):
    table = _FLAT + (_NESTING if b.scope.depth < MAX_DEPTH else [])
    choices = [
        write
        for write, weight, *needs in table
        if all(map(b.has, needs))
        for _ in range(weight)
    ]
    b.pick(choices)(b)


def statements(b, most):
    # A flag before each statement lets the shrinker delete any one of them.
    for _ in range(most):
        if b.program.budget <= 0 or not b.below(min(most + 1, 16)):
            return
        statement(b)
