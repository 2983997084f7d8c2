"""The text of a program under construction, and what is in scope at its end."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .values import Buffer, Type, Var, is_buffer

FEATURES = frozenset(
    {
        "bodies",  # tensor updates inside tensor.generate, tensor.pad and linalg bodies
        "buffers",  # to_buffer, to_tensor restrict, materialize_in_destination
        "calls",
        "cf",
        "dynamic",  # `?` sizes
        "escapes",  # stored memrefs, raw addresses and indirect calls
        "externals",  # functions without a body
        "float",
        "forall",
        "fusion",  # long chains of views, pads, elementwise ops and reductions
        "guards",  # accesses that are in bounds only where they run
        "half-floats",  # f16 and bf16 between two ops; needs "float" and "fusion"
        "memrefs",  # memrefs of their own: views, globals, frees, loops and calls
        "ragged",  # sizes that change from iteration to iteration; needs "dynamic"
        "rare-ops",  # the ops that front ends seldom write
        "recursion",
        "reshape",
        "snapshots",  # to_tensor without restrict, and buffers that stay in use
        "spaces",  # alloc_tensor with a memory space
        "vector",  # transfers
        "whole-prints",  # vector.print of a whole vector; needs "vector"
        "write-through",  # updates of a to_tensor restrict writable, seen in its memref
    }
)
ALL_FEATURES = FEATURES | {
    "dead-code",  # branches and loops that nothing uses; needs "dynamic"
    "open-fusion",  # graphs for fusion that keep their `?` sizes; needs "dynamic"
    "unregistered",  # ops of no dialect; such a program needs `generator.parse`
}
"""The fuzzer's features. Tests that name seeds keep their programs with `FEATURES`."""
RUNNABLE = FEATURES - {"escapes", "externals", "half-floats", "write-through"}
"""Those that no pass refuses, and that each back end runs."""
SHAPES = [(4,), (4,), (4,), (4, 4), (4, 4), (2,), (6,), (2, 4), (2, 2), (), (2, 2, 2)]


@dataclass
class Scope:
    tensors: list = field(default_factory=list)
    spare: list = field(default_factory=list)
    """A writable tensor that only the next region uses, so nothing after protects it."""
    scalars: list = field(default_factory=list)
    indices: list = field(default_factory=list)
    """Each with the largest value that it can have."""
    slices: list = field(default_factory=list)
    buffers: list = field(default_factory=list)
    depth: int = 0
    silent: bool = False
    """Whether side effects are ruled out, as in a parallel loop."""
    has_blocks: bool = True
    """Whether the region may have more than one block."""


@dataclass
class Program:
    """What the functions of one program share."""

    below: object
    """`below(n)` chooses in `range(n)`. Zero is always the simplest choice."""
    features: frozenset
    flat: list
    nesting: list
    """The statements to choose from: without regions, and with them."""
    element: str = "i32"
    budget: int = 0
    symbols: dict = field(default_factory=dict)
    """The text of each function and global."""
    callees: list = field(default_factory=list)
    names: int = 0


class Builder:
    """Writes one function."""

    def __init__(self, program, scope=None):
        self.program = program
        self.element = program.element
        self.below = program.below
        self.scope = scope or Scope()
        self.constants = {}
        self.lines = []
        self.indent = 1

    def has(self, feature):
        return feature in self.program.features

    def pick(self, options):
        return options[self.below(len(options))]

    def one_in(self, n):
        return self.below(n) == n - 1

    def recent(self, options):
        """Half the time one of the last two, or else any: old values matter too."""
        reach = len(options) if self.one_in(2) else min(2, len(options))
        return options[-1 - self.below(reach)]

    def fresh(self, prefix="%v"):
        self.program.names += 1
        return f"{prefix}{self.program.names}"

    def line(self, text):
        self.program.budget -= 1
        self.lines.append("  " * self.indent + text)

    def op(self, text):
        name = self.fresh()
        self.line(f"{name} = {text}")
        return name

    def tensor(self, text, type, defined=True):
        return self.keep(Var(self.op(text), type, defined))

    def keep(self, var):
        (self.scope.buffers if is_buffer(var.type) else self.scope.tensors).append(var)
        return var

    def keep_all(self, variables):
        return [self.keep(var) for var in variables]

    def variables(self, types, prefix="%v"):
        """Arguments or results. A memref among them may be any that is in scope."""
        home = max((buffer.home for buffer in self.scope.buffers), default=-1)
        return [
            Buffer(self.fresh(prefix), type, home=home)
            if is_buffer(type)
            else Var(self.fresh(prefix), type)
            for type in types
        ]

    @contextmanager
    def nested(self, close="}", **changes):
        """A region or a block. What is defined in it goes out of scope after it."""
        outer = self.scope
        lists = {k: list(v) for k, v in vars(outer).items() if isinstance(v, list)}
        if changes.get("silent"):
            lists["buffers"] = [
                replace(buffer, type=replace(buffer.type, writable=False))
                for buffer in outer.buffers
            ]
        changes = {"has_blocks": False, "depth": outer.depth + 1} | changes
        self.scope = replace(outer, **lists, **changes)
        self.indent += close is not None
        yield
        self.scope = outer
        if close is not None:
            self.indent -= 1
            self.lines.append("  " * self.indent + close)

    def finish(self, header):
        constants = [f"  {n} = arith.constant {v}" for v, n in self.constants.items()]
        return "\n".join([f"{header} {{", *constants, *self.lines, "}"])

    def type(self, shape):
        is_dynamic = self.has("dynamic") and self.one_in(5)
        return Type(
            self.element, shape, tuple(is_dynamic and not self.one_in(3) for _ in shape)
        )

    def open_type(self, shape):
        """A type whose first size is open, as are some of the others."""
        return Type(self.element, shape, (True, *(self.one_in(2) for _ in shape[1:])))

    def static(self, shape):
        return Type(self.element, tuple(shape), (False,) * len(shape))

    def literal(self, number):
        return f"{number}.0" if self.element == "f32" else str(number)

    def index_constant(self, number):
        return self.constants.setdefault(f"{number} : index", f"%c{number}")

    def number(self, number):
        text = f"{self.literal(number)} : {self.element}"
        return self.constants.setdefault(text, f"%k{number}")

    def arith(self, name, lhs, rhs):
        suffix = "f" if self.element == "f32" else "i"
        return self.op(f"arith.{name}{suffix} {lhs}, {rhs} : {self.element}")

    def from_index(self, index):
        value = self.op(f"arith.index_cast {index} : index to i32")
        if self.element == "f32":
            return self.op(f"arith.sitofp {value} : i32 to f32")
        return value

    def scalar(self):
        if self.scope.scalars and self.one_in(2):
            return self.recent(self.scope.scalars)
        if self.scope.indices and self.one_in(2):
            return self.from_index(self.recent(self.scope.indices)[0])
        return self.number(11 + self.below(80))

    def hidden(self, number):
        """An index that is `number`, though a compiler may not be able to tell."""
        if not self.has("calls") or not self.one_in(3):
            return self.index_constant(number)
        self.program.symbols["opaque"] = (
            "func.func private @opaque(%x: index) -> index attributes {no_inline} {\n"
            "  func.return %x : index\n}"
        )
        return self.op(
            f"func.call @opaque({self.index_constant(number)}) : (index) -> index"
        )

    def index(self, largest):
        """An index from 0 to `largest`."""
        if not (largest and self.scope.indices and self.below(3)):
            return self.index_constant(self.below(largest + 1))
        name, bound = self.recent(self.scope.indices)
        if bound > largest:
            size = self.index_constant(largest + 1)
            name = self.op(f"arith.remui {name}, {size} : index")
            self.scope.indices.append((name, largest))
        return name

    def position(self, type):
        return ", ".join(self.index((size or 1) - 1) for size in type.shape)

    def condition(self):
        if self.scope.scalars and self.one_in(3):
            order = "cmpf olt" if self.element == "f32" else "cmpi slt"
            lhs, rhs = self.recent(self.scope.scalars), self.number(30)
            return self.op(f"arith.{order}, {lhs}, {rhs} : {self.element}")
        bit = self.index(1) if self.scope.indices else self.hidden(self.below(2))
        other = self.index_constant(self.below(2))
        return self.op(f"arith.cmpi eq, {bit}, {other} : index")

    def sizes(self, type, like=None):
        """The operands for the `?`s of a type."""
        return ", ".join(
            self.dim(like, dim)
            if like and (size is None or self.one_in(2))
            else self.size(size)
            for dim, size in enumerate(type.shape)
            if type.dynamic[dim]
        )

    def dim(self, var, dim=0):
        dialect = "memref" if is_buffer(var.type) else "tensor"
        return self.op(
            f"{dialect}.dim {var.name}, {self.index_constant(dim)} : {var.type}"
        )

    def size(self, known=None):
        """An unknown size is 1 to 3, and may differ from iteration to iteration."""
        if known is None and self.scope.indices and self.below(3):
            return self.compute("addi", self.index(2), 1)
        return self.hidden(known or 1 + self.below(3))

    def _indices(self, *operands):
        return ", ".join(
            self.index_constant(n) if isinstance(n, int) else n for n in operands
        )

    def compute(self, name, lhs, rhs):
        return self.op(f"arith.{name} {self._indices(lhs, rhs)} : index")

    def compare(self, predicate, lhs, rhs):
        return self.op(f"arith.cmpi {predicate}, {self._indices(lhs, rhs)} : index")

    def empty(self, type, like=None):
        name = "bufferization.alloc_tensor" if self.one_in(6) else "tensor.empty"
        return Var(self.op(f"{name}({self.sizes(type, like)}) : {type}"), type, False)

    def cast(self, var, type):
        if str(var.type) == str(type):
            return Var(str(var), type, var.defined)
        return self.tensor(f"tensor.cast {var.typed} to {type}", type, var.defined)

    def elements(self, shape):
        first = 1 + self.below(50)
        items = [self.literal(first + 3 * n) for n in range(math.prod(shape))]
        for size in reversed(shape):
            rows = range(0, len(items), size)
            items = [f"[{', '.join(items[n : n + size])}]" for n in rows]
        return f"dense<{items[0]}>"

    def dense(self, shape):
        type = self.static(shape)
        uniform = f"dense<{self.literal(self.below(50))}>"
        elements = uniform if self.one_in(5) else self.elements(shape)
        return self.tensor(f"arith.constant {elements} : {type}", type)

    def new(self, type):
        """A defined tensor that owes nothing to the others."""
        shape = tuple(size or 1 + self.below(3) for size in type.shape)
        kind = self.below(5)
        if kind == 0:
            return self.cast(self.dense(shape), type)
        if kind == 1:
            value, sizes = self.scalar(), self.sizes(type)
            sizes = f"[{sizes}]" if sizes else ""
            return self.tensor(f"tensor.splat {value}{sizes} : {type}", type)
        if kind == 2 and math.prod(shape) <= 4:
            items = ", ".join(self.scalar() for _ in range(math.prod(shape)))
            static = self.static(shape)
            made = self.tensor(f"tensor.from_elements {items} : {static}", static)
            return self.cast(made, type)
        if kind == 3:
            return self.fill(self.keep(self.empty(type)))
        static = self.static(shape)
        copy = f"bufferization.alloc_tensor() copy({self.dense(shape)}) : {static}"
        self.scope.tensors.pop()
        return self.cast(self.tensor(copy, static), type)

    def extract(self, source=None):
        source = source or self.any(lambda type: True)
        position = self.position(source.type)
        value = self.op(f"tensor.extract {source}[{position}] : {source.type}")
        self.scope.scalars.append(value)
        return value

    def insert(self, target):
        value, position = self.scalar(), self.position(target.type)
        text = f"tensor.insert {value} into {target}[{position}] : {target.type}"
        return self.tensor(text, target.type, target.defined)

    def fill(self, target):
        value = f"{self.scalar()} : {self.element}"
        text = f"linalg.fill ins({value}) outs({target.typed}) -> {target.type}"
        return self.tensor(text, target.type)

    def any(self, suits=lambda type: not type.ragged, shapes=SHAPES):
        """A defined tensor, from the scope if one suits."""
        found = [v for v in self.scope.tensors if v.defined and suits(v.type)]
        return self.recent(found) if found else self.new(self.type(self.pick(shapes)))

    def ranked(self):
        return self.any(
            lambda type: type.rank and not type.ragged, [(4,), (4, 4), (6,)]
        )

    def shaped(self, shape):
        return self.any(lambda type: type.shape == shape, [shape])

    def of(self, type):
        """A defined tensor of exactly this type."""
        if type.ragged:
            var = self.any(lambda other: other.rank == 1, [(2,), (4,)])
        else:
            var = self.shaped(type.shape)
        return var if var.type == type else self.cast(var, type)

    def destination(self, like):
        """A tensor to overwrite: a shared empty one, a new one, or one in use."""
        shape = like.type.shape
        found = [v for v in self.scope.tensors if v.type.shape == shape]
        blank = [v for v in found if not v.defined]
        kind = self.below(4)
        if like.type.ragged:
            return like if kind % 2 else self.empty(like.type, like)
        if kind < 2 and blank:
            return self.recent(blank)
        if kind == 3 and found:
            return self.recent(found)
        return self.keep(self.empty(like.type, like))
