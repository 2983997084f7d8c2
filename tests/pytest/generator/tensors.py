"""Statements without control flow. An update returns a tensor of its target's type."""

import math
from dataclasses import dataclass

from .buffers import through_buffer
from .builder import Builder, Type


def listed(items):
    return ", ".join(map(str, items))


def typed_list(variables):
    return f"{listed(variables)} : {listed(var.type for var in variables)}"


@dataclass(frozen=True)
class Slice:
    whole: tuple
    text: str
    type: Type

    def extract(self, b, source):
        text = (
            f"tensor.extract_slice {source}{self.text} : {source.type} to {self.type}"
        )
        return b.tensor(text, self.type, source.defined)

    def insert(self, b, part, target):
        return b.tensor(
            f"tensor.insert_slice {part} into {target}{self.text} : {part.type} into {target.type}",
            target.type,
            target.defined,
        )


def box(b, whole, offsets, sizes):
    text = f"[{listed(offsets)}] [{listed(sizes)}] [{listed(1 for _ in sizes)}]"
    return Slice(whole, text, b.static(sizes))


def some_slice(b, whole, sizes=None):
    known = [part for part in b.scope.slices if part.whole == whole]
    if known and sizes is None and b.one_in(2):
        return b.recent(known)
    is_free = sizes is None
    sizes = sizes or [b.pick([max(n // 2, 1), n, max(n - 2, 1), 1]) for n in whole]
    strides = [
        2 if 2 * size <= n and b.one_in(5) else 1
        for size, n in zip(sizes, whole, strict=True)
    ]
    room = [n - 1 - (k - 1) * s for n, k, s in zip(whole, sizes, strides, strict=True)]
    offsets = [b.index(n) if n and b.one_in(2) else b.below(n + 1) for n in room]
    type = b.type(tuple(sizes)) if is_free else b.static(sizes)
    spelled = [
        b.hidden(n) if d else n for n, d in zip(sizes, type.dynamic, strict=True)
    ]
    if is_free and 1 in sizes and not any(type.dynamic) and b.one_in(2):
        type = b.static([size for size in sizes if size != 1])
    part = Slice(
        whole, f"[{listed(offsets)}] [{listed(spelled)}] [{listed(strides)}]", type
    )
    b.scope.slices.append(part)
    return part


def ranked(b):
    return b.any(lambda type: type.rank and not type.ragged, [(4,), (4, 4), (6,)])


def extract(b, source=None):
    source = source or b.any(lambda type: True)
    value = b.op(f"tensor.extract {source}[{b.position(source.type)}] : {source.type}")
    b.scope.scalars.append(value)
    return value


insert, fill = Builder.insert, Builder.fill


def generic(b, inputs, outputs, maps, kinds, reads, body=None):
    """A linalg.generic whose result depends on each input, and on their order."""
    dims = listed(f"d{n}" for n in range(len(kinds)))
    maps = listed(f"affine_map<({dims}) -> ({listed(map)})>" for map in maps)
    kinds = listed(f'"{kind}"' for kind in kinds)
    results = b.variables(output.type for output in outputs)
    ins = f" ins({typed_list(inputs)})" if inputs else ""
    b.line(
        f"{listed(r.name for r in results)} = linalg.generic {{indexing_maps = [{maps}], "
        f"iterator_types = [{kinds}]}}{ins} outs({typed_list(outputs)}) {{"
    )
    types = listed(output.type for output in outputs)
    with b.nested(f"}} -> {types if len(outputs) == 1 else f'({types})'}", silent=True):
        arguments = [b.fresh("%e") for _ in (*inputs, *outputs)]
        b.line(f"^bb0({listed(f'{name}: {b.element}' for name in arguments)}):")
        terms = arguments[: len(inputs) + reads]
        if dims and b.one_in(8):
            index = b.op("linalg.index 0 : index")
            b.scope.indices.append((index, 99))
            terms.append(b.from_index(index))
        if body:
            terms.append(body())
        elif b.one_in(10):
            terms.append(extract(b))
        if len(terms) < 2:
            terms.append(b.scalar())
        value = terms[0]
        for term in terms[1:]:
            value = b.arith(b.pick(["add", "sub"]), value, term)
        yielded = [value, terms[0]][: len(outputs)]
        b.line(f"linalg.yield {listed(yielded)} : {listed(b.element for _ in yielded)}")
    b.scope.tensors += results
    return results[0]


def increment(b, target):
    """An update that shows if it happens twice, or to the wrong tensor."""
    element = f"{target}[{b.position(target.type)}] : {target.type}"
    value = b.arith("add", b.op(f"tensor.extract {element}"), b.number(1 + b.below(90)))
    return b.tensor(f"tensor.insert {value} into {element}", target.type)


def identity(rank):
    return [f"d{n}" for n in range(rank)]


def pointwise(b, inputs, target, reads=False, body=None):
    rank = target.type.rank
    maps = [identity(rank)] * (len(inputs) + 1)
    return generic(b, inputs, [target], maps, ["parallel"] * rank, reads, body)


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
    if not target.type.rank or target.type.ragged:
        return insert(b, target)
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
    source = ranked(b)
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
]


def update(b, target):
    return (b.pick(UPDATES) if b.program.budget > 0 else insert)(b, target)


def view(b):
    source = ranked(b)
    some_slice(b, source.type.shape).extract(b, source)


def recast(b):
    source = b.any()
    b.cast(source, b.type(source.type.shape))


def select(b):
    first = b.any(lambda type: True)
    second, condition = b.of(first.type), b.condition()
    b.tensor(f"arith.select {condition}, {first}, {second.typed}", first.type)


def reshape(b):
    source = b.any()
    type, count = source.type, math.prod(source.type.shape)
    if b.one_in(4) and type.rank:
        result = b.static(
            (2, count // 2) if count % 2 == 0 and b.one_in(2) else (count,)
        )
        sizes = listed(b.index_constant(size) for size in result.shape)
        sizes_type = f"tensor<{result.rank}xindex>"
        sizes = b.op(f"tensor.from_elements {sizes} : {sizes_type}")
        text = f"tensor.reshape {source}({sizes}) : ({type}, {sizes_type}) -> {result}"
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


def resize(b, target=None):
    """A tensor whose size only the run knows: longer or shorter than the last."""
    type = Type(b.element, (None,), (True,))
    source = target or b.of(type)
    if b.one_in(2):
        extra = b.shaped((2,))
        text = (
            f"tensor.concat dim(0) {source}, {extra} : ({type}, {extra.type}) -> {type}"
        )
        return b.tensor(text, type)
    half = f"arith.ceildivui {b.sizes(type, source)}, {b.index_constant(2)} : index"
    text = f"tensor.extract_slice {source}[0] [{b.op(half)}] [1] : {type} to {type}"
    return b.tensor(text, type)
