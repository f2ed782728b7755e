"""Running many sweeps in one compiled call. On a tiny corpus, a call costs more than a sweep."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from inference.backend.compiling import compiled

LONGEST_BLOCK = 64
BLOCK_CELLS = 500_000  # a block returns every state that it passes through

ScoredStep = Callable[..., tuple[PyTree, Array]]  # (key, inputs, state) -> (state, log joint)


def sweeps(
    step: ScoredStep, keys: Sequence[np.ndarray], inputs: PyTree, state: PyTree, **static: Hashable
) -> Iterator[tuple[PyTree, float]]:
    """The state and log joint after each key's sweep. Large states are updated in place, so each
    is good only until the next is asked for.
    """
    length = min(LONGEST_BLOCK, BLOCK_CELLS // sum(x.size for x in jax.tree.leaves(state)))
    if length < 2:
        in_place = compiled(step, donate=(2,))
        for key in keys:
            with jax.enable_x64(True):
                state, log_joint = in_place(key, inputs, state, **static)
            yield state, float(log_joint)
        return
    for first in range(0, len(keys), length):
        count = min(length, len(keys) - first)
        padded = np.resize(keys[first : first + count], (length, 2))
        with jax.enable_x64(True):
            block = _block(padded, np.int32(count), inputs, state, step=step, **static)
        arrays, tree = jax.tree.flatten(jax.device_get(block))
        for i in range(count):
            state, log_joint = jax.tree.unflatten(tree, [array[i] for array in arrays])
            yield state, float(log_joint)


@compiled
def _block(
    keys: Array,
    count: Array,
    inputs: PyTree,
    state: PyTree,
    *,
    step: ScoredStep,
    **static: Hashable,
) -> PyTree:
    def one(i: Array, carry: PyTree) -> PyTree:
        state, visited = carry
        state, log_joint = step(keys[i], inputs, state, **static)
        return state, jax.tree.map(lambda rows, x: rows.at[i].set(x), visited, (state, log_joint))

    empty = jax.tree.map(
        lambda x: jnp.zeros((len(keys), *x.shape), x.dtype), (state, jnp.zeros(()))
    )
    return lax.fori_loop(0, count, one, (state, empty))[1]
