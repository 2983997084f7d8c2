"""Statements without control flow. An update returns a tensor of its target's type."""

import math

from .buffers import through_buffer
from .builder import Builder
from .generics import generic, identity, pointwise
from .ragged import window
from .rare import rare_update
from .slices import box, some_slice
from .values import Type, listed, typed_list

insert, fill = Builder.insert, Builder.fill


def increment(b, target):
    """An update that shows if it happens twice, or to the wrong tensor."""
    element = f"{target}[{b.position(target.type)}] : {target.type}"
    value = b.arith("add", b.op(f"tensor.extract {element}"), b.number(1 + b.below(90)))
    return b.tensor(f"tensor.insert {value} into {element}", target.type)


def elementwise(b, target, source=None):
    """Write `target` from inputs that may be the target, turned or broadcast."""
    type = target.type
    reads = target.defined and b.one_in(3)
    if type.ragged:
        return pointwise(b, [source or target], target, reads)
    inputs = [source or b.shaped(type.shape)]
    inputs += [b.shaped(type.shape) for _ in range(b.below(2))]
    if b.one_in(4):
        name = b.pick(["add", "sub"]) if len(inputs) == 2 else "copy"
        text = f"linalg.{name} ins({typed_list(inputs)}) outs({target.typed}) -> {type}"
        return b.tensor(text, type)
    maps = [identity(type.rank) for _ in range(len(inputs) + 1)]
    twist = b.below(8) if type.rank else 0
    if twist == 5 and not any(inputs[0].type.dynamic):
        maps[0][0] = f"{type.shape[0] - 1} - d0"
    elif twist in (4, 6) and type.shape == type.shape[::-1]:
        maps[0].reverse()
    elif twist == 7:
        inputs.append(b.shaped(type.shape[1:]))
        maps.insert(-1, identity(type.rank)[1:])
    outputs = [target]
    if b.one_in(10):
        outputs.append(b.destination(inputs[0]))
        maps.append(identity(type.rank))
    return generic(b, inputs, outputs, maps, ["parallel"] * type.rank, reads)


def chain(b, source=None):
    """Elementwise ops that all name one destination, as front ends write them."""
    value = source or b.any(lambda type: True)
    target = b.destination(value)
    if b.one_in(4) and not value.type.ragged:
        target = b.fill(target)
    for _ in range(1 + b.below(3)):
        value = elementwise(b, target, value)
    return value


def recompute(b, target):
    """A new tensor from the old one."""
    if not target.defined:
        return elementwise(b, target)
    value = chain(b, target)
    return value if value.type == target.type else b.cast(value, target.type)


def through_slice(b, target):
    """Take a slice, update it, and put it back: mostly where it came from."""
    if not target.type.rank:
        return insert(b, target)
    if target.type.ragged:
        part = window(b, target)
        return part.insert(b, update(b, part.extract(b, target)), target)
    part = some_slice(b, target.type.shape)
    tile = part.extract(b, b.shaped(target.type.shape) if b.one_in(6) else target)
    for _ in range(b.pick([1, 1, 2, 0])):
        tile = update(b, tile)
    if tile.type.rank == target.type.rank and b.one_in(4):
        part = some_slice(b, target.type.shape, tile.type.shape)
    if b.one_in(6):
        target = insert(b, target)
    tile = tile if tile.defined else b.fill(tile)
    return part.insert(
        b, tile if tile.type == part.type else b.cast(tile, part.type), target
    )


def paste(b, target):
    if not target.type.rank or target.type.ragged:
        return insert(b, target)
    part = some_slice(b, target.type.shape)
    return part.insert(b, b.of(part.type), target)


def assemble(b):
    """Pieces are computed first. Where they go, and their whole, come after them."""
    whole = b.pick([(4,), (6,), (4, 4)])
    sizes = (2, *whole[1:])
    pieces = [chain(b, b.shaped(sizes)) for _ in range(1 + b.below(2))]
    target = b.empty(b.type(whole)) if b.one_in(2) else b.shaped(whole)
    first = b.hidden(b.below(2)) if b.one_in(2) else b.index(1)
    for number, piece in enumerate(pieces):
        offset = b.compute("muli", first, 2)
        if number:
            offset = b.compute("subi", 2, offset) if b.below(3) else b.index(2)
        part = box(b, whole, [offset, *(0 for _ in whole[1:])], sizes)
        target = part.insert(b, b.cast(piece, part.type), target)
    if not target.defined:
        part.extract(b, target).defined = True


def stencil(b, target):
    """A new interior, from shifted slices of the old tensor."""
    shape = target.type.shape
    if target.type.ragged or not target.defined or min(shape, default=0) < 4:
        return through_slice(b, target)
    sizes = [size - 2 for size in shape]
    shifted = [
        box(b, shape, [first, *[b.pick([1, 0, 2]) for _ in shape[1:]]], sizes)
        for first in (0, 2)
    ]
    inputs = [part.extract(b, target) for part in shifted]
    interior = box(b, shape, [1] * len(shape), sizes)
    into = interior.extract(b, target) if b.one_in(4) else b.destination(inputs[0])
    value = pointwise(b, inputs, into)
    if b.one_in(3):
        value = elementwise(b, into, value)
    border = b.of(target.type) if b.one_in(5) else target
    return interior.insert(b, b.cast(value, interior.type), border)


def halves(b, target):
    """Overwrite a tensor in two parts."""
    shape = target.type.shape
    if target.type.ragged or not shape or shape[0] % 2:
        return fill(b, target)
    sizes = (shape[0] // 2, *shape[1:])
    for first in b.pick([(0, sizes[0]), (sizes[0], 0)]):
        part = box(b, shape, [first] + [0] * len(shape[1:]), sizes)
        tile = (
            elementwise(b, part.extract(b, target)) if b.one_in(2) else b.of(part.type)
        )
        target = part.insert(b, tile, target)
    target.defined = True
    return target


def contraction(b, target):
    shape = target.type.shape
    if target.type.ragged or len(shape) > 2:
        return elementwise(b, target)
    target = target if target.defined and b.below(3) else b.fill(target)
    inner = shape[-1] if shape else 4
    lhs = b.shaped((*shape[:1], inner))
    if b.one_in(3):
        maps = [identity(lhs.type.rank), identity(lhs.type.rank - 1)]
        kinds = ["parallel"] * (lhs.type.rank - 1) + ["reduction"]
        if len(shape) < 2:
            return generic(b, [lhs], [target], maps, kinds, True)
    inputs = typed_list([lhs, b.shaped((inner, *shape[1:]))])
    name = ["dot", "matvec", "matmul"][len(shape)]
    text = f"linalg.{name} ins({inputs}) outs({target.typed}) -> {target.type}"
    return b.tensor(text, target.type)


def transfer(b, target):
    """Write a vector over all of a tensor, over a part, or past its end."""
    type = target.type
    if not b.has("vector") or not type.rank or type.ragged:
        return insert(b, target)
    source = b.ranked()
    size = b.pick([type.shape[-1], 2])
    vector = f"vector<{size}x{b.element}>"
    read = f"vector.transfer_read {source}[{b.position(source.type)}], {b.number(7)}"
    value = b.op(f"{read} : {source.type}, {vector}")
    position, bounds = b.position(type), ""
    if size <= type.shape[-1] and b.one_in(2):
        position = listed(b.index_constant(0) for _ in type.shape)
        bounds = " {in_bounds = [true]}"
    defined = target.defined or (bool(bounds) and type.shape == (size,))
    write = f"vector.transfer_write {value}, {target}[{position}]{bounds}"
    return b.tensor(f"{write} : {vector}, {type}", type, defined)


def view(b):
    source = b.ranked()
    return some_slice(b, source.type.shape).extract(b, source)


def recast(b):
    source = b.any()
    b.cast(source, b.type(source.type.shape))


def select(b):
    first = b.any(lambda type: True)
    second, condition = b.of(first.type), b.condition()
    b.tensor(f"arith.select {condition}, {first}, {second.typed}", first.type)


def reshape(b):
    source = view(b) if b.one_in(3) else b.any()
    type, count = source.type, math.prod(source.type.shape)
    if b.one_in(4) and type.rank:
        result = b.static(
            (2, count // 2) if count % 2 == 0 and b.one_in(2) else (count,)
        )
        sizes = listed(b.index_constant(size) for size in result.shape)
        sizes_type = f"tensor<{result.rank}xindex>"
        sizes = b.op(f"tensor.from_elements {sizes} : {sizes_type}")
        text = f"tensor.reshape {source}({sizes}) : ({type}, {sizes_type}) -> {result}"
    elif type.rank > 2 and b.one_in(2):
        shape = (math.prod(type.shape[:-1]), type.shape[-1])
        result = Type(b.element, shape, (any(type.dynamic[:-1]), type.dynamic[-1]))
        groups = [list(range(type.rank - 1)), [type.rank - 1]]
        text = f"tensor.collapse_shape {source} {groups} : {type} into {result}"
    elif type.rank > 1:
        result = Type(b.element, (count,), (any(type.dynamic),))
        text = f"tensor.collapse_shape {source} [{list(range(type.rank))}] : {type} into {result}"
    elif type.rank:
        rows = 2 if count % 2 == 0 else 1
        result = Type(b.element, (rows, count // rows), (False, type.dynamic[0]))
        columns = b.hidden(count // rows) if type.dynamic[0] else count // rows
        text = f"tensor.expand_shape {source} [[0, 1]] output_shape [{rows}, {columns}] : {type} into {result}"
    else:
        result = b.static((1,))
        text = (
            f"tensor.expand_shape {source} [] output_shape [1] : {type} into {result}"
        )
    b.tensor(text, result)


def through_reshape(b, target):
    """Update a tensor in another shape, and give it its own back."""
    type = target.type
    if not b.has("reshape") or not type.rank or any(type.dynamic):
        return insert(b, target)
    count = math.prod(type.shape)
    rows = 2 if count % 2 == 0 else 1
    other = b.static((count,) if type.rank > 1 else (rows, count // rows))
    return _regroup(b, update(b, _regroup(b, target, other)), type)


def _regroup(b, source, type):
    groups = [list(range(max(type.rank, source.type.rank)))]
    text = f"collapse_shape {source} {groups}"
    if type.rank > 1:
        text = f"expand_shape {source} {groups} output_shape {list(type.shape)}"
    return b.tensor(f"tensor.{text} : {source.type} into {type}", type, source.defined)


def concat(b):
    first = b.any(
        lambda type: type.rank and (type.shape[0] or 0) <= 4, [(2,), (2, 4), (4,)]
    )
    second = b.shaped((2,) if first.type.ragged else first.type.shape)
    shape = (first.type.shape[0] and 2 * first.type.shape[0], *first.type.shape[1:])
    either = zip(first.type.dynamic, second.type.dynamic, strict=True)
    dynamic = tuple(all(pair) if n else any(pair) for n, pair in enumerate(either))
    result = Type(b.element, shape, dynamic)
    text = f"tensor.concat dim(0) {first}, {second} : ({first.type}, {second.type}) -> {result}"
    b.tensor(text, result)


UPDATES = [insert, insert, elementwise, elementwise, through_slice, through_slice]
UPDATES += [
    recompute,
    fill,
    paste,
    stencil,
    halves,
    contraction,
    transfer,
    through_buffer,
    through_reshape,
    rare_update,
]


def update(b, target):
    return (b.pick(UPDATES) if b.program.budget > 0 else insert)(b, target)
