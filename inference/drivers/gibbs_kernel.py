"""Any `Sampler`, as a kernel for the driver of chains."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import PyTree

from inference.backend import devices
from inference.contracts import Arrays, Sampler
from inference.dirichlet.sampler import CollapsedSampler
from inference.drivers import resident
from inference.drivers.chains import Chain, Plan, Step

THREADED_SWEEP_SECONDS = 3e-3  # shorter sweeps would only contend for the interpreter

INIT, STEP, DRAW, SEARCH = range(4)


def key_for(seed: int, chain: int, sweep: int, purpose: int) -> np.ndarray:
    """A JAX key that depends on nothing else, so neither threads nor a pause change a draw."""
    return np.random.SeedSequence(seed, spawn_key=(chain, sweep, purpose)).generate_state(2)


class Gibbs:
    """Takes a sampler's shortcuts where they are sound, and otherwise only its five methods."""

    def __init__(self, sampler: Sampler, seed: int, exact_means: bool = True) -> None:
        self.sampler, self.seed = sampler, seed
        self.tuned = sampler if isinstance(sampler, CollapsedSampler) and sampler.intact else None
        self._expectations = self.tuned.expectations if self.tuned and exact_means else None
        self._sweeps = self.tuned.sweeps if self.tuned else self._one_by_one
        self._program = self.tuned.program if self.tuned else None
        self.whole_round = self._on_device if self._program else None

    @property
    def threaded_from(self) -> float:
        # A user's sampler may trace NumPyro programs, or depend on the caller's JAX settings.
        safe = self.tuned and self.tuned.threadsafe and not devices.accelerated()
        return THREADED_SWEEP_SECONDS if safe else math.inf

    def start(self, chain: int, assignments: Arrays | None = None) -> PyTree:
        """A chain's first state."""
        key = key_for(self.seed, chain, 0, INIT)
        return self.sampler.init(key, assignments) if assignments else self.sampler.init(key)

    def steps(self, chain: int, numbers: range, state: PyTree) -> Iterator[Step]:
        keys = [key_for(self.seed, chain, number, STEP) for number in numbers]
        return (Step(*swept) for swept in self._sweeps(keys, state))

    def draw(self, chain: int, number: int, state: PyTree, stored: bool) -> tuple[Arrays, Arrays]:
        drawn = {}
        if stored or not self._expectations:
            key = key_for(self.seed, chain, number, DRAW)
            drawn = dict(self.sampler.draw_parameters(key, state))
        return self._expectations(state) if self._expectations else drawn, drawn

    def _on_device(self, plan: Plan, numbers: range, c: int, chain: Chain) -> None:
        assert self._program
        keys = [[key_for(self.seed, c, n, purpose) for purpose in (STEP, DRAW)] for n in numbers]
        resident.advance(self._program, plan, numbers, np.array(keys), chain)

    def _one_by_one(
        self, keys: Sequence[np.ndarray], state: PyTree
    ) -> Iterator[tuple[PyTree, float]]:
        for key in keys:
            state = self.sampler.step(key, state)
            yield state, float(self.sampler.log_joint(state))
