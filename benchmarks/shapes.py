"""Functions of N steps, each of a shape that could make a bufferizer slow."""

from collections.abc import Callable, Iterator

Shape = Callable[[int], Iterator[str]]

T = "tensor<64xf32>"
M = "tensor<8x8xf32>"
PRELUDE = """  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32"""


def function(steps: Iterator[str], type_: str = T, helpers: str = "") -> str:
    arguments = f"%t0: {type_}, %u: {type_}, %f0: f32, %i: index, %n: index, %c: i1"
    body = "\n".join(steps)
    return f"{helpers}func.func @f({arguments}) -> ({type_}, f32) {{\n{PRELUDE}\n{body}\n}}\n"


def done(n: int, scalar: str = "%f0", type_: str = T) -> str:
    return f"  return %t{n}, {scalar} : {type_}, f32"


def insert_extract(n: int) -> Iterator[str]:
    for k in range(n):
        yield f"  %t{k + 1} = tensor.insert %f{k} into %t{k}[%i] : {T}"
        yield f"  %f{k + 1} = tensor.extract %t{k + 1}[%n] : {T}"
    yield done(n, f"%f{n}")


def slice_update(n: int) -> Iterator[str]:
    tile = "tensor<4xf32>"
    for k in range(n):
        box = f"[{k % 60}] [4] [1]"
        yield f"  %s{k} = tensor.extract_slice %t{k}{box} : {T} to {tile}"
        yield f"  %w{k} = tensor.insert %f0 into %s{k}[%i] : {tile}"
        yield f"  %t{k + 1} = tensor.insert_slice %w{k} into %t{k}{box} : {tile} into {T}"
    yield done(n)


def loops(n: int) -> Iterator[str]:
    for k in range(n):
        yield f"  %t{k + 1} = scf.for %j = %c0 to %n step %c1 iter_args(%a = %t{k}) -> ({T}) {{"
        yield f"    %w = tensor.insert %f0 into %a[%j] : {T}"
        yield f"    scf.yield %w : {T}\n  }}"
    yield done(n)


def layers(n: int) -> Iterator[str]:
    yield f"  %e = tensor.empty() : {M}"
    for k in range(n):
        yield f"  %z{k} = linalg.fill ins(%zero : f32) outs(%e : {M}) -> {M}"
        yield f"  %p{k} = linalg.matmul ins(%t{k}, %u : {M}, {M}) outs(%z{k} : {M}) -> {M}"
        yield f"  %t{k + 1} = linalg.add ins(%p{k}, %u : {M}, {M}) outs(%e : {M}) -> {M}"
    yield done(n, type_=M)


def late_reads(n: int) -> Iterator[str]:
    """Every version stays live to the end."""
    for k in range(n):
        yield f"  %t{k + 1} = tensor.insert %f0 into %t{k}[%i] : {T}"
        yield "  vector.print %f0 : f32"
    for k in range(n):
        yield f"  %x{k} = tensor.extract %t{k}[%n] : {T}"
        yield f"  vector.print %x{k} : f32"
    yield done(n)


def live_slices(n: int) -> Iterator[str]:
    """All slices are taken before any is put back."""
    tile = "tensor<1xf32>"
    for k in range(n):
        yield f"  %s{k} = tensor.extract_slice %t0[{k % 64}] [1] [1] : {T} to {tile}"
    for k in range(n):
        box = f"[{(k + 1) % 64}] [1] [1]"
        yield f"  %t{k + 1} = tensor.insert_slice %s{k} into %t{k}{box} : {tile} into {T}"
    yield done(n)


def branches(n: int) -> Iterator[str]:
    """Each result may be any of the earlier buffers."""
    for k in range(n):
        yield f"  %t{k + 1} = scf.if %c -> ({T}) {{"
        yield f"    %e = tensor.empty() : {T}"
        yield f"    %w = linalg.add ins(%u, %u : {T}, {T}) outs(%e : {T}) -> {T}"
        yield f"    scf.yield %w : {T}\n  }} else {{\n    scf.yield %t{k} : {T}\n  }}"
    yield done(n)


def stencils(n: int) -> Iterator[str]:
    """Each loop needs a spare."""
    for k in range(n):
        yield f"  %t{k + 1} = scf.for %j = %c0 to %n step %c1 iter_args(%a = %t{k}) -> ({M}) {{"
        yield f"    %e = tensor.empty() : {M}"
        yield f"    %z = linalg.fill ins(%zero : f32) outs(%e : {M}) -> {M}"
        yield f"    %w = linalg.matmul ins(%a, %u : {M}, {M}) outs(%z : {M}) -> {M}"
        yield f"    scf.yield %w : {M}\n  }}"
    yield done(n, type_=M)


def wide_loop(n: int) -> Iterator[str]:
    """One loop rotates N tensors."""
    types = ", ".join([T] * n)
    inits = ", ".join(f"%a{k} = %t0" for k in range(n))
    yield f"  %r:{n} = scf.for %j = %c0 to %n step %c1 iter_args({inits}) -> ({types}) {{"
    for k in range(n):
        yield f"    %w{k} = tensor.insert %f0 into %a{k}[%j] : {T}"
    yield f"    scf.yield {', '.join(f'%w{(k + 1) % n}' for k in range(n))} : {types}\n  }}"
    yield f"  return %r#0, %f0 : {T}, f32"


def block_loops(n: int) -> Iterator[str]:
    """One loop of branches after another."""
    yield f"  cf.br ^head0(%t0 : {T})"
    for k in range(n):
        yield f"^head{k}(%a{k}: {T}):"
        yield f"  %w{k} = tensor.insert %f0 into %a{k}[%i] : {T}"
        yield f"  cf.cond_br %c, ^head{k}(%w{k} : {T}), ^head{k + 1}(%w{k} : {T})"
    yield f"^head{n}(%t{n}: {T}):"
    yield done(n)


def call_chain(n: int) -> str:
    """N functions, each of which calls the one before."""
    helpers = [
        f"func.func private @g0(%t: {T}, %f: f32, %i: index) -> {T} {{ return %t : {T} }}\n"
    ]
    signature = f"({T}, f32, index) -> {T}"
    helpers += (
        f"func.func private @g{k + 1}(%t: {T}, %f: f32, %i: index) -> {T} {{\n"
        f"  %w = tensor.insert %f into %t[%i] : {T}\n"
        f"  %r = call @g{k}(%w, %f, %i) : {signature}\n  return %r : {T}\n}}\n"
        for k in range(n)
    )
    steps = [f"  %t1 = call @g{n}(%t0, %f0, %i) : {signature}", done(1)]
    return function(iter(steps), helpers="".join(helpers))


def nests(n: int) -> Iterator[str]:
    """Nests of 100 loops."""
    for k in range(n // 100):
        for depth in range(100):
            init = f"%a{depth - 1}" if depth else f"%t{k}"
            result = f"%r{depth}" if depth else f"%t{k + 1}"
            yield f"{result} = scf.for %j{depth} = %c0 to %n step %c1 iter_args(%a{depth} = {init}) -> ({T}) {{"
        yield f"%r100 = tensor.insert %f0 into %a99[%i] : {T}"
        for depth in reversed(range(100)):
            yield f"scf.yield %r{depth + 1} : {T}\n}}"
    yield done(n // 100)


def _of(shape: Shape, type_: str = T) -> Callable[[int], str]:
    return lambda n: function(shape(n), type_)


COMPARED = {
    "insert-extract": _of(insert_extract),
    "slice-update": _of(slice_update),
    "loops": _of(loops),
    "layers": _of(layers, M),
}
"""The shapes that are also timed with MLIR."""

SHAPES = {
    **COMPARED,
    "late-reads": _of(late_reads),
    "live-slices": _of(live_slices),
    "branches": _of(branches),
    "stencils": _of(stencils, M),
    "wide-loop": _of(wide_loop),
    "block-loops": _of(block_loops),
    "call-chain": call_chain,
    "nests": _of(nests),
}
