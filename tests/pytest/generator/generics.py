"""linalg.generic, on tensors or on memrefs."""

from .values import is_buffer, listed, typed_list


def generic(b, inputs, outputs, maps, kinds, reads, body=None):
    """A linalg.generic whose result depends on each input, and on their order."""
    dims = listed(f"d{n}" for n in range(len(kinds)))
    maps = listed(f"affine_map<({dims}) -> ({listed(map)})>" for map in maps)
    kinds = listed(f'"{kind}"' for kind in kinds)
    results = b.variables(out.type for out in outputs if not is_buffer(out.type))
    head = f"{listed(r.name for r in results)} = " * bool(results)
    ins = f" ins({typed_list(inputs)})" if inputs else ""
    b.line(
        f"{head}linalg.generic {{indexing_maps = [{maps}], "
        f"iterator_types = [{kinds}]}}{ins} outs({typed_list(outputs)}) {{"
    )
    types = listed(result.type for result in results)
    tail = f" -> {types if len(results) == 1 else f'({types})'}" * bool(results)
    with b.nested(f"}}{tail}", silent=True):
        arguments = [b.fresh("%e") for _ in (*inputs, *outputs)]
        b.line(f"^bb0({listed(f'{name}: {b.element}' for name in arguments)}):")
        terms = arguments[: len(inputs) + reads]
        if dims and b.one_in(8):
            index = b.op("linalg.index 0 : index")
            b.scope.indices.append((index, 99))
            terms.append(b.from_index(index))
        if body:
            terms.append(body())
        elif b.one_in(10):
            terms.append(b.extract())
        if len(terms) < 2:
            terms.append(b.scalar())
        value = terms[0]
        for term in terms[1:]:
            value = b.arith(b.pick(["add", "sub"]), value, term)
        yielded = [value, terms[0]][: len(outputs)]
        b.line(f"linalg.yield {listed(yielded)} : {listed(b.element for _ in yielded)}")
    return (b.keep_all(results) or outputs)[0]


def identity(rank):
    return [f"d{n}" for n in range(rank)]


def pointwise(b, inputs, target, reads=False, body=None):
    rank = target.type.rank
    maps = [identity(rank)] * (len(inputs) + 1)
    return generic(b, inputs, [target], maps, ["parallel"] * rank, reads, body)
