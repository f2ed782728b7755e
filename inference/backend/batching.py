"""Running many sweeps in one compiled call. On a tiny corpus, a call costs more than a sweep."""

import operator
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
    if _block_length(state) < 2:
        step_in_place = compiled(step, donate=(2,))
        for key in keys:
            with jax.enable_x64(True):
                state, log_joint = step_in_place(key, inputs, state, **static)
            yield state, float(log_joint)
        return
    for states, log_joints in blocks(step, keys, inputs, state, **static):
        yield from zip(unstacked(states), log_joints.tolist(), strict=True)


def _block_length(state: PyTree) -> int:
    state_cells = sum(array.size for array in jax.tree.leaves(state))
    return min(MAX_SWEEPS_PER_BLOCK, BLOCK_CELLS // state_cells)


def blocks(
    step: ScoredStep, keys: Sequence[np.ndarray], inputs: PyTree, state: PyTree, **static: Hashable
) -> Iterator[tuple[PyTree, np.ndarray]]:
    """Sweep a small state once for each key, and yield each block's states and log joints, stacked.

    The next block is begun before one is yielded, so another core sweeps while the caller tallies.
    """
    length = max(_block_length(state), 1)

    def begin_block(first: int, state: PyTree) -> PyTree:
        own_keys = keys[first : first + length]
        # A short block is given as many keys as a full one, so that both share compiled code.
        given = np.resize(own_keys, (length, 2)), np.int32(len(own_keys)), inputs, state
        with jax.enable_x64(True):
            return _sweep_block(*given, step=step, **static)

    running = begin_block(0, state) if len(keys) else None
    for first in range(0, len(keys), length):
        made = operator.itemgetter(slice(len(keys) - first))
        states, log_joints = jax.tree.map(made, jax.device_get(running))
        if first + length < len(keys):
            running = begin_block(first + length, jax.tree.map(operator.itemgetter(-1), states))
        yield states, log_joints


def unstacked(states: PyTree) -> Iterator[PyTree]:
    """Each of the states of a block."""
    arrays, structure = jax.tree.flatten(states)
    return (jax.tree.unflatten(structure, row) for row in zip(*arrays, strict=True))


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
