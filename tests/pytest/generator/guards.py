"""Code that would go wrong if it were moved out of the region that guards it."""

from . import ragged, tensors
from .generics import pointwise
from .printing import observe
from .regions import counted_loop
from .slices import box
from .values import Var


def _when(b, condition, target, then):
    """`then(target)` if the condition holds, and else `target`, by any means."""
    type, kind = target.type, b.below(5)
    result = Var(b.fresh(), type)
    if kind == 0 and b.has("cf") and b.scope.has_blocks:
        inside, after = b.fresh("^safe"), b.fresh("^join")
        b.line(f"cf.cond_br {condition}, {inside}, {after}({target.typed})")
        b.line(f"{inside}:")
        with b.nested(None):
            b.line(f"cf.br {after}({then(target).typed})")
        b.line(f"{after}({result.name}: {type}):")
    elif kind < 3:
        b.line(f"{result.name} = scf.if {condition} -> ({type}) {{")
        with b.nested("} else {"):
            b.line(f"scf.yield {then(target).typed}")
        with b.nested():
            b.line(f"scf.yield {target.typed}")
    else:
        some, none = b.hidden(1 + b.below(2)), b.index_constant(0)
        iterations = b.op(f"arith.select {condition}, {some}, {none} : index"), 0, 2
        (result,) = counted_loop(
            b, [target], lambda current: [then(current)], iterations
        )
    return b.keep(result)


def guarded(b):
    """An insert or an extract at an offset that is in bounds only under its guard."""
    target = b.ranked()
    length, *rest = shape = target.type.shape
    sizes = (max(length // 2, 1), *rest)
    is_known = b.one_in(4)
    at = b.below(length + 3) if is_known else b.index(3)
    early = tensors.chain(b, b.shaped(sizes))
    if b.one_in(2):
        # The old value is read under the guard, after this.
        b.insert(target)
    at = b.hidden(at) if is_known else b.compute("muli", at, 2)
    divides = b.one_in(4)
    safe = (
        b.compare("ne", at, 0) if divides else b.compare("ule", at, length - sizes[0])
    )

    def then(current):
        first = b.compute("divui", length - sizes[0], at) if divides else at
        part = box(b, shape, [first, *(0 for _ in rest)], sizes)
        kind = b.below(4)
        if kind == 0:
            return part.insert(b, b.cast(early, part.type), current)
        if kind == 1:
            position = ", ".join([first, *(b.index(n - 1) for n in rest)])
            value = b.op(f"tensor.extract {target}[{position}] : {target.type}")
            b.scope.scalars.append(value)
            return b.insert(current)
        tile = part.extract(b, b.pick([current, target]))
        if kind == 2:
            return part.insert(b, tensors.update(b, tile), current)
        return part.insert(b, pointwise(b, [tile, early], b.empty(part.type)), current)

    _when(b, safe, target, then)


def guarded_size(b):
    """A new tensor whose size is negative, or a division by zero, outside its guard."""
    target, number = b.any(), b.index(3) if b.one_in(2) else b.hidden(b.below(4))
    type = ragged.vector_type(b)
    name, lhs, rhs = b.pick([("subi", number, 1), ("divui", 3, number)])
    outside = name == "subi" and b.one_in(2) and b.compute(name, lhs, rhs)

    def then(current):
        size = outside or b.compute(name, lhs, rhs)
        scratch = b.fill(Var(b.op(f"tensor.empty({size}) : {type}"), type))
        observe(b, tensors.increment(b, scratch))
        return b.insert(current)

    _when(b, b.compare("sgt", number, 1), target, then)
