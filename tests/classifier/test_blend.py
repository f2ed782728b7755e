"""The recipe's arithmetic, against dense NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import optimize, sparse, stats
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.naive_bayes import MultinomialNB

from inference.classifying import (
    accuracy,
    blend,
    experts,
    features,
    folding,
    querying,
    reasons,
    ridge,
)

OPTIONS = {"catch_all": None, "smoothing": 0.5, "max_iter": 4}


def corpus(length):
    rng = np.random.default_rng(0)
    truth = np.append(np.arange(3), rng.choice(3, 57, p=[0.6, 0.3, 0.1]))
    counts = rng.multinomial(length, rng.dirichlet(np.full(12, 3.0), 3)[truth]).astype(float)
    return counts, np.where(np.arange(60) < 15, truth, -1)


def dense_em(x, labels, shares, *, even):
    """The log probabilities of all documents, and the same with each left out."""
    known, f = labels >= 0, x.sum(axis=0)
    prior = 0.5 * f.sum() / 3 * f**0.85 / (f**0.85).sum()

    def joint(shares):
        words = shares.T @ x + prior
        sizes = np.ones(3) if even else shares.sum(axis=0) + 1
        return np.log(sizes) + x @ np.log(words / words.sum(axis=1, keepdims=True)).T

    for _ in range(4):
        new = softmax(joint(shares) * (experts.EVEN_INVERSE_TEMPERATURE if even else 1), axis=1)
        shares = np.where(known[:, None], shares, new)
        for _ in range(2 * even):
            shares = shares / shares.sum(axis=0)
            shares /= shares.sum(axis=1, keepdims=True)
    held_out = [joint(shares * (np.arange(len(x)) != d)[:, None])[d] for d in range(len(x))]
    return log_softmax(joint(shares), axis=1), log_softmax(held_out, axis=1)


def dense_experts(counts, labels, mean_sum):
    x = np.log1p(counts) / np.linalg.norm(np.log1p(counts), axis=1, keepdims=True)
    x *= mean_sum / x.sum(axis=1).mean()
    known, given = labels >= 0, np.equal.outer(labels, range(3)).astype(float)
    sizes = given.sum(axis=0) + 1
    model = MultinomialNB(class_prior=sizes / sizes.sum()).fit(5 * x[known], labels[known])
    bayes = model.predict_log_proba(5 * x)

    tfidf = TfidfTransformer().fit_transform(np.log1p(counts)).toarray()
    _, strength, directions = np.linalg.svd(tfidf, full_matrices=False)
    themes = tfidf @ directions.T * np.sqrt(strength)
    themes /= np.linalg.norm(themes, axis=1, keepdims=True)
    kernel = (tfidf @ tfidf.T + themes @ themes.T + ridge.INTERCEPT_VARIANCE)[:, known]
    mean = given[known].mean(axis=0)
    regression = KernelRidge(ridge.PENALTY, kernel="precomputed")
    linear = regression.fit(kernel[known], given[known] - mean).predict(kernel) + mean

    guesses = np.where(
        known[:, None], given, softmax(experts.GUESS_INVERSE_TEMPERATURE * linear, axis=1)
    )
    members = [dense_em(x, labels, guesses, even=even) for even in (True, False)]
    gaps = [np.max(pair, axis=2, keepdims=True) - pair for pair in (*members, (bayes, bayes))]
    members = [experts.SOFTENING_SCALE * -np.log(1 + gap / experts.SOFTENING_SCALE) for gap in gaps]
    members.append((linear, linear))
    return [np.stack(part, axis=-1) for part in zip(*members, strict=True)]


@pytest.mark.parametrize(("length", "mean_sum"), [(50, 20), (6, 6)])
def test_the_whole_recipe_matches_a_dense_calculation(length, mean_sum):
    counts, labels = corpus(length)
    fitted = blend.fit(matrix := sparse.csr_array(counts), labels, **OPTIONS)
    classifier, fold = fitted.classifier, folding.stratified(labels)
    scores, held_out = dense_experts(counts, labels, mean_sum)
    for number in range(fold.max() + 1):
        hidden = np.where(fold == number, -1, labels)
        held_out[fold == number] = dense_experts(counts, hidden, mean_sum)[1][fold == number]
    judged = (labels < 0) | (fold >= 0)
    expected = log_softmax(held_out @ classifier.blend, axis=1)
    # The themes are in single precision, and the regression is solved to five digits.
    np.testing.assert_allclose(
        fitted.held_out_log_probability()[judged], expected[judged], atol=2e-3
    )
    np.testing.assert_allclose(
        classifier.log_probability(classifier.space.features(matrix)),
        log_softmax(scores @ classifier.blend, axis=1),
        atol=2e-3,
    )


def test_the_blend_minimizes_the_penalized_cross_entropy():
    rng, usual = np.random.default_rng(0), np.array([0.5, 0.2, 0.1, 6.0])
    labels = rng.integers(3, size=40)
    scores = rng.normal(size=(40, 3, 4)) + np.eye(3)[labels, :, None] * [2, 0, 1, 0.5]

    def loss(p):
        log_p = log_softmax(scores @ (usual * np.exp(p[:4] + p[4])), axis=1)
        penalty = blend.PENALTY * p[:4] @ p[:4] + blend.SHARED_PENALTY * p[4] ** 2
        return penalty - log_p[range(40), labels].sum()

    best = optimize.minimize(loss, np.zeros(5), method="BFGS").x
    found = blend.fit_weights([experts.Fold(np.arange(40), scores, scores[:0])], labels, usual)
    np.testing.assert_allclose(found, usual * np.exp(best[:4] + best[4]), rtol=1e-3)


@pytest.mark.parametrize(("n_labeled", "expected"), [(1, 1), (3, 3), (55, 40)])
def test_a_catch_all_has_a_component_for_each_label_up_to_a_limit(n_labeled, expected):
    counts, _ = corpus(20)
    labels = np.repeat([0, 1, -1], [2, n_labeled, 58 - n_labeled])
    fitted = blend.fit(sparse.csr_array(counts), labels, **OPTIONS | {"catch_all": 1})
    assert np.bincount(fitted.classifier.experts.even.label).tolist() == [1, expected]


def test_the_words_effects_add_up_to_the_log_odds_less_those_of_no_words():
    counts, labels = corpus(20)
    classifier = blend.fit(sparse.csr_array(counts), labels, **OPTIONS).classifier
    classifier = classifier._replace(blend=np.array([2, 0, 0, 3]))  # those with no class weights
    rows = classifier.space.features(sparse.csr_array(np.vstack([counts, np.zeros(12)])))
    odds = classifier.log_probability(rows) @ [1, 0, -1]
    effects = reasons.word_effects(classifier, rows, np.full(61, 0), np.full(61, 2))
    np.testing.assert_allclose(effects.sum(axis=1), odds - odds[-1], atol=1e-4)


@pytest.mark.parametrize(("right", "size"), [(0, 5), (7, 10), (78, 100), (30, 30)])
def test_the_interval_is_wilsons(right, size):
    expected = stats.binomtest(right, size).proportion_ci(0.9, "wilson")
    np.testing.assert_allclose(accuracy.wilson(right / size, size), expected, atol=1e-12)


def estimated(labels, said, predicted_shares):
    held_out = np.log(np.eye(len(predicted_shares))[said] * 0.8 + 0.1)
    folds = [(np.arange(len(labels)), [])]
    return accuracy.estimate(held_out, labels, np.array(predicted_shares), folds).estimate


def test_accuracy_counts_each_class_by_its_share_of_the_corpus():
    labels, said = np.repeat([0, 1], 10), np.zeros(20, int)
    assert estimated(labels, said, [0.9, 0.1]) == pytest.approx(0.9)


def test_random_labels_of_many_classes_do_not_count_by_how_often_they_were_predicted():
    """A class that drew few labels is seldom predicted, and so would hardly count when wrong."""
    rng, n_classes, errors = np.random.default_rng(0), 80, []
    for _ in range(200):
        labels = rng.integers(n_classes, size=300)
        n_labels = np.bincount(labels, minlength=n_classes)
        recall = (n_labels + 0.1) / (n_labels + 3)
        is_right = rng.random(300) < recall[labels]
        said = np.where(is_right, labels, (labels + 1) % n_classes)
        errors.append(estimated(labels, said, recall / recall.sum()) - is_right.mean())
    assert abs(np.mean(errors)) < 0.005


def test_the_most_informative_rows_are_doubtful_typical_and_unlike_each_other():
    group = np.repeat([0, 1, 2, 3, 4], [30, 20, 1, 40, 50])  # of copies
    doubt = np.array([0.9, 0.9, 1, 0.01, 0.9])[group]
    themes = features.unit_rows(sparse.csr_array(np.eye(5)[group])).toarray()
    chosen = querying.most_informative(themes, doubt, labeled_themes=np.eye(5)[4:], n=3)
    assert group[chosen].tolist() == [0, 1, 2]
