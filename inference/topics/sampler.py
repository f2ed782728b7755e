"""The collapsed Gibbs samplers of CTM and NCTM, a step at a time. They differ in their kernel."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from inference.backend import batching
from inference.backend.compiling import bucket, compiled
from inference.contracts import Arrays, Key
from inference.dirichlet.sampler import (
    CollapsedSampler,
    Sweeps,
    checked_index,
    checked_values,
    generator,
)
from inference.topics import textbook
from inference.topics.kernels import parallel, sequential, words
from inference.topics.problem import Topics
from inference.topics.state import (
    Documents,
    Priors,
    Sizes,
    State,
    log_joint,
    pointing,
    relevance_counts,
)

_PRIOR_OF = {
    "doc_topic": "alpha",
    "topic_word": "beta",
    "topic_tag": "gamma",
    "noise_tag": "noise_gamma",
    "relevance": "eta",
    "topic_relevance": "eta",
}


def _scored_step(
    key: Array, inputs: PyTree, state: State, *, kernel: ModuleType, sizes: Sizes
) -> tuple[State, Array]:
    for_sweep, exact = inputs
    state = kernel.sweep(key, *for_sweep, state, sizes=sizes)
    return state, log_joint(for_sweep[0], exact, state, sizes=sizes)


class TopicSampler(CollapsedSampler):
    """Collapsed Gibbs for CTM, and for NCTM when the priors have an `eta`.

    The sites are "z", the topic of each word token, and "y", the topic of each tag occurrence.
    In NCTM `y >= n_topics` means noise. `kernel` is a module with a `sweep` and the `conditional`
    that it draws from, so that neither is ever inherited without the other.
    """

    kernel: ModuleType
    order = ("z", "y")

    def __init__(self, problem: Topics) -> None:
        (self._word_doc, word), (self._tag_doc, tag) = problem.words, problem.tags
        self._starts = np.searchsorted(self._word_doc, np.arange(problem.n_docs + 1))
        tag_starts = np.searchsorted(self._tag_doc, np.arange(problem.n_docs + 1))
        lengths = np.diff(self._starts)
        lone = np.flatnonzero((lengths == 1) & (np.diff(tag_starts) > 0))
        arrays = (word, self._starts, tag, tag_starts, lone)
        self.docs = Documents(*(jax.device_put(a.astype(np.uint32)) for a in arrays))
        most = max(lengths.max(), np.bincount(word).max(), np.bincount(tag, minlength=1).max())
        most = max(most, min(len(word) + len(tag), 1024))  # so that like corpora compile alike
        shape = problem.n_topics, problem.n_words, problem.n_tags
        self.sizes = Sizes(*shape, "eta" in problem.priors, bucket(int(most)), problem.by_topic)
        self._relevance = problem.relevance
        self.priors = {name: np.asarray(value, float) for name, value in problem.priors.items()}
        with jax.enable_x64(True):
            self._exact = Priors(**jax.device_put(self.priors))
        single = {name: value.astype(np.float32) for name, value in self.priors.items()}
        self._single = Priors(**jax.device_put(single))

    @property
    def _for_sweep(self) -> tuple[PyTree, ...]:
        return self.docs, self._single

    def with_alpha(self, alpha: np.ndarray) -> Self:
        """For `step` alone: the same documents and compiled code, under another alpha."""
        other = copy.copy(self)
        other._single = self._single._replace(alpha=jax.device_put(alpha.astype(np.float32)))
        return other

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> State:
        """A state with random assignments, or with the given "z", "y" and (in NCTM) "r"."""
        rng, sizes, given = generator(key), self.sizes, assignments or {}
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
        state = self._counted(z, y)
        topic, points = pointing(y, sizes)
        stranded = points & (np.asarray(state.n_dk)[self._tag_doc, topic] == 0)
        if stranded.any():
            raise ValueError(
                f"assignments give tag occurrence {stranded.argmax()} a topic that none of its "
                "document's words has; choose y among the document's z"
            )
        return state

    def _counted(self, z: np.ndarray, y: np.ndarray) -> State:
        """`state.count`, in NumPy, which spares a fit half a second of compiling."""
        sizes = self.sizes

        def tabulate(rows: ArrayLike, columns: np.ndarray, n_rows: int) -> np.ndarray:
            cells = np.asarray(rows, np.int64) * sizes.width + columns
            table = np.bincount(cells, minlength=n_rows * sizes.width)
            return table.astype(np.int32).reshape(n_rows, sizes.width)

        n_dk = tabulate(self._word_doc, z, len(self._starts) - 1)
        n_vk = tabulate(self.docs.words, z, sizes.words)
        m_uk = tabulate(self.docs.tags, np.minimum(y, sizes.topics), sizes.tags)
        noise_k = tabulate(*np.divmod(y, sizes.topics), 2)[1] if sizes.by_topic else None
        n_k, m_k = (table.sum(0, dtype=np.int32) for table in (n_vk, m_uk))
        arrays = z.astype(np.uint32), y.astype(np.uint32), n_dk, n_vk, n_k, m_uk, m_k, noise_k
        return State(*jax.device_put(arrays))

    def _seat_tags(self, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
        """Give each tag the topic of a random word of its document; in NCTM half are noise."""
        y = z[rng.integers(self._starts[self._tag_doc], self._starts[self._tag_doc + 1])]
        return self._as_noise(y, self.sizes.noisy & (rng.random(y.size) < 0.5))

    def _as_noise(self, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
        topics = self.sizes.topics
        return np.where(noise, topics + y % topics * self.sizes.by_topic, y)

    def step(self, key: Key, state: State) -> State:
        """One sweep: every word, then every tag."""
        return compiled(self.kernel.sweep)(key, *self._for_sweep, state, sizes=self.sizes)

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        inputs = self._for_sweep, self._exact
        return batching.sweeps(
            _scored_step, keys, inputs, state, kernel=self.kernel, sizes=self.sizes
        )

    @property
    def first_sweeps(self) -> Sweeps | None:
        """The words ignore the tags, which then start afresh: tags hold words in place."""
        return self._sweeps_of_words if self.docs.tags.size else None

    def _sweeps_of_words(
        self, keys: Sequence[np.ndarray], state: State
    ) -> Iterator[tuple[State, float]]:
        untagged = copy.copy(self)  # the same shapes, and so the same compiled code
        untagged.docs = self.docs._replace(tag_starts=jnp.zeros_like(self.docs.tag_starts))
        for key in keys:
            state, _ = next(untagged.sweeps([key], state))
            z = np.array(state.z)
            state = self._counted(z, self._seat_tags(generator(key), z))
            yield state, self.log_joint(state)

    def log_joint(self, state: State) -> float:
        """log P(words, tags, assignments), with the parameters summed out."""
        with jax.enable_x64(True):
            return float(compiled(log_joint)(self.docs, self._exact, state, sizes=self.sizes))

    def conditional(self, state: State, site: str, i: int) -> np.ndarray:
        """P(site[i] = k | all other assignments), for each k."""
        inputs = self.docs, self._exact, state, checked_index(state.assignments, site, i)
        with jax.enable_x64(True):
            odds = compiled(self.kernel.conditional)(*inputs, site=site, sizes=self.sizes)
        return np.asarray(odds)

    def tables(self, state: State) -> Arrays:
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
            tables[self._relevance] = np.stack(relevance_counts(m_k, noise_k, self.sizes), -1)
        return tables

    def parameters(self, state: State, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        tables = self.tables(state).items()
        values = {name: of_dirichlet(n + self.priors[_PRIOR_OF[name]]) for name, n in tables}
        if self.sizes.noisy:
            values[self._relevance] = values[self._relevance][..., 0]
        return values

    def expectations(self, state: State) -> Arrays:
        """Adds, in NCTM, which tags are noise."""
        means = super().expectations(state)
        if self.sizes.noisy:
            means["tag_noise"] = np.asarray(state.y) >= self.sizes.topics
        return means


class TextbookSampler(TopicSampler):
    """Slow, and short enough to read."""

    kernel = textbook


class SequentialSampler(TopicSampler):
    """The fastest on a CPU."""

    kernel = sequential

    @property
    def expected_seconds(self) -> float:
        lengths, tagged = np.diff(self._starts), np.diff(self.docs.tag_starts).astype(float)
        steep_words = lengths[tagged >= 1 << words.PULL_BITS].sum()
        lone_pairs = np.square(tagged[lengths == 1]).sum()
        tokens = lengths.sum() + 2 * tagged.sum()
        rows = len(lengths) + self.sizes.words + self.sizes.tags
        per_row = 30 if any(prior.ndim for prior in self.priors.values()) else 3
        by_topic = 0.5 * tokens + 10 * steep_words + 3 * lone_pairs + per_row * rows
        return 1e-9 * float(40 * tokens + self.sizes.width * by_topic)


class ParallelSampler(TopicSampler):
    """Sweeps the documents side by side, on all devices. The posterior is the same."""

    kernel = parallel
    order = ("z", "y")  # given the parameters, the order of the documents makes no difference

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        docs = self._word_doc, self._tag_doc, problem.n_docs
        self._layout = parallel.placed(parallel.lay_out(*docs, jax.device_count()))

    @property
    def _for_sweep(self) -> tuple[PyTree, ...]:
        return self.docs, self._layout, self._single

    @property
    def threadsafe(self) -> bool:
        return jax.device_count() == 1  # or the exchanges of two sweeps would cross

    def drawn_first(self, key: Key, state: State) -> Arrays:
        logs = compiled(parallel.drawn_first)(key, self._single, state, sizes=self.sizes)
        names = "topic_word", "topic_tag", "noise_tag", "relevance"
        return {name: np.asarray(x).T for name, x in zip(names, logs, strict=False)}

    def step(self, key: Key, state: State) -> State:
        """One sweep: the parameters, then every word, then every tag."""
        state = super().step(key, state)
        # Every host now has the whole state, and goes on with a copy of its own.
        return jax.device_get(state) if jax.process_count() > 1 else state

    def sweeps(self, keys: Sequence[np.ndarray], state: State) -> Iterator[tuple[State, float]]:
        if jax.device_count() == 1:
            yield from super().sweeps(keys, state)
            return
        for key in keys:
            state = self.step(key, state)
            yield state, self.log_joint(state)
