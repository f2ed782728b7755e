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
    checked_index,
    checked_values,
    generator,
)
from inference.topics import textbook
from inference.topics.kernels import sequential, words
from inference.topics.problem import Topics
from inference.topics.state import (
    PRIOR_OF,
    Documents,
    Priors,
    Sizes,
    State,
    counts,
    extras,
    log_joint,
    pointing,
    reported,
)


def scored_step(
    key: Array, inputs: PyTree, state: PyTree, *, kernel: ModuleType, sizes: Sizes
) -> tuple[PyTree, Array]:
    """A sweep, and the log joint after it."""
    for_sweep, exact = inputs
    state = kernel.sweep(key, *for_sweep, state, sizes=sizes)
    return state, _log_joint_of(kernel)(for_sweep[0], exact, state, sizes=sizes)


def _log_joint_of(kernel: ModuleType) -> Callable[..., Array]:
    return getattr(kernel, "log_joint", log_joint)  # its own, if it has a state of its own


class TopicSampler(CollapsedSampler):
    """Collapsed Gibbs for CTM, and for NCTM when the priors have an `eta`.

    The sites are "z", the topic of each word token, and "y", the topic of each tag occurrence.
    In NCTM `y >= n_topics` means noise. `kernel` is a module with a `sweep` and the `conditional`
    that it draws from, so that neither is ever inherited without the other.
    """

    kernel: ModuleType
    order = ("z", "y")

    def __init__(self, problem: Topics) -> None:
        (self.word_doc, word), (self.tag_doc, tag) = problem.words, problem.tags
        self.word_starts = np.searchsorted(self.word_doc, np.arange(problem.n_docs + 1))
        tag_starts = np.searchsorted(self.tag_doc, np.arange(problem.n_docs + 1))
        lengths = np.diff(self.word_starts)
        lone = np.flatnonzero((lengths == 1) & (np.diff(tag_starts) > 0))
        arrays = (word, self.word_starts, tag, tag_starts, lone)
        self.docs = Documents(*(jax.device_put(a.astype(np.uint32)) for a in arrays))
        most = max(lengths.max(), np.bincount(word).max(), np.bincount(tag, minlength=1).max())
        most = max(most, min(len(word) + len(tag), 1024))  # so that like corpora compile alike
        shape = problem.n_topics, problem.n_words, problem.n_tags
        self.sizes = Sizes(*shape, "eta" in problem.priors, bucket(int(most)), problem.by_topic)
        self.layout: tuple[PyTree, ...] = ()  # what else the kernel's `sweep` takes
        self._heeds_tags = True
        self._set_priors(problem.priors)

    def _set_priors(self, priors: Mapping[str, PyTree]) -> None:
        self.priors = {name: np.asarray(value, float) for name, value in priors.items()}
        with jax.enable_x64(True):
            self.exact_priors = Priors(**jax.device_put(self.priors))
        single = {name: value.astype(np.float32) for name, value in self.priors.items()}
        self._single = Priors(**jax.device_put(single))

    @property
    def for_sweep(self) -> tuple[PyTree, ...]:
        return self.docs, *self.layout, self._single

    def with_priors(self, **priors: ArrayLike) -> Self:
        """The same documents and compiled code, under other priors."""
        other = copy.copy(self)
        other._set_priors(self.priors | priors)
        return other

    def init(self, key: Key, assignments: Mapping[str, ArrayLike] | None = None) -> PyTree:
        """A state with random assignments, or with the given "z", "y" and (in NCTM) "r"."""
        rng, sizes, given = generator(key), self.sizes, assignments or {}
        if "z" in given:
            z = checked_values("z", given["z"], len(self.word_doc), sizes.topics)
        else:
            z = rng.integers(sizes.topics, size=len(self.word_doc))
        if "y" in given:
            y = checked_values("y", given["y"], len(self.tag_doc), sizes.outcomes)
        else:
            y = self._seat_tags(rng, z)
        if "r" in given and sizes.noisy:
            y = self._as_noise(y, checked_values("r", given["r"], len(y), 2) == 0)
        if "y" in given:
            self._refuse_stranded_tags(z, y)
        return self.counted(z, y)

    def _refuse_stranded_tags(self, z: np.ndarray, y: np.ndarray) -> None:
        (topic, points), K = pointing(y, self.sizes), np.int64(self.sizes.topics)
        stranded = points & ~np.isin(self.tag_doc * K + topic, self.word_doc * K + z)
        if stranded.any():
            raise ValueError(
                f"assignments give tag occurrence {stranded.argmax()} a topic that none of its "
                "document's words has; choose y among the document's z"
            )

    def _tabulate(self, rows: ArrayLike, columns: np.ndarray, n_rows: int) -> np.ndarray:
        table = np.zeros((n_rows, self.sizes.width), np.int32)
        np.add.at(table.ravel(), np.asarray(rows, np.int64) * table.shape[1] + columns, np.int32(1))
        return table

    def counted(self, z: np.ndarray, y: np.ndarray) -> PyTree:
        """`state.count`, in NumPy, which spares a fit half a second of compiling."""
        n_dk = self._tabulate(self.word_doc, z, len(self.word_starts) - 1)
        n_vk = self._tabulate(self.docs.words, z, self.sizes.words)
        of_words = {"n_dk": n_dk, "n_vk": n_vk, "n_k": n_vk.sum(0, dtype=np.int32)}
        return State(
            **jax.device_put({"z": z.astype(np.uint32), **of_words}), **self.counted_tags(y)
        )

    def counted_tags(self, y: np.ndarray) -> dict[str, Array]:
        sizes, source = self.sizes, np.minimum(y, self.sizes.topics)
        noise_k = self._tabulate(*np.divmod(y, sizes.topics), 2)[1] if sizes.by_topic else None
        m_uk, m_k = self._tabulate(self.docs.tags, source, sizes.tags), self._tabulate(0, source, 1)
        return jax.device_put(
            {"y": y.astype(np.uint32), "m_uk": m_uk, "m_k": m_k[0], "noise_k": noise_k}
        )

    def _seat_tags(self, rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
        """Give each tag the topic of a random word of its document; in NCTM half are noise."""
        y = z[rng.integers(self.word_starts[self.tag_doc], self.word_starts[self.tag_doc + 1])]
        return self._as_noise(y, self.sizes.noisy & (rng.random(y.size) < 0.5))

    def _as_noise(self, y: np.ndarray, noise: np.ndarray) -> np.ndarray:
        topics = self.sizes.topics
        return np.where(noise, topics + y % topics * self.sizes.by_topic, y)

    def step(self, key: Key, state: PyTree) -> PyTree:
        """One sweep: every word, then every tag."""
        return compiled(self.kernel.sweep)(key, *self.for_sweep, state, sizes=self.sizes)

    def sweeps(self, keys: Sequence[np.ndarray], state: PyTree) -> Iterator[tuple[PyTree, float]]:
        static = {"kernel": self.kernel, "sizes": self.sizes}
        if self._heeds_tags:
            yield from batching.sweeps(
                scored_step, keys, (self.for_sweep, self.exact_priors), state, **static
            )
            return
        # The same shapes, and so the same compiled code.
        untagged = self.docs._replace(tag_starts=jnp.zeros_like(self.docs.tag_starts))
        inputs = (untagged, *self.for_sweep[1:]), self.exact_priors
        for key in keys:
            state, _ = next(batching.sweeps(scored_step, [key], inputs, state, **static))
            y = self._seat_tags(generator(key), np.array(state.z))
            state = state._replace(**self.counted_tags(y))
            yield state, self.log_joint(state)

    @property
    def early_warmup_sampler(self) -> Self | None:
        """The words ignore the tags, which then start afresh: tags hold words in place."""
        other = copy.copy(self)
        other._heeds_tags = False
        return other if self.docs.tags.size else None

    def log_joint(self, state: PyTree) -> float:
        """log P(words, tags, assignments), with the parameters summed out."""
        function = compiled(_log_joint_of(self.kernel))
        with jax.enable_x64(True):
            return float(function(self.docs, self.exact_priors, state, sizes=self.sizes))

    def conditional(self, state: PyTree, site: str, i: int) -> np.ndarray:
        """P(site[i] = k | all other assignments), for each k."""
        inputs = self.docs, self.exact_priors, state, checked_index(state.assignments, site, i)
        with jax.enable_x64(True):
            odds = compiled(self.kernel.conditional)(*inputs, site=site, sizes=self.sizes)
        return np.asarray(odds)

    def tables(self, state: PyTree) -> Arrays:
        """The counts behind each parameter. Those of `relevance` are (relevant, noise)."""
        return dict(counts(jax.device_get(state), self.sizes))

    def parameters(self, state: PyTree, of_dirichlet: Callable[[np.ndarray], np.ndarray]) -> Arrays:
        tables = self.tables(state).items()
        values = {name: of_dirichlet(n + self.priors[PRIOR_OF[name]]) for name, n in tables}
        return reported(values, self.sizes)

    def expectations(self, state: PyTree) -> Arrays:
        return super().expectations(state) | extras(jax.device_get(state), self.sizes)

    @property
    def slow_documents_seconds(self) -> float:
        """What documents with very many tags, or with tags and one word, add to a tuned sweep."""
        lengths, tagged = np.diff(self.word_starts), np.diff(self.docs.tag_starts).astype(float)
        steep_words = lengths[tagged >= 1 << words.PULL_BITS].sum()
        lone_pairs = np.square(tagged[lengths == 1]).sum()
        return 1e-9 * self.sizes.width * float(10 * steep_words + 3 * lone_pairs)


class TextbookSampler(TopicSampler):
    """Slow, and short enough to read."""

    kernel = textbook


class SequentialSampler(TopicSampler):
    """The fastest on a CPU, for few topics."""

    kernel = sequential

    @property
    def expected_seconds(self) -> float:
        tokens = len(self.word_doc) + 2 * len(self.tag_doc)
        rows = len(self.word_starts) + self.sizes.words + self.sizes.tags
        per_row = 30 if any(prior.ndim for prior in self.priors.values()) else 3
        by_topic = 0.5 * tokens + per_row * rows
        return 1e-9 * (40 * tokens + self.sizes.width * by_topic) + self.slow_documents_seconds
