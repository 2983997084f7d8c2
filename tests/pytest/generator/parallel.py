"""scf.forall. Its iterations read and write only their own tiles of `shared_outs`."""

from .regions import after_loop, arguments_for, body, names_of, set_aside, types_of
from .slices import Slice
from .values import listed


def _space(b, counts):
    """The loop's bounds, and for each dimension its first index and its step."""
    if not b.one_in(3):
        bounds = listed(b.hidden(n) if b.one_in(4) else n for n in counts)
        return f"in ({bounds})", [(0, 1)] * len(counts)
    firsts, steps = [b.below(3) for _ in counts], [1 + b.below(2) for _ in counts]
    ends = (a + n * step for a, n, step in zip(firsts, counts, steps, strict=True))
    text = f"= ({listed(firsts)}) to ({listed(ends)}) step ({listed(steps)})"
    return text, list(zip(firsts, steps, strict=True))


def _tile(b, shape, offsets, sizes):
    offsets = [*offsets, *(0 for _ in shape[len(offsets) :])]
    kept = [size for size in sizes if size != 1] if b.one_in(3) else sizes
    return Slice(shape, offsets, sizes, [1] * len(shape), b.static(kept))


def forall(b):
    init = b.ranked()
    shape = init.type.shape
    inits = [b.destination(init) if b.one_in(3) else init]
    if b.one_in(5):
        inits.append(b.shaped(shape))
    rank = 2 if len(shape) > 1 and b.one_in(3) else 1
    tile = [2 if size % 2 == 0 and b.below(3) else 1 for size in shape[:rank]]
    counts = [size // n for size, n in zip(shape, tile, strict=False)]
    covers = not b.one_in(5)
    if not covers:
        counts[0] = b.pick([counts[0] - 1, 0])
    sizes = (*tile, *shape[rank:])
    set_aside(b, b.static(sizes))
    shared, results = arguments_for(b, inits), b.variables(types_of(inits))
    indices, (space, spacing) = [b.fresh("%i") for _ in tile], _space(b, counts)
    pairs = listed(f"{a.name} = {s}" for a, s in zip(shared, inits, strict=True))
    b.line(
        f"{listed(names_of(results))} = scf.forall ({listed(indices)}) {space} "
        f"shared_outs({pairs}) -> ({listed(types_of(inits))}) {{"
    )
    with b.nested(silent=True):
        offsets = []
        for index, n, count, (first, step) in zip(
            indices, tile, counts, spacing, strict=True
        ):
            b.scope.indices.append((index, first + step * max(count - 1, 0)))
            iteration = (
                "d0" if (first, step) == (0, 1) else f"((d0 - {first}) floordiv {step})"
            )
            offsets.append(
                b.op(f"affine.apply affine_map<(d0) -> ({iteration} * {n})>({index})")
            )
        parts = [_tile(b, shape, offsets, sizes)]
        if tile[0] == 2 and b.one_in(4):
            # Two inserts, and the rows may change places.
            starts = offsets[0], b.compute("addi", offsets[0], 1)
            parts = [
                _tile(b, shape, [n, *offsets[1:]], (1, *sizes[1:])) for n in starts
            ]
        b.scope.slices += parts
        targets = [(part, own) for own in shared for part in parts]
        tiles = [
            part.extract(b, b.pick([own, own, inits[shared.index(own)], init]))
            for part, own in targets
        ]
        del b.scope.tensors[-len(tiles) :]
        values = body(b, tiles, types_of(tiles), 1)
        b.line("scf.forall.in_parallel {")
        with b.nested():
            for value, (part, own) in zip(values, targets, strict=True):
                b.line(
                    f"tensor.parallel_insert_slice {value} into {own}{part.text} : {value.type} into {own.type}"
                )
    after_loop(b, results, inits, covers)
