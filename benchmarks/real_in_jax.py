"""The kernels of `examples/programs/real` that come from JAX, with their inputs' shapes."""

import jax
import jax.numpy as jnp
from jax import lax


def adam_training(w1, w2, x, y):
    def loss(w):
        return ((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2).mean()

    def step(i, state):
        w, m, v, t, losses = state
        value, g = jax.value_and_grad(loss)(w)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
        rate = 0.02 * jnp.sqrt(1 - 0.99**t) / (1 - 0.9**t)
        w = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-5), w, m, v)
        return w, m, v, t + 1, losses.at[i].set(value)

    zeros = jnp.zeros_like(w1), jnp.zeros_like(w2)
    w, *_, losses = lax.fori_loop(
        0, 10, step, ((w1, w2), zeros, zeros, 1.0, jnp.zeros(10))
    )
    return *w, losses


def conjugate_gradient(a, b):
    a = a.T @ a / 8 + 0.5 * jnp.eye(32)
    enough = b @ b * 0.00168151257

    def step(state):
        x, r, p, norm, count = state
        q = a @ p
        alpha = norm / (p @ q)
        r = r - alpha * q
        return x + alpha * p, r, r + r @ r / norm * p, r @ r, count + 1

    start = jnp.zeros(32), b, b, b @ b, 0
    x, r, *_, count = lax.while_loop(
        lambda s: (s[3] > enough) & (s[4] < 50), step, start
    )
    return x, r, count


def floyd_warshall(d):
    return (lax.fori_loop(0, 16, lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), d),)


def game_of_life(x):
    def step(_, alive):
        cells = alive.astype(jnp.int32)
        column = cells + jnp.roll(cells, 1, 0) + jnp.roll(cells, -1, 0)
        near = column + jnp.roll(column, 1, 1) + jnp.roll(column, -1, 1) - cells
        return (near == 3) | (alive & (near == 2))

    return (lax.fori_loop(0, 8, step, x > 0.3).astype(jnp.int32),)


def heat_jacobi(u):
    def step(_, u):
        inner = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return lax.dynamic_update_slice(u, inner, (1, 1))

    return (lax.fori_loop(0, 10, step, u),)


def kmeans(points):
    def step(_, state):
        centres = state[0]
        labels = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        members = jax.nn.one_hot(labels, 6)
        counts = members.sum(0)[:, None]
        means = members.T @ points / jnp.maximum(counts, 1)
        return jnp.where(counts > 0, (centres + means) / 2, centres), labels

    return lax.fori_loop(0, 5, step, (points[:6], jnp.zeros(64, jnp.int32)))


def kv_cache_decode(x, keys, values, wq, wk, wv, wo):
    def step(i, state):
        x, keys, values = state
        q, k, v = ((x @ w).reshape(2, 1, 16) for w in (wq, wk, wv))
        keys = lax.dynamic_update_slice(keys, k, (0, i + 8, 0))
        values = lax.dynamic_update_slice(values, v, (0, i + 8, 0))
        scores = jnp.where(jnp.arange(48) <= i + 8, q @ keys.mT / 4, -1e9)
        x = x + (jax.nn.softmax(scores) @ values).reshape(1, 32) @ wo
        return x * lax.rsqrt((x * x).mean()), keys, values

    return lax.fori_loop(0, 12, step, (x, keys, values))


def mlp_forward(x, w1, b1, w2, b2, w3, b3):
    hidden = jax.nn.gelu(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
    return (jax.nn.softmax(hidden @ w3 + b3),)


def wave_leapfrog(before, now, speed):
    def step(_, state):
        before, now = state
        p = jnp.pad(now, 1)
        curve = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - now * 4
        return now, now * 2 - before + speed * curve

    return lax.fori_loop(0, 11, step, (before, now))


REAL = {
    adam_training: [(16, 32), *[(32, 16)] * 3],
    conjugate_gradient: [(32, 32), (32,)],
    floyd_warshall: [(16, 16)],
    game_of_life: [(32, 32)],
    heat_jacobi: [(32, 32)],
    kmeans: [(64, 16)],
    kv_cache_decode: [(1, 32), *[(2, 48, 16)] * 2, *[(32, 32)] * 4],
    mlp_forward: [(32, 32), (32, 64), (64,), (64, 64), (64,), (64, 16), (16,)],
    wave_leapfrog: [(32, 32)] * 3,
}
