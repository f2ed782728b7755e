"""The mixtures' EM, annealing and leave-one-out, compared with plain NumPy and scikit-learn."""

from typing import NamedTuple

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

SUBTOPIC_LABEL = np.array([0, 0, 1, 2, 2, 2])
UNIT_PRIORS = Priors(1.0, 1.0, 1.0)
VECTOR_PRIORS = Priors(np.array([0.5, 1, 3]), np.linspace(0.1, 2, 12), np.linspace(3, 0.2, 6))


def labels_of_first(n_labeled):
    """Labels for 40 documents: the first ones take the three labels in turn, and the rest none."""
    return np.where(np.arange(40) < n_labeled, np.arange(40) % 3, -1)


def corpus():
    """Fractional counts of 12 words in 40 documents, three of them empty, and 12 labels."""
    rng = np.random.default_rng(0)
    x = rng.poisson(0.6, (40, 12)) * rng.uniform(0.5, 2, (40, 1))
    x[[0, 20, 39]] = 0
    return x, labels_of_first(12)


def fit(x, labels, subtopic_label, priors, max_iter, seed=0):
    """Run exactly `max_iter` iterations of the EM that is under test."""
    counts = sparse.csr_array(x)
    return mixture.fit(
        counts, labels, subtopic_label, priors, seed=seed, max_iter=max_iter, tol=0.0
    )


class Step(NamedTuple):
    objective: float  # At the parameters before the step.
    responsibilities: np.ndarray
    counts: Parameters
    improved: Parameters


def dense_step(x, labels, priors, parameters, unlabeled_weight=1.0, inverse_temperature=1.0):
    """Make one EM step in dense NumPy, sharing no code with the routine that is under test."""
    label_weight, subtopic_weight, subtopic_word = parameters
    log_joint = np.log(label_weight[SUBTOPIC_LABEL]) + np.log(subtopic_weight)
    log_joint = log_joint + x @ np.log(subtopic_word).T
    for d in np.flatnonzero(labels >= 0):
        log_joint[d, labels[d] != SUBTOPIC_LABEL] = -np.inf
    doc_weight = np.where(labels < 0, unlabeled_weight, 1)
    r = softmax(inverse_temperature * log_joint, axis=1) * doc_weight[:, None]

    objective = doc_weight @ logsumexp(log_joint, axis=1)
    objective += np.sum(priors.alpha * np.log(label_weight))
    objective += np.sum(priors.gamma * np.log(subtopic_weight))
    objective += np.sum(priors.beta * np.log(subtopic_word))

    counts = Parameters(np.bincount(SUBTOPIC_LABEL, r.sum(0)), r.sum(0), r.T @ x)
    by_label = counts.label_weight + priors.alpha
    by_subtopic = counts.subtopic_weight + priors.gamma
    by_word = counts.subtopic_word + priors.beta
    improved = Parameters(
        by_label / by_label.sum(),
        by_subtopic / np.bincount(SUBTOPIC_LABEL, by_subtopic)[SUBTOPIC_LABEL],
        by_word / by_word.sum(1, keepdims=True),
    )
    return Step(objective, r, counts, improved)


@pytest.mark.parametrize("n_labeled, max_iter", [(40, 3), (12, 0)])
def test_is_naive_bayes_when_all_are_labeled_and_at_the_start(n_labeled, max_iter):
    x, _ = corpus()
    labels = labels_of_first(n_labeled)
    result = fit(x, labels, np.arange(3), Priors(1.0, 0.5, 1.0), max_iter)
    peer = MultinomialNB(alpha=0.5).fit(x[:n_labeled], labels[:n_labeled])
    assert_allclose(result.parameters.subtopic_word, np.exp(peer.feature_log_prob_), rtol=1e-12)
    assert_allclose(result.parameters.label_weight, (peer.class_count_ + 1) / (n_labeled + 3))


@pytest.mark.parametrize(
    "priors",
    [
        Priors(0.5, 2.0, 0.3),
        Priors(0.001, 0.001, 0.001),
        VECTOR_PRIORS,
    ],
)
def test_follows_a_dense_numpy_em_and_never_falls(priors):
    x, labels = corpus()
    result = fit(x, labels, SUBTOPIC_LABEL, priors, 15)
    improved = fit(x, labels, SUBTOPIC_LABEL, priors, 0).parameters
    for recorded in result.objective:
        parameters = improved
        step = dense_step(x, labels, priors, parameters)
        assert_allclose(recorded, step.objective, rtol=1e-11)
        improved = step.improved
    assert np.diff(result.objective).min() > -1e-9
    assert_allclose(result.responsibilities, step.responsibilities, atol=1e-9)
    for ours, dense in zip(result.parameters, parameters, strict=True):
        assert_allclose(ours, dense, atol=1e-9)
    data = sparse.csr_array(x), labels, SUBTOPIC_LABEL
    expected_counts = mixture.expected_counts(*data, result.parameters)
    for ours, dense in zip(expected_counts, step.counts, strict=True):
        assert_allclose(ours, dense, atol=1e-9)
    assert_allclose(mixture.objective(*data, priors, result.parameters), step.objective, rtol=1e-11)


def test_the_seed_decides_how_subtopics_start():
    def start(seed):
        return fit(*corpus(), SUBTOPIC_LABEL, UNIT_PRIORS, 0, seed).parameters.subtopic_word

    first, again, other = start(1), start(1), start(2)
    assert np.array_equal(first, again)
    assert not np.allclose(first[0], other[0])
    assert not np.allclose(first[0], first[1])


def test_a_corpus_of_empty_documents_gets_the_label_weights():
    result = fit(np.zeros((3, 2)), np.array([0, 0, -1]), np.arange(2), UNIT_PRIORS, 40)
    assert_allclose(result.responsibilities, [[1, 0], [1, 0], [0.75, 0.25]])


def test_one_class_and_a_count_beyond_float32():
    big = 2**24 + 1
    result = fit(np.array([[big, 0], [2, 1]]), np.array([0, -1]), np.array([0]), UNIT_PRIORS, 2)
    assert_allclose(result.parameters.subtopic_word[0] * (big + 5), [big + 3, 2], rtol=1e-13)
    assert_allclose(result.responsibilities, 1)


@pytest.mark.parametrize("weight", [0.0, 0.3])
def test_weighted_em_follows_dense_numpy_and_never_falls(weight):
    x, labels = corpus()
    data = sparse.csr_array(x), labels, SUBTOPIC_LABEL, UNIT_PRIORS
    result = mixture.fit(*data, seed=0, max_iter=15, tol=0.0, unlabeled_weight=weight)
    parameters = fit(x, labels, SUBTOPIC_LABEL, UNIT_PRIORS, 0).parameters
    for recorded in result.objective:
        step = dense_step(x, labels, UNIT_PRIORS, parameters, weight)
        assert_allclose(recorded, step.objective, rtol=1e-11)
        parameters = step.improved
    assert np.diff(result.objective).min() > -1e-9


def test_annealing_follows_dense_numpy():
    x, labels = corpus()
    data = sparse.csr_array(x), labels, SUBTOPIC_LABEL, UNIT_PRIORS
    result, schedule = mixture.anneal(*data, seed=0, max_iter=3, tol=0.0, unlabeled_weight=0.5)
    parameters = fit(x, labels, SUBTOPIC_LABEL, UNIT_PRIORS, 0).parameters
    inverse_temperature = 0.02
    i = 0
    while inverse_temperature < 1:
        step = dense_step(x, labels, UNIT_PRIORS, parameters, 0.5, inverse_temperature)
        assert_allclose(result.objective[i], step.objective, rtol=1e-9)
        assert_allclose(schedule[i], inverse_temperature, rtol=1e-9)
        parameters = step.improved
        inverse_temperature *= 1.01
        i += 1
    assert list(schedule[i:]) == [1] * 4
    last = dense_step(x, labels, UNIT_PRIORS, result.parameters, 0.5)
    assert_allclose(result.objective[-1], last.objective)


def test_leave_one_out_is_an_m_step_without_the_document():
    x, labels = corpus()
    r = fit(x, labels, SUBTOPIC_LABEL, VECTOR_PRIORS, 3).responsibilities
    problem = Mixture(sparse.csr_array(x), labels, SUBTOPIC_LABEL, VECTOR_PRIORS)
    ours = leave_one_out.log_subtopics(problem, r, 0.3)
    assert len(ours) == 12
    for d, log_probabilities in enumerate(ours):
        shares = r * np.where(labels < 0, 0.3, 1)[:, None]
        shares[d] = 0
        by_label = np.bincount(SUBTOPIC_LABEL, shares.sum(0)) + VECTOR_PRIORS.alpha
        by_subtopic = shares.sum(0) + VECTOR_PRIORS.gamma
        by_word = shares.T @ x + VECTOR_PRIORS.beta
        joint = (
            by_label[SUBTOPIC_LABEL]
            * by_subtopic
            / np.bincount(SUBTOPIC_LABEL, by_subtopic)[SUBTOPIC_LABEL]
        )
        joint *= np.prod((by_word / by_word.sum(1, keepdims=True)) ** x[d], axis=1)
        assert_allclose(np.exp(log_probabilities), joint / joint.sum(), rtol=1e-10)


def test_rematching_moves_components_with_their_weights():
    subtopic_label = np.array([0, 1, 2, 2])
    labels = np.array([0, 1, 2, 2])
    drifted = Parameters(np.array([0.1, 0.2, 0.7]), np.array([1, 1, 3 / 7, 4 / 7]), np.eye(4))
    matched = annealing.rematch(drifted, np.eye(4)[[1, 2, 0, 3]], labels, subtopic_label)
    assert list(matched.subtopic_word.argmax(1)) == [1, 2, 0, 3]
    assert_allclose(matched.label_weight, [0.2, 0.3, 0.5])
    assert_allclose(matched.subtopic_weight, [1, 1, 0.2, 0.8])


def test_annealing_gives_drifted_components_back_to_their_labels(monkeypatch):
    labels = labels_of_first(6)
    truth = labels_of_first(40)
    is_word_of_label = truth[:, None] == np.arange(12) % 3
    x = np.random.default_rng(0).poisson(0.1 + 9 * is_word_of_label)
    init = MixtureEM.init

    def drifted(*args):
        start = init(*args)
        return start | {"subtopic_word": np.roll(start["subtopic_word"], 1, axis=0)}

    monkeypatch.setattr(MixtureEM, "init", drifted)
    monkeypatch.setattr(annealing, "SCHEDULE", np.array([0.8, 0.9]))
    data = sparse.csr_array(x), labels, np.arange(3), UNIT_PRIORS
    stuck = mixture.fit(*data, seed=0, max_iter=5, tol=0.0)
    matched, _ = mixture.anneal(*data, seed=0, max_iter=5, tol=0.0)
    assert not (stuck.responsibilities.argmax(1) == truth)[6:].any()
    assert (matched.responsibilities.argmax(1) == truth).all()
