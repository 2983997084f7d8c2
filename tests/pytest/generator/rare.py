"""The ops that front ends seldom write. An update keeps its target's type."""

from .values import Type, listed, typed_list


def _add(b):
    return "arith.addf" if b.element == "f32" else "arith.addi"


def _linalg(b, name, inputs, target, tail=None):
    tail = f"-> {target.type}" if tail is None else tail
    text = f"linalg.{name} ins({typed_list(inputs)}) outs({target.typed}) {tail}"
    return b.tensor(text.rstrip(), target.type)


def _static(b, shape):
    return b.of(b.static(shape))


def _map(b, target):
    inputs = [_static(b, target.type.shape) for _ in range(2)]
    return _linalg(b, f"map {{ {_add(b)} }}", inputs, target, "")


def _elementwise(b, target):
    inputs = [b.shaped(target.type.shape) for _ in range(2)]
    return _linalg(b, "elementwise kind=#linalg.elementwise_kind<sub>", inputs, target)


def _transpose(b, target):
    order = list(range(target.type.rank))[::-1]
    source = _static(b, target.type.shape[::-1])
    return _linalg(b, "transpose", [source], target, f"permutation = {order}")


def _broadcast(b, target):
    source = _static(b, target.type.shape[1:])
    return _linalg(b, "broadcast", [source], target, "dimensions = [0]")


def _reduce(b, target):
    source = _static(b, (b.pick([4, 2]), *target.type.shape))
    return _linalg(b, f"reduce {{ {_add(b)} }}", [source], target, "dimensions = [0]")


def _convolve(b, target):
    shape = target.type.shape
    if len(shape) > 2:
        return _map(b, target)
    width = b.pick([1, 3])
    image = b.shaped(tuple(size + width - 1 for size in shape))
    inputs = [image, b.shaped((width,) * len(shape))]
    return _linalg(b, f"conv_{len(shape)}d", inputs, target)


def _pack(b, target):
    *outer, size = target.type.shape
    if len(outer) == 1:
        padded = size > 1 and b.one_in(2)
        source = _static(b, (outer[0] * size - padded,))
        head = f"pack {source}" + f" padding_value({b.scalar()} : {b.element})" * padded
        dim, tile = 0, size
    else:
        source = _static(b, (*outer, (size + 1) // 2, 2))
        head, dim, tile = f"unpack {source}", len(outer), 2
    text = (
        f"linalg.{head} inner_dims_pos = [{dim}] inner_tiles = [{tile}] into {target}"
    )
    return b.tensor(f"{text} : {source.type} -> {target.type}", target.type)


def _rows(b, type):
    """Coordinates in the first dimension, all different."""
    rows = list(range(type.shape[0]))[::-1][: b.pick([1, 2])]
    coordinates = f"tensor<{len(rows)}x1xindex>"
    name = b.op(f"arith.constant dense<{[[row] for row in rows]}> : {coordinates}")
    return name, coordinates, b.static((len(rows), 1, *type.shape[1:]))


def _scatter(b, target):
    type = target.type
    at, coordinates, rows = _rows(b, type)
    if b.one_in(2):
        source = b.of(rows)
    else:
        text = f"tensor.gather {b.of(type)}[{at}] gather_dims([0])"
        source = b.tensor(f"{text} : ({type}, {coordinates}) -> {rows}", rows)
    text = f"tensor.scatter {source} into {target}[{at}] scatter_dims([0]) unique"
    return b.tensor(f"{text} : ({rows}, {type}, {coordinates}) -> {type}", type)


def _masked(b, target):
    """A vector goes from any tensor into the lanes that a mask allows."""
    type, size = target.type, target.type.shape[-1]
    if not b.has("vector"):
        return _scatter(b, target)
    vector, flags = b.static((size,)).spelled("vector"), f"vector<{size}xi1>"
    mask = b.op(f"vector.create_mask {b.index(size)} : {flags}")
    origin = listed(b.index_constant(0) for _ in type.shape)
    source, kind = b.of(type), b.below(3)
    read = f"vector.transfer_read {source}[{origin}], {b.number(7)}"
    value = b.op(f"{read} : {type}, {vector}")
    write = f"vector.transfer_write {value}, {target}[{origin}]"
    if kind == 0:
        text = f"{write}, {mask} : {vector}, {type}"
    elif kind == 1:
        text = (
            f"vector.mask {mask} {{ {write} : {vector}, {type} }} : {flags} -> {type}"
        )
    else:
        lanes = f"vector<{size}xi32>"
        at = b.op(f"arith.constant dense<{list(range(size))[::-1]}> : {lanes}")
        tail = f"[{origin}][{at}], {mask}"
        types = f"{type}, {lanes}, {flags}, {vector}"
        value = b.op(f"vector.gather {source}{tail}, {value} : {types} into {vector}")
        text = f"vector.scatter {target}{tail}, {value} : {types} -> {type}"
    return b.tensor(text, type)


_UPDATES = [
    _map,
    _elementwise,
    _transpose,
    _broadcast,
    _reduce,
    _convolve,
    _pack,
    _scatter,
    _masked,
    _masked,
]


def rare_update(b, target):
    type = target.type
    if not b.has("rare-ops") or not 0 < type.rank < 4 or type.ragged:
        return b.insert(target)
    target = b.cast(target if target.defined else b.fill(target), b.static(type.shape))
    return b.cast(b.pick(_UPDATES)(b, target), type)


def _through_unranked(b, source):
    unranked = f"tensor<*x{b.element}>"
    value = b.op(f"tensor.cast {source.typed} to {unranked}")
    b.scope.indices.append((b.op(f"tensor.rank {value} : {unranked}"), 4))
    if b.one_in(2):
        b.insert(source)
    b.tensor(f"tensor.cast {value} : {unranked} to {source.type}", source.type)


def _through_other_elements(b, source):
    type = source.type
    name, element = "tensor.bitcast", "i32" if b.element == "f32" else "ui32"
    if b.element == "i32" and b.one_in(2):
        name, element = "arith.index_cast", "index"
    other = Type(element, type.shape, type.dynamic)
    value = b.op(f"{name} {source.typed} to {other}")
    if b.one_in(2):
        b.insert(source)
    b.tensor(f"{name} {value} : {other} to {type}", type)


def _through_freed(b, source):
    """A copy that the program frees itself, once it has read it."""
    type, start = source.type, len(b.scope.tensors)
    copy = b.insert(
        b.tensor(f"bufferization.alloc_tensor() copy({source}) : {type}", type)
    )
    b.extract(copy)
    b.line(f"bufferization.dealloc_tensor {copy.typed}")
    del b.scope.tensors[start:]


def rare_value(b):
    kinds = [_through_unranked, _through_other_elements, *[rare_update] * 6]
    b.pick(kinds if b.scope.silent else [*kinds, _through_freed])(b, b.any())
