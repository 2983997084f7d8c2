"""Running an op in two tiles, as its model says, and comparing that with the whole."""

from collections.abc import Iterator, Sequence

from xdsl.builder import Builder
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from xdsl_bufferize.analysis.tensors.tensor_flow import destinations_of
from xdsl_bufferize.checker.claims import Case, Claims, Refutation, changed
from xdsl_bufferize.checker.probing import Probe, Run
from xdsl_bufferize.interfaces.tiling import Rows, Tile, Tiling
from xdsl_bufferize.interpreter.faults import Fault
from xdsl_bufferize.interpreter.values import as_tensor
from xdsl_bufferize.ir.build.folding_builder import unit_slice
from xdsl_bufferize.ir.build.tensor_builder import TensorBuilder
from xdsl_bufferize.models.registry import model_of
from xdsl_bufferize.value_types.shaped import dimensions, element_of, shape_of
from xdsl_bufferize.value_types.slices import Index, Slice


def false_claims_on_tiles(
    claims: Claims, cases: Sequence[Case]
) -> Iterator[Refutation]:
    for number, tiling in enumerate(_tilings(claims.op)):
        claim = f"it can be computed in tiles, by its tiling #{number}"
        for inputs, whole in cases:
            steps = _steps(claims.op, tiling, whole)
            for split in sorted({1, steps // 2, steps - 1} & {*range(1, steps)}):
                probe = Probe(claims.probe.original)
                tiler = _Tiler(probe.op, _tilings(probe.op)[number], claims.op, whole)
                # The empty tile stands for those at the two ends of a loop.
                tiler.replace_op([(0, 0), (0, split), (split, steps - split)])
                try:
                    results = probe.run(inputs).results
                except Fault as fault:
                    yield claim, f"a tile fails:\n{fault}"
                    continue
                for index, pair in enumerate(zip(whole.results, results, strict=True)):
                    if changed(*pair).any():
                        yield claim, f"result #{index} differs if it is cut at {split}"


def _tilings(op: Operation) -> list[Tiling]:
    model = model_of(op)
    return list(model.tilings(op)) if model else []


def _steps(op: Operation, tiling: Tiling, run: Run) -> int:
    value, rows = tiling.measure(op)
    return as_tensor(run.known[value]).shape[rows.dimension] // rows.step


class _Tiler:
    """Replaces a probe's op by tiles, at the sizes that a run of its twin has seen."""

    def __init__(
        self, op: Operation, tiling: Tiling, twin: Operation, run: Run
    ) -> None:
        self._op, self._tiling = op, tiling
        point = InsertPoint.before(op)
        self._builder = TensorBuilder(Builder(point), point, op.location)
        pairs = zip(
            (*op.operands, *op.results), (*twin.operands, *twin.results), strict=True
        )
        self._shapes = {own: as_tensor(run.known[other]).shape for own, other in pairs}

    def _sizes(self, value: SSAValue) -> list[Index]:
        """A size that the type leaves open stays open in the tile's type."""
        pairs = zip(self._shapes[value], shape_of(value.type), strict=True)
        return [self._builder.index(n) if static is None else n for n, static in pairs]

    def _part(self, value: SSAValue, rows: Rows, first: int, count: int) -> Slice:
        start = first * rows.step + rows.offset
        end = start + count * rows.step + rows.halo
        if rows.clipped:
            start, end = max(start, 0), min(end, self._shapes[value][rows.dimension])
        if not count or end <= start:
            start = end = 0
        sizes = self._sizes(value)
        offsets = [0] * len(sizes)
        offsets[rows.dimension] = start
        sizes[rows.dimension] = self._builder.index(end - start)
        return unit_slice(offsets, sizes)

    def replace_op(self, tiles: Sequence[tuple[int, int]]) -> None:
        op, tiling, builder = self._op, self._tiling, self._builder
        operands, destinations = list(op.operands), destinations_of(op)
        results = [builder.empty(r.type, self._sizes(r)) for r in op.results]
        for first, count in tiles:
            sliced, parts = list(operands), dict[SSAValue, Slice]()
            for number, rows in tiling.operands.items():
                value = op.operands[number]
                parts[value] = self._part(value, rows, first, count)
                sliced[number] = builder.extract_slice(value, parts[value])
            types = list(op.result_types)
            for number, rows in tiling.results.items():
                value = op.results[number]
                parts[value] = self._part(value, rows, first, count)
                types[number] = TensorType(
                    element_of(value.type), dimensions(parts[value].sizes)
                )
            sizes = {value: part.sizes for value, part in parts.items()}
            steps = builder.index(first), builder.index(count)
            made = tiling.build(
                Tile(op, sliced, types, *steps, sizes.__getitem__, builder)
            )
            for result, new in zip(op.results, made, strict=True):
                if tiling.results:
                    so_far = results[result.index]
                    results[result.index] = builder.insert_slice(
                        new, so_far, parts[result]
                    )
                else:
                    results[result.index] = operands[destinations[result]] = new
        for result, new in zip(op.results, results, strict=True):
            result.replace_all_uses_with(new)
        op.detach()
        op.erase()
