"""The sequential sampler for a corpus so tiny that its sweeps are the least of a fit's time.

To compile the log joint would take longer than all the sweeps do, and so would the calls of NumPy
for one draw at a time. So here NumPy computes both, for a whole block of states at once.
"""

from collections.abc import Iterator, Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree
from scipy.special import gammaln

from inference.backend import batching
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import mean, sample_each
from inference.topics.priors import Priors
from inference.topics.problem import Topics
from inference.topics.sampler import SequentialSampler, whole_sweep
from inference.topics.state import (
    Sizes,
    State,
    concentrations,
    noise_indicators,
    parameter_counts,
    prior_of,
    topic_of_tag,
    without_relevance_complement,
)

# With more counts and tags than this, NumPy's log joints cost more than compiling would.
MAX_TERMS = 2000
MAX_TOKENS = 5000  # With more, the sweeps take most of the time after all.

Scored = tuple[State, float]  # a state and its log joint


def sequential_sampler(problem: Topics) -> SequentialSampler:
    """The sequential sampler that suits a problem's size. Both make the same draws."""
    n_counts = (problem.n_docs + problem.n_words + problem.n_tags) * problem.n_topics
    is_tiny = n_counts + len(problem.tags[0]) <= MAX_TERMS and len(problem.words[0]) <= MAX_TOKENS
    if is_tiny and not problem.hyperparameter_names:
        return TinySampler(problem)
    return SequentialSampler(problem)


def unscored_step(
    key: Array, inputs: PyTree, state: State, *, kernel: ModuleType, sizes: Sizes
) -> tuple[State, Array]:
    """Make one sweep, and return the new state, with NaN in place of its log joint."""
    return whole_sweep(key, inputs, state, kernel=kernel, sizes=sizes), jnp.full((), jnp.nan)


class TinySampler(SequentialSampler):
    """Collapsed Gibbs for a tiny problem that has no hyperparameters."""

    def exact_sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[Scored]:
        for block in self._blocks(keys, self.sweep_inputs, state):
            yield from self._scored(block)

    def sweeps_ignoring_tags(self, keys: Sequence[np.ndarray], state: State) -> Iterator[Scored]:
        inputs, states = self.inputs_without_tags(), []
        for key in keys:
            (swept,) = batching.unstacked(next(self._blocks([key], inputs, state)))
            state = self.with_random_tags(key, swept)
            states.append(state)
        if states:
            yield from self._scored(_stacked(states))

    def _blocks(self, keys: Sequence[np.ndarray], inputs: PyTree, state: State) -> Iterator[State]:
        static = {"kernel": self.kernel, "sizes": self.sizes}
        for block, _ in batching.blocks(unscored_step, keys, inputs, state, **static):
            yield block

    def _scored(self, block: State) -> Iterator[Scored]:
        scores = log_joints(block, self.tag_doc, self.numpy_priors, self.sizes)
        return zip(batching.unstacked(block), scores.tolist(), strict=True)

    @property
    def draws_in_batches(self) -> bool:
        # A user may have replaced the methods that a batch stands for.
        replaced = {"parameters", "tables", "expectations"} & vars(self).keys()
        return type(self) is TinySampler and not replaced

    def expectations_and_draws(
        self, keys: Sequence[Key], states: Sequence[State]
    ) -> Iterator[tuple[Arrays, Arrays]]:
        block = _stacked(states)
        tables: dict[str, PyTree] = concentrations(self.numpy_priors, block, self.sizes)
        drawn = without_relevance_complement(sample_each(keys, tables), self.sizes)
        means = {name: mean(table) for name, table in tables.items()}
        means = without_relevance_complement(means, self.sizes) | noise_indicators(
            block, self.sizes
        )
        for i in range(len(states)):
            yield _entry(means, i), _entry(drawn, i)


def _stacked(states: Sequence[State]) -> State:
    return jax.tree.map(lambda *arrays: np.array(arrays), *states)


def _entry(stacked: Arrays, i: int) -> Arrays:
    """A copy of entry i. A view that was stored would keep its whole block in memory."""
    return {name: np.array(values[i]) for name, values in stacked.items()}


def log_joints(states: State, tag_doc: np.ndarray, priors: Priors, sizes: Sizes) -> np.ndarray:
    """log P(words, tags, z, y) of each state along the first axis. The priors must be fixed."""
    result = np.zeros(len(states.z))
    # Each row of each table of counts is Dirichlet-multinomial.
    for name, counts in parameter_counts(states, sizes).items():
        if counts.size:
            prior = np.broadcast_to(prior_of(name, priors, sizes), counts.shape[1:])
            by_row = _log_beta(np.add(counts, prior, order="C")) - _log_beta(prior)
            result += by_row.reshape(len(result), -1).sum(1)

    # A tag that has a topic chose it with probability n_dk / N_d.
    topic, has_topic = topic_of_tag(np.asarray(states.y), sizes)
    n_dk = np.asarray(states.n_dk)
    share = n_dk[np.arange(len(result))[:, None], tag_doc, topic] / n_dk[0].sum(1)[tag_doc]
    with np.errstate(divide="ignore"):  # An impossible state has a log joint of minus infinity.
        return result + np.log(np.where(has_topic, share, 1)).sum(1)


def _log_beta(concentration: np.ndarray) -> np.ndarray:
    """The log of a Dirichlet's normalizing constant, along the last axis."""
    return gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1))
