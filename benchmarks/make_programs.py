"""Write `examples/programs/more` from JAX functions and from MLIR's tiling.

Needs `jax`, `iree-base-compiler` and `mlir-opt-22`. The `// EXPECT:` numbers are JAX's.
"""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

OUT = Path(__file__).parents[1] / "examples" / "programs" / "more"


def lstm(xs, w, u):
    """An LSTM cell scanned over 6 inputs, keeping each output."""

    def step(state, x):
        h, c = state
        i, f, g, o = jnp.split(x @ w + h @ u, 4)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    (_, c), hs = lax.scan(step, (jnp.zeros(16), jnp.zeros(16)), xs)
    return hs, c


def n_body(x, v):
    """5 Verlet steps of 12 bodies."""

    def step(_, state):
        x, v = state
        d = x[None] - x[:, None]
        r2 = (d * d).sum(-1) + 0.5
        v = v + 0.01 * (d * lax.rsqrt(r2)[..., None] / r2[..., None]).sum(1)
        return x + 0.01 * v, v

    return lax.fori_loop(0, 5, step, (x, v))


def online_attention(q, k, v):
    """Attention over 4 blocks of keys, with a running maximum."""

    def step(i, state):
        top, total, out = state
        keys, values = (lax.dynamic_slice_in_dim(t, 8 * i, 8) for t in (k, v))
        scores = q @ keys.T
        new = jnp.maximum(top, scores.max(1))
        p, scale = jnp.exp(scores - new[:, None]), jnp.exp(top - new)
        return new, total * scale + p.sum(1), out * scale[:, None] + p @ values

    start = jnp.full(16, -30.0), jnp.zeros(16), jnp.zeros((16, 16))
    _, total, out = lax.fori_loop(0, 4, step, start)
    return (out / total[:, None],)


def power_iteration(a, x):
    """Power iteration on a squared matrix, until the vector settles."""
    a = a * a

    def step(state):
        x, _, count = state
        y = a @ x
        y = y / jnp.sqrt(y @ y)
        return y, jnp.abs(y - x).max(), count + 1

    return lax.while_loop(lambda s: (s[1] > 1e-3) & (s[2] < 20), step, (x, 1.0, 0))[:1]


def runge_kutta(u):
    """4 Runge-Kutta steps of Burgers' equation on a ring."""

    def slope(u):
        left, right = jnp.roll(u, 1), jnp.roll(u, -1)
        return 0.1 * (left - 2 * u + right) - 0.5 * u * (right - left)

    def step(_, u):
        a = slope(u)
        b = slope(u + 0.05 * a)
        c = slope(u + 0.05 * b)
        return u + (a + 2 * b + 2 * c + slope(u + 0.1 * c)) / 60

    return (lax.fori_loop(0, 4, step, u),)


def maxwell(e, h):
    """7 staggered steps of two fields that update each other's interiors."""

    def step(_, state):
        e, h = state
        h = lax.dynamic_update_slice(h, h[:-1] + 0.4 * (e[1:] - e[:-1]), (0, 0))
        return lax.dynamic_update_slice(e, e[1:] + 0.4 * (h[1:] - h[:-1]), (1, 0)), h

    return lax.fori_loop(0, 7, step, (e, h))


def nested_smoother(u, f):
    """3 rounds of 3 matrix sweeps each, with a damping step between rounds."""

    def round_(_, u):
        u = lax.fori_loop(0, 3, lambda _, u: 0.2 * (u @ f) + 0.5 * u, u)
        return 0.9 * u.T + 0.1 * f

    return (lax.fori_loop(0, 3, round_, u),)


def logistic_descent(x, y, w):
    """8 steps of logistic regression with momentum, with gradients from jax.grad."""

    def loss(w):
        return ((jax.nn.sigmoid(x @ w) - y) ** 2).mean()

    def step(_, state):
        w, m = state
        m = 0.9 * m + jax.grad(loss)(w)
        return w - 0.5 * m, m

    return lax.fori_loop(0, 8, step, (w, jnp.zeros_like(w)))


FROM_JAX = {
    lstm: [(6, 16), (16, 64), (16, 64)],
    n_body: [(12, 3), (12, 3)],
    online_attention: [(16, 16), (32, 16), (32, 16)],
    power_iteration: [(24, 24), (24,)],
    runge_kutta: [(128,)],
    maxwell: [(24, 24), (24, 24)],
    nested_smoother: [(16, 16), (16, 16)],
    logistic_descent: [(48, 12), (48, 4), (12, 4)],
}

TWO_PRODUCTS = """
func.func @kernel(%a: $T, %b: $T, %c: $T) -> $T {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : $T
  %z = linalg.fill ins(%zero : f32) outs(%e : $T) -> $T
  %p = linalg.matmul ins(%a, %b : $T, $T) outs(%z : $T) -> $T
  %q = linalg.matmul ins(%p, %c : $T, $T) outs(%z : $T) -> $T
  %r = linalg.add ins(%q, %a : $T, $T) outs(%e : $T) -> $T
  return %r : $T
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: $OP {transform.readonly}) {
    %add = transform.structured.match ops{["linalg.add"]} in %root : ($OP) -> $OP
    %tiled, %loop = transform.structured.fuse %add tile_sizes [$ROWS, 0]
      : ($OP) -> ($OP, $OP)
    transform.yield
  }
}""".replace("$T", "tensor<32x32xf32>").replace("$OP", "!transform.any_op")


def run(command, text):
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def from_jax(function, inputs):
    lowered = jax.jit(function).lower(*inputs).as_text()
    passes = ["--inline", "--iree-stablehlo-input-transformation-pipeline"]
    clean = ["--canonicalize", "--cse", "--mlir-print-local-scope"]
    text = run([Path(sys.executable).with_name("iree-opt"), *passes, *clean], lowered)
    return "\n".join(text.strip().splitlines()[1:-1]).replace("public @main", "@kernel")


def tiled(rows):
    passes = ["--transform-interpreter", "--canonicalize", "--cse"]
    script = TWO_PRODUCTS.replace("$ROWS", str(rows))
    text = run(["mlir-opt-22", *passes, "--mlir-print-local-scope"], script)
    return text[text.index("  func.func") : text.index("  module attributes")].rstrip()


def type_of(shape):
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


def noise(shape, seed):
    index = np.arange(np.prod(shape)).reshape(shape) + 31 * seed
    return (index * index % 103 / 103 - 0.5).astype(np.float32)


def sweep(name, shape, operands, outs, result, seed, last):
    """A generic whose body has `%noise` for its element."""
    dims = ", ".join(f"d{axis}" for axis in range(len(shape)))
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    flat = " + ".join(f"d{axis} * {stride}" for axis, stride in enumerate(strides))
    maps = [f"affine_map<({dims}) -> ({dims})>", f"affine_map<({dims}) -> ()>"]
    kinds = ", ".join(['"reduction"' if operands else '"parallel"'] * len(shape))
    yield (
        f"{name} = linalg.generic {{indexing_maps = [{', '.join(maps[: 1 + bool(operands)])}], "
        f"iterator_types = [{kinds}]}} {operands}outs({outs} : {result}) {{"
    )
    yield f"^bb0({'%x: f32, ' * bool(operands)}%out: f32):"
    yield from (
        f"  %d{axis} = linalg.index {axis} : index" for axis in range(len(shape))
    )
    indices = dims.replace("d", "%d")
    yield f"  %i = affine.apply affine_map<({dims}) -> ({flat} + {31 * seed})>({indices})"
    yield "  %noise = func.call @noise(%i) : (index) -> f32"
    yield from last
    yield f"}} -> {result}"


def main_function(inputs, outputs):
    yield "%zero = arith.constant dense<0.0> : tensor<f32>"
    for n, array in enumerate(inputs):
        type_ = type_of(array.shape)
        yield f"%e{n} = tensor.empty() : {type_}"
        last = ["  linalg.yield %noise : f32"]
        yield from sweep(f"%in{n}", array.shape, "", f"%e{n}", type_, n, last)
    given, got = (
        ", ".join(type_of(a.shape) for a in each) for each in (inputs, outputs)
    )
    arguments = ", ".join(f"%in{n}" for n in range(len(inputs)))
    yield f"%r:{len(outputs)} = call @kernel({arguments}) : ({given}) -> ({got})"
    for n, array in enumerate(outputs):
        last = [
            "  %term = arith.mulf %x, %noise : f32",
            "  %sum = arith.addf %out, %term : f32",
            "  linalg.yield %sum : f32",
        ]
        operands = f"ins(%r#{n} : {type_of(array.shape)}) "
        yield from sweep(
            f"%s{n}", array.shape, operands, "%zero", "tensor<f32>", 9, last
        )
        yield f"%x{n} = tensor.extract %s{n}[] : tensor<f32>"
        yield f"vector.print %x{n} : f32"
    yield "return"


NOISE = """  func.func private @noise(%i: index) -> f32 {
    %modulus = arith.constant 103 : i32
    %scale = arith.constant 103.0 : f32
    %half = arith.constant 0.5 : f32
    %n = arith.index_cast %i : index to i32
    %square = arith.muli %n, %n : i32
    %rest = arith.remui %square, %modulus : i32
    %float = arith.sitofp %rest : i32 to f32
    %unit = arith.divf %float, %scale : f32
    %noise = arith.subf %unit, %half : f32
    return %noise : f32
  }"""


def write(name, about, kernel, inputs, outputs):
    sums = (f"{(np.asarray(a, float) * noise(a.shape, 9)).sum():.6e}" for a in outputs)
    body = "\n".join(f"    {line}" for line in main_function(inputs, outputs))
    (OUT / f"{name}.mlir").write_text(
        f"// EXPECT: {' '.join(sums)}\n// {about}\n"
        f"module {{\n{kernel}\n{NOISE}\n  func.func @main() {{\n{body}\n  }}\n}}\n"
    )


def main():
    route = f"JAX {version('jax')} -> StableHLO -> IREE {version('iree-base-compiler')}"
    for function, shapes in FROM_JAX.items():
        inputs = [noise(shape, n) for n, shape in enumerate(shapes)]
        about = f"{function.__doc__} From {route} input pipeline."
        outputs = function(*map(jnp.asarray, inputs))
        name = function.__name__.replace("_", "-")
        write(name, about, from_jax(function, inputs), inputs, outputs)
    a, b, c = inputs = [noise((32, 32), n) for n in range(3)]
    for name, rows in (("tiled-two-products", 8), ("tiled-uneven-rows", 12)):
        about = f"A @ B @ C + A, fused into tiles of {rows} rows by MLIR 22."
        write(name, about, tiled(rows), inputs, [jnp.asarray(a) @ b @ c + a])


if __name__ == "__main__":
    main()
