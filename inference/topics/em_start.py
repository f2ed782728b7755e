"""Where EM for a topic model starts.

From a random start, EM often merges two topics and splits a third. Clusters of documents are
far apart by construction, so they make better first topics.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from inference.backend.sparse_rows import CSR
from inference.topics.problem import Topics

_MOST_DOCUMENTS = 5000  # a sample of this size is enough to place the clusters
_CLUSTERINGS = 5
_BACKGROUND = 0.1  # EM is slow to raise a probability that starts near zero


def first_topics(counts: CSR, n_topics: int, seed: int) -> NDArray[np.float64]:
    """A (K, V) `topic_word`: the words of K document clusters, blurred with random background."""
    from sklearn.preprocessing import normalize  # slow to import

    rng = np.random.default_rng(seed)
    counts = sparse.csr_array(counts, dtype=np.float64)
    frequency = counts.sum(axis=0) + 1
    background = normalize(frequency * rng.exponential(size=(n_topics, len(frequency))), "l1")

    with_words = np.flatnonzero(counts.sum(axis=1))
    sample = counts[rng.permutation(with_words)[: max(_MOST_DOCUMENTS, 10 * n_topics)]]
    if min(sample.shape) < max(n_topics, 2):  # too little to cluster
        return np.asarray(background)
    member = np.equal.outer(np.arange(n_topics), _cluster(sample, n_topics, rng))
    cluster_word = normalize(member @ sample, "l1")
    return np.asarray(normalize(cluster_word + _BACKGROUND * background, "l1"))


def first_tags(problem: Topics, doc_topic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tag shared among the topics of its document, as (U, K) counts and their share of noise.

    The likelihood cannot tell noise from a tag that all topics produce alike, so the start has to:
    in NCTM, a tag starts as relevant to a topic only as far as it meets it more than by chance.
    """
    (doc, tag), shape = problem.tags, (problem.n_tags, problem.n_docs)
    tag_topic = sparse.csr_array((np.ones(len(tag)), (tag, doc)), shape) @ doc_topic
    by_chance = np.outer(tag_topic.sum(axis=1), tag_topic.sum(axis=0)) / max(len(tag), 1)
    noise = np.zeros_like(tag_topic)
    if "eta" in problem.priors:
        np.divide(np.minimum(by_chance, tag_topic), tag_topic, out=noise, where=tag_topic > 0)
    return tag_topic, noise


def _cluster(counts: CSR, n: int, rng: np.random.Generator) -> NDArray[np.integer]:
    """k-means on the directions of the documents, in their n leading singular vectors."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    seed = int(rng.integers(2**31))
    left, scale, _ = randomized_svd(normalize(counts.sqrt()), n, random_state=seed)
    points = normalize(left * scale)
    points += 1e-4 * rng.normal(size=points.shape)  # k-means needs n distinct points
    return np.asarray(KMeans(n, n_init=_CLUSTERINGS, random_state=seed).fit_predict(points))
