"""Many sweeps as one compiled loop, whose state stays resident on the device.

On a GPU, copying the state back after every sweep would take longer than the sweep. So the loop
also computes the log joints, adds to the sums behind the means, and draws the parameters. Of the
arrays, only the log joints and the stored draws return to the host. XLA may still wait for the host
to read the loop's condition and those of its two branches, a few numbers a sweep.
"""

import functools
import itertools
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.dirichlet import draws
from inference.dirichlet.sampler import Program
from inference.drivers.chains import Chain, Plan

MAX_SWEEPS_PER_CALL = 256
MAX_STORED_NUMBERS_PER_CALL = 2**23  # unless a single draw is larger

# What is done at a sweep. Each action includes those before it.
SWEEP, TALLY, STORE = range(3)


class LoopState(NamedTuple):
    """What one pass of the compiled loop hands to the next."""

    state: PyTree  # the sampler's
    sums: dict[str, Array]  # of the conditional means so far
    log_joints: Array  # one for each sweep
    stored: dict[str, Array]  # for each parameter, an array with room for several draws
    n_stored: Array


def sweeps(
    keys: Array,
    actions: Array,
    n_sweeps: Array,
    inputs: PyTree,
    state: PyTree,
    sums: dict[str, Array],
    *,
    step: Callable,
    values: Callable,
    room_for_draws: int,
    **static: Hashable,
) -> LoopState:
    """Make `n_sweeps` sweeps. Each has an action and two keys: one to sweep and one to draw."""

    def added_to_sums(state: PyTree, sums: dict[str, Array]) -> dict[str, Array]:
        means, other_values = values(draws.means, inputs, state, **static)
        return OrderedDict((name, sums[name] + x) for name, x in (means | other_values).items())

    def draw(key: Array, state: PyTree) -> dict[str, Array]:
        parameters, _ = values(functools.partial(draws.dirichlets, key), inputs, state, **static)
        return parameters

    def unchanged(arrays: dict[str, Array]) -> dict[str, Array]:
        return arrays

    def one_sweep(i: Array, before: LoopState) -> LoopState:
        state, log_joint = step(keys[i, 0], inputs, before.state, **static)

        def with_new_draw(stored: dict[str, Array]) -> dict[str, Array]:
            drawn = draw(keys[i, 1], state)
            return jax.tree.map(lambda rows, x: rows.at[before.n_stored].set(x), stored, drawn)

        tally = functools.partial(added_to_sums, state)
        sums = lax.cond(actions[i] >= TALLY, tally, unchanged, before.sums)
        is_stored = actions[i] == STORE
        stored = before.stored
        if room_for_draws:
            stored = lax.cond(is_stored, with_new_draw, unchanged, stored)
        log_joints = before.log_joints.at[i].set(log_joint)
        return LoopState(state, sums, log_joints, stored, before.n_stored + is_stored)

    one_draw = jax.eval_shape(draw, keys[0, 1], state)
    no_draws = jax.tree.map(lambda x: jnp.zeros((room_for_draws, *x.shape), x.dtype), one_draw)
    start = LoopState(state, sums, jnp.zeros(len(keys)), no_draws, jnp.int32(0))
    return devices.on_all(lax.fori_loop(0, n_sweeps, one_sweep, start))


def advance(program: Program, plan: Plan, numbers: range, keys: np.ndarray, chain: Chain) -> None:
    """Make the sweeps with these numbers, and add their results to the chain."""
    actions = np.array([_action_at(plan, number) for number in numbers], np.int32)
    tally = chain.tally
    with jax.enable_x64(True):
        conditional_means = functools.partial(program.values, draws.means, **program.static)
        means, other_values = jax.eval_shape(conditional_means, program.inputs, chain.state)
        sums: dict[str, Array] = OrderedDict(
            (name, tally.in_double_precision(name) if name in tally.sums else jnp.zeros(x.shape))
            for name, x in (means | other_values).items()
        )
        room_for_draws = 0
        if plan.stride:
            draws_that_fit = MAX_STORED_NUMBERS_PER_CALL // sum(x.size for x in means.values())
            room_for_draws = int(np.clip(draws_that_fit, 1, MAX_SWEEPS_PER_CALL))

        # The new state and sums take the memory of the old, unless several devices get copies.
        donate = (4, 5) if devices.count() == 1 else ()
        for call in _split_into_calls(actions, room_for_draws):
            n_sweeps = call.stop - call.start
            # Every call's arrays are padded to one length, so that the loop is compiled only once.
            end = compiled(sweeps, donate)(
                np.resize(keys[call], (MAX_SWEEPS_PER_CALL, 2, 2)),
                np.resize(actions[call], MAX_SWEEPS_PER_CALL),
                np.int32(n_sweeps),
                program.inputs,
                chain.state,
                sums,
                step=program.step,
                values=program.values,
                room_for_draws=room_for_draws,
                **program.static,
            )
            if jax.process_count() > 1:  # Every host has it all, and goes on with its own copy.
                end = jax.device_get(end)
            chain.state, sums = end.state, end.sums
            chain.log_density += np.asarray(end.log_joints)[:n_sweeps].tolist()
            chain.diverged += [False] * n_sweeps
            for row in range(int(end.n_stored)):
                drawn = {name: np.array(np.asarray(x)[row]) for name, x in end.stored.items()}
                tally.stored.append(plan.to_store(drawn))
    tally.sums = sums


def _action_at(plan: Plan, number: int) -> int:
    if plan.is_stored(number):
        return STORE
    return TALLY if plan.is_draw(number) else SWEEP


def _split_into_calls(actions: np.ndarray, room_for_draws: int) -> Iterator[slice]:
    """Divide the sweeps so that no call has too many, or stores more draws than it has room for."""
    draws_per_call = max(room_for_draws, 1)
    starts_by_length = range(0, len(actions), MAX_SWEEPS_PER_CALL)
    starts_by_room = np.flatnonzero(actions == STORE)[draws_per_call::draws_per_call]
    bounds = sorted({*starts_by_length, *starts_by_room.tolist(), len(actions)})
    return itertools.starmap(slice, itertools.pairwise(bounds))
