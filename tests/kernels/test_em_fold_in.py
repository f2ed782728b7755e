import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import gammaln

from inference.backend import compiling
from inference.topics.fold_in import TOLERANCE, fold_in

TOPIC_WORD = np.random.default_rng(0).dirichlet(np.ones(5), 3)


def exact_marginals(words, alpha):
    """P(z[n] = k | these words), by enumeration."""
    z = np.array(list(itertools.product(range(3), repeat=len(words))), int)
    chosen = z[:, :, None] == np.arange(3)
    weight = TOPIC_WORD[z, words].prod(1) * np.exp(gammaln(chosen.sum(1) + alpha).sum(1))
    return np.tensordot(weight, chosen, 1) / weight.sum()


def error_bound(words, alpha):
    """How far any fixed point of CVB0 can be from the exact topic counts.

    Let F(m) be L (m + alpha), normalized, where L is a word's likelihood. Exactly, q[n] = F(c[n]),
    where c[n] is the other words' expected counts had word n not been seen. CVB0 has
    phi[n] = F(m[n]), where m[n] sums the other words' phi. As F is a ratio of linear functions,

        phi[n] - q[n] = (I - q[n] 1') diag(L) (m[n] - c[n]) / (L . (m[n] + alpha)).

    m[n] - c[n] is the other words' errors plus a known shift, and sums to 0. So bounds on those
    errors give a bound on this word's. They start as trivial ones, and can only shrink.
    """
    q = exact_marginals(words, alpha)
    bound = np.maximum(q, 1 - q)
    shifts = [
        q.sum(0) - q[n] - exact_marginals(np.delete(words, n), alpha).sum(0)
        for n in range(len(words))
    ]
    for _, (n, likelihood) in itertools.product(range(60), enumerate(TOPIC_WORD.T[words])):
        others, slope = bound.sum(0) - bound[n], (np.eye(3) - q[n][:, None]) * likelihood
        least = max(
            likelihood @ (q.sum(0) - q[n]) - abs(likelihood - np.median(likelihood)) @ others,
            likelihood.min() * (len(words) - 1),
        )
        most = abs(slope @ shifts[n]) + abs(slope - np.median(slope, 1)[:, None]) @ others
        bound[n] = np.minimum(bound[n], most / (least + likelihood @ alpha))
    return bound.sum(0)


def short_documents(length):
    documents = np.array(list(itertools.combinations_with_replacement(range(5), length)))
    return documents, sparse.csr_array([np.bincount(words, minlength=5) for words in documents])


@pytest.mark.parametrize("length", [1, 2, 4])
@pytest.mark.parametrize("alpha", [[0.01, 0.5, 2], [0.1] * 3, [1] * 3, [4] * 3], ids=str)
@pytest.mark.long
def test_is_within_a_derived_bound_of_enumeration_on_every_short_document(length, alpha):
    (documents, x), alpha = short_documents(length), np.array(alpha, float)
    n = np.array([exact_marginals(words, alpha).sum(0) for words in documents])
    unsettled = 1e-12 if length == 1 else 10 * TOLERANCE * length
    bound = np.array([error_bound(words, alpha) for words in documents]) + unsettled
    doc_topic, share = fold_in(x, TOPIC_WORD, alpha)
    assert (abs(share * length - n) <= bound).all()
    assert (abs(doc_topic * (length + alpha.sum()) - alpha - n) <= bound).all()


@pytest.mark.parametrize("alpha", [1.0, 4.0])
@pytest.mark.long
def test_that_bound_is_tight_enough_to_catch_a_word_that_counts_itself(alpha):
    outside = []
    for words in short_documents(4)[0]:
        phi = np.zeros((4, 3))
        for _ in range(200):
            phi = TOPIC_WORD.T[words] * (phi.sum(0) + alpha)
            phi /= phi.sum(1, keepdims=True)
        error = abs((phi - exact_marginals(words, alpha)).sum(0))
        outside.append((error > error_bound(words, np.full(3, alpha))).any())
    assert any(outside)


@pytest.mark.parametrize(("alpha", "error"), [(1.0, 0.033), (0.1, 0.19)])
def test_the_largest_error_is_what_the_docs_say(alpha, error):
    documents, x = short_documents(4)
    share = np.array([exact_marginals(words, alpha).mean(0) for words in documents])
    assert abs(fold_in(x, TOPIC_WORD, alpha)[1] - share).max() == pytest.approx(error, rel=0.03)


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
