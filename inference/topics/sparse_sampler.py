"""The sampler for many topics on a CPU. It holds no table of documents or words by topics."""

import jax
import numpy as np
from jaxtyping import PyTree
from scipy.sparse import csr_array

from inference.backend.compiling import compiled
from inference.backend.loops import NEW_CODE_GENERATOR
from inference.contracts import Arrays
from inference.dirichlet.sampler import mean
from inference.drivers.sparse_mean import SparseMean
from inference.topics.kernels import sparse
from inference.topics.kernels.sparse import lists
from inference.topics.kernels.sparse.state import ByWord, SparseState, relisted
from inference.topics.problem import Topics
from inference.topics.sampler import TopicSampler
from inference.topics.state import PRIOR_OF, extras, reported, tag_counts

SPARSE_FROM = 300  # topics


def sparse_is_faster(problem: Topics) -> bool:
    """Whether it is faster than the dense kernel. JAX 0.10 copies whole arrays at each word."""
    return NEW_CODE_GENERATOR and problem.n_topics >= SPARSE_FROM


class SparseSampler(TopicSampler):
    kernel = sparse
    order = ("z", "y")

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        word = problem.words[1]
        self._frequency = np.bincount(word, minlength=problem.n_words)
        lone_words, lone_row = np.unique(
            word[self.word_starts[np.asarray(self.docs.lone)]], return_inverse=True
        )
        starts = np.append(0, self._frequency.cumsum())
        tokens, place = np.argsort(word, kind="stable"), np.empty(len(word), int)
        place[tokens] = np.arange(len(word))
        arrays = tokens, place, starts, lone_row, lone_words
        self.layout = (ByWord(*(jax.device_put(a.astype(np.uint32)) for a in arrays)),)

    def counted(self, z: np.ndarray, y: np.ndarray) -> SparseState:
        rows = np.diff(self.word_starts), 2 * self._frequency  # each token may add one in a sweep
        of_docs, of_words = (lists.empty(tokens, self.sizes.topics) for tokens in rows)
        n_k = np.bincount(z, minlength=self.sizes.width).astype(np.int32)
        parts = jax.device_put({"z": z.astype(np.uint32), "n_k": n_k}) | self.counted_tags(y)
        state = SparseState(of_docs=of_docs, of_words=of_words, entry=parts["z"], **parts)
        return compiled(relisted)(self.docs, *self.layout, state, sizes=self.sizes)

    def counts(self, state: SparseState) -> dict[str, PyTree]:
        return {
            "doc_topic": lists.as_matrix(state.of_docs, self.sizes.topics),
            "topic_word": lists.as_matrix(state.of_words, self.sizes.topics).T,
            **tag_counts(jax.device_get(state), self.sizes),
        }

    def tables(self, state: SparseState) -> Arrays:
        counts = self.counts(state).items()
        return {name: n if isinstance(n, np.ndarray) else n.toarray() for name, n in counts}

    def expectations(self, state: SparseState) -> dict[str, PyTree]:
        counts = self.counts(state)
        if state.y.size:
            cells = np.asarray(state.y), np.asarray(self.docs.tags)
            relevant = cells[0] < self.sizes.topics
            entries = np.ones(relevant.sum()), tuple(axis[relevant] for axis in cells)
            counts["topic_tag"] = csr_array(entries, counts["topic_tag"].shape)
        means: dict[str, PyTree] = {}
        for name, n in counts.items():
            prior = self.priors[PRIOR_OF[name]]
            is_dense = isinstance(n, np.ndarray)
            means[name] = mean(n + prior) if is_dense else SparseMean.of(n, prior)
        return reported(means, self.sizes) | extras(jax.device_get(state), self.sizes)

    @property
    def expected_seconds(self) -> float:
        topics, lengths = self.sizes.topics, np.diff(self.word_starts)
        tagged = np.diff(self.docs.tag_starts).astype(float)
        entries = self._frequency @ np.minimum(self._frequency, topics)
        entries += 4 * tagged @ np.minimum(lengths, topics)
        by_topic = 0.1 * lengths.sum() + 3 * (len(lengths) + self.sizes.tags)
        return (
            1e-9 * float(100 * (lengths.sum() + tagged.sum()) + entries + topics * by_topic)
            + self.slow_documents_seconds
        )
