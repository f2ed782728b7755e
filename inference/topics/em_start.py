"""The starting values of EM for a topic model.

From a random start, EM often merges two topics and splits a third. Clusters of documents are
far apart by construction, so they make better first topics.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from inference.backend.sparse_rows import CSR
from inference.topics.problem import Keywords, Topics

# A sample of this many documents is enough to place the clusters, unless there are very many.
_SAMPLE_DOCUMENTS = 5000
# k-means is run this many times, and the best result is kept.
_KMEANS_RESTARTS = 5
# Every topic gets random background words with this weight, against 1 for its cluster's words,
# because EM is slow to raise a probability that starts near zero.
_BACKGROUND_WEIGHT = 0.1


def first_topics(counts: CSR, n_topics: int, seed: int) -> NDArray[np.float64]:
    """A first `topic_word`: the words of a cluster of documents for each topic, plus background."""
    # scikit-learn is slow to import, so it is imported only when it is needed.
    from sklearn.preprocessing import normalize

    rng = np.random.default_rng(seed)
    counts = sparse.csr_array(counts, dtype=np.float64)
    frequency = counts.sum(axis=0) + 1
    background = normalize(frequency * rng.exponential(size=(n_topics, len(frequency))), "l1")

    with_words = np.flatnonzero(counts.sum(axis=1))
    sample = counts[rng.permutation(with_words)[: max(_SAMPLE_DOCUMENTS, 10 * n_topics)]]
    if min(sample.shape) < max(n_topics, 2):  # There is too little to cluster.
        return np.asarray(background)
    is_member = np.equal.outer(np.arange(n_topics), _cluster(sample, n_topics, rng))
    cluster_word = normalize(is_member @ sample, "l1")
    return np.asarray(normalize(cluster_word + _BACKGROUND_WEIGHT * background, "l1"))


def with_keyword_topics(topic_word: np.ndarray, counts: CSR, keywords: Keywords) -> np.ndarray:
    """Put first, for each topic that has keywords, the words of the documents that use them.

    Each takes the place of the given topic that is most like it, and the others follow.
    """
    n_named = int(keywords.topic.max()) + 1
    is_keyword = sparse.csr_array(
        (np.ones(len(keywords.word)), (keywords.word, keywords.topic)), (counts.shape[1], n_named)
    )
    uses_keywords = (counts @ is_keyword > 0).astype(float)
    named = (uses_keywords.T @ counts + is_keyword.T).toarray()
    named /= named.sum(1, keepdims=True)
    _, replaced = linear_sum_assignment(np.sqrt(named) @ np.sqrt(topic_word).T, maximize=True)
    named = (named + _BACKGROUND_WEIGHT * topic_word[replaced]) / (1 + _BACKGROUND_WEIGHT)
    return np.vstack([named, np.delete(topic_word, replaced, axis=0)])


def first_tags(problem: Topics, doc_topic: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Share each tag among the topics of its document.

    The results are the counts, as tags by topics, and the share of each count that is noise.
    The likelihood cannot tell noise from a tag that all topics produce alike, so the start has to:
    in NCTM, a tag starts as relevant to a topic only as far as it meets it more than by chance.
    """
    doc, tag = problem.tags
    tag_doc = sparse.csr_array((np.ones(len(tag)), (tag, doc)), (problem.n_tags, problem.n_docs))
    tag_topic = tag_doc @ doc_topic
    by_chance = np.outer(tag_topic.sum(axis=1), tag_topic.sum(axis=0)) / max(len(tag), 1)
    noise = np.zeros_like(tag_topic)
    if "eta" in problem.priors:
        np.divide(np.minimum(by_chance, tag_topic), tag_topic, out=noise, where=tag_topic > 0)
    return tag_topic, noise


def _cluster(counts: CSR, n: int, rng: np.random.Generator) -> NDArray[np.integer]:
    """Find n clusters by k-means on the documents' directions in n leading singular vectors."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    seed = int(rng.integers(2**31))
    left, scale, _ = randomized_svd(normalize(counts.sqrt()), n, random_state=seed)
    points = normalize(left * scale)
    # The jitter ensures that k-means has the n distinct points that it needs.
    points += 1e-4 * rng.normal(size=points.shape)
    return np.asarray(KMeans(n, n_init=_KMEANS_RESTARTS, random_state=seed).fit_predict(points))
