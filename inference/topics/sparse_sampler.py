"""The sampler for many topics on a CPU. It holds no dense table of documents or words by topics."""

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
from inference.topics.kernels.sparse.state import ByWord, SparseState, rebuild_lists
from inference.topics.problem import Topics
from inference.topics.sampler import TopicSampler, as_indices
from inference.topics.state import (
    PRIOR_OF,
    noise_indicators,
    prior_of,
    tag_counts,
    without_relevance_complement,
)

# From this many topics on, the sparse kernel is faster than the dense one.
MIN_TOPICS_FOR_SPARSE = 300


def sparse_is_faster(problem: Topics) -> bool:
    """Whether the sparse kernel is faster on this problem than the dense one.

    It needs XLA's newer code generator: under JAX 0.10 it copies whole arrays at each word.
    """
    return NEW_CODE_GENERATOR and problem.n_topics >= MIN_TOPICS_FOR_SPARSE


class SparseSampler(TopicSampler):
    """Collapsed Gibbs that keeps, for each document and each word, a list of just its topics."""

    kernel = sparse
    order = ("z", "y")

    def __init__(self, problem: Topics) -> None:
        super().__init__(problem)
        _, word_ids = problem.words
        self._word_frequency = np.bincount(word_ids, minlength=problem.n_words)
        tokens = np.argsort(word_ids, kind="stable")
        position = np.empty(len(word_ids), int)
        position[tokens] = np.arange(len(word_ids))
        lone_tokens = self.word_starts[np.asarray(self.docs.lone)]
        lone_words, lone_row = np.unique(word_ids[lone_tokens], return_inverse=True)
        by_word = ByWord(
            tokens=as_indices(tokens),
            position=as_indices(position),
            starts=as_indices(np.append(0, self._word_frequency.cumsum())),
            lone_row=as_indices(lone_row),
            lone_words=as_indices(lone_words),
        )
        self.extra_inputs = (by_word,)

    def counted(self, z: np.ndarray, y: np.ndarray) -> SparseState:
        """Count the assignments in lists, and return the state that has them."""
        n_k = np.bincount(z, minlength=self.sizes.width).astype(np.int32)
        z_on_device = as_indices(z)
        with_empty_lists = SparseState(
            z=z_on_device,
            doc_lists=lists.empty(np.diff(self.word_starts), self.sizes.topics),
            # A word's list needs twice the room, since each token may add an entry in a sweep.
            word_lists=lists.empty(2 * self._word_frequency, self.sizes.topics),
            entry=z_on_device,  # Only its shape matters, until `rebuild_lists` replaces it.
            n_k=jax.device_put(n_k),
            **self.tag_fields(y),
        )
        rebuild = compiled(rebuild_lists)
        return rebuild(self.docs, *self.extra_inputs, with_empty_lists, sizes=self.sizes)

    def counts(self, state: SparseState) -> dict[str, PyTree]:
        """The counts behind each parameter. Those of the words are SciPy sparse arrays."""
        return {
            "doc_topic": lists.as_matrix(state.doc_lists, self.sizes.topics),
            "topic_word": lists.as_matrix(state.word_lists, self.sizes.topics).T,
            **tag_counts(jax.device_get(state), self.sizes),
        }

    def tables(self, state: SparseState) -> Arrays:
        return {
            name: counts if isinstance(counts, np.ndarray) else counts.toarray()
            for name, counts in self.counts(state).items()
        }

    def expectations(self, state: SparseState) -> dict[str, PyTree]:
        """The means that any topic sampler gives, with each large table as a `SparseMean`.

        That form needs a prior that is the same for every row and every draw.
        """
        held = self.hyperparameters(state)
        priors = self.priors_given(held)
        tables = self.counts(state)
        if state.y.size:
            tables["topic_tag"] = self._sparse_topic_tag_counts(state)
        means: dict[str, PyTree] = {}
        for name, counts in tables.items():
            prior = prior_of(name, priors, self.sizes)
            if isinstance(counts, np.ndarray):
                means[name] = mean(counts + prior)
            elif prior.ndim == 2 or PRIOR_OF[name] in held:
                means[name] = mean(counts.toarray() + prior)
            else:
                means[name] = SparseMean.of(counts, prior)
        means = without_relevance_complement(means, self.sizes) | held
        return means | noise_indicators(jax.device_get(state), self.sizes)

    def _sparse_topic_tag_counts(self, state: SparseState) -> csr_array:
        """The relevant tags' counts m_ku, as a sparse array."""
        y = np.asarray(state.y)
        tag_ids = np.asarray(self.docs.tags)
        relevant = y < self.sizes.topics
        cells = (y[relevant], tag_ids[relevant])
        return csr_array((np.ones(relevant.sum()), cells), (self.sizes.topics, self.sizes.tags))

    @property
    def expected_seconds(self) -> float:
        n_topics = self.sizes.topics
        doc_lengths = np.diff(self.word_starts)
        tags_per_doc = np.diff(self.docs.tag_starts).astype(float)
        tokens = doc_lengths.sum() + tags_per_doc.sum()
        # A word token reads its word's list, and a tag reads its document's at a higher cost.
        list_nanoseconds = self._word_frequency @ np.minimum(self._word_frequency, n_topics)
        list_nanoseconds += 4 * tags_per_doc @ np.minimum(doc_lengths, n_topics)
        nanoseconds_per_topic = 0.1 * doc_lengths.sum() + 3 * (len(doc_lengths) + self.sizes.tags)
        nanoseconds = 100 * tokens + list_nanoseconds + n_topics * nanoseconds_per_topic
        return 1e-9 * float(nanoseconds) + self.slow_documents_seconds + self.hyperparameter_seconds
