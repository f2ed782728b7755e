"""The exact likelihood of tags, compared with enumeration.

As in `tag_likelihood.py`, q holds each word's topic probabilities, and g each tag's probability
under each topic.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import binom

from inference.programs.tag_likelihood import MAX_TAGS, cost, tag_log_likelihood


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def problem(words, tags, topics=3):
    """Draw arguments for `tag_log_likelihood`, given each document's numbers of words and tags."""
    rng = np.random.default_rng(0)
    docs = np.arange(len(words))
    q = rng.dirichlet(np.ones(topics), sum(words))
    g = rng.uniform(size=(sum(tags), topics))
    return q, np.repeat(docs, words), g, np.repeat(docs, tags), len(words)


def exact(q, word_doc, g, tag_doc, n_docs):
    """Run the function that is under test, compiled."""
    return jax.jit(lambda q, g: tag_log_likelihood(q, word_doc, g, tag_doc, n_docs))(q, g)


def enumerated(q, word_doc, g, tag_doc, n_docs):
    """Sum over every way to assign topics to each document's words."""
    result = np.zeros(n_docs)
    for d in np.unique(tag_doc):
        words, tags = q[word_doc == d], g[tag_doc == d]
        z = np.array(list(itertools.product(range(q.shape[1]), repeat=len(words))))
        log_prior = np.log(words[np.arange(len(words)), z]).sum(1)
        result[d] = logsumexp(log_prior + np.log(tags[:, z].mean(-1)).sum(0))
    return result


@pytest.mark.parametrize(
    "words, tags, topics",
    [([5, 1, 0, 3, 9, 2], [3, 2, 0, 0, 1, 3], 3), ([1, 4], [8, 5], 3), ([1], [2], 1)],
)
def test_matches_enumeration_with_a_repeated_tag(words, tags, topics):
    q, word_doc, g, *rest = problem(words, tags, topics)
    g[1] = g[0]
    expected = enumerated(q, word_doc, g, *rest)
    np.testing.assert_allclose(exact(q, word_doc, g, *rest), expected, atol=1e-11)


@pytest.mark.parametrize("tags", [[3, 1], [5, 2]])
@pytest.mark.long
def test_gradient_matches_differences_of_the_enumeration(tags):
    q, word_doc, g, *rest = problem([4, 2], tags)
    rng = np.random.default_rng(1)
    dq, dg = rng.normal(size=q.shape), rng.normal(size=g.shape)
    dq -= dq.mean(1, keepdims=True)  # So that the rows of q still sum to 1.

    def along_line(log_likelihood, t):
        return log_likelihood(q + t * dq, word_doc, g + t * dg, *rest).sum()

    slope = jax.jit(jax.grad(lambda t: along_line(tag_log_likelihood, t)))(0.0)
    difference = (along_line(enumerated, 1e-6) - along_line(enumerated, -1e-6)) / 2e-6
    assert slope == pytest.approx(difference, rel=1e-5)


def test_long_documents_with_tiny_probabilities_match_a_binomial_sum():
    words = [3000, 20, 700]
    q, word_doc, g, tag_doc, n_docs = problem(words, [6, 6, 2], topics=2)
    q[:] = [0.3, 0.7]
    # With two topics and equal rows of q, the number of words in the first topic is binomial.
    expected = []
    for d, n in enumerate(words):
        share = np.arange(n + 1) / n
        tags = np.log(g[tag_doc == d] @ [share, 1 - share]) + np.log(1e-200)
        expected.append(logsumexp(binom.logpmf(np.arange(n + 1), n, 0.3) + tags.sum(0)))
    np.testing.assert_allclose(exact(q, word_doc, g * 1e-200, tag_doc, n_docs), expected, atol=1e-9)


def test_tags_that_prefer_an_absent_topic_do_not_underflow():
    q, word_doc, g, *rest = problem([2], [8], topics=2)
    q[:] = [1, 0]
    g[:] = [1e-50, 1]
    assert exact(q, word_doc, g, *rest)[0] == pytest.approx(8 * np.log(1e-50))


def test_no_tags_at_all():
    np.testing.assert_array_equal(exact(*problem([2, 0], [0, 0])), [0, 0])


def test_refusals():
    with pytest.raises(ValueError, match="Document 1 has 9 tags.*Gibbs"):
        exact(*problem([2, 2], [1, MAX_TAGS + 1]))
    with pytest.raises(ValueError, match="no word"):
        exact(*problem([2, 0], [1, 1]))
    with pytest.raises(ValueError, match="sorted"):
        tag_log_likelihood(jnp.ones((2, 1)), np.array([1, 0]), jnp.ones((1, 1)), np.array([0]), 2)


@pytest.mark.long
def test_cost_is_near_the_compiled_memory_with_one_long_document():
    q, word_doc, g, tag_doc, n_docs = problem([2000] + [10] * 100, [2] + [5] * 100, topics=10)
    gradient = jax.grad(lambda q, g: tag_log_likelihood(q, word_doc, g, tag_doc, n_docs).sum())
    floats = jax.jit(gradient).lower(q, g).compile().memory_analysis().temp_size_in_bytes / 8
    assert 1 / 4 < floats / cost(word_doc, tag_doc, n_docs, 10) < 4
