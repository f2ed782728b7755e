"""A search for a good mode, from which a chain of the exact sampler then starts.

With K topics from the start, which subjects share a topic and which get two is settled by chance
in the first sweeps. So each chain begins at random with too many, under a smoother prior that
keeps words mobile, and merges them down. Tags take no part. Chains share nothing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.contracts import Arrays
from inference.drivers.chains import Step
from inference.drivers.gibbs_kernel import SEARCH, THREADED_SWEEP_SECONDS, key_for
from inference.topics.merging import merged, merged_on_device
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.problem import Topics
from inference.topics.sampler import SequentialSampler, TopicSampler
from inference.topics.state import State

STAGES = 7
SMOOTHING, SMOOTHEST = 0.18, 0.5  # beta's mass against a topic's words; the largest beta


class Stage(NamedTuple):
    topics: int
    end: int  # the sweep after its last
    sampler: TopicSampler


def most_topics(n_topics: int) -> int:
    """Three times as many; fewer from 50 on, since a sweep's cost then grows with them."""
    return n_topics + min(2 * n_topics, max(100, n_topics // 2))


class Search:
    """A kernel for the driver of chains, whose first state is None."""

    def __init__(self, problem: Topics, seed: int, sweeps: int) -> None:
        self.seed, self.sweeps, self._alphas = seed, sweeps, np.asarray(problem.priors["alpha"])
        self._goal, most = problem.n_topics, most_topics(problem.n_topics)
        smooth = SMOOTHING * len(problem.words[0]) / (most * problem.n_words)
        self._beta = max(min(smooth, SMOOTHEST), np.asarray(problem.priors["beta"]).mean())
        self._alpha = float(np.mean(self._alphas))
        no_tags = np.zeros(0, int), np.zeros(0, int)
        priors = {"alpha": self._alpha, "beta": self._beta, "gamma": 1.0}
        words = problem._replace(tags=no_tags, n_tags=0, priors=priors, by_topic=False)
        counts = np.geomspace(most, self._goal, STAGES).round().astype(int).tolist()
        # Each width is compiled, so there are two. A topic whose alpha is 0 stays empty.
        widths = counts[0], counts[STAGES // 2 + 1]
        kind = ParallelSampler if devices.accelerated() else SequentialSampler
        samplers = {width: kind(words._replace(n_topics=width)) for width in widths}
        self.stages = []
        for n, topics in enumerate(counts):
            width = min(width for width in widths if width >= topics)
            sampler = samplers[width].with_priors(alpha=self._alpha * (np.arange(width) < topics))
            self.stages.append(Stage(topics, math.ceil(sweeps * (n + 2) / (STAGES + 1)), sampler))

    @property
    def threaded_from(self) -> float:
        return math.inf if devices.accelerated() else THREADED_SWEEP_SECONDS

    def steps(self, chain: int, numbers: range, state: tuple[int, State] | None) -> Iterator[Step]:
        """A state is a stage's number and the sampler's state. No log joint is computed."""
        first = self.stages[0].sampler
        at, now = state or (0, first.init(key_for(self.seed, chain, self.sweeps, SEARCH)))
        for number in numbers:
            while number >= self.stages[at].end:
                z = self._merged(self.stages[at], now, self.stages[at + 1].topics)
                at += 1
                now = self.stages[at].sampler.counted(z, np.zeros(0, int))
            key = key_for(self.seed, chain, number, SEARCH)
            now = self.stages[at].sampler.step(key, now)
            if number == numbers[-1] or not devices.accelerated():  # a GPU is left to run ahead
                jax.block_until_ready(now)
            yield Step((at, now), math.nan)

    def draw(self, chain: int, number: int, state: object, stored: bool) -> tuple[Arrays, Arrays]:
        return {}, {}

    def found(self, state: tuple[int, State]) -> Arrays:
        """The words' topics, from any stage. Larger topics take the larger alphas."""
        z = np.asarray(self._merged(self.stages[state[0]], state[1], self._goal))
        return {"z": np.argsort(-np.broadcast_to(self._alphas, self._goal), kind="stable")[z]}

    def _merged(self, stage: Stage, state: State, topics: int) -> PyTree:
        if devices.accelerated():
            given = state.n_dk, state.n_vk, stage.topics, topics, self._alpha, float(self._beta)
            with jax.enable_x64(True):
                home = compiled(merged_on_device)(*given, most=stage.sampler.sizes.largest_count)
                return home.astype(np.uint32)[state.z]
        n_dk, n_vk = (np.asarray(table)[:, : stage.topics] for table in (state.n_dk, state.n_vk))
        return merged(n_dk, n_vk, topics, self._alpha, self._beta)[np.asarray(state.z)]
