import numpy as np
import pytest
from kernels import mixture_runs as mixture
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.naive_bayes import MultinomialNB

from inference.mixture import annealing, leave_one_out
from inference.mixture.em import MixtureEM
from inference.mixture.problem import Mixture, Parameters, Priors

OWNER = np.array([0, 0, 1, 2, 2, 2])
ONES = Priors(1.0, 1.0, 1.0)
VECTORS = Priors(np.array([0.5, 1, 3]), np.linspace(0.1, 2, 12), np.linspace(3, 0.2, 6))


def corpus():
    rng = np.random.default_rng(0)
    x = rng.poisson(0.6, (40, 12)) * rng.uniform(0.5, 2, (40, 1))
    x[[0, 20, 39]] = 0
    return x, np.where(np.arange(40) < 12, np.arange(40) % 3, -1)


def fit(x, labels, owner, priors, max_iter, seed=0):
    counts = sparse.csr_array(x)
    return mixture.fit(counts, labels, owner, priors, seed=seed, max_iter=max_iter, tol=0.0)


def dense_step(x, labels, priors, parameters, unlabeled_weight=1.0, b=1.0):
    label_weight, weight, word = parameters
    joint = np.log(label_weight[OWNER]) + np.log(weight) + x @ np.log(word).T
    for d in np.flatnonzero(labels >= 0):
        joint[d, labels[d] != OWNER] = -np.inf
    evidence = logsumexp(joint, axis=1)
    times = np.where(labels < 0, unlabeled_weight, 1)
    r = softmax(b * joint, axis=1) * times[:, None]
    value = times @ evidence + np.sum(priors.alpha * np.log(label_weight))
    value += np.sum(priors.gamma * np.log(weight)) + np.sum(priors.beta * np.log(word))
    counts = np.bincount(OWNER, r.sum(0)), r.sum(0), r.T @ x
    a, g, b = counts[0] + priors.alpha, counts[1] + priors.gamma, counts[2] + priors.beta
    improved = a / a.sum(), g / np.bincount(OWNER, g)[OWNER], b / b.sum(1, keepdims=True)
    return value, r, counts, improved


@pytest.mark.parametrize("n_labeled, max_iter", [(40, 3), (12, 0)])
def test_is_naive_bayes_when_all_are_labeled_and_at_the_start(n_labeled, max_iter):
    x, _ = corpus()
    labels = np.where(np.arange(40) < n_labeled, np.arange(40) % 3, -1)
    result = fit(x, labels, np.arange(3), Priors(1.0, 0.5, 1.0), max_iter)
    peer = MultinomialNB(alpha=0.5).fit(x[:n_labeled], labels[:n_labeled])
    assert_allclose(result.parameters.subtopic_word, np.exp(peer.feature_log_prob_), rtol=1e-12)
    assert_allclose(result.parameters.label_weight, (peer.class_count_ + 1) / (n_labeled + 3))


@pytest.mark.parametrize(
    "priors",
    [
        Priors(0.5, 2.0, 0.3),
        Priors(0.001, 0.001, 0.001),
        VECTORS,
    ],
)
def test_follows_a_dense_numpy_em_and_never_falls(priors):
    x, labels = corpus()
    result = fit(x, labels, OWNER, priors, 15)
    improved = fit(x, labels, OWNER, priors, 0).parameters
    for recorded in result.objective:
        parameters = improved
        value, r, counts, improved = dense_step(x, labels, priors, parameters)
        assert_allclose(recorded, value, rtol=1e-11)
    assert np.diff(result.objective).min() > -1e-9
    assert_allclose(result.responsibilities, r, atol=1e-9)
    data = sparse.csr_array(x), labels, OWNER
    expected = mixture.expected_counts(*data, result.parameters)
    for ours, theirs in zip((*result.parameters, *expected), (*parameters, *counts), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
    assert_allclose(mixture.objective(*data, priors, result.parameters), value, rtol=1e-11)


def test_the_seed_decides_how_subtopics_start():
    a, again, b = (fit(*corpus(), OWNER, ONES, 0, seed).parameters for seed in (1, 1, 2))
    assert np.array_equal(a.subtopic_word, again.subtopic_word)
    assert not np.allclose(a.subtopic_word[0], b.subtopic_word[0])
    assert not np.allclose(a.subtopic_word[0], a.subtopic_word[1])


def test_a_corpus_of_empty_documents_gets_the_label_weights():
    result = fit(np.zeros((3, 2)), np.array([0, 0, -1]), np.arange(2), ONES, 40)
    assert_allclose(result.responsibilities, [[1, 0], [1, 0], [0.75, 0.25]])


def test_one_class_and_a_count_beyond_float32():
    big = 2**24 + 1
    result = fit(np.array([[big, 0], [2, 1]]), np.array([0, -1]), np.array([0]), ONES, 2)
    assert_allclose(result.parameters.subtopic_word[0] * (big + 5), [big + 3, 2], rtol=1e-13)
    assert_allclose(result.responsibilities, 1)


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_weighted_em_follows_dense_numpy_and_never_falls(weight):
    x, labels = corpus()
    data = sparse.csr_array(x), labels, OWNER, ONES
    result = mixture.fit(*data, seed=0, max_iter=15, tol=0.0, unlabeled_weight=weight)
    parameters = fit(x, labels, OWNER, ONES, 0).parameters
    for recorded in result.objective:
        value, _, _, parameters = dense_step(x, labels, ONES, parameters, weight)
        assert_allclose(recorded, value, rtol=1e-11)
    assert np.diff(result.objective).min() > -1e-9


def test_annealing_follows_dense_numpy():
    x, labels = corpus()
    data = sparse.csr_array(x), labels, OWNER, ONES
    result, schedule = mixture.anneal(*data, seed=0, max_iter=3, tol=0.0, unlabeled_weight=0.5)
    parameters, b, step = fit(x, labels, OWNER, ONES, 0).parameters, 0.02, 0
    while b < 1:
        value, _, _, parameters = dense_step(x, labels, ONES, parameters, 0.5, b)
        assert_allclose([result.objective[step], schedule[step]], [value, b], rtol=1e-9)
        b, step = b * 1.01, step + 1
    assert list(schedule[step:]) == [1] * 4
    assert_allclose(result.objective[-1], dense_step(x, labels, ONES, result.parameters, 0.5)[0])


def test_leave_one_out_is_an_m_step_without_the_document():
    x, labels = corpus()
    r = fit(x, labels, OWNER, VECTORS, 3).responsibilities
    ours = leave_one_out.log_subtopics(Mixture(sparse.csr_array(x), labels, OWNER, VECTORS), r, 0.3)
    assert len(ours) == 12
    for d, log_odds in enumerate(ours):
        shares = r * np.where(labels < 0, 0.3, 1)[:, None]
        shares[d] = 0
        a = np.bincount(OWNER, shares.sum(0)) + VECTORS.alpha
        g, b = shares.sum(0) + VECTORS.gamma, shares.T @ x + VECTORS.beta
        joint = a[OWNER] * g / np.bincount(OWNER, g)[OWNER]
        joint *= np.prod((b / b.sum(1, keepdims=True)) ** x[d], axis=1)
        assert_allclose(np.exp(log_odds), joint / joint.sum(), rtol=1e-10)


def test_rematching_moves_components_with_their_weights():
    owner, labels = np.array([0, 1, 2, 2]), np.array([0, 1, 2, 2])
    drifted = Parameters(np.array([0.1, 0.2, 0.7]), np.array([1, 1, 3 / 7, 4 / 7]), np.eye(4))
    matched = annealing.rematch(drifted, np.eye(4)[[1, 2, 0, 3]], labels, owner)
    assert list(matched.subtopic_word.argmax(1)) == [1, 2, 0, 3]
    assert_allclose(matched.label_weight, [0.2, 0.3, 0.5])
    assert_allclose(matched.subtopic_weight, [1, 1, 0.2, 0.8])


def test_annealing_gives_drifted_components_back_to_their_labels(monkeypatch):
    labels = np.where(np.arange(40) < 6, np.arange(40) % 3, -1)
    x = np.random.default_rng(0).poisson(
        0.1 + 9 * (np.arange(40)[:, None] % 3 == np.arange(12) % 3)
    )
    init = MixtureEM.init

    def drifted(*args):
        start = init(*args)
        return start | {"subtopic_word": np.roll(start["subtopic_word"], 1, axis=0)}

    monkeypatch.setattr(MixtureEM, "init", drifted)
    monkeypatch.setattr(annealing, "SCHEDULE", np.array([0.8, 0.9]))
    data = sparse.csr_array(x), labels, np.arange(3), ONES
    stuck = mixture.fit(*data, seed=0, max_iter=5, tol=0.0)
    matched, _ = mixture.anneal(*data, seed=0, max_iter=5, tol=0.0)
    assert not (stuck.responsibilities.argmax(1) == np.arange(40) % 3)[6:].any()
    assert (matched.responsibilities.argmax(1) == np.arange(40) % 3).all()
