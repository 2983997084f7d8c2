from collections.abc import Iterable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.linalg import Linalg
from xdsl.ir import Operation, SSAValue

from xdsl_bufferize.dialects import linalg
from xdsl_bufferize.interfaces.builder import BufferBuilder
from xdsl_bufferize.interfaces.effects import Effect, Part, Read, Runs, Write
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.interfaces.tiling import Tiling
from xdsl_bufferize.ir.build.index_builder import IndexBuilder
from xdsl_bufferize.ir.queries import visits_each_once
from xdsl_bufferize.models import tilings
from xdsl_bufferize.value_types.shaped import is_tensor


class StructuredOp(Model[Operation]):
    runs = Runs.IN_PARALLEL

    def tilings(self, op: Operation) -> Iterable[Tiling]:
        return tilings.of_structured(op)

    def effects(self, op: Operation) -> Iterable[Effect]:
        if not any(is_tensor(operand.type) for operand in op.operands):
            return
        view = linalg.structured(op)
        assert view is not None
        maps, elements = view.indexing_maps, view.body.args
        used = [i >= len(elements) or bool(elements[i].uses) for i in range(len(maps))]
        inputs = [
            i
            for i, value in enumerate(view.inputs)
            if used[i] and is_tensor(value.type)
        ]
        yield from map(Read, inputs)
        outputs = (
            i for i, v in enumerate(view.outputs, len(view.inputs)) if is_tensor(v.type)
        )
        for index, result in zip(outputs, op.results, strict=True):
            if visits_each_once(maps[index]):
                aligned = [i for i in inputs if maps[i] == maps[index]]
                yield Write(index, result, reads=used[index], elementwise=aligned)
            else:
                yield Write(index, result, Part.SOME, reads=used[index])


class Overwriter(Model[Operation]):
    """Computes all of its second operand from its first."""

    def effects(self, op: Operation) -> Iterable[Effect]:
        return [Read(0), Write(1, op.results[0])] if op.results else []


class Softmax(Overwriter):
    def tilings(self, op: Operation) -> Iterable[Tiling]:
        assert isinstance(op, linalg.SoftmaxOp)
        return tilings.across(op, op.dimension.value.data)


class Pack(Overwriter):
    """Becomes a generic, since MLIR 22 does not read this op on memrefs."""

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        assert isinstance(op, linalg.PackOp)
        bounds = list(map(builder.index, builder.sizes(op.source)))

        def element(packed: list[SSAValue]) -> SSAValue:
            plain = [packed[op.outer_permutation.index(i)] for i in range(len(bounds))]
            tests: list[SSAValue] = []
            tiled = zip(
                op.inner_dims_pos.get_values(),
                op.tiles,
                packed[len(bounds) :],
                strict=True,
            )
            for axis, tile, inner in tiled:
                index = builder.index(
                    builder.add(builder.multiply(plain[axis], tile), inner)
                )
                if op.padding_value is not None:
                    inside = IndexBuilder.beside(builder)
                    tests.append(inside.compare_values("slt", index, bounds[axis]))
                    index = inside.index(inside.select(tests[-1], index, 0))
                plain[axis] = index
            value = builder.load(op.source, plain)
            for is_inside in tests:
                value = builder.value(arith.SelectOp(is_inside, value, op.operands[2]))
            return value

        builder.each_element(op.dest, element)
        return [op.dest]


class UnPack(Overwriter):
    """Becomes a generic, since MLIR 22 does not read this op on memrefs."""

    def rewrite(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        assert isinstance(op, linalg.UnPackOp)

        def element(plain: list[SSAValue]) -> SSAValue:
            outer, inner = list(plain), list[SSAValue]()
            for axis, tile in zip(
                op.inner_dims_pos.get_values(), op.tiles, strict=True
            ):
                size = builder.index(tile)
                outer[axis] = builder.value(arith.DivUIOp(plain[axis], size))
                inner.append(builder.value(arith.RemUIOp(plain[axis], size)))
            return builder.load(
                op.source, [*(outer[axis] for axis in op.outer_permutation), *inner]
            )

        builder.each_element(op.dest, element)
        return [op.dest]


MODELS: dict[str, Model[Operation]] = {
    **{
        op.name: StructuredOp()
        for op in (*Linalg.operations, *linalg.ADDITIONS.operations)
        if op.name not in ("linalg.index", "linalg.yield")
    },
    "linalg.pack": Pack(),
    "linalg.unpack": UnPack(),
    "linalg.softmax": Softmax(),
}
