"""The recipe's arithmetic, against dense NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import log_softmax, softmax
from sklearn.naive_bayes import MultinomialNB

from inference.mixture import blend as recipe


def corpus(length):
    rng = np.random.default_rng(0)
    truth = np.append(np.arange(3), rng.choice(3, 57, p=[0.6, 0.3, 0.1]))
    counts = rng.multinomial(length, rng.dirichlet(np.full(12, 3.0), 3)[truth]).astype(float)
    return counts, np.where(np.arange(60) < 15, truth, -1)


def dense_em(x, labels, shares, learn):
    """The log probabilities of all documents, and the same with each left out."""
    known, f = labels >= 0, x.sum(axis=0)
    prior = 0.5 * f.sum() / 3 * f**0.85 / (f**0.85).sum()

    def joint(shares):
        words = shares.T @ x + prior
        sizes = shares.sum(axis=0) + 1 if learn else np.ones(3)
        return np.log(sizes) + x @ np.log(words / words.sum(axis=1, keepdims=True)).T

    for _ in range(4):
        shares = np.where(known[:, None], shares, softmax(joint(shares), axis=1))
    held_out = [joint(shares * (np.arange(len(x)) != d)[:, None])[d] for d in range(len(x))]
    return joint(shares), np.array(held_out)


@pytest.mark.parametrize(("length", "mean_sum"), [(50, 20), (6, 6)])
def test_the_whole_recipe_matches_a_dense_calculation(length, mean_sum):
    counts, labels = corpus(length)
    x = np.log1p(counts) / np.linalg.norm(np.log1p(counts), axis=1, keepdims=True)
    x *= mean_sum / x.sum(axis=1).mean()
    known = np.flatnonzero(labels >= 0)
    given = np.equal.outer(labels, range(3)).astype(float)

    def bayes(rows):
        sizes = np.bincount(labels[rows], minlength=3) + 1
        model = MultinomialNB(class_prior=sizes / sizes.sum())
        return model.partial_fit(5 * x[rows], labels[rows], range(3)).predict_log_proba(5 * x)

    guesses = np.where(labels[:, None] >= 0, given, np.exp(bayes(known)))
    members = [
        dense_em(x, labels, given, learn=False),
        dense_em(x, labels, guesses, learn=True),
        (bayes(known), np.array([bayes(known[known != d])[d] for d in range(len(x))])),
    ]
    scores, held_out = (np.stack(part, axis=-1) for part in zip(*members, strict=True))

    def weights(p):
        return [0.5, 0.5, 0.3] * np.exp(p[:3] + p[3])

    def loss(p):
        log_p = log_softmax(held_out @ weights(p), axis=1)
        return -log_p[known, labels[known]].sum() + p[:3] @ p[:3] + 0.05 * p[3] ** 2

    expected = weights(optimize.minimize(loss, np.zeros(4), method="BFGS").x)
    matrix = sparse.csr_array(counts)
    fitted, left_out = recipe.fit(matrix, labels, catch_all=None, smoothing=0.5, max_iter=4)
    np.testing.assert_allclose(fitted.blend, expected, rtol=1e-3)
    np.testing.assert_allclose(
        left_out(labels < 0), log_softmax(held_out @ fitted.blend, axis=1)[labels < 0], atol=1e-9
    )
    np.testing.assert_allclose(
        recipe.log_probability(fitted, matrix),
        log_softmax(scores @ fitted.blend, axis=1),
        atol=1e-9,
    )


@pytest.mark.parametrize(("n_labeled", "expected"), [(1, 1), (3, 3), (55, 40)])
def test_a_catch_all_has_a_component_for_each_label_up_to_a_limit(n_labeled, expected):
    counts, _ = corpus(20)
    labels = np.repeat([0, 1, -1], [2, n_labeled, 58 - n_labeled])
    fitted, _ = recipe.fit(sparse.csr_array(counts), labels, catch_all=1, smoothing=0.5, max_iter=2)
    assert np.bincount(fitted.models[0].label).tolist() == [1, expected]
