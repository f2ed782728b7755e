"""A search for a good mode, from which a chain of the exact sampler then starts.

With K topics from the start, which subjects share a topic and which get two is settled by chance
in the first sweeps. So each chain begins at random with too many, under a smoother prior that
keeps words mobile, and merges them down. Tags and covariates take no part, and hyperparameters stay
where they start. Topics that have keywords are never merged. Chains share nothing.

No draw is kept from a search, so it need not be exact. That of a large corpus takes two shortcuts:
see momentum.py and search_sample.py.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from inference.backend import devices
from inference.backend.compiling import compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import generator
from inference.drivers.chains import Step
from inference.drivers.gibbs_kernel import SEARCH, THREADED_SWEEP_SECONDS, key_for
from inference.topics import search_sample
from inference.topics.merging import merged, merged_on_device
from inference.topics.momentum import NO_TAGS, SweepsWithMomentum
from inference.topics.parallel_sampler import ParallelSampler
from inference.topics.problem import Topics
from inference.topics.sampler import SequentialSampler, TopicSampler
from inference.topics.search_sample import Sample
from inference.topics.state import State

STAGES = 7  # the number of topics falls geometrically from one stage to the next

# The search's beta is chosen so that the prior has this share of the weight of a topic's words.
PRIOR_WEIGHT_SHARE = 0.18
PRIOR_WEIGHT_SHARE_WITH_MOMENTUM = 0.27  # Its sweeps are fewer, so words have to be more mobile.
LARGEST_BETA = 0.5

# With fewer tokens, counts move more by chance than by drift, and momentum does not help.
MIN_TOKENS_FOR_MOMENTUM = 300_000

# The keys that are not those of sweeps are numbered on from the last sweep's.
FIRST_TOPICS, SAMPLE, EXTENSION = range(3)


class ExactSweeps:
    """A sampler's own sweeps, with the methods that `SweepsWithMomentum` has."""

    first_stage_length = 2  # In units of a later stage. It is longer, since it starts from noise.

    def __init__(self, sampler: TopicSampler) -> None:
        self._sampler = sampler

    def for_sampler(self, sampler: TopicSampler) -> Self:
        return type(self)(sampler)

    def start(self, z: np.ndarray) -> State:
        return self._sampler.counted(z, NO_TAGS)

    def step(self, key: Key, state: State) -> State:
        return self._sampler.step(key, state)

    def assignments(self, state: State) -> Arrays:
        return {"z": np.array(state.z)}

    def exact_state(self, state: State) -> State:
        return state


class Stage(NamedTuple):
    """A part of the search in which the number of topics stays the same."""

    topics: int
    end: int  # the number of the sweep after its last
    sampler: TopicSampler
    sweeps: ExactSweeps | SweepsWithMomentum


class Route(NamedTuple):
    """The tokens that a chain searches, and its stages."""

    sample: Sample | None  # None stands for the whole corpus
    stages: list[Stage]


class SearchState(NamedTuple):
    """Where one chain's search is."""

    chain: int
    stage: int
    state: PyTree  # of that stage's sweeps


def most_topics(n_topics: int) -> int:
    """The number of topics with which the search for `n_topics` begins.

    It is three times as many, but fewer from 50 on, since a sweep's cost then grows with them.
    """
    return n_topics + min(2 * n_topics, max(100, n_topics // 2))


def uses_momentum(n_tokens: int) -> bool:
    """Whether a corpus of this size is searched by sweeps with momentum, and so by fewer."""
    return n_tokens >= MIN_TOKENS_FOR_MOMENTUM and not devices.accelerated()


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
        topics_by_stage = np.geomspace(first_topics, problem.n_topics, STAGES).round().astype(int)
        self._topics_by_stage: list[int] = topics_by_stage.tolist()

        n_tokens = min(len(problem.words[0]), search_sample.MAX_TOKENS)
        share = PRIOR_WEIGHT_SHARE_WITH_MOMENTUM if uses_momentum(n_tokens) else PRIOR_WEIGHT_SHARE
        smooth_beta = share * n_tokens / (first_topics * problem.n_words)
        self._beta = max(min(smooth_beta, LARGEST_BETA), np.asarray(problem.priors["beta"]).mean())
        self._words = problem.words_alone(self._alpha, self._beta)

        is_sampled = search_sample.is_needed(problem)
        self._common_route = None if is_sampled else Route(None, self._stages(self._words))
        self._own_routes: dict[int, Route] = {}

    def _route(self, chain: int) -> Route:
        """Each chain has a sample of its own, or the chains would agree on that sample's flukes."""
        if self._common_route:
            return self._common_route
        if chain not in self._own_routes:
            sample = search_sample.sampled(self._words, generator(self._key(chain, SAMPLE)))
            self._own_routes[chain] = Route(sample, self._stages(sample.problem))
        return self._own_routes[chain]

    def _stages(self, words: Topics) -> list[Stage]:
        # Each width of the tables has to be compiled, so the stages share two widths. A stage with
        # fewer topics than columns gives the spare ones an alpha of 0, which keeps them empty.
        widths = self._topics_by_stage[0], self._topics_by_stage[STAGES // 2 + 1]
        sampler_class = ParallelSampler if devices.accelerated() else SequentialSampler
        samplers = {width: sampler_class(words._replace(n_topics=width)) for width in widths}
        sweeps: ExactSweeps | SweepsWithMomentum = ExactSweeps(samplers[widths[0]])
        if uses_momentum(len(words.words[0])):
            sweeps = SweepsWithMomentum(words, samplers[widths[0]])

        first_length = sweeps.first_stage_length
        stages = []
        for number, topics in enumerate(self._topics_by_stage):
            width = min(width for width in widths if width >= topics)
            sampler = samplers[width].with_priors(alpha=self._alpha * (np.arange(width) < topics))
            end = math.ceil(self.sweeps * (first_length + number) / (first_length + STAGES - 1))
            stages.append(Stage(topics, end, sampler, sweeps.for_sampler(sampler)))
        return stages

    def _key(self, chain: int, purpose: int) -> np.ndarray:
        return key_for(self.seed, chain, self.sweeps + purpose, SEARCH)

    def _stage(self, state: SearchState) -> Stage:
        return self._route(state.chain).stages[state.stage]

    @property
    def threaded_from(self) -> float:
        return math.inf if devices.accelerated() else THREADED_SWEEP_SECONDS

    def steps(self, chain: int, numbers: range, state: SearchState | None) -> Iterator[Step]:
        """Make these sweeps, and merge topics where a stage ends. No log joint is computed."""
        if state is None:
            first_stage = self._route(chain).stages[0]
            z = first_stage.sampler.random_topics(generator(self._key(chain, FIRST_TOPICS)))
            state = SearchState(chain, 0, first_stage.sweeps.start(z))
        for number in numbers:
            while number >= self._stage(state).end:
                state = self._in_next_stage(state)
            key = key_for(self.seed, chain, number, SEARCH)
            state = state._replace(state=self._stage(state).sweeps.step(key, state.state))
            if number == numbers[-1] or not devices.accelerated():  # a GPU is left to run ahead
                jax.block_until_ready(state.state)
            yield Step(state, math.nan)

    def draw(self, chain: int, number: int, state: object, stored: bool) -> tuple[Arrays, Arrays]:
        """A search has no draws."""
        return {}, {}

    def found(self, state: SearchState) -> Arrays:
        """The words' topics, merged down from any stage. Larger topics take the larger alphas."""
        z = np.asarray(self._merged(state, self._final_topics))
        alpha = np.broadcast_to(self._final_alpha, self._final_topics)
        by_alpha = self._n_kept + np.argsort(-alpha[self._n_kept :], kind="stable")
        z = np.append(np.arange(self._n_kept), by_alpha)[z]
        if sample := self._route(state.chain).sample:
            rng = generator(self._key(state.chain, EXTENSION))
            z = search_sample.extended(sample, z, self._words, rng)
        return {"z": z}

    def saved(self, state: SearchState) -> Arrays:
        """All that `restored` needs to go on from this state."""
        assignments = self._stage(state).sweeps.assignments(state.state)
        # A file has an axis named "chain" already.
        return {"of_chain": np.array(state.chain), "stage": np.array(state.stage), **assignments}

    def restored(self, saved: Arrays) -> SearchState:
        # The chain matters only for its sample, so the file of a small corpus may lack it.
        chain, stage = int(saved.get("of_chain", 0)), int(saved["stage"])
        sweeps = self._route(chain).stages[stage].sweeps
        if isinstance(sweeps, SweepsWithMomentum):  # A search that began on a GPU has no z_before.
            return SearchState(chain, stage, sweeps.start(saved["z"], saved.get("z_before")))
        return SearchState(chain, stage, sweeps.start(saved["z"]))

    def _in_next_stage(self, state: SearchState) -> SearchState:
        stage = self._route(state.chain).stages[state.stage + 1]
        z = self._merged(state, stage.topics)
        return SearchState(state.chain, state.stage + 1, stage.sweeps.start(z))

    def _merged(self, search_state: SearchState, topics: int) -> PyTree:
        """The topic of each word, once the stage's topics are merged down to so many."""
        stage = self._stage(search_state)
        state = stage.sweeps.exact_state(search_state.state)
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
