"""Several searches for each chain, of which the most typical gives its start.

In a small corpus the modes are about equally high, so the log joint cannot tell a common one from a
fluke. But searches are cheap there, and most of them end near the same mode. So a chain makes
several, and starts from the one whose topics are most like the others'. Chains still share nothing.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from inference.backend import devices
from inference.contracts import Arrays
from inference.drivers.chains import Step
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.problem import Topics
from inference.topics.search import Search, SearchState

SWEEPS_PER_SEARCH = 700  # More would not help one search, so they go to further searches.
FEWEST_SEARCHES = 3  # Of two, neither is the more typical.


class RepeatedState(NamedTuple):
    """Where one chain's searches are."""

    finished: tuple[np.ndarray, ...]  # the words' topics at the end of each earlier search
    current: SearchState


def searching(problem: Topics, seed: int, sweeps: int) -> "Search | RepeatedSearch":
    """The kernel that spends these sweeps on one search, or on several if there are enough."""
    slowness = ParallelSampler.warmup_factor if devices.accelerated() else 1
    n_searches = sweeps // (SWEEPS_PER_SEARCH * slowness)
    if n_searches < FEWEST_SEARCHES:
        return Search(problem, seed, sweeps)
    return RepeatedSearch(problem, seed, sweeps, n_searches)


class RepeatedSearch:
    """Searches in a row, as one kernel that moves chains. A chain's first state is None."""

    def __init__(self, problem: Topics, seed: int, sweeps: int, n_searches: int) -> None:
        self._problem = problem
        self._n_searches = n_searches
        self._search = Search(problem, seed, math.ceil(sweeps / n_searches))

    @property
    def threaded_from(self) -> float:
        return self._search.threaded_from

    def steps(self, chain: int, numbers: range, state: RepeatedState | None) -> Iterator[Step]:
        """Make these sweeps, and begin a new search where one ends."""
        finished, current = state or ((), None)
        length = self._search.sweeps
        for search in range(numbers[0] // length, numbers[-1] // length + 1):
            if current is not None and search > len(finished):
                finished, current = (*finished, self._search.found(current)["z"]), None
            first = search * length
            own_numbers = range(max(numbers.start - first, 0), min(numbers.stop - first, length))
            # Each search of each chain has random numbers of its own.
            stream = chain * self._n_searches + search
            for step in self._search.steps(stream, own_numbers, current):
                current = step.state
                yield Step(RepeatedState(finished, step.state), step.log_density)

    def draw(self, chain: int, number: int, state: object, stored: bool) -> tuple[Arrays, Arrays]:
        """A search has no draws."""
        return {}, {}

    def found(self, state: RepeatedState) -> Arrays:
        """The words' topics in the search that has most in common with the others."""
        results = [*state.finished, self._search.found(state.current)["z"]]
        tables = [self._topic_word(z) for z in results]
        in_common = np.zeros(len(results))
        for a, b in itertools.combinations(range(len(results)), 2):
            overlaps = np.array([np.minimum(topic, tables[b]).sum(1) for topic in tables[a]])
            pairs = linear_sum_assignment(overlaps, maximize=True)
            in_common[[a, b]] += overlaps[pairs].sum()
        return {"z": results[in_common.argmax()]}

    def saved(self, state: RepeatedState) -> Arrays:
        """All that `restored` needs to go on from this state."""
        saved = self._search.saved(state.current)
        return saved | {"finished": np.array(state.finished)} if state.finished else saved

    def restored(self, saved: Arrays) -> RepeatedState:
        return RepeatedState(tuple(saved.get("finished", ())), self._search.restored(saved))

    def _topic_word(self, z: np.ndarray) -> np.ndarray:
        """Each topic's share of each word among its own tokens."""
        _, word = self._problem.words
        counts = np.zeros((self._problem.n_topics, self._problem.n_words))
        np.add.at(counts, (z, word), 1)
        return counts / np.maximum(counts.sum(1, keepdims=True), 1)
