"""Turns each op on vectors into a loop over the lanes of stack slots."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, func, math, memref, vector
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
    VectorType,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_bufferize.backend.core.scalar_builder import width_of
from xdsl_bufferize.backend.core.translation import (
    RebuildFunctions,
    unsupported,
    uses_type,
)
from xdsl_bufferize.backend.lowering.memrefs.literals import literal_of
from xdsl_bufferize.backend.vectors.lane_access import lower_access
from xdsl_bufferize.backend.vectors.lane_reductions import lower_reduction
from xdsl_bufferize.backend.vectors.lanes import Lanes, Point, is_vector, lanes_of
from xdsl_bufferize.dialects import vector as more
from xdsl_bufferize.dialects.dense import dense_of, held_bytes
from xdsl_bufferize.dialects.syntax import join_indices
from xdsl_bufferize.dialects.vector import Punctuation, PunctuationAttr
from xdsl_bufferize.dialects.verifying import scalar_of
from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.driver.pattern_driver import rewrite_once
from xdsl_bufferize.ir.build.constant_globals import SymbolNames
from xdsl_bufferize.value_types.shaped import element_of
from xdsl_bufferize.value_types.slices import Index

Table = Callable[[DenseIntOrFPElementsAttr], memref.GlobalOp]
"""Adds a constant global with this data to the module, and returns it."""


def _touches_vectors(op: Operation) -> bool:
    return any(map(is_vector, (*op.operand_types, *op.result_types)))


class Vectors(Lanes):
    """Translates one function's vector ops to loops over their lanes."""

    def __init__(self, function: func.FuncOp, table: Table) -> None:
        super().__init__(function)
        self.table = table

    def constant(self, dense: DenseIntOrFPElementsAttr) -> SSAValue:
        """Return a memref that holds a vector constant. A splat fills a slot."""
        if dense.is_splat():
            value = self.builder.constant_op(next(iter(dense.iter_attrs())))
            return self.make(dense.type, lambda _: value)
        return self.in_global(dense)

    def in_global(self, dense: DenseIntOrFPElementsAttr) -> SSAValue:
        """Put the data in a constant global, and return that memref."""
        table = self.table(dense)
        return self.builder.value(memref.GetGlobalOp(table.sym_name.data, table.type))

    def elementwise(self, op: Operation) -> list[SSAValue]:
        """Emit the scalar form of an elementwise op in a loop, and return its slots."""
        slots = [self.slot(type_) for type_ in op.result_types]
        kind = math.FmaOp if isinstance(op, vector.FMAOp) else type(op)
        with self.builder.loops(lanes_of(op.results[0])) as point:
            scalar = kind.create(
                operands=[self.lane(operand, point) for operand in op.operands],
                result_types=list(map(scalar_of, op.result_types)),
                properties=op.properties,
            )
            for result, slot in zip(
                self.builder.insert(scalar).results, slots, strict=True
            ):
                self.builder.store(result, slot, point)
        return slots

    def masked(self, op: more.MaskOp) -> list[SSAValue]:
        """
        Emit the ops inside a `vector.mask` under its mask, and return its results.
        """
        *inner, end = op.mask_region.ops
        self.mask = op.mask
        for each in inner:
            self.translate_in_slots(each)
        self.mask = None
        if (rest := op.passthru) is None:
            return [self.values[value] for value in end.operands]

        def choose(point: Point) -> SSAValue:
            flag, a, b = (self.lane(v, point) for v in (op.mask, end.operands[0], rest))
            return self.builder.select(flag, a, b)

        return [self.make(rest.type, choose)]

    def print_(self, value: SSAValue | None, mark: Punctuation) -> None:
        """Print a scalar, if one is given, and then a punctuation mark."""
        self.builder.insert(
            vector.PrintOp.create(
                operands=[] if value is None else [value],
                properties={"punctuation": PunctuationAttr(mark)},
            )
        )

    def print_rows(self, value: SSAValue, point: Point) -> None:
        """Print the part of a vector at these leading indices, as `( 1, 2 )`."""
        builder, shape = self.builder, lanes_of(value)
        if len(point) == max(len(shape), 1):
            lane = self.lane(value, point[: len(shape)])
            return self.print_(lane, Punctuation.NO_PUNCTUATION)
        self.print_(None, Punctuation.OPEN)
        with builder.loop(0, (shape or [1])[len(point)]) as index:
            with builder.when(builder.compare("ne", index, 0)):
                self.print_(None, Punctuation.COMMA)
            self.print_rows(value, [*point, index])
        self.print_(None, Punctuation.CLOSE)

    def position(self, op: vector.ExtractOp | vector.InsertOp) -> list[Index]:
        """
        Return the static and dynamic indices of an extract or an insert, in order.
        """
        dynamic = [self.values[index] for index in op.dynamic_position]
        return list(join_indices(op.static_position.get_values(), dynamic))

    def inserted(self, part: SSAValue, whole: SSAValue, start: Point) -> SSAValue:
        """
        Return a copy of `whole` that has `part` in its last dimensions, from `start`
        on.
        """
        builder, slot, rank = (
            self.builder,
            self.copy_to_slot(whole),
            len(lanes_of(whole)),
        )
        start = [*start, *[0] * (rank - len(start))]
        with builder.loops(lanes_of(part)) as point:
            at = map(builder.add, start, [*[0] * (rank - len(point)), *point])
            builder.store(self.lane(part, point), slot, list(at))
        return slot

    def reinterpreted(self, source: SSAValue, type_: Attribute) -> SSAValue:
        """
        Emit a bitcast: store the lanes in a slot of bytes, and view it as `type_`.
        """
        builder, elements = self.builder, [scalar_of(source.type), scalar_of(type_)]
        if any(width_of(element) not in (8, 16, 32, 64) for element in elements):
            raise unsupported(self.op, "on lanes that are not whole bytes")
        assert is_vector(type_)
        size = type_.element_count() * width_of(elements[1]) // 8
        room, start = self.slot(VectorType(i8, [size])), builder.index(0)
        old, new = (
            builder.value(memref.ViewOp(room, start, (), cast(MemRefType, view)))
            for view in map(self.in_memory, (source.type, type_))
        )
        with builder.loops(lanes_of(source)) as point:
            builder.store(self.lane(source, point), old, point)
        return new

    def shuffled(self, op: vector.ShuffleOp) -> SSAValue:
        """
        Emit a shuffle: put both operands in one slot, and pick from it by a table.
        """
        builder, picks = self.builder, [max(pick, 0) for pick in op.mask.get_values()]
        (first, *rest), (second, *_) = (lanes_of(v) or (1,) for v in op.operands)
        both = self.slot(VectorType(scalar_of(op.v1.type), [first + second, *rest]))
        for start, operand in ((0, op.v1), (first, op.v2)):
            with builder.loops(lanes_of(operand)) as point:
                row, *within = point or [0]
                builder.store(
                    self.lane(operand, point), both, [builder.add(start, row), *within]
                )
        numbers = DenseIntOrFPElementsAttr.from_list(
            TensorType(i64, [len(picks)]), picks
        )
        rows = self.in_global(numbers)

        def lane(point: Point) -> SSAValue:
            row = builder.as_index(builder.load(rows, point[:1]))
            return builder.load(both, [row, *point[1:]])

        return self.make(op.result.type, lane)

    def rearranged(self, op: Operation, point: Point) -> SSAValue:
        """Compute one lane of the result of an op that only moves or numbers lanes."""
        builder = self.builder
        match op:
            case vector.BroadcastOp():
                shape = lanes_of(op.source)
                tail = zip(shape, point[len(point) - len(shape) :], strict=True)
                return self.lane(op.source, [0 if n == 1 else at for n, at in tail])
            case vector.ExtractOp():
                return self.lane(op.vector, [*self.position(op), *point])
            case more.TransposeOp():
                order = op.permutation.get_values()
                return self.lane(
                    op.vector, [point[order.index(d)] for d in sorted(order)]
                )
            case more.ShapeCastOp():
                flat = builder.dot(point, builder.row_major(lanes_of(op.result)), 0)
                index: list[Index] = []
                for size in reversed(lanes_of(op.source)):
                    index.insert(0, builder.apply(arith.RemUIOp, flat, size))
                    flat = builder.apply(arith.DivUIOp, flat, size)
                return self.lane(op.source, index)
            case more.ExtractStridedSliceOp():
                starts = [
                    *(start.value.data for start in op.offsets),
                    *[0] * len(point),
                ]
                return self.lane(op.source, list(map(builder.add, starts, point)))
            case more.StepOp():
                return builder.index(point[0])
            case vector.CreateMaskOp() | more.ConstantMaskOp():
                ends: Sequence[Index] = [self.values[end] for end in op.operands]
                if isinstance(op, more.ConstantMaskOp):
                    ends = op.mask_dim_sizes.get_values()
                pairs = zip(point or [0], ends, strict=True)
                return builder.flag(
                    builder.all(builder.compare("slt", *pair) for pair in pairs)
                )
            case _:
                raise unsupported(op, "on vectors")

    def results(self, op: Operation) -> Sequence[SSAValue]:
        """
        Emit an op on vectors, and return a slot or a scalar for each of its results.
        """
        match op:
            case arith.ConstantOp():
                return [self.constant(cast(DenseIntOrFPElementsAttr, literal_of(op)))]
            case more.MaskOp():
                return self.masked(op)
            case vector.PrintOp():
                self.print_rows(op.operands[0], [])
                mark = op.properties.get("punctuation")
                given = isinstance(mark, PunctuationAttr)
                self.print_(None, mark.data if given else Punctuation.NEWLINE)
                return ()
            case vector.InsertOp():
                return [self.inserted(op.source, op.dest, self.position(op))]
            case more.InsertStridedSliceOp():
                start = [offset.value.data for offset in op.offsets]
                return [self.inserted(op.value_to_store, op.dest, start)]
            case more.FromElementsOp():
                slot, shape = self.slot(op.dest.type), lanes_of(op.dest)
                points = itertools.product(*map(range, shape))
                for element, point in zip(op.elements, points, strict=True):
                    self.builder.store(self.values[element], slot, point)
                return [slot]
            case vector.ShuffleOp():
                return [self.shuffled(op)]
            case vector.BitcastOp():
                return [self.reinterpreted(op.operands[0], op.result_types[0])]
            case _:
                pass
        if op.dialect_name() in ("arith", "math", "ub") or isinstance(op, vector.FMAOp):
            return self.elementwise(op)
        for lower in (lower_access, lower_reduction):
            if (results := lower(self, op)) is not None:
                return results
        if len(op.results) != 1:
            raise unsupported(op, "on vectors")
        if not is_vector(type_ := op.result_types[0]):
            return [self.rearranged(op, ())]
        return [self.make(type_, lambda point: self.rearranged(op, point))]

    def translate(self, op: Operation) -> None:
        self.translate_in_slots(op)

    def translate_in_slots(self, op: Operation) -> None:
        """Translate an op with all its vectors in slots. `Rows` falls back on this."""
        if isinstance(op, func.CallOp):
            self.call(op)
        elif isinstance(op, func.ReturnOp):
            self.return_(op)
        elif op.dialect_name() in ("scf", "cf") or not _touches_vectors(op):
            self.copy(op)
        else:
            self.values.update(zip(op.results, self.results(op), strict=True))


@dataclass(frozen=True, kw_only=True)
class LowerVectorsToLoopsPass(CheckedPass):
    """
    Gives each vector a stack buffer, and turns each op on vectors into a loop over
    its lanes. The amount of code does not depend on the number of lanes.

        %r = arith.negf %v : vector<4xf32>

    becomes

        scf.for %i = %c0 to %c4 step %c1 {
          %x = memref.load %v[%i] : memref<4xf32>
          %y = arith.negf %x : f32
          memref.store %y, %r[%i] : memref<4xf32>
        }
    """

    name = "lower-vectors-to-loops"

    def translation(self, function: func.FuncOp, table: Table) -> Vectors:
        """Return the translation for one function. A subclass may choose another."""
        return Vectors(function, table)

    def run(self, ctx: Context, module: ModuleOp) -> None:
        names = SymbolNames(module)

        def table(dense: DenseIntOrFPElementsAttr) -> memref.GlobalOp:
            element, shape = element_of(dense.type), dense.type.get_shape()
            made = memref.GlobalOp.get(
                StringAttr(names.fresh("__vector")),
                MemRefType(element, shape),
                dense_of(element, shape, held_bytes(dense)),
                constant=UnitAttr(),
            )
            module.body.block.add_op(made)
            return made

        def rebuild(function: func.FuncOp) -> list[Operation] | None:
            if not uses_type(function, is_vector):
                return None
            if not function.body.blocks:
                raise unsupported(function, "that has vectors but no body")
            return [self.translation(function, table).rebuilt()]

        rewrite_once(module, RebuildFunctions(rebuild))
