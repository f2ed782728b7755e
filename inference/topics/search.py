"""A search for a good mode, from which a chain of the exact sampler then starts.

With K topics from the start, which subjects share a topic and which get two is settled by chance
in the first sweeps. So each chain begins at random with too many, under a smoother prior that
keeps words mobile, and merges them down. Tags and covariates take no part, and hyperparameters stay
where they start. Topics that have keywords are never merged. Chains share nothing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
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

STAGES = 7  # the number of topics falls geometrically from one stage to the next

# The search's beta is chosen so that the prior has this share of the weight of a topic's words.
PRIOR_WEIGHT_SHARE = 0.18
LARGEST_BETA = 0.5

NO_TAGS = np.zeros(0, int)


class Stage(NamedTuple):
    """A part of the search in which the number of topics stays the same."""

    topics: int
    end: int  # the number of the sweep after its last
    sampler: TopicSampler


class SearchState(NamedTuple):
    """Where one chain's search is."""

    stage: int
    state: State  # of that stage's sampler


def most_topics(n_topics: int) -> int:
    """The number of topics with which the search for `n_topics` begins.

    It is three times as many, but fewer from 50 on, since a sweep's cost then grows with them.
    """
    return n_topics + min(2 * n_topics, max(100, n_topics // 2))


class Search:
    """The search as a kernel that moves chains. A chain's first state is None."""

    def __init__(self, problem: Topics, seed: int, sweeps: int) -> None:
        self.seed = seed
        self.sweeps = sweeps
        self._final_topics = problem.n_topics
        self._final_alpha = np.asarray(problem.priors["alpha"])
        self._alpha = float(np.mean(self._final_alpha))

        self._n_kept = problem.n_keyword_topics
        first_topics = self._n_kept + most_topics(problem.n_topics - self._n_kept)
        n_tokens = len(problem.words[0])
        smooth_beta = PRIOR_WEIGHT_SHARE * n_tokens / (first_topics * problem.n_words)
        self._beta = max(min(smooth_beta, LARGEST_BETA), np.asarray(problem.priors["beta"]).mean())

        words = problem.words_alone(self._alpha, self._beta)
        topics_by_stage = np.geomspace(first_topics, problem.n_topics, STAGES).round().astype(int)
        self.stages = self._stages(words, topics_by_stage.tolist())

    def _stages(self, words: Topics, topics_by_stage: list[int]) -> list[Stage]:
        # Each width of the tables has to be compiled, so the stages share two widths. A stage with
        # fewer topics than columns gives the spare ones an alpha of 0, which keeps them empty.
        widths = topics_by_stage[0], topics_by_stage[STAGES // 2 + 1]
        sampler_class = ParallelSampler if devices.accelerated() else SequentialSampler
        samplers = {width: sampler_class(words._replace(n_topics=width)) for width in widths}
        stages = []
        for number, topics in enumerate(topics_by_stage):
            width = min(width for width in widths if width >= topics)
            sampler = samplers[width].with_priors(alpha=self._alpha * (np.arange(width) < topics))
            # The first stage, which starts from noise, is twice as long as each of the others.
            end = math.ceil(self.sweeps * (number + 2) / (STAGES + 1))
            stages.append(Stage(topics, end, sampler))
        return stages

    @property
    def threaded_from(self) -> float:
        return math.inf if devices.accelerated() else THREADED_SWEEP_SECONDS

    def steps(self, chain: int, numbers: range, state: SearchState | None) -> Iterator[Step]:
        """Make these sweeps, and merge topics where a stage ends. No log joint is computed."""
        if state is None:
            key = key_for(self.seed, chain, self.sweeps, SEARCH)
            state = SearchState(0, self.stages[0].sampler.init(key))
        for number in numbers:
            while number >= self.stages[state.stage].end:
                state = self._in_next_stage(state)
            key = key_for(self.seed, chain, number, SEARCH)
            swept = self.stages[state.stage].sampler.step(key, state.state)
            if number == numbers[-1] or not devices.accelerated():  # a GPU is left to run ahead
                jax.block_until_ready(swept)
            state = SearchState(state.stage, swept)
            yield Step(state, math.nan)

    def draw(self, chain: int, number: int, state: object, stored: bool) -> tuple[Arrays, Arrays]:
        """A search has no draws."""
        return {}, {}

    def found(self, state: SearchState) -> Arrays:
        """The words' topics, merged down from any stage. Larger topics take the larger alphas."""
        z = np.asarray(self._merged(state, self._final_topics))
        alpha = np.broadcast_to(self._final_alpha, self._final_topics)
        by_alpha = self._n_kept + np.argsort(-alpha[self._n_kept :], kind="stable")
        return {"z": np.append(np.arange(self._n_kept), by_alpha)[z]}

    def saved(self, state: SearchState) -> Arrays:
        """All that `restored` needs to go on from this state."""
        return {"stage": np.array(state.stage), "z": np.array(state.state.z)}

    def restored(self, saved: Arrays) -> SearchState:
        return self._counted(int(saved["stage"]), saved["z"])

    def _in_next_stage(self, state: SearchState) -> SearchState:
        stage = state.stage + 1
        return self._counted(stage, self._merged(state, self.stages[stage].topics))

    def _counted(self, stage: int, z: np.ndarray) -> SearchState:
        return SearchState(stage, self.stages[stage].sampler.counted(z, NO_TAGS))

    def _merged(self, search_state: SearchState, topics: int) -> PyTree:
        """The topic of each word, once the stage's topics are merged down to so many."""
        stage, state = self.stages[search_state.stage], search_state.state
        kept = self._n_kept
        if stage.topics == kept:
            return np.array(state.z)
        if devices.accelerated():
            tables = state.n_dk[:, kept:], state.n_vk[:, kept:]
            given = *tables, stage.topics - kept, topics - kept, self._alpha, float(self._beta)
            largest_count = stage.sampler.sizes.largest_count
            with jax.enable_x64(True):
                new_topic = compiled(merged_on_device)(*given, most=largest_count)
                return jnp.append(jnp.arange(kept), kept + new_topic).astype(np.uint32)[state.z]
        n_dk, n_vk = (np.asarray(n)[:, kept : stage.topics] for n in (state.n_dk, state.n_vk))
        merged_into = merged(n_dk, n_vk, topics - kept, self._alpha, self._beta)
        return np.append(np.arange(kept), kept + merged_into)[np.asarray(state.z)]
