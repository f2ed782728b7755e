"""Drawing an index from unnormalized weights, inside a serial loop."""

import functools
import math
import operator

import jax.numpy as jnp
from jax import Array, lax

from inference.loops import INDEX, get

SIMD_WIDTH = 8


def lanes(size: int) -> int:
    """The width of the grid that `draw` lays weights out in: about square, in whole vectors."""
    return SIMD_WIDTH * math.ceil(math.sqrt(size) / SIMD_WIDTH / 1.5)


def padded(size: int) -> int:
    """The number of weights that `draw` needs for `size` outcomes. The rest are zero."""
    return math.ceil(size / lanes(size)) * lanes(size)


def search(weights: Array, target: Array, first: Array, stride: int) -> tuple[Array, Array]:
    """Walk `weights[first::stride]` until they add up past `target`: the index, and the rest."""

    def short(walk: tuple[Array, Array]) -> Array:
        i, left = walk
        return (get(weights, i) <= left) & (i + stride < weights.size)

    def onward(walk: tuple[Array, Array]) -> tuple[Array, Array]:
        i, left = walk
        return i + stride, left - get(weights, i)

    return lax.while_loop(short, onward, (first, target))


def draw(uniform: Array, current: Array, stay: Array, move: Array, *, size: int) -> Array:
    """Keep `current` with weight `stay`, which may be infinite, or go to k with weight `move[k]`.

    Most draws stay, so that is tried first. The others search a grid: a column by its sum, then
    a cell in it, in about sqrt(size) steps.
    """
    width = lanes(size)
    columns = functools.reduce(operator.add, jnp.split(move, move.size // width))
    target = uniform * columns.sum() - (1 - uniform) * stay

    def leave() -> Array:
        column, left = search(columns, target, INDEX(0), 1)
        new, _ = search(move, left, column, width)
        return jnp.where(get(move, new) > 0, new, current)  # rounding can run off the end

    return lax.cond(target >= 0, leave, lambda: current)


def probabilities(current: Array, stay: Array, move: Array) -> Array:
    """The distribution that `draw` samples from."""
    total = stay + move.sum()
    return (move / total).at[current].set(jnp.where(jnp.isinf(stay), 1, stay / total))
