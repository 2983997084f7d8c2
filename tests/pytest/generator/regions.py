"""What goes into a region, and what it passes on."""

from . import memrefs, ragged, tensors
from .buffers import holding, lend, share_buffer, snapshot, use_buffer
from .generics import pointwise
from .printing import observe, observe_leftovers
from .tensors import update
from .values import is_buffer, listed, typed_list

MAX_DEPTH = 3


def statement(b):
    nesting = b.program.nesting if b.scope.depth < MAX_DEPTH else []
    b.pick(b.program.flat + nesting)(b)


def statements(b, most):
    # A flag before each statement lets the shrinker delete any one of them.
    for _ in range(most):
        if b.program.budget <= 0 or not b.below(min(most + 1, 16)):
            return
        statement(b)


def declared(variables):
    return [f"{var.name}: {var.type}" for var in variables]


def names_of(variables):
    return [var.name for var in variables]


def types_of(variables):
    return [var.type for var in variables]


def set_aside(b, type):
    b.scope.spare = []
    if not type.ragged and b.one_in(2):
        b.fill(b.empty(type))
        b.scope.spare = [b.scope.tensors.pop()]


def value_of(b, type):
    return memrefs.of(b, type) if is_buffer(type) else b.of(type)


def _may_lend(b):
    return b.has("buffers") and b.has("snapshots") and b.one_in(2)


def _passed_on(b, type):
    """A memref that leaves a region, perhaps that of a tensor."""
    if not _may_lend(b):
        return memrefs.of(b, type, leaving=True)
    source = b.of(type.tensor)
    made = holding(b, source) if type.writable else lend(b, source)
    if made.type.layout and not type.layout:
        made = memrefs.duplicate(b, made)
    return memrefs.cast(b, made, type)


def carried_buffers(b):
    if not b.has("memrefs") or not b.one_in(4):
        return []
    first = memrefs.passable(b, lend(b) if _may_lend(b) else memrefs.some(b))
    return [first, memrefs.of(b, first.type)] if b.one_in(2) else [first]


def carried_values(b):
    """The first values of what a loop or a call carries: tensors, and then memrefs."""
    return carried_tensors(b) + carried_buffers(b)


def carried_tensors(b):
    """They are often of one type."""
    first = b.any(lambda type: True)
    if b.has("ragged") and b.has("dynamic") and b.one_in(6):
        first = b.of(ragged.vector_type(b))
    set_aside(b, first.type)
    if not first.type.ragged and b.one_in(5):
        share_buffer(b, first)
    slots = [first]
    for _ in range(b.pick([0, 1, 1, 2])):
        kind = b.below(6)
        if kind == 5 and not first.type.ragged:
            slots.append(b.keep(b.empty(first.type)))
        elif kind == 4:
            slots.append(b.any())
        else:
            slots.append(b.new(first.type) if kind % 2 else b.of(first.type))
    return slots


def arguments_for(b, slots):
    arguments = b.variables(types_of(slots), "%a")
    for argument, slot in zip(arguments, slots, strict=True):
        argument.defined = slot.defined
    return arguments


def _next_value(b, type, own, arguments, style):
    """What a region passes on in one slot, where it received `own`."""
    alike = [var for var in arguments if var.type == type and var.defined]
    kind = style if style is not None and b.below(4) else b.below(6)
    if own is not None and kind < 3:
        if type.ragged and own.defined and b.one_in(2):
            return ragged.resize(b, own)
        step = [update, tensors.recompute, tensors.stencil][kind]
        value = step(b, own)
        return value if value.defined else tensors.elementwise(b, value)
    if alike and kind in (3, 4):
        after = alike.index(own) + 1 if own in alike else b.below(len(alike))
        neighbour = alike[after % len(alike)]
        return update(b, neighbour) if kind == 4 and b.one_in(2) else neighbour
    return b.of(type)


def _juggle(b, arguments, types):
    """Update what came in, show it, and pass on any mix of old, new and outer values."""
    spare = [var for var in b.scope.spare if var.type in types]
    outer = [*spare, *spare, *(b.of(type) for type in dict.fromkeys(types))]
    scratch = spare or [var for var in b.scope.tensors if var.type in types]
    b.scope.tensors += arguments
    old = [var for var in arguments if var.defined]
    if b.one_in(5):
        # Only a loop of no iterations shows what its inits held.
        old, new = [], [b.fill(var) for var in arguments]
    else:
        new = [tensors.increment(b, var) for var in old if b.below(4)]
    if spare and b.one_in(2):
        new.append(tensors.increment(b, spare[0]))
    for type in dict.fromkeys(types):
        alike = [var for var in (*old, *new) if var.type == type]
        targets = [var for var in scratch if var.type == type]
        if alike and targets and not type.ragged and b.one_in(2):
            # The destination is from above, and is written before or after a read.
            blank = [var for var in targets if not var.defined]
            target = b.pick(blank or targets)
            new.append(pointwise(b, [b.pick(alike)], target))
            if b.one_in(2):
                new[-1] = pointwise(b, [new[-1]], b.pick(alike), reads=True)
    if b.has("buffers") and b.has("snapshots") and not b.scope.silent:
        last = [var for var in b.scope.buffers[-1:] if var.type.tensor in types]
        new += [snapshot(b, var) for var in last]
    for var in (*old, *new):
        if not b.scope.silent and b.one_in(2 if var in new else 5):
            observe(b, var)
    values = []
    for type in types:
        group = b.pick([new, new, new, values, values, outer, old])
        alike = [var for var in group if var.type == type]
        alike = alike or [var for var in (*new, *outer) if var.type == type]
        values.append(b.pick(alike))
    return values


def body(b, arguments, types, most=2):
    """Fill a region that receives `arguments`; return defined values of `types`."""
    received = b.keep_all(var for var in arguments if is_buffer(var.type))
    if received and b.below(3):
        use_buffer(b, b.pick(received))
    values = iter(
        _tensor_body(
            b,
            [var for var in arguments if var not in received],
            [type for type in types if not is_buffer(type)],
            most,
        )
    )
    values = [
        _passed_on(b, type) if is_buffer(type) else next(values) for type in types
    ]
    if received and b.one_in(3):
        use_buffer(b, b.pick(received))
    return values


def _tensor_body(b, arguments, types, most):
    if arguments and b.one_in(2 if b.scope.spare else 4):
        return _juggle(b, arguments, types)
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


def trip_count(b):
    count = b.pick([2, 3, 1, 0, 3, 0, 3, 4])
    if b.scope.indices and b.one_in(5):
        return b.index(3), 0, 3
    return b.hidden(count), count, count


def after_loop(b, results, slots, least):
    for result, slot in zip(results, slots, strict=True):
        result.defined = slot.defined or least > 0
        b.keep(result)


def counted_loop(b, inits, step, iterations=None, first=0, stride=1):
    """The results of an scf.for that yields `step(*iter_args)`. None is in scope yet."""
    types, (bound, least, most) = types_of(inits), iterations or trip_count(b)
    arguments, results = arguments_for(b, inits), b.variables(types)
    pairs = listed(f"{a.name} = {s}" for a, s in zip(arguments, inits, strict=True))
    if (first, stride) != (0, 1):
        bound = b.hidden(max(first + most * stride - b.below(stride), 0))
    index, start = b.fresh("%i"), b.index_constant(first)
    b.line(
        f"{listed(names_of(results))} = scf.for {index} = {start} to {bound} step {b.index_constant(stride)} "
        f"iter_args({pairs}) -> ({listed(types)}) {{"
    )
    with b.nested():
        b.scope.indices.append((index, first + stride * max(most - 1, 0)))
        b.line(f"scf.yield {typed_list(step(*arguments))}")
    for result, init in zip(results, inits, strict=True):
        result.defined = init.defined or least > 0
    return results


def arm(b, types, close="}", **changes):
    with b.nested(close, **changes):
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")
