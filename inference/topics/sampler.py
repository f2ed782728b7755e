"""The collapsed Gibbs sampler of CTM and NCTM, a step at a time."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from inference.backend import batching as blocks
from inference.backend.compiling import bucket, compiled
from inference.backend.uniforms import uniforms
from inference.contracts import checked_index, checked_values
from inference.dirichlet import collapsed as dirichlet
from inference.topics import state as topic_state
from inference.topics.kernels import lone_words, tags, words
from inference.topics.state import Documents, Priors, Sizes, State


@compiled
def _step(
    key: Array, docs: Documents, lone: Array, priors: Priors, state: State, *, sizes: Sizes
) -> State:
    n_words, n_tags = state.z.size, state.y.size
    for_words = uniforms(key, n_words)
    for_tags = uniforms(key, n_tags, first=n_words)
    for_lone = uniforms(key, lone.size, first=n_words + n_tags)
    state = words.sweep(docs, priors, state, for_words, sizes)
    if n_tags:
        state = tags.sweep(docs, priors, state, for_tags, sizes)
    if lone.size:
        state = lone_words.sweep(docs, priors, state, lone, for_lone, sizes)
    return state


def _scored_step(key: Array, inputs: Any, state: State, *, sizes: Sizes) -> tuple[State, Array]:
    docs, lone, single, exact = inputs
    state = _step(key, docs, lone, single, state, sizes=sizes)
    return state, topic_state.log_joint(docs, exact, state, sizes=sizes)


_count = compiled(topic_state.count)
_count_tags = compiled(topic_state.count_tags)
_log_joint = compiled(topic_state.log_joint)
_conditionals = {"z": compiled(words.conditional), "y": compiled(tags.conditional)}


class TopicSampler:
    """Collapsed Gibbs for CTM, and for NCTM when the priors have an `eta`.

    The sites are "z", the topic of each word token, and "y", the topic of each tag occurrence.
    In NCTM `y >= n_topics` means noise.
    """

    def __init__(
        self,
        word_tokens: tuple[np.ndarray, np.ndarray],
        tag_tokens: tuple[np.ndarray, np.ndarray],
        priors: Mapping[str, Any],
        *,
        n_docs: int,
        n_topics: int,
        n_words: int,
        n_tags: int,
        by_topic: bool = False,
    ) -> None:
        (self._word_doc, word), (self._tag_doc, tag) = word_tokens, tag_tokens
        self._starts = np.searchsorted(self._word_doc, np.arange(n_docs + 1))
        tag_starts = np.searchsorted(self._tag_doc, np.arange(n_docs + 1))
        lengths = np.diff(self._starts)
        arrays = (word, self._starts, tag, tag_starts)
        self.docs = Documents(*(jax.device_put(a.astype(np.uint32)) for a in arrays))
        lone = np.flatnonzero((lengths == 1) & (np.diff(tag_starts) > 0))
        self._lone = jax.device_put(lone.astype(np.uint32))
        most = max(lengths.max(), np.bincount(word).max(), np.bincount(tag, minlength=1).max())
        self.sizes = Sizes(n_topics, n_words, n_tags, "eta" in priors, bucket(int(most)), by_topic)
        self._relevance = "topic_relevance" if by_topic else "relevance"
        self._set_priors(priors)

    def _set_priors(self, priors: Mapping[str, Any]) -> None:
        self.priors = {name: np.asarray(value, np.float64) for name, value in priors.items()}
        with jax.enable_x64(True):
            self._exact = Priors(**jax.device_put(self.priors))
        single = {name: value.astype(np.float32) for name, value in self.priors.items()}
        self._single = Priors(**jax.device_put(single))

    def with_priors(self, priors: Mapping[str, Any]) -> Self:
        """The same sampler under other priors."""
        other = copy.copy(self)
        other._set_priors(priors)
        return other

    def init(self, key: Array, assignments: Mapping[str, Any] | None = None) -> State:
        """A state with random assignments, or with the given "z", "y" and (in NCTM) "r"."""
        rng, sizes, given = dirichlet.generator(key), self.sizes, assignments or {}
        if "z" in given:
            z = checked_values("z", given["z"], len(self._word_doc), sizes.topics)
        else:
            z = rng.integers(sizes.topics, size=len(self._word_doc))
        if "y" in given:
            y = checked_values("y", given["y"], len(self._tag_doc), sizes.outcomes)
        else:
            y = self._seat_tags(rng, z)
        if "r" in given and sizes.noisy:
            y = self._as_noise(y, checked_values("r", given["r"], len(y), 2) == 0)
        state = _count(self.docs, z.astype(np.uint32), y.astype(np.uint32), sizes=sizes)
        topic, points = topic_state.pointing(y, sizes)
        stranded = points & (np.asarray(state.n_dk)[self._tag_doc, topic] == 0)
        if stranded.any():
            raise ValueError(
                f"assignments give tag occurrence {stranded.argmax()} a topic that none of its "
                "document's words has; choose y among the document's z"
            )
        return state

    def _seat_tags(self, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
        """Give each tag the topic of a random word of its document; in NCTM half are noise."""
        y = z[rng.integers(self._starts[self._tag_doc], self._starts[self._tag_doc + 1])]
        return self._as_noise(y, self.sizes.noisy & (rng.random(y.size) < 0.5))

    def _as_noise(self, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
        topics = self.sizes.topics
        return np.where(noise, topics + y % topics * self.sizes.by_topic, y)

    def step(self, key: Array, state: State) -> State:
        """One sweep: every word, then every tag."""
        return _step(key, self.docs, self._lone, self._single, state, sizes=self.sizes)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        """`step` and `log_joint` for each key in turn, but faster. It may use up `state`."""
        inputs = (self.docs, self._lone, self._single, self._exact)
        return blocks.sweeps(_scored_step, keys, inputs, state, sizes=self.sizes)

    def sweeps_of_words(
        self, keys: Sequence[np.ndarray], state: State
    ) -> Iterator[tuple[State, float]]:
        """Sweeps in which the words ignore the tags, which then start afresh. For warmup only.

        Tags hold words in place, so topics form sooner without them.
        """
        untagged = self._untagged()
        for key in keys:
            state, _ = next(untagged.sweeps([key], state))
            y = self._seat_tags(dirichlet.generator(key), np.asarray(state.z))
            state = state._replace(**_count_tags(self.docs, y.astype(np.uint32), sizes=self.sizes))
            yield state, self.log_joint(state)

    @property
    def expected_seconds(self) -> float:
        """About how long a sweep and its log joint take on one core of a server."""
        lengths, tagged = np.diff(self._starts), np.diff(self.docs.tag_starts).astype(float)
        steep_words = lengths[tagged >= 1 << words.PULL_BITS].sum()
        lone_pairs = np.square(tagged[lengths == 1]).sum()
        tokens, rows = lengths.sum() + 2 * tagged.sum(), len(lengths) + sum(self.sizes[1:3])
        per_row = 30 if any(prior.ndim for prior in self.priors.values()) else 3
        by_topic = 0.5 * tokens + 10 * steep_words + 3 * lone_pairs + per_row * rows
        return 1e-9 * float(40 * tokens + self.sizes.width * by_topic)

    def _untagged(self) -> Self:
        """The same shapes, and so the same compiled code, with no tag in any document."""
        other = copy.copy(self)
        other.docs = self.docs._replace(tag_starts=jnp.zeros_like(self.docs.tag_starts))
        return other

    def log_joint(self, state: State) -> float:
        """log P(words, tags, assignments), with the parameters summed out."""
        with jax.enable_x64(True):
            return float(_log_joint(self.docs, self._exact, state, sizes=self.sizes))

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        """P(site[i] = k | all other assignments), for each k."""
        index = checked_index(state.assignments, site, i)
        with jax.enable_x64(True):
            return np.asarray(
                _conditionals[site](self.docs, self._exact, state, index, sizes=self.sizes)
            )

    def tables(self, state: State) -> dict[str, np.ndarray]:
        """The counts behind each parameter. Those of `relevance` are (relevant, noise)."""
        topics, m_ku = self.sizes.topics, np.asarray(state.m_uk).T
        tables = {
            "doc_topic": np.asarray(state.n_dk)[:, :topics],
            "topic_word": np.asarray(state.n_vk).T[:topics],
            "topic_tag": m_ku[:topics],
        }
        if self.sizes.noisy:
            tables["noise_tag"] = m_ku[topics]
            m_k, noise_k = jax.device_get((state.m_k, state.noise_k))
            tables[self._relevance] = np.stack(
                topic_state.relevance_counts(m_k, noise_k, self.sizes), -1
            )
        return tables

    def _parameters(self, state: State, of_dirichlet: Any) -> dict[str, np.ndarray]:
        values = {
            name: of_dirichlet(table + self.priors[PRIOR_OF[name]])
            for name, table in self.tables(state).items()
        }
        if self.sizes.noisy:
            values[self._relevance] = values[self._relevance][..., 0]
        return values

    def draw_parameters(self, key: Array, state: State) -> dict[str, np.ndarray]:
        """One draw of the parameters from their Dirichlet and Beta conditionals."""
        rng = dirichlet.generator(key)
        return self._parameters(state, lambda concentration: dirichlet.sample(rng, concentration))

    def expectations(self, state: State) -> dict[str, np.ndarray]:
        """The means of those conditionals and, in NCTM, which tags are noise."""
        means = self._parameters(state, dirichlet.mean)
        if self.sizes.noisy:
            means["tag_noise"] = np.asarray(state.y) >= self.sizes.topics
        return means


PRIOR_OF = {
    "doc_topic": "alpha",
    "topic_word": "beta",
    "topic_tag": "gamma",
    "noise_tag": "noise_gamma",
    "relevance": "eta",
    "topic_relevance": "eta",
}
