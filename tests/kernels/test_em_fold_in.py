import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import gammaln

from inference.backend import compiling
from inference.topics.fold_in import fold_in

TOPIC_WORD = np.random.default_rng(0).dirichlet(np.ones(5), 3)


def exact_topic_counts(row, alpha):
    words = np.repeat(np.arange(5), row)
    z = np.array(list(itertools.product(range(3), repeat=len(words))))
    n = (z[:, :, None] == np.arange(3)).sum(axis=1)
    weight = TOPIC_WORD[z, words].prod(axis=1) * np.exp(gammaln(n + alpha).sum(axis=1))
    return weight @ n / weight.sum()


# Beyond one word the tolerances are CVB0's own error, which is at most 0.033 and 0.19 here.
@pytest.mark.parametrize(
    "length, alpha, tolerance",
    [(1, np.array([0.01, 0.5, 2]), 1e-12), (4, np.ones(3), 0.04), (4, np.full(3, 0.1), 0.25)],
)
def test_is_close_to_enumeration_on_every_short_document(length, alpha, tolerance):
    documents = itertools.combinations_with_replacement(range(5), length)
    x = np.array([np.bincount(words, minlength=5) for words in documents])
    n = np.array([exact_topic_counts(row, alpha) for row in x])
    doc_topic, share = fold_in(sparse.csr_array(x), TOPIC_WORD, alpha)
    assert_allclose(share, n / length, rtol=0.0, atol=tolerance)
    assert_allclose(doc_topic, (n + alpha) / (length + alpha.sum()), rtol=0.0, atol=tolerance)


def test_reaches_the_fixed_point_of_a_token_by_token_cvb0():
    row = np.array([3, 0, 1, 2, 1])
    likelihood = TOPIC_WORD[:, np.repeat(np.arange(5), row)].T
    phi = np.zeros_like(likelihood)
    for _, n in itertools.product(range(200), range(7)):
        weight = likelihood[n] * (np.delete(phi, n, axis=0).sum(axis=0) + 0.5)
        phi[n] = weight / weight.sum()
    _, share = fold_in(sparse.csr_array(row[None]), TOPIC_WORD, 0.5)
    assert_allclose(share[0], phi.mean(axis=0), atol=1e-5)


def test_an_empty_document_gets_the_prior_mean():
    for result in fold_in(sparse.csr_array((1, 5)), TOPIC_WORD, [1, 1, 2]):
        assert_allclose(result, [[0.25, 0.25, 0.5]])
    assert fold_in(sparse.csr_array((0, 5)), TOPIC_WORD, 1)[0].shape == (0, 3)


def test_a_document_does_not_depend_on_the_others():
    rng = np.random.default_rng(1)
    topic_word = rng.dirichlet(np.ones(5000), 3)
    x = rng.poisson(0.005, (600, 5000))
    x[300] = 1  # longer than a usual batch
    together, _ = fold_in(sparse.csr_array(x), topic_word, 0.1)
    for d in (0, 255, 256, 300, 599):
        assert_array_equal(fold_in(sparse.csr_array(x[[d]]), topic_word, 0.1)[0][0], together[d])


def test_calls_of_many_sizes_compile_once():
    x = sparse.csr_array(np.random.default_rng(2).poisson(1, (1000, 5)))
    compiling._cache.clear()
    for size in range(1, 1000, 37):
        fold_in(x[:size], TOPIC_WORD, 1 / size)
    assert len(compiling._cache) == 1
