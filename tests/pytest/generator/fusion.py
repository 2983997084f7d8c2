"""Graphs of the ops that fusion joins, with the cases in which it must take care."""

import math

from .generics import generic, identity, pointwise
from .printing import observe
from .slices import Slice, box
from .tensors import increment
from .values import Type, Var, listed, typed_list

_SHAPES = [(4,), (6,), (2, 3), (4, 4), (2, 6), (1, 4), (2, 2, 3), (3, 1, 2)]
_MAX_ELEMENTS = 48


def _blank(b, shape):
    return b.empty(b.static(shape))


def _fixed(b, x):
    return b.cast(x, b.static(x.type.shape))


def _mapped(b, inputs, maps, shape):
    rank = len(shape)
    maps = [*maps, identity(rank)]
    return generic(b, inputs, [_blank(b, shape)], maps, ["parallel"] * rank, False)


def _by_hand(b, x, type, lines):
    """An elementwise op whose body takes `%x`, and yields `%y` of the result's type."""
    rank, element = x.type.rank, type.element
    same = f"affine_map<({listed(identity(rank))}) -> ({listed(identity(rank))})>"
    kinds, into = listed(['"parallel"'] * rank), b.empty(type)
    body = f"^bb0(%x: {x.type.element}, %o: {element}): {lines} linalg.yield %y : {element}"
    text = (
        f"linalg.generic {{indexing_maps = [{same}, {same}], iterator_types = [{kinds}]}} "
        f"ins({x.typed}) outs({into.typed}) {{ {body} }} -> {type}"
    )
    return Var(
        b.op(
            text.replace("%x", b.fresh())
            .replace("%y", b.fresh())
            .replace("%o:", f"{b.fresh()}:")
        ),
        type,
    )


def compute(b, x):
    others = [b.of(x.type) for _ in range(b.below(2))]
    into = x if b.one_in(5) else b.empty(x.type, x)
    return pointwise(b, [x, *others], into, reads=into is x and b.one_in(2))


def two_users(b, x):
    return pointwise(b, [compute(b, x), x, compute(b, x)], b.empty(x.type, x))


def two_results(b, x):
    x, rank = _fixed(b, x), x.type.rank
    outputs = [_blank(b, x.type.shape), _blank(b, x.type.shape[::-1])]
    maps = [identity(rank), identity(rank), identity(rank)[::-1]]
    generic(b, [x], outputs, maps, ["parallel"] * rank, False)
    return b.pick(b.scope.tensors[-2:])


def transpose(b, x):
    x, order = _fixed(b, x), list(range(x.type.rank))
    order.append(order.pop(b.below(len(order))))
    into = _blank(b, [x.type.shape[i] for i in order])
    text = f"linalg.transpose ins({x.typed}) outs({into.typed}) permutation = {order}"
    return b.tensor(text, into.type)


def broadcast(b, x):
    x, axis = _fixed(b, x), b.below(x.type.rank + 1)
    into = _blank(b, [*x.type.shape[:axis], 1 + b.below(3), *x.type.shape[axis:]])
    text = f"linalg.broadcast ins({x.typed}) outs({into.typed}) dimensions = [{axis}]"
    return b.tensor(text, into.type)


def reverse(b, x):
    x = _fixed(b, x)
    turned = [f"{x.type.shape[0] - 1} - d0", *identity(x.type.rank)[1:]]
    return _mapped(b, [x], [turned], x.type.shape)


def reshape(b, x):
    """Two neighbouring dimensions are joined, or one is split, or both."""
    x = _fixed(b, x)
    for splits in b.pick([[False], [True], [False, True]]) if b.has("reshape") else ():
        shape = list(x.type.shape)
        if not splits and len(shape) < 2:
            continue
        axis = b.below(len(shape) - 1 + splits)
        groups = [[i + (i > axis)] for i in range(len(shape) - 1 + splits)]
        groups[axis].append(axis + 1)
        if splits:
            outer = b.pick(
                [n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0]
            )
            shape[axis : axis + 1] = outer, shape[axis] // outer
            text = f"tensor.expand_shape {x} {groups} output_shape {shape}"
        else:
            shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
            text = f"tensor.collapse_shape {x} {groups}"
        x = b.tensor(f"{text} : {x.type} into {b.static(shape)}", b.static(shape))
    return x


def cut(b, x):
    whole = x.type.shape
    sizes = [b.pick([n, n - b.below(n), (n + 1) // 2]) for n in whole]
    strides = [
        1 + (2 * k - 1 <= n and b.one_in(2)) for k, n in zip(sizes, whole, strict=True)
    ]
    offsets = [
        b.below(n - (k - 1) * s) for n, k, s in zip(whole, sizes, strides, strict=True)
    ]
    kept = [k for k in sizes if k != 1] if b.one_in(3) else sizes
    return Slice(whole, offsets, sizes, strides, b.static(kept or sizes)).extract(b, x)


def _padded(b, x, low, high):
    x, border = _fixed(b, x), b.scalar()
    type = b.static(list(map(sum, zip(low, x.type.shape, high, strict=True))))
    indices = listed(f"{b.fresh()}: index" for _ in low)
    body = f"{{ ^bb0({indices}): tensor.yield {border} : {b.element} }}"
    return b.tensor(
        f"tensor.pad {x} low{low} high{high} {body} : {x.type} to {type}", type
    )


def pad(b, x):
    return _padded(b, x, *([b.pick([0, 0, 1, 2]) for _ in x.type.shape] for _ in "lh"))


def neighbours(b, x):
    """A stencil over a padded border. It may write where it reads."""
    shape, x = x.type.shape, _fixed(b, x)
    whole = _padded(b, x, [1] * len(shape), [1] * len(shape))
    shifted = [
        box(b, whole.type.shape, [b.below(3) for _ in shape], shape).extract(b, whole)
        for _ in range(2)
    ]
    return pointwise(b, shifted, x if b.one_in(2) else _blank(b, shape))


def roll(b, x):
    """A concatenation, as an op or as insertions, of two parts that change places."""
    x, axis = _fixed(b, x), b.below(x.type.rank)
    shape, length = x.type.shape, x.type.shape[axis]
    if length < 2:
        return x

    def part(start, size):
        offsets, sizes = [0] * len(shape), list(shape)
        offsets[axis], sizes[axis] = start, size
        return box(b, shape, offsets, sizes)

    shift = 1 + b.below(length - 1)
    rest = length - shift
    pieces = [part(shift, rest).extract(b, x), part(0, shift).extract(b, x)]
    if b.one_in(3):
        pieces[0] = compute(b, pieces[0])
    if b.one_in(2):
        names, types = typed_list(pieces).split(" : ")
        return b.tensor(
            f"tensor.concat dim({axis}) {names} : ({types}) -> {x.type}", x.type
        )
    first = part(0, rest).insert(b, pieces[0], _blank(b, shape))
    b.scope.tensors.pop()
    whole = part(rest, shift).insert(b, pieces[1], first)
    whole.defined = True
    return whole


def reduce(b, x):
    """The order of the terms shows, since the body also subtracts."""
    rank, axis = x.type.rank, b.below(x.type.rank)
    kept = [i for i in range(rank) if i != axis]
    if not kept:
        return x
    shape, dynamic = ([row[i] for i in kept] for row in (x.type.shape, x.type.dynamic))
    total = b.fill(b.empty(type(x.type)(b.element, tuple(shape), tuple(dynamic))))
    kinds = ["reduction" if i == axis else "parallel" for i in range(rank)]
    return generic(
        b, [x], [total], [identity(rank), [f"d{i}" for i in kept]], kinds, True
    )


def window(b, x):
    x, (length, *rest) = _fixed(b, x), x.type.shape
    if length < 2:
        return x
    step, rank = 1 + b.below(2), x.type.rank
    total = b.fill(_blank(b, [(length - 2) // step + 1, *rest]))
    maps = [
        [f"d0 * {step} + d{rank}", *identity(rank)[1:]],
        [f"d{rank}"],
        identity(rank),
    ]
    kinds = ["parallel"] * rank + ["reduction"]
    return generic(b, [x, b.of(b.static([2]))], [total], maps, kinds, True)


def product(b, x):
    if x.type.rank != 2:
        return x
    x, (rows, depth) = _fixed(b, x), x.type.shape
    factor = b.pick([lambda: b.of(b.static([depth, 2])), lambda: b.fill(_blank(b, [depth, 2]))])()  # fmt: skip
    total = b.fill(_blank(b, [rows, 2]))
    text = f"linalg.matmul ins({typed_list([x, factor])}) outs({total.typed})"
    return b.tensor(f"{text} -> {total.type}", total.type)


def rounding(b, x):
    """A narrower type between two ops, whose rounding must stay."""
    x = _fixed(b, x)
    if b.element == "f32" and not b.has("half-floats"):
        return x
    narrow, down, up = (
        (b.pick(["f16", "bf16"]), "truncf", "extf")
        if b.element == "f32"
        else ("i8", "trunci", "extsi")
    )
    scale = f"arith.mul{b.element[0]} %x, {b.number(1021)} : {b.element}"
    name, small = b.fresh(), type(x.type)(narrow, x.type.shape, x.type.dynamic)
    lines = f"{name} = {scale} %y = arith.{down} {name} : {b.element} to {narrow}"
    rounded = _by_hand(b, x, small, lines)
    lines = f"%y = arith.{up} %x : {narrow} to {b.element}"
    return b.keep(_by_hand(b, rounded, x.type, lines))


def trap_outside(b, x):
    """It divides by zero at the index before the first, which a pad then has."""
    x, i, j, q = _fixed(b, x), b.fresh(), b.fresh(), b.fresh()
    if b.element != "i32":
        return x
    lines = f"""{i} = linalg.index 0 : index
      {j} = arith.addi {i}, {b.index_constant(1)} : index
      {q} = arith.index_cast {j} : index to i32
      %y = arith.divsi %x, {q} : i32"""
    quotient, zeros = _by_hand(b, x, x.type, lines), [0] * x.type.rank
    whole = _padded(b, roll(b, quotient), [1, *zeros[1:]], zeros)
    return compute(b, whole)


def overwrite_operand(b, x):
    """An operand is updated between an op and its reader."""
    made = compute(b, x)
    increment(b, x)
    return compute(b, made)


STEPS = [compute] * 6 + [reshape] * 3 + [transpose, cut, reduce] * 2
STEPS += [two_users, two_results, broadcast, reverse, pad, neighbours, roll, window]
STEPS += [product, rounding, trap_outside, overwrite_operand]


def _is_small(type):
    return type.rank and not type.ragged and math.prod(type.shape) <= _MAX_ELEMENTS


def graph(b, x=None, steps=STEPS):
    """Most of what is between its first tensor and its last has no other user."""
    if x is None:
        x = b.any(_is_small, _SHAPES) if b.one_in(2) else b.new(b.type(b.pick(_SHAPES)))
    start, budget = len(b.scope.tensors), b.program.budget
    for _ in range(2 + b.below(6)):
        if _is_small(x.type) and x.type.rank < 5:
            x = b.pick(steps)(b, x)
    made = [var for var in b.scope.tensors[start:] if var.defined and not b.below(12)]
    x = compute(b, x)
    if not b.scope.silent:
        for var in (*made, x):
            observe(b, var)
    b.scope.tensors[start:] = [var for var in (*made, x) if _is_small(var.type)]
    b.program.budget = budget - 8


def _open_like(b, x, axes):
    """An empty tensor with these axes of `x`. None stands for a new axis of size 2."""
    shape = tuple(2 if axis is None else x.type.shape[axis] for axis in axes)
    dynamic = tuple(axis is not None and x.type.dynamic[axis] for axis in axes)
    type = Type(b.element, shape, dynamic)
    # A size that is given as a number is equal too, but no pass can know that.
    sizes = listed(
        b.size(size) if b.one_in(3) else b.dim(x, axis)
        for axis, size, is_open in zip(axes, shape, dynamic, strict=True)
        if is_open
    )
    return Var(b.op(f"tensor.empty({sizes}) : {type}"), type, False)


def open_transpose(b, x):
    order = list(range(x.type.rank))
    order.append(order.pop(b.below(len(order))))
    into = _open_like(b, x, order)
    text = f"linalg.transpose ins({x.typed}) outs({into.typed}) permutation = {order}"
    return b.tensor(text, into.type)


def open_broadcast(b, x):
    axes, added = list(range(x.type.rank)), b.below(x.type.rank + 1)
    into = _open_like(b, x, [*axes[:added], None, *axes[added:]])
    text = f"linalg.broadcast ins({x.typed}) outs({into.typed}) dimensions = [{added}]"
    return b.tensor(text, into.type)


def with_fill(b, x):
    axes = range(x.type.rank)
    return pointwise(b, [x, b.fill(_open_like(b, x, axes))], _open_like(b, x, axes))


def copies(b, x):
    """A chain that may be longer than a reader takes."""
    for _ in range(b.pick([1, 2, 12])):
        into = b.empty(x.type, x)
        x = Var(
            b.op(f"linalg.copy ins({x.typed}) outs({into.typed}) -> {x.type}"), x.type
        )
    return x


def measure(b, x):
    b.scope.scalars.append(b.from_index(b.dim(x, b.below(x.type.rank))))
    return x


OPEN_STEPS = [compute] * 3 + [open_transpose, with_fill, measure] * 2
OPEN_STEPS += [open_broadcast, two_users, reduce, copies, overwrite_operand]


def open_graph(b):
    """Like `graph`, on tensors whose sizes stay open from the first to the last."""
    graph(b, b.new(b.open_type(b.pick(_SHAPES))), OPEN_STEPS)


def store_between(b):
    """A memref changes after an op has read it as a tensor, and before its reader."""
    type, zero = b.static([4]), b.index_constant(0)
    memref = type.spelled("memref")
    buffer = b.op(f"memref.alloca() : {memref}")
    b.line(f"linalg.fill ins({b.scalar()} : {b.element}) outs({buffer} : {memref})")
    text = f"bufferization.to_tensor {buffer} restrict : {memref} to {type}"
    made = pointwise(b, [Var(b.op(text), type)], _blank(b, [4]))
    b.scope.tensors.pop()
    b.line(f"memref.store {b.number(5)}, {buffer}[{zero}] : {memref}")
    result = compute(b, made)
    if not b.scope.silent:
        observe(b, result)
