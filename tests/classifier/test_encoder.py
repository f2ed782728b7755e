"""`encoder=` adds a view of each text, which counts only as far as the labels bear it out."""

import zlib

import numpy as np
import pandas as pd
import pytest
from classifier.texts import CLASSES, first, simulate
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from inference.classifying import encoded
from inference.classifying.progress import Stage, ignore_progress
from ppl_models import Corpus, InputError, ModelWarning, TextClassifier, load

TEXTS, TRUTH = simulate(300, 20)


def knowing(texts):
    """An encoder that knows what the words mean, as a sentence model would."""
    return [[text.count(name) for name in CLASSES] for text in texts]


def at_random(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=30) for text in texts]


@pytest.fixture(scope="module")
def fitted():
    return TextClassifier(encoder=knowing).fit(TEXTS, first(TRUTH, 30))


def test_the_regression_is_scikit_learns_and_a_center_leaves_a_text_out():
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 3
    vectors = normalize(rng.normal(size=(60, 5)) + np.eye(5)[truth])
    labels = np.where(np.arange(60) < 30, truth, -1)
    experts, weights = encoded.fit(vectors, labels, Stage("", 1, ignore_progress))

    # This scale turns scikit-learn's default penalty into ours.
    inputs = np.column_stack([vectors, np.ones(60)]) / np.sqrt(2 * encoded.PENALTY)
    peer = LogisticRegression(fit_intercept=False, tol=1e-8)
    expected = peer.fit(inputs[:30], truth[:30]).predict_proba(inputs)
    np.testing.assert_allclose(np.exp(experts.log_probability(vectors)), expected, atol=5e-3)

    centers_without_last = normalize(weights[:-1].T @ vectors[:-1])
    found = experts.cosines(vectors, own=weights)[-1]
    np.testing.assert_allclose(found, centers_without_last @ vectors[-1])


def test_it_classifies_words_that_the_training_texts_never_had(fitted):
    new = ["breadcrumbs and breadsticks", "racecars", "musical musicians"]
    assert fitted.predict(iter(new)).tolist() == CLASSES.tolist()
    assert TextClassifier().fit(TEXTS, first(TRUTH, 30)).predict(new).nunique() == 1


def test_a_useless_encoder_costs_little():
    (texts, truth), (new, new_truth) = simulate(600, 8), simulate(2000, 8, seed=1)
    plain, with_noise = (
        (TextClassifier(encoder=encoder).fit(texts, first(truth, 90)).predict(new) == new_truth)
        for encoder in (None, at_random)
    )
    assert with_noise.mean() > plain.mean() - 0.03


def test_a_corpus_and_sparse_vectors_give_the_same_as_texts_and_lists(fitted):
    model = TextClassifier(encoder=lambda texts: sparse.csr_matrix(knowing(texts)))
    model.fit(Corpus.from_texts(TEXTS, labels=first(TRUTH, 30)))
    np.testing.assert_allclose(model.predict_proba(TEXTS[:9]), fitted.predict_proba(TEXTS[:9]))


def test_it_is_not_saved_and_the_advice_is_to_give_it_again(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.nc")
    pd.testing.assert_frame_equal(load(path).explain(), fitted.explain())
    with pytest.raises(InputError, match=r"load\(path, encoder=\.\.\.\)"):
        load(path).predict(TEXTS[:9])
    again = load(path, encoder=knowing)
    pd.testing.assert_frame_equal(again.explain(TEXTS[:9]), fitted.explain(TEXTS[:9]))
    with pytest.raises(InputError, match="vectors of 30 numbers, and earlier ones had 3"):
        load(path, encoder=at_random).predict(TEXTS[:9])


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("all-MiniLM-L6-v2", "must be a function"),
        (lambda texts: np.ones(len(texts)), r"the shape \(300,\)"),
        (lambda texts: np.ones((5, 3)), r"the shape \(5, 3\)"),
        (lambda texts: np.full((len(texts), 3), np.nan), "NaN"),
        (lambda texts: texts, "a row of numbers"),
    ],
)
def test_a_faulty_encoder_is_named(encoder, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(encoder=encoder).fit(TEXTS, first(TRUTH, 30))


def test_a_corpus_without_texts_is_refused():
    corpus = Corpus.from_tokens([text.split() for text in TEXTS], labels=first(TRUTH, 30))
    with pytest.raises(InputError, match="needs texts"):
        TextClassifier(encoder=knowing).fit(corpus)


def test_an_encoder_that_no_label_tests_is_warned_of_and_a_few_labels_mend_that():
    new, new_truth = simulate(600, 20, seed=1)
    model = TextClassifier(encoder=at_random)
    with pytest.warns(ModelWarning, match="Label a few rows of each class"):
        untested = (model.fit(TEXTS, first(TRUTH, 3)).predict(new) == new_truth).mean()
    tested = (model.fit(TEXTS, first(TRUTH, 15)).predict(new) == new_truth).mean()
    assert tested > max(untested, 0.9)
