"""Parts of tensors and memrefs."""

from dataclasses import dataclass

from .values import Type, listed


@dataclass(frozen=True)
class Slice:
    """Each offset, size and stride is a number or the name of an index."""

    whole: tuple
    offsets: tuple
    sizes: tuple
    strides: tuple
    type: Type

    @property
    def text(self):
        return " ".join(
            f"[{listed(row)}]" for row in (self.offsets, self.sizes, self.strides)
        )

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
    return Slice(whole, offsets, sizes, [1] * len(sizes), b.static(sizes))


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
    if b.has("dynamic") and b.one_in(12):
        strides = [b.hidden(stride) for stride in strides]
    if is_free and 1 in spelled and b.one_in(2):
        kept = [dim for dim, size in enumerate(spelled) if size != 1]
        rows = (tuple(row[dim] for dim in kept) for row in (sizes, type.dynamic))
        type = Type(b.element, *rows)
    part = Slice(whole, offsets, spelled, strides, type)
    b.scope.slices.append(part)
    return part
