"""Tensors of rank 1 whose size only the run knows."""

from .generics import pointwise
from .slices import Slice
from .values import Type, Var


def vector_type(b):
    return Type(b.element, (None,), (True,))


def span(b, offset, size):
    return Slice((None,), [offset], [size], [1], vector_type(b))


def window(b, source):
    """The front or the back half."""
    size = b.dim(source)
    half = b.compute("ceildivui", size, 2)
    return span(b, b.compute("subi", size, half) if b.one_in(2) else 0, half)


def computed(b):
    """The result of an op that could compute into any destination of its size."""
    type = vector_type(b)
    if b.one_in(2):
        return b.fill(b.empty(type))
    source = b.of(type)
    return pointwise(b, [source], b.empty(type, source))


def _pad(b, source):
    type, value = source.type, b.scalar()
    low, result = b.index(1), Var(b.fresh(), type)
    b.line(f"{result.name} = tensor.pad {source} low[{low}] high[{b.below(2)}] {{")
    with b.nested(f"}} : {type} to {type}"):
        b.line(f"^bb0({b.fresh('%i')}: index):")
        b.line(f"tensor.yield {value} : {b.element}")
    return b.keep(result)


def resize(b, target=None):
    """A tensor of the same type, which may be longer or shorter."""
    type = vector_type(b)
    source, kind = target or b.of(type), b.below(5)
    if kind == 0:
        return window(b, source).extract(b, source)
    if kind == 1:
        extra = b.shaped((2,))
        text = (
            f"tensor.concat dim(0) {source}, {extra} : ({type}, {extra.type}) -> {type}"
        )
        return b.tensor(text, type)
    if kind == 2:
        return _pad(b, source)
    other = computed(b)
    if kind == 3:
        return other
    return b.tensor(f"arith.select {b.condition()}, {source}, {other.typed}", type)


def paste(b):
    """Insert a tensor that may have changed its size since it was computed."""
    target = b.any(lambda type: type.rank == 1, [(4,), (6,)])
    room, size = b.dim(target), b.size()
    size = b.compute("minui", size, room)
    part = span(b, b.compute("subi", room, size) if b.one_in(2) else 0, size)
    type = part.type
    fitting = b.fill(Var(b.op(f"tensor.empty({size}) : {type}"), type))
    other = computed(b)
    fits = b.compare("eq", b.dim(other), size)
    if b.one_in(2):
        value = b.tensor(f"arith.select {fits}, {other}, {fitting.typed}", type)
    else:
        value = b.keep(Var(b.fresh(), type))
        b.line(f"{value.name} = scf.if {fits} -> ({type}) {{")
        for close, yielded in (("} else {", other), ("}", fitting)):
            with b.nested(close):
                b.line(f"scf.yield {yielded.typed}")
    part.insert(b, b.insert(value) if b.one_in(2) else value, target)
