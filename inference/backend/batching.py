"""Running many sweeps in one compiled call. On a tiny corpus, a call costs more than a sweep."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from inference.backend.compiling import compiled

# A block is the sweeps of one call. It returns every state that it passes through, so its length
# is limited both in sweeps and in the total number of array entries of those states.
MAX_SWEEPS_PER_BLOCK = 64
BLOCK_CELLS = 500_000

# A function from (key, inputs, state) to the state after one sweep and its log joint.
ScoredStep = Callable[..., tuple[PyTree, Array]]


def sweeps(
    step: ScoredStep, keys: Sequence[np.ndarray], inputs: PyTree, state: PyTree, **static: Hashable
) -> Iterator[tuple[PyTree, float]]:
    """Make one sweep for each key, and yield the state and the log joint after each.

    Small states are swept a block at a time. A large state is swept once a call and updated in
    place, so it is valid only until the next one is asked for.
    """
    state_cells = sum(array.size for array in jax.tree.leaves(state))
    block_length = min(MAX_SWEEPS_PER_BLOCK, BLOCK_CELLS // state_cells)
    if block_length < 2:
        step_in_place = compiled(step, donate=(2,))
        for key in keys:
            with jax.enable_x64(True):
                state, log_joint = step_in_place(key, inputs, state, **static)
            yield state, float(log_joint)
        return

    for first in range(0, len(keys), block_length):
        n_sweeps = min(block_length, len(keys) - first)
        # A short block is given as many keys as a full one, so that both share compiled code.
        block_keys = np.resize(keys[first : first + n_sweeps], (block_length, 2))
        with jax.enable_x64(True):
            block = _sweep_block(block_keys, np.int32(n_sweeps), inputs, state, step=step, **static)
        arrays, structure = jax.tree.flatten(jax.device_get(block))
        for i in range(n_sweeps):
            state, log_joint = jax.tree.unflatten(structure, [array[i] for array in arrays])
            yield state, float(log_joint)


@compiled
def _sweep_block(
    keys: Array,
    n_sweeps: Array,
    inputs: PyTree,
    state: PyTree,
    *,
    step: ScoredStep,
    **static: Hashable,
) -> PyTree:
    """Sweep with the first `n_sweeps` keys, and return the states and log joints, stacked."""

    def row_for_each_key(array: Array) -> Array:
        return jnp.zeros((len(keys), *array.shape), array.dtype)

    def sweep_and_record(i: Array, carry: PyTree) -> PyTree:
        state, history = carry
        state, log_joint = step(keys[i], inputs, state, **static)
        history = jax.tree.map(lambda rows, row: rows.at[i].set(row), history, (state, log_joint))
        return state, history

    history = jax.tree.map(row_for_each_key, (state, jnp.zeros(())))
    _, history = lax.fori_loop(0, n_sweeps, sweep_and_record, (state, history))
    return history
