"""Drawing one index from unnormalized weights, inside a serial loop.

The weights are laid out as a grid. A draw finds a column by the columns' sums and then a cell in
that column, which takes about sqrt(size) steps. `picking.py` draws for many items at once.
"""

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
MAX_UNROLLED_LENGTH = 32


def grid_width(size: int) -> int:
    """The number of columns for `size` weights. The grid is about square, in whole SIMD vectors."""
    if size <= MAX_UNROLLED_LENGTH:
        return 4
    return 8 * math.ceil(math.sqrt(size) / 12)


def padded(size: int) -> int:
    """The number of weights that `draw` needs for `size` outcomes. The extra ones must be zero."""
    width = grid_width(size)
    return math.ceil(size / width) * width


def all_but(k: Array, size: int) -> Array:
    """A mask of `size` ones, with a zero at k.

    It is cut out of a constant, because to multiply by that is cheaper than to test each index.
    """
    zero_in_the_middle = np.where(np.arange(2 * size) == size, 0, 1).astype(np.float32)
    return lax.dynamic_slice(zero_in_the_middle, (size - k,), (size,))


def search(weights: Sequence[Array], target: Array) -> tuple[Array, Array]:
    """Find the index at which the running sum of the weights passes `target`, with no branch.

    The second result is what remains of the target after the weights before that index.
    """
    index = INDEX(0)
    remainder = target
    running_sum = jnp.zeros_like(target)
    for weight in weights[:-1]:
        running_sum += weight
        index += running_sum <= target
        remainder = jnp.where(running_sum <= target, target - running_sum, remainder)
    return index, remainder


def _column_sums(grid: Array, size: int) -> Array:
    """Sum each column of a grid that holds `size` weights."""
    if size <= MAX_UNROLLED_LENGTH:
        return functools.reduce(operator.add, grid)
    # XLA vectorizes the sum if it is a matrix product. Which way round the product must be
    # written depends on XLA's code generator.
    ones = lax.optimization_barrier(jnp.ones(len(grid), grid.dtype))
    return ones @ grid if NEW_CODE_GENERATOR else grid.T @ ones


def total(weights: Array) -> Array:
    """The sum of padded weights, written in a form that XLA vectorizes."""
    width = next(width for width in (32, 16, 8, 4) if weights.size % width == 0)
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
    """Draw a new value for an item whose value is `current`, and return the state after that.

    The item keeps its value with weight `stay`, which may be infinite, and `state` is then returned
    as it is. It goes to k with weight `move[k]`, and the result is then `apply(state, k)`. Most
    items stay, so that is tested first, and the grid is searched only for a move.
    """
    width = grid_width(size)
    n_rows = move.size // width
    column_sums = _column_sums(move.reshape(n_rows, width), size)
    # This is uniform between -stay and the sum of `move`, so a negative target means staying.
    target = uniform * column_sums.sum() - (1 - uniform) * stay

    def search_and_move(state: T) -> T:
        column, remainder = search(list(column_sums), target)
        cells = [get(move, column + row * width) for row in range(n_rows)]
        row, _ = search(cells, remainder)
        new = column + row * width
        # Rounding can carry the search past the last positive weight. The item then stays.
        return apply(state, jnp.where(get(move, new) > 0, new, current))

    return when(target >= 0, search_and_move, state)


def probabilities(current: Array, stay: Array, move: Array) -> Array:
    """The distribution that `draw` samples from, given the same weights."""
    total = stay + move.sum()
    return (move / total).at[current].set(jnp.where(jnp.isinf(stay), 1, stay / total))
