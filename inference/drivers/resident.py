"""Sweeps, log joints, draws and tallies as one compiled loop, so that none of them leaves a GPU."""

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

LONGEST_CALL = 256  # sweeps
STORED_CELLS = 2**23  # of the draws that one call hands back, unless a single one is larger
SWEEP, TALLY, STORE = range(3)  # each does what the one before it does, too


class Carry(NamedTuple):
    state: PyTree
    sums: dict[str, Array]
    log_joints: Array
    stored: dict[str, Array]
    n_stored: Array


def sweeps(
    keys: Array,
    actions: Array,
    length: Array,
    inputs: PyTree,
    state: PyTree,
    sums: dict[str, Array],
    *,
    step: Callable,
    values: Callable,
    slots: int,
    **static: Hashable,
) -> Carry:
    """So many sweeps. `keys` has two for each: its own, and one for its draw."""

    def tally(state: PyTree, sums: dict[str, Array]) -> dict[str, Array]:
        means, extras = values(draws.means, inputs, state, **static)
        return OrderedDict((name, sums[name] + x) for name, x in (means | extras).items())

    def draw(key: Array, state: PyTree) -> dict[str, Array]:
        return values(functools.partial(draws.dirichlets, key), inputs, state, **static)[0]

    def one(i: Array, now: Carry) -> Carry:
        def store(stored: dict[str, Array]) -> dict[str, Array]:
            drawn = draw(keys[i, 1], state)
            return jax.tree.map(lambda rows, x: rows.at[now.n_stored].set(x), stored, drawn)

        state, log_joint = step(keys[i, 0], inputs, now.state, **static)
        sums = lax.cond(actions[i] >= TALLY, functools.partial(tally, state), lambda x: x, now.sums)
        storing = actions[i] == STORE
        stored = lax.cond(storing, store, lambda x: x, now.stored) if slots else now.stored
        log_joints = now.log_joints.at[i].set(log_joint)
        return Carry(state, sums, log_joints, stored, now.n_stored + storing)

    shapes = jax.eval_shape(draw, keys[0, 1], state)
    room = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape), x.dtype), shapes)
    start = Carry(state, sums, jnp.zeros(len(keys)), room, jnp.int32(0))
    return devices.on_all(lax.fori_loop(0, length, one, start))


def _calls(actions: np.ndarray, slots: int) -> Iterator[slice]:
    """Runs of sweeps whose stored draws have room in one call."""
    stores = np.flatnonzero(actions == STORE)[max(slots, 1) :: max(slots, 1)]
    bounds = sorted({*range(0, len(actions), LONGEST_CALL), *stores.tolist(), len(actions)})
    return itertools.starmap(slice, itertools.pairwise(bounds))


def advance(program: Program, plan: Plan, numbers: range, keys: np.ndarray, chain: Chain) -> None:
    """Make these sweeps of one chain. Only log joints and stored draws come back to the host."""
    actions = np.array([plan.is_draw(n) + plan.is_stored(n) * 1 for n in numbers], np.int32)
    with jax.enable_x64(True):
        of_means = functools.partial(program.values, draws.means, **program.static)
        means, extras = jax.eval_shape(of_means, program.inputs, chain.state)
        cells = sum(x.size for x in means.values())
        slots = int(np.clip(STORED_CELLS // cells, 1, LONGEST_CALL)) * (plan.stride > 0)
        tally = chain.tally
        sums: dict[str, Array] = OrderedDict(
            (name, tally.in_double_precision(name) if name in tally.sums else jnp.zeros(x.shape))
            for name, x in (means | extras).items()
        )
        static = {"step": program.step, "values": program.values, "slots": slots, **program.static}
        for call in _calls(actions, slots):
            length = call.stop - call.start
            padded = (
                np.resize(keys[call], (LONGEST_CALL, 2, 2)),
                np.resize(actions[call], LONGEST_CALL),
            )
            done = compiled(sweeps)(
                *padded, np.int32(length), program.inputs, chain.state, sums, **static
            )
            if jax.process_count() > 1:  # every host has it all, and goes on with its own copy
                done = jax.device_get(done)
            chain.state, sums = done.state, done.sums
            chain.log_density += np.asarray(done.log_joints)[:length].tolist()
            chain.diverged += [False] * length
            for slot in range(int(done.n_stored)):
                drawn = {name: np.array(np.asarray(x)[slot]) for name, x in done.stored.items()}
                tally.stored.append(plan.to_store(drawn))
    tally.sums = sums
