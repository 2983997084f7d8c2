"""Statements on memrefs alone. A memref in scope is alive, and has all its elements."""

import math
from dataclasses import replace

from .builder import SHAPES, Builder
from .generics import pointwise
from .slices import some_slice
from .values import Buffer, listed, typed_list


def allocate(b, type, like=None, name="alloc"):
    """A memref without contents. Like all that these return, it is not yet in scope."""
    plain = replace(type, layout=(), writable=True)
    made = b.op(f"memref.{name}({b.sizes(type, like)}) : {plain}")
    home = b.scope.depth if name == "alloca" else -1
    return Buffer(made, plain, base=made, home=home)


def _view(b, source, text, type):
    return replace(source, name=b.op(text), type=type)


def cast(b, source, type):
    if str(source.type) == str(type):
        return replace(source, type=type)
    return _view(b, source, f"memref.cast {source.typed} to {type}", type)


def duplicate(b, source):
    made = allocate(b, source.type, source)
    copy(b, source, made)
    return made


def global_memref(b, shape):
    """Any function may use it, unless it may be written and the function is silent."""
    is_constant = b.scope.silent or b.one_in(4)
    type = b.static(shape).memref(writable=not is_constant)
    name = f"{'table' if is_constant else 'state'}_{'x'.join(map(str, shape))}"
    if name not in b.program.symbols:
        b.program.symbols[name] = (
            f'memref.global "private" {"constant " * is_constant}@{name} '
            f": {type} = {b.elements(shape)}"
        )
    return Buffer(b.op(f"memref.get_global @{name} : {type}"), type, base=name)


def new(b, type, name="alloc"):
    buffer = allocate(b, type, name=name)
    fill(b, buffer)
    if b.one_in(2):
        store(b, buffer)
    return buffer


def _create(b, shape):
    kind = b.below(4)
    if kind == 3:
        return global_memref(b, shape)
    return new(b, b.type(shape).memref(), "alloca" if kind == 2 else "alloc")


def some(b, shape=None):
    """A memref in scope, mostly one that already was."""
    found = [var for var in b.scope.buffers if shape in (None, var.type.shape)]
    if found and b.below(5):
        return b.recent(found)
    if shape is None:
        tensors = [var.type.shape for var in b.scope.tensors if not var.type.ragged]
        shape = b.recent(tensors or SHAPES)
    return b.keep(_create(b, shape))


def passable(b, buffer):
    """The memref, with a type that others can be cast to."""
    if buffer.type.layout or b.one_in(4):
        return b.keep(cast(b, buffer, buffer.type.any_layout))
    return buffer


def of(b, type, leaving=False):
    """A memref of exactly this type; if `leaving`, one that outlives this region."""
    found = [
        var
        for var in b.scope.buffers
        if var.type.shape == type.shape
        and var.type.writable >= type.writable
        and (type.layout or not var.type.layout)
        and not (leaving and var.home >= b.scope.depth)
    ]
    return cast(
        b, b.recent(found) if found and b.below(4) else b.keep(new(b, type)), type
    )


def _product(*factors):
    """None stands for `?`, and a name for an index."""
    if 0 in factors:
        return 0
    return math.prod(factors) if all(isinstance(n, int) for n in factors) else None


def subview(b, source):
    part = some_slice(b, source.type.shape)
    offset, *strides = source.type.offset_and_strides
    terms = [offset, *map(_product, part.offsets, strides)]
    strides = [
        _product(outer, inner)
        for outer, inner, size in zip(strides, part.strides, part.sizes, strict=True)
        if size != 1 or part.type.rank == source.type.rank
    ]
    layout = (None if None in terms else sum(terms), *strides)
    type = part.type.memref(layout=layout, writable=source.type.writable)
    text = f"memref.subview {source}{part.text} : {source.type} to {type}"
    return _view(b, source, text, type)


def _reshape(b, source):
    old = source.type
    count, groups = math.prod(old.shape), [list(range(max(old.rank, 2)))]
    shape = (count,) if old.rank > 1 else (2, count // 2)
    type = b.static(shape).memref(writable=old.writable)
    text = f"collapse_shape {source} {groups}"
    if old.rank == 1:
        text = f"expand_shape {source} {groups} output_shape {list(shape)}"
    return _view(b, source, f"memref.{text} : {old} into {type}", type)


def _select(b, source):
    first = cast(b, source, source.type.any_layout) if source.type.layout else source
    second, condition = of(b, first.type), b.condition()
    name = b.op(f"arith.select {condition}, {first}, {second.typed}")
    return Buffer(name, first.type, home=max(first.home, second.home))


def alias(b, source=None):
    """Put another name for some of a memref's memory in scope."""
    source = source or some(b)
    type, kind = source.type, b.below(5)
    is_plain = not (type.layout or any(type.dynamic) or math.prod(type.shape) % 2)
    if kind < 2 and type.rank:
        return b.keep(subview(b, source))
    if kind == 2 and is_plain and b.has("reshape"):
        return b.keep(_reshape(b, source))
    if kind == 3:
        looser = replace(type.any_layout, dynamic=b.type(type.shape).dynamic)
        return b.keep(cast(b, source, looser))
    return b.keep(_select(b, source))


def load(b, buffer):
    value = b.op(f"memref.load {buffer}[{b.position(buffer.type)}] : {buffer.type}")
    b.scope.scalars.append(value)
    if not b.scope.silent:
        b.line(f"vector.print {value} : {b.element}")


def store(b, buffer):
    value, position = b.scalar(), b.position(buffer.type)
    b.line(f"memref.store {value}, {buffer}[{position}] : {buffer.type}")


def fill(b, buffer):
    b.line(f"linalg.fill ins({b.scalar()} : {b.element}) outs({buffer.typed})")


def copy(b, source, target):
    b.line(f"memref.copy {source}, {target} : {source.type} to {target.type}")


def _apart_from(b, buffer, shape):
    other = some(b, shape)
    return duplicate(b, other) if other.may_overlap(buffer) else other


def _overwrite(b, buffer):
    copy(b, _apart_from(b, buffer, buffer.type.shape), buffer)


def _elementwise(b, buffer):
    other = _apart_from(b, buffer, buffer.type.shape)
    if b.one_in(2):
        pointwise(b, [other], buffer, reads=True)
        return
    add = "arith.addf" if b.element == "f32" else "arith.addi"
    is_alike = other.type.dynamic == buffer.type.dynamic
    name = f"map {{ {add} }}" if is_alike and b.one_in(2) else "sub"
    b.line(f"linalg.{name} ins({typed_list([buffer, other])}) outs({buffer.typed})")


def _contract(b, buffer):
    shape = buffer.type.shape
    if len(shape) > 2:
        return fill(b, buffer)
    inputs = [_apart_from(b, buffer, s) for s in ((*shape[:1], 4), (4, *shape[1:]))]
    name = ["dot", "matvec", "matmul"][len(shape)]
    b.line(f"linalg.{name} ins({typed_list(inputs)}) outs({buffer.typed})")


def _transfer(b, buffer):
    if not b.has("vector") or not buffer.type.rank:
        return store(b, buffer)
    vector = b.static((2,)).spelled("vector")
    value = b.op(f"vector.broadcast {b.scalar()} : {b.element} to {vector}")
    position = b.position(buffer.type)
    b.line(
        f"vector.transfer_write {value}, {buffer}[{position}] : {vector}, {buffer.type}"
    )


def _through_callee(b, buffer):
    """A call that names the memref, or only reaches it as a global."""
    if not b.has("calls"):
        return store(b, buffer)
    callee, inner = b.fresh("poke"), Builder(b.program)
    if buffer.base in b.program.symbols:
        shape = tuple(int(n) for n in buffer.base.partition("_")[2].split("x") if n)
        whole = b.static(shape).memref()
        fill(
            inner,
            Buffer(inner.op(f"memref.get_global @{buffer.base} : {whole}"), whole),
        )
        parameter, operands = "", []
    else:
        store(inner, Buffer("%m", buffer.type))
        parameter, operands = f"%m: {buffer.type}", [buffer]
    inner.line("func.return")
    b.program.symbols[callee] = inner.finish(
        f"func.func private @{callee}({parameter})"
    )
    types = listed(var.type for var in operands)
    b.line(f"func.call @{callee}({listed(operands)}) : ({types}) -> ()")


_WRITES = [
    store,
    store,
    fill,
    _overwrite,
    _elementwise,
    _contract,
    _transfer,
    _through_callee,
]


def change(b, buffer=None):
    """Write a memref, perhaps through an alias. One that is read-only is read."""
    buffer = buffer or some(b)
    if not buffer.type.writable:
        return load(b, buffer)
    if not b.has("memrefs"):
        return store(b, buffer)
    while b.one_in(3) and b.program.budget > 0:
        buffer = alias(b, buffer)
    b.pick(_WRITES)(b, buffer)
