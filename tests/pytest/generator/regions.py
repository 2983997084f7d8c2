"""What goes into a region, and what it passes on."""

from . import tensors
from .builder import Type
from .printing import observe_leftovers
from .tensors import typed_list, update

MAX_DEPTH = 3


def statement(b):
    table = b.program.flat + (b.program.nesting if b.scope.depth < MAX_DEPTH else [])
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


def declared(variables):
    return [f"{var.name}: {var.type}" for var in variables]


def names_of(variables):
    return [var.name for var in variables]


def types_of(variables):
    return [var.type for var in variables]


def carried_values(b):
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


def trip_count(b):
    count = b.pick([2, 3, 1, 0, 3, 2, 4])
    if b.scope.indices and b.one_in(5):
        return b.index(3), 0, 3
    return b.hidden(count), count, count


def after_loop(b, results, slots, least):
    for result, slot in zip(results, slots, strict=True):
        result.defined = slot.defined or least > 0
        b.keep(result)


def arm(b, types, close="}", **changes):
    with b.nested(close, **changes):
        b.line(f"scf.yield {typed_list(body(b, [], types, 1))}")
