"""Any Gibbs `Sampler` as a kernel that moves chains, and the random keys of its sweeps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import PyTree

from inference.backend import devices
from inference.contracts import Arrays, Sampler
from inference.dirichlet.sampler import CollapsedSampler
from inference.drivers import resident, whole_state
from inference.drivers.chains import Chain, Kernel, Plan, Step
from inference.drivers.whole_state import Part

THREADED_SWEEP_SECONDS = 3e-3  # threads with shorter sweeps would only contend for the interpreter

# What a random key is for: a chain's start, a sweep, a draw of the parameters, or a search's sweep.
INIT, STEP, DRAW, SEARCH = range(4)


def key_for(seed: int, chain: int, sweep: int, purpose: int) -> np.ndarray:
    """A JAX key that depends on nothing else, so neither threads nor a pause change a draw."""
    return np.random.SeedSequence(seed, spawn_key=(chain, sweep, purpose)).generate_state(2)


class SearchKernel(Kernel, Protocol):
    """A search for a good place to start a chain. Its first state is None."""

    def found(self, state: PyTree) -> Arrays:
        """The assignments to start from, after any number of sweeps."""


@runtime_checkable
class ResumableSearch(Protocol):
    """A search that can go on after a pause. Any other begins again."""

    def saved(self, state: PyTree) -> Arrays: ...
    def restored(self, saved: Arrays) -> PyTree: ...


class Gibbs:
    """The kernel of a Gibbs sampler.

    The zoo's own samplers offer shortcuts, such as many sweeps in one compiled call. Those are
    taken only if `tuned` is set, which it is not once a subclass has replaced one of the methods
    that they would pass over. Any other sampler is run through its five methods alone.

    With `exact_means`, a tuned sampler adds the conditional means of the parameters to the tally
    in place of their draws, which leaves less Monte Carlo error.
    """

    def __init__(self, sampler: Sampler, seed: int, exact_means: bool = True) -> None:
        self.sampler = sampler
        self.seed = seed
        self.tuned = sampler if isinstance(sampler, CollapsedSampler) and sampler.intact else None
        self._exact_means = exact_means
        self._program = self.tuned.program if self.tuned else None
        self.whole_round = self._round_on_device if self._program else None
        in_batches = self.tuned and self.tuned.draws_in_batches
        self.draw_together = self._draw_together if in_batches else None

    @property
    def threaded_from(self) -> float:
        # A user's sampler may trace NumPyro programs, or depend on the caller's JAX settings.
        safe = self.tuned and self.tuned.threadsafe and not devices.accelerated()
        return THREADED_SWEEP_SECONDS if safe else math.inf

    @property
    def state_follows_from_assignments(self) -> bool:
        """Whether it is known, without looking, that the assignments are all there is to save."""
        return self.tuned is not None and self.tuned.state_follows_from_assignments

    def start(self, chain: int, assignments: Arrays | None = None) -> PyTree:
        """A chain's first state, with these assignments or with random ones."""
        key = key_for(self.seed, chain, 0, INIT)
        return self.sampler.init(key, assignments) if assignments else self.sampler.init(key)

    def steps(self, chain: int, numbers: range, state: PyTree) -> Iterator[Step]:
        keys = [key_for(self.seed, chain, number, STEP) for number in numbers]
        sweeps = self.tuned.sweeps if self.tuned else self._sweeps_one_by_one
        return itertools.starmap(Step, sweeps(keys, state))

    def draw(self, chain: int, number: int, state: PyTree, stored: bool) -> tuple[Arrays, Arrays]:
        if self.tuned and self._exact_means:
            drawn = self._draw_parameters(chain, number, state) if stored else {}
            return self.tuned.expectations(state), drawn
        drawn = self._draw_parameters(chain, number, state)
        return drawn, drawn

    def _draw_together(
        self, chain: int, numbers: Sequence[int], states: Sequence[PyTree]
    ) -> Iterator[tuple[Arrays, Arrays]]:
        assert self.tuned
        keys = [key_for(self.seed, chain, number, DRAW) for number in numbers]
        for means, drawn in self.tuned.expectations_and_draws(keys, states):
            yield (means if self._exact_means else drawn), drawn

    def saved(self, chain: int, state: PyTree) -> tuple[Arrays, list[Part]]:
        """A whole state: its assignments, and the parts that `init` does not rebuild from those."""
        assignments = {site: np.array(values) for site, values in state.assignments.items()}
        if self.state_follows_from_assignments:
            return assignments, []
        try:
            rebuilt = self.start(chain, {site: x.copy() for site, x in assignments.items()})
        except Exception:
            # A sampler that cannot start from its own assignments still has draws worth keeping.
            # Whoever resumes them meets the same error, and sees it.
            return assignments, []
        return assignments, list(whole_state.differing_parts(state, rebuilt))

    def restored(self, chain: int, assignments: Arrays, parts: Sequence[Part]) -> PyTree:
        """The state that `saved` took apart."""
        copies = {site: np.array(values) for site, values in assignments.items()}
        return whole_state.with_parts(self.start(chain, copies), parts)

    def _draw_parameters(self, chain: int, number: int, state: PyTree) -> Arrays:
        return dict(self.sampler.draw_parameters(key_for(self.seed, chain, number, DRAW), state))

    def _round_on_device(self, plan: Plan, numbers: range, index: int, chain: Chain) -> None:
        assert self._program
        keys = [
            [key_for(self.seed, index, number, purpose) for purpose in (STEP, DRAW)]
            for number in numbers
        ]
        resident.advance(self._program, plan, numbers, np.array(keys), chain)

    def _sweeps_one_by_one(
        self, keys: Sequence[np.ndarray], state: PyTree
    ) -> Iterator[tuple[PyTree, float]]:
        for key in keys:
            state = self.sampler.step(key, state)
            yield state, float(self.sampler.log_joint(state))
