import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from inference.drivers import em as driver
from inference.topics import em_blocks
from inference.topics.em import Parameters, Priors, TopicEM
from inference.topics.problem import Topics

both_models = pytest.mark.parametrize("eta", [None, 1.5], ids=["ctm", "nctm"])

TINY = np.array([[2, 1, 0, 0], [0, 0, 0, 0], [0, 1, 1, 2], [0, 0, 1, 0], [1, 0, 0, 1]])
TAG_DOC, TAG_ID = np.array([2, 0, 3, 0, 2, 2, 3]), np.array([1, 0, 2, 1, 2, 2, 0])
NONE = np.array([], int)


def fit(x, tag_doc, tag_id, n_tags, n_topics, priors, max_iter=30, seed=0):
    given = priors._replace(noise_gamma=None if priors.eta is None else priors.gamma)._asdict()
    given = {name: prior for name, prior in given.items() if prior is not None}
    words = [np.repeat(index, x[x > 0]) for index in np.nonzero(x)]
    em = TopicEM(Topics(words, (tag_doc, tag_id), given, len(x), n_topics, x.shape[1], n_tags))
    run = driver.run(em, em.init(jax.random.key(seed)), max_iter=max_iter, tol=0.0)
    found = run.estimate.variables
    noise = found.pop("tag_noise", None)
    return SimpleNamespace(parameters=Parameters(**found), tag_noise=noise, objective=run.objective)


def exact_objective(x, tag_doc, tag_id, priors, p):
    """The log density, summed over every assignment of words to topics, plus the prior term."""
    total = np.sum(priors.alpha * np.log(p.doc_topic)) + np.sum(priors.beta * np.log(p.topic_word))
    total += np.sum(priors.gamma * np.log(p.topic_tag))
    g = p.topic_tag
    if priors.eta is not None:
        g = p.relevance * g + (1 - p.relevance) * p.noise_tag
        total += np.sum(priors.gamma * np.log(p.noise_tag))
        total += priors.eta * np.log(p.relevance * (1 - p.relevance))
    for d in np.flatnonzero(x.sum(axis=1)):
        words = np.repeat(np.arange(x.shape[1]), x[d])
        total += np.log(
            sum(
                np.prod(p.doc_topic[d, z] * p.topic_word[z, words])
                * np.prod(g[z].mean(axis=0)[tag_id[tag_doc == d]])
                for z in map(list, itertools.product(range(len(g)), repeat=len(words)))
            )
        )
    return total


def simulate(seed, relevance, n_docs=300, n_topics=5, n_words=100):
    """Each topic has two tags of its own, and three more tags are noise."""
    rng = np.random.default_rng(seed)
    topic_word = rng.dirichlet(np.full(n_words, 0.1), n_topics)
    n_dk = rng.multinomial(50, rng.dirichlet(np.full(n_topics, 0.2), n_docs))
    x = rng.multinomial(n_dk, topic_word).sum(axis=1)
    tag_doc = rng.permutation(np.repeat(np.arange(n_docs), 4))
    y = rng.multinomial(1, n_dk[tag_doc] / 50).argmax(axis=1)
    noise = rng.random(len(y)) > relevance
    noise_id = 2 * n_topics + rng.integers(3, size=len(y))
    tag_id = np.where(noise, noise_id, 2 * y + rng.integers(2, size=len(y)))
    return x, tag_doc, tag_id, topic_word, noise


@both_models
@pytest.mark.parametrize("prior", [0.001, 0.1, 2.0])
@pytest.mark.parametrize("max_iter", [0, 60])
def test_the_bound_never_falls_and_stays_below_the_exact_density(eta, prior, max_iter):
    priors = Priors(prior * np.array([1, 2]), prior * np.arange(1, 5), prior * np.arange(1, 4), eta)
    result = fit(TINY, TAG_DOC, TAG_ID, 3, 2, priors, max_iter)
    assert np.all(np.diff(result.objective) > -1e-10)
    exact = exact_objective(TINY, TAG_DOC, TAG_ID, priors, result.parameters)
    assert result.objective[-1] <= exact + 1e-10


@both_models
@pytest.mark.parametrize("n_tags, n_topics", [(0, 2), (3, 6)])
@pytest.mark.long
def test_the_bound_is_exact_without_tags(eta, n_tags, n_topics):
    priors = Priors(0.3, 0.2, 0.4, eta)
    result = fit(TINY, NONE, NONE, n_tags, n_topics, priors)
    exact = exact_objective(TINY, NONE, NONE, priors, result.parameters)
    assert_allclose(result.objective[-1], exact, rtol=1e-12)
    assert_allclose(result.parameters.doc_topic[1], 1 / n_topics)  # the empty document


@both_models
@pytest.mark.long
def test_one_word_documents_reach_a_maximum_of_the_exact_density(eta):
    x, priors = np.eye(4, dtype=int)[[0, 1, 1, 2, 3]], Priors(0.3, 0.2, 0.4, eta)
    result = fit(x, TAG_DOC, TAG_ID, 3, 2, priors, 400)
    best = exact_objective(x, TAG_DOC, TAG_ID, priors, result.parameters)
    assert_allclose(result.objective[-1], best, rtol=1e-12)
    rng = np.random.default_rng(0)
    for name, value in result.parameters._asdict().items():
        if value is None:
            continue
        direction = rng.normal(size=value.shape)
        for step in (-1e-3, 1e-3):
            moved = value * np.exp(step * direction)
            moved = moved / moved.sum(axis=-1, keepdims=True) if moved.ndim else moved
            nearby = result.parameters._replace(**{name: moved})
            assert exact_objective(x, TAG_DOC, TAG_ID, priors, nearby) < best


def test_one_topic_gives_smoothed_frequencies():
    priors = Priors(0.1, 0.5, 2.0)
    result = fit(TINY, TAG_DOC, TAG_ID, 3, 1, priors)
    assert_allclose(result.parameters.topic_word[0], (TINY.sum(axis=0) + 0.5) / 12)
    assert_allclose(result.parameters.topic_tag[0], (np.bincount(TAG_ID) + 2) / 13)
    exact = exact_objective(TINY, TAG_DOC, TAG_ID, priors, result.parameters)
    assert_allclose(result.objective[-1], exact, rtol=1e-12)
    assert result.tag_noise is None


@pytest.mark.long
def test_splitting_into_blocks_changes_nothing(monkeypatch):
    arguments = TINY, TAG_DOC, TAG_ID, 3, 2, Priors(0.3, 0.2, 0.4, 1.0)
    whole = fit(*arguments)
    monkeypatch.setattr(em_blocks, "_MIN_PAIRS_SAVED", 0)
    assert len(em_blocks.make_blocks(sparse.csr_array(TINY), TAG_DOC, TAG_ID)) > 2
    split = fit(*arguments)
    assert_allclose(split.objective, whole.objective, rtol=1e-7)
    assert_allclose(split.tag_noise, whole.tag_noise, atol=1e-6)
    assert_allclose(split.parameters.doc_topic, whole.parameters.doc_topic, atol=1e-6)


@both_models
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.statistical
def test_recovers_simulated_topics_and_noise(eta, seed):
    x, tag_doc, tag_id, truth, noise = simulate(seed, relevance=1.0 if eta is None else 0.7)
    result = fit(x, tag_doc, tag_id, 13, 5, Priors(0.1, 0.01, 0.01, eta), 100, seed)
    assert np.diff(result.objective).min() > -1e-8
    distance = np.abs(truth[:, None] - result.parameters.topic_word).sum(axis=2) / 2
    true, found = linear_sum_assignment(distance)
    assert distance[true, found].max() < 0.1  # two different topics are about 0.85 apart
    # Noise that all topics share has the same likelihood in topic_tag as in noise_tag, so only
    # the real tags' shares are compared.
    real = result.parameters.topic_tag[found, :10].reshape(5, 5, 2).sum(axis=2)
    assert (real.diagonal() / real.sum(axis=1)).min() > 0.8
    if eta is not None:
        assert np.mean((result.tag_noise > 0.5) == noise) > 0.9
        assert abs(result.parameters.relevance - np.mean(~noise)) < 0.1
