"""The types and values of a generated program."""

import math
from dataclasses import dataclass, replace


def listed(items):
    return ", ".join(map(str, items))


def typed_list(variables):
    return f"{listed(variables)} : {listed(var.type for var in variables)}"


@dataclass(frozen=True)
class Type:
    """A tensor type, with the sizes that its `?`s have at run time."""

    element: str
    shape: tuple
    """A size of None is unknown, but at least one. Only rank 1 has such sizes."""
    dynamic: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def ragged(self):
        return None in self.shape

    @property
    def tensor(self):
        return Type(self.element, self.shape, self.dynamic)

    def memref(self, **fields):
        return MemRef(self.element, self.shape, self.dynamic, **fields)

    def spelled(self, container):
        sizes = ["?" if d else n for n, d in zip(self.shape, self.dynamic, strict=True)]
        return f"{container}<{''.join(f'{n}x' for n in sizes)}{self.element}>"

    def __str__(self):
        return self.spelled("tensor")


@dataclass(frozen=True)
class MemRef(Type):
    layout: tuple = ()
    """The offset and then the strides, with None for `?`. Empty for the identity."""
    writable: bool = True

    @property
    def offset_and_strides(self):
        inner = (slice(dim + 1, None) for dim in range(self.rank))
        return self.layout or (
            0,
            *(
                None if any(self.dynamic[s]) else math.prod(self.shape[s])
                for s in inner
            ),
        )

    @property
    def any_layout(self):
        return replace(self, layout=(None,) * (self.rank + 1))

    def __str__(self):
        if not self.layout:
            return self.spelled("memref")
        offset, *strides = ("?" if n is None else n for n in self.layout)
        layout = f"strided<[{listed(strides)}], offset: {offset}>"
        return f"{self.spelled('memref')[:-1]}, {layout}>"


@dataclass(eq=False)
class Var:
    name: str
    type: Type
    defined: bool = True
    """Whether every element has a value, so that it may be read."""
    used: bool = False

    def __str__(self):
        self.used = True
        return self.name

    @property
    def typed(self):
        return f"{self} : {self.type}"


@dataclass(eq=False)
class Buffer(Var):
    base: str | None = None
    """The allocation that it is a view of; None if it may be any."""
    home: int = -1
    """The depth of the region that it must not leave, since its memory ends there."""

    def may_overlap(self, other):
        return None in (self.base, other.base) or self.base == other.base


def is_buffer(type):
    return isinstance(type, MemRef)
