"""
Builds the loops of one linalg op for a core without vectors.

On such a core, computing an address from indices costs more than the arithmetic does.
So each loop carries addresses and steps them by their strides, and sums stay in
registers until they are complete. With a tile of 2, `c[j] += a[k] * b[j, k]` becomes

    for each pair of j:
        s0, s1 = c[0], c[1]
        p, q = a, b
        for each k:
            x = p[0]
            s0 += x * q[0]
            s1 += x * q[row]
            p, q = p + 1, q + 1
        c[0], c[1] = s0, s1
        c, b = c + 2, b + 2 * row

The sums of a tile share what does not depend on `j`, such as `x`. Each sum still adds
its terms in the op's own order, so floats round as they do in plain loops.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.kernels.kernel_builder import KernelBuilder
from xdsl_bufferize.backend.kernels.loop_nest import Loop, LoopNest, by_stride, merged
from xdsl_bufferize.backend.lowering.memrefs.pointers import load_element, store_element
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

_TILE = 4
"""With this many sums, their addresses and factors still fit Arm's 13 registers."""
_UNROLLED_OPS = 128
"""An unrolled body may have at most this many ops."""
_MAX_UNROLLING = 9
"""A sum adds at most this many terms in one iteration, enough for a 3x3 window."""

Values = Sequence[SSAValue]
Offsets = tuple[int, ...]
"""A distance for each operand: in bytes, or in steps for a `linalg.index`."""


@dataclass(frozen=True)
class Unrolled:
    """A loop whose body is repeated `copies` times. Its strides count bytes."""

    loop: Loop
    copies: int = 1

    def offsets(self) -> Iterator[Offsets]:
        """Yields how far each copy of the body is from the first."""
        for copy in range(self.copies):
            # Only a loop whose strides are all static has more than one copy.
            yield tuple(
                copy * s if isinstance(s, int) else 0 for s in self.loop.strides
            )


@dataclass(frozen=True)
class Part:
    """The loops of one kernel, from the outermost to the innermost."""

    loops: Sequence[Unrolled]
    start: Offsets
    """The kernel's first iteration is this far from the op's first."""


def _static_size(loop: Loop) -> int:
    """Returns the size of a loop that can be unrolled, and 1 for any other."""
    if isinstance(loop.size, int) and all(isinstance(s, int) for s in loop.strides):
        return loop.size
    return 1


def _unroll_innermost(loops: Sequence[Loop], room: int) -> list[Unrolled]:
    """
    Unrolls the innermost loops into at most `room` copies, which leave no remainder.

    The iterations keep their order, since a loop is unrolled only if all the loops
    inside it are unrolled completely.
    """
    unrolled: list[Unrolled] = []
    for loop in reversed(loops):
        size = _static_size(loop)
        copies = max(n for n in range(1, max(room, 1) + 1) if size % n == 0)
        unrolled.insert(0, Unrolled(loop, copies))
        room = room // copies if copies == loop.size else 1
    return unrolled


def plan(builder: KernelBuilder, nest: LoopNest, items: Sequence[int]) -> list[Part]:
    """
    Orders and unrolls the loops. `items` has the bytes of each operand's element.

    There are two parts if the tile does not divide its loop, and otherwise one.
    """

    def in_bytes(loops: Sequence[Loop]) -> list[Loop]:
        return [
            replace(loop, strides=tuple(map(builder.multiply, loop.strides, items)))
            for loop in merged(builder, loops)
        ]

    parallel = in_bytes(by_stride((n for n in nest.loops if not n.reduces), 0))
    reducing = in_bytes([loop for loop in nest.loops if loop.reduces])
    room, origin = _UNROLLED_OPS // sum(1 for _ in nest.body.walk()), (0,) * len(items)
    if not reducing:
        # A long body gains little from unrolling, and flash is scarce.
        return [Part(_unroll_innermost(parallel, min(room // 8, _TILE)), origin)]

    def tiled(at: int, size: Index, tile: int, start: Offsets) -> Part:
        loops = [Unrolled(loop) for loop in parallel]
        if tile > 1 or size == 1:
            loops[at] = Unrolled(replace(parallel[at], size=size), tile)
        terms = min(room // tile, _MAX_UNROLLING)
        return Part([*loops, *_unroll_innermost(reducing, terms)], start)

    def merit(at: int) -> tuple[int, int, int]:
        """Prefers a tile whose sums share operands, then a full one, then the inner."""
        return parallel[at].strides.count(0), min(_static_size(parallel[at]), _TILE), at

    candidates = [at for at, loop in enumerate(parallel) if _static_size(loop) > 1]
    if not candidates or nest.outputs > 1 or room < _TILE:
        return [tiled(0, 0, 1, origin)]
    at = max(candidates, key=merit)
    size = _static_size(parallel[at])
    if size <= _TILE + 1:
        return [tiled(at, size, size, origin)]
    rest = size % _TILE
    parts = [tiled(at, size - rest, _TILE, origin)]
    if rest:
        *_, start = Unrolled(parallel[at], size - rest + 1).offsets()
        parts.append(tiled(at, rest, rest, start))
    return parts


def _sum_of(*offsets: Offsets) -> Offsets:
    return tuple(map(sum, zip(*offsets, strict=True)))


def advanced(builder: KernelBuilder, position: SSAValue, distance: Index) -> SSAValue:
    """Moves an address, or the value of a `linalg.index`."""
    if position.type == INDEX:
        return builder.index(builder.add(position, distance))
    return builder.pointer_add(position, distance)


@dataclass
class ScalarKernel:
    """Emits the body of one kernel. A *position* is an operand's address or index."""

    builder: KernelBuilder
    op: Operation
    nest: LoopNest
    outside: dict[SSAValue, SSAValue]
    """The kernel's own form of each scalar input, and of each captured value."""
    index_bits: int

    def emit(self, loops: Sequence[Unrolled], starts: Values) -> None:
        """Emits all the loops, given the positions of the first iteration."""
        parallel = [each for each in loops if not each.loop.reduces]
        reducing = [each for each in loops if each.loop.reduces]
        tile, terms = self._copies(parallel), self._copies(reducing)
        outputs = range(self.nest.outputs)
        elements = [(offsets, n) for offsets in tile for n in outputs]

        def add_terms(positions: Values, sums: Values) -> Values:
            shared: dict[Hashable, Values] = {}
            width = len(outputs)
            groups = [sums[n : n + width] for n in range(0, len(sums), width)]
            for term in terms:
                groups = [
                    self._iteration(positions, _sum_of(offsets, term), group, shared)
                    for offsets, group in zip(tile, groups, strict=True)
                ]
            return [value for group in groups for value in group]

        def compute_tile(positions: Values, _: Values) -> Values:
            # An element that the body does not read is dead code, if nothing sums.
            old = [self._read(positions, offsets, n) for offsets, n in elements]
            new = self._loops(reducing, positions, old, add_terms)
            for (offsets, n), value in zip(elements, new, strict=True):
                address = advanced(self.builder, positions[n], offsets[n])
                store_element(self.builder, self.op, value, address, self.index_bits)
            return ()

        self._loops(parallel, starts, (), compute_tile)

    def _copies(self, loops: Sequence[Unrolled]) -> list[Offsets]:
        """Returns the offsets of all copies of the body of these loops, in order."""
        origin = (0,) * len(self.nest.operands)
        choices = product(*(each.offsets() for each in loops))
        return [_sum_of(origin, *choice) for choice in choices]

    def _loops(
        self,
        loops: Sequence[Unrolled],
        positions: Values,
        sums: Values,
        body: Callable[[Values, Values], Values],
    ) -> Values:
        """Emits loops that step the positions and carry the sums, and returns those."""
        if not loops:
            return body(positions, sums)
        builder, loop, copies = self.builder, loops[0].loop, loops[0].copies
        if loop.size == copies:
            return self._loops(loops[1:], positions, sums, body)
        moving = [n for n, stride in enumerate(loop.strides) if stride != 0]

        def iteration(_: list[Index], carried: Values) -> Values:
            here = list(positions)
            for n, position in zip(moving, carried, strict=False):
                here[n] = position
            new_sums = self._loops(loops[1:], here, carried[len(moving) :], body)
            steps = [builder.multiply(loop.strides[n], copies) for n in moving]
            pairs = zip(moving, steps, strict=True)
            return [*(advanced(builder, here[n], step) for n, step in pairs), *new_sums]

        trips = loop.size // copies if isinstance(loop.size, int) else loop.size
        initial = [*(positions[n] for n in moving), *sums]
        results = builder.carrying_loops([(0, trips, 1)], initial, iteration)
        return results[len(moving) :]

    def _read(self, positions: Values, offsets: Offsets, n: int) -> SSAValue:
        """Returns an element of operand `n`, or the value of its `linalg.index`."""
        position = advanced(self.builder, positions[n], offsets[n])
        if (buffer := self.nest.operands[n].buffer) is None:
            return position
        element: Attribute = element_of(buffer.type)
        return load_element(self.builder, self.op, position, element, self.index_bits)

    def _iteration(
        self,
        positions: Values,
        offsets: Offsets,
        old: Values,
        shared: dict[Hashable, Values],
    ) -> Values:
        """
        Emits one copy of the op's body on the outputs' `old` values, and returns the
        new ones. `shared` holds what earlier copies have loaded and computed.
        """
        nest, values, indices = self.nest, dict(self.outside), dict[int, SSAValue]()
        for n, operand in enumerate(nest.operands):
            if n < nest.outputs:
                value = old[n]
            else:
                if (n, offsets[n]) not in shared:
                    shared[n, offsets[n]] = [self._read(positions, offsets, n)]
                (value,) = shared[n, offsets[n]]
            if operand.buffer is None:
                indices[operand.number] = value
            elif operand.number < len(nest.body.args):
                values[nest.body.args[operand.number]] = value
        *ops, end = nest.body.ops
        for op in ops:
            if type(op) is IndexOp:
                values[op.results[0]] = indices[op.dim.value.data]
                continue
            key = op, *(values[operand] for operand in op.operands)
            # A region may use values that are not among its op's operands.
            if op.regions or key not in shared:
                made = self.builder.insert(op.clone(values))
                made.location = op.location
                for inner in [each for each in made.walk() if type(each) is IndexOp]:
                    index = indices[inner.dim.value.data]
                    inner.results[0].replace_all_uses_with(index)
                    inner.detach()
                    inner.erase()
                shared[key] = made.results
            values.update(zip(op.results, shared[key], strict=True))
        return [values[operand] for operand in end.operands]
