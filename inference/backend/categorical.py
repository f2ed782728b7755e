"""Drawing an index from unnormalized weights, inside a serial loop."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from inference.backend.loops import INDEX, NEW_CODE_GENERATOR, get, when

T = TypeVar("T")

# XLA unrolls loops up to about this length into scalar code, and vectorizes the longer ones.
UNROLLED = 32


def lanes(size: int) -> int:
    """The width of the grid that `draw` lays weights out in: about square, in whole vectors."""
    return 4 if size <= UNROLLED else 8 * math.ceil(math.sqrt(size) / 12)


def padded(size: int) -> int:
    """The number of weights that `draw` needs for `size` outcomes. The rest are zero."""
    return math.ceil(size / lanes(size)) * lanes(size)


def all_but(k: Array, size: int) -> Array:
    """Ones, with a zero at k. A window on a constant is cheaper to multiply by than a test."""
    ones = np.where(np.arange(2 * size) == size, 0, 1).astype(np.float32)
    return lax.dynamic_slice(ones, (size - k,), (size,))


def search(weights: Sequence[Array], target: Array) -> tuple[Array, Array]:
    """Where the running sum of weights passes `target`, and the rest of it. It has no branch."""
    index, rest, running = INDEX(0), target, jnp.zeros_like(target)
    for weight in weights[:-1]:
        running += weight
        index += running <= target
        rest = jnp.where(running <= target, target - running, rest)
    return index, rest


def _column_sums(grid: Array, size: int) -> Array:
    if size <= UNROLLED:
        return functools.reduce(operator.add, grid)
    # As a matrix product it is vectorized, but which way round depends on XLA's code generator.
    ones = lax.optimization_barrier(jnp.ones(len(grid), grid.dtype))
    return ones @ grid if NEW_CODE_GENERATOR else grid.T @ ones


def total(weights: Array) -> Array:
    """The sum of padded weights, in the form that is vectorized."""
    width = next(w for w in (32, 16, 8, 4) if weights.size % w == 0)
    return _column_sums(weights.reshape(-1, width), weights.size).sum()


def draw(
    uniform: Array,
    current: Array,
    stay: Array,
    move: Array,
    apply: Callable[[T, Array], T],
    state: T,
    *,
    size: int,
) -> T:
    """Keep `current` with weight `stay`, which may be infinite, or go to k with weight `move[k]`.

    Most draws stay, so that is tried first. The others search a grid, a column by its sum and
    then a cell in it, in about sqrt(size) steps, and return `apply(state, k)`.
    """
    width = lanes(size)
    rows = move.size // width
    columns = _column_sums(move.reshape(rows, width), size)
    target = uniform * columns.sum() - (1 - uniform) * stay

    def leave(state: T) -> T:
        column, rest = search(list(columns), target)
        row, _ = search([get(move, column + r * width) for r in range(rows)], rest)
        new = column + row * width
        return apply(state, jnp.where(get(move, new) > 0, new, current))  # rounding can overshoot

    return when(target >= 0, leave, state)


def probabilities(current: Array, stay: Array, move: Array) -> Array:
    """The distribution that `draw` samples from."""
    total = stay + move.sum()
    return (move / total).at[current].set(jnp.where(jnp.isinf(stay), 1, stay / total))
