"""JAX: a jitted scan in float64, mapped over runs and settings, with its draws made in blocks."""

import jax
import jax.numpy as jnp
import numpy as np

from workloads import GAMMA, Call, Workload

jax.config.update("jax_enable_x64", True)
BLOCK = 100


def prepare(work: Workload) -> Call:
    size = work.buffer_size
    decay = GAMMA * work.lam

    def one_run(alpha: jax.Array, key: jax.Array, tables: tuple) -> jax.Array:
        successors, cumulative, rewards, phi = tables

        def move(state: jax.Array, u: jax.Array) -> tuple:
            column = (cumulative[state, :-1] <= u).sum()
            following = successors[state, column]
            return following, (state, rewards[state, column], following)

        def step(carry: tuple, u: jax.Array) -> tuple:
            state, w, trace, total, ring, head = carry
            following, newest = move(state, u[0])
            if size:
                ring = tuple(column.at[head].set(x) for column, x in zip(ring, newest, strict=True))
                s, r, t = (column[(u[1:] * size).astype(int)] for column in ring)
                w = w.at[s].add(alpha / work.batch_size * (r + GAMMA * w[t] - w[s]))
                head = (head + 1) % size
            elif work.n_features:
                delta = newest[1] + w @ (GAMMA * phi[following] - phi[state])
                trace = decay * trace + phi[state] if decay else phi[state]
                total = total + w
                w += alpha * delta * trace
                w /= jnp.maximum(1, jnp.linalg.norm(w) / work.radius)
            else:
                change = alpha * (newest[1] + GAMMA * w[following] - w[state])
                trace = (decay * trace).at[state].add(1) if decay else trace
                w = w + change * trace if decay else w.at[state].add(change)
            return (following, w, trace, total, ring, head), None

        def block(carry: tuple, key: jax.Array) -> tuple:
            draws = jax.random.uniform(key, (BLOCK, 1 + bool(size) * work.batch_size))
            return jax.lax.scan(step, carry, draws)[0], None

        keys = jax.random.split(key, 1 + work.steps // BLOCK)
        state, ring = jax.lax.scan(move, 0, jax.random.uniform(keys[0], (size,)))
        zeros = jnp.zeros(work.n_features or work.n_states)
        _, w, _, total, *_ = jax.lax.scan(block, (state, zeros, zeros, zeros, ring, 0), keys[1:])[0]
        return total / work.steps if work.n_features else w

    successors, probabilities, rewards = work.tables
    tables = successors, probabilities.cumsum(axis=1), rewards, work.features
    arguments = jax.device_put(
        (work.alphas, jax.random.split(jax.random.key(0), work.runs), tables)
    )
    everything = jax.jit(jax.vmap(jax.vmap(one_run, (None, 0, None)), (0, None, None)))
    return lambda: np.asarray(everything(*arguments))
