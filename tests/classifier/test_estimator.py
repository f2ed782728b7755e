"""`SemiSupervisedNB` and `LabeledKFold`, as scikit-learn users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from inference.backend import compiling
from inference.classifying import generative
from ppl_models import InputError, LabeledKFold, ModelWarning, SemiSupervisedNB


def simulate(sizes, length=30, n_words=300, seed=0):
    """Counts and classes, with the first of each class at the top, then the second, and so on."""
    rng = np.random.default_rng(seed)
    rank = np.concatenate([np.arange(size) for size in sizes])
    truth = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(rank, kind="stable")]
    words = rng.dirichlet(np.full(n_words, 0.5), len(sizes))
    return rng.multinomial(length, words[truth]), truth


X, TRUTH = simulate([40, 40, 40])
Y = np.where(np.arange(120) < 12, TRUTH, -1)
NAMES = np.array(["a", "b", "c"])


def named(mark):
    return [mark if label == -1 else str(NAMES[label]) for label in Y]


@pytest.mark.long
def test_scikit_learns_estimator_checks():
    results = check_estimator(
        SemiSupervisedNB(),
        expected_failed_checks={"check_classifiers_classes": "-1 means unlabeled"},
        on_skip=None,
    )
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("sizes", "length", "n_labeled"),
    [([300] * 3, 30, 3), ([400] * 2, 8, 20), ([700, 100, 50], 30, 6)],
    ids=["one label a class", "two classes of short texts", "skewed classes"],
)
def test_unlabeled_rows_halve_the_errors_of_naive_bayes(sizes, length, n_labeled):
    counts, truth = simulate(sizes, length)
    y = np.where(np.arange(len(truth)) < n_labeled, truth, -1)
    ours = SemiSupervisedNB().fit(counts, y).score(counts, truth)
    supervised = MultinomialNB().fit(counts[:n_labeled], y[:n_labeled]).score(counts, truth)
    assert 1 - ours < (1 - supervised) / 2


@pytest.mark.long
def test_a_catch_all_keeps_its_many_themes_out_of_the_other_class():
    counts, theme = simulate([100] * 8)
    truth = np.where(theme == 0, "wanted", "other")
    y = np.where(np.arange(800) < 16, truth, None)
    plain, ours = (SemiSupervisedNB(c).fit(counts, y).score(counts, truth) for c in (None, "other"))
    assert ours > 0.98 and 1 - ours < (1 - plain) / 2


@pytest.mark.parametrize(
    "y",
    [
        *map(named, (None, np.nan, pd.NA, -1, "")),
        np.array(named(-1)),
        pd.Series(named(None), dtype="string"),
        pd.Series(named(None), dtype="category", index=np.arange(120)[::-1]),
        np.where(Y == -1, np.nan, Y),
        np.where(Y == -1, None, Y),
        pd.Series(np.where(Y == -1, None, Y), dtype="Int64"),
    ],
)
def test_every_mark_of_an_unlabeled_row_gives_the_same_fit(y):
    model = SemiSupervisedNB().fit(sparse.coo_matrix(X), y)
    assert model.classes_.tolist() in ([0, 1, 2], ["a", "b", "c"])
    np.testing.assert_array_equal(
        model.predict_proba(X), SemiSupervisedNB().fit(X, Y).predict_proba(X)
    )
    assert model.score(X, y) == 1


def test_score_counts_only_labeled_rows():
    model = SemiSupervisedNB().fit(X, Y)
    y = np.append([1, 1, 2, 0], np.full(116, -1))  # the first is wrong
    assert model.score(X, y) == 0.75
    assert model.score(X, y, sample_weight=np.append(3, np.ones(119))) == 0.5


def test_empty_rows_and_unseen_words_get_the_larger_class():
    counts, truth = simulate([20, 100])
    counts = np.pad(counts, [(0, 2), (0, 1)])
    model = SemiSupervisedNB().fit(counts, np.append(truth, [1, -1]))
    empty, unseen = model.predict_proba([np.zeros(301), np.eye(301)[-1]])
    np.testing.assert_array_equal(empty, unseen)
    assert 0.5 < empty[1] <= 1


def test_fitting_leaves_a_matrix_with_repeated_entries_as_it_was():
    halves = sparse.csr_matrix(X / 2)
    doubled = sparse.csr_matrix(
        (halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), X.shape
    )
    np.testing.assert_array_equal(
        SemiSupervisedNB().fit(doubled, Y).blend_, SemiSupervisedNB().fit(X, Y).blend_
    )
    assert doubled.nnz == 2 * halves.nnz


def test_a_pickle_holds_no_jax():
    model = SemiSupervisedNB().fit(X, Y)
    saved = pickle.dumps(model)
    assert b"jax" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


def test_similar_sizes_compile_once(monkeypatch):
    monkeypatch.setattr(compiling, "_cache", type(compiling._cache)())
    for size in (20, 50, 100):
        SemiSupervisedNB(smoothing=1 / size).fit(X[:size, : 2 * size], Y[:size])
    assert [key[0] for key in compiling._cache] == [generative.iterate]


def test_minus_one_against_one_is_not_silently_one_class():
    with pytest.warns(ModelWarning, match="If -1 is a class"):
        SemiSupervisedNB().fit(X, np.where(TRUTH == 0, 1, -1))


@pytest.mark.parametrize(
    ("options", "counts", "y", "message"),
    [
        ({}, X, [None] * 120, "no labeled row"),
        ({}, X, Y[:5], "y has 5 entries but X has 120 rows"),
        ({}, X, ["a", 1] * 60, "mixes strings and numbers"),
        ({}, X, Y + 0.5, r"y\[0\] is 0.5"),
        ({}, 0 * X, Y, "no words"),
        ({}, -X, Y, "Negative values"),
        ({}, ["raw text", "more"], [0, 1], "CountVectorizer"),
        ({"catch_all": "rest"}, X, named(None), "catch_all must be one of 'a', 'b', 'c'"),
        ({"smoothing": 0}, X, Y, "smoothing"),
        ({"max_iter": -1}, X, Y, "max_iter"),
    ],
)
def test_bad_input_is_named(options, counts, y, message):
    with pytest.raises(InputError, match=message):
        SemiSupervisedNB(**options).fit(counts, y)


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "random_state": 0}])
def test_folds_test_each_labeled_row_once_and_always_train_on_the_unlabeled(options):
    y = np.array(named(None))[::-1]
    folds = list(LabeledKFold(4, **options).split(sparse.csr_array(X), y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(108, 120))
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(120))
        assert sorted(y[test]) == ["a", "b", "c"]


def test_more_folds_than_labels_is_an_error():
    with pytest.raises(InputError, match="no class has more than 4 labeled rows"):
        list(LabeledKFold(5).split(X, Y))


@pytest.mark.parametrize("y", [named(None), pd.Series(named(None)), Y])
@pytest.mark.parametrize("scoring", [None, "f1_macro"])
@pytest.mark.long
def test_a_grid_search_over_a_pipeline_of_texts(y, scoring):
    texts = [" ".join(f"w{word}" for word in np.repeat(range(300), row)) for row in X]
    search = GridSearchCV(
        make_pipeline(CountVectorizer(), SemiSupervisedNB()),
        {"semisupervisednb__max_iter": [0, 15]},
        cv=LabeledKFold(2),
        scoring=scoring,
        error_score="raise",
    ).fit(texts, y)
    assert search.best_score_ > 0.9
    assert np.mean(search.predict(texts) == search.classes_[TRUTH]) > 0.9


WRAPPERS = {
    "calibrated": lambda model, y: CalibratedClassifierCV(model, cv=2).fit(X, y).predict(X),
    "voting": lambda model, y: VotingClassifier([("a", model)]).fit(X, y).predict(X),
    "voting in processes": lambda model, y: (
        VotingClassifier([("a", model)], n_jobs=2).fit(X, y).predict(X)
    ),
    "stacking": lambda model, y: StackingClassifier([("a", model)], cv=2).fit(X, y).predict(X),
    "bagging": lambda model, y: BaggingClassifier(model, 2, random_state=0).fit(X, y).predict(X),
    "one against the rest": lambda model, y: OneVsRestClassifier(model).fit(X, y).predict(X),
    "one against one": lambda model, y: OneVsOneClassifier(model).fit(X, y).predict(X),
    "out of fold": lambda model, y: cross_val_predict(
        model, X, y, cv=2, method="predict_proba"
    ).argmax(1),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.long
def test_a_wrapper_that_takes_minus_one_for_a_class_is_stopped(wrapper):
    with pytest.raises(InputError, match="only the labeled rows"):
        WRAPPERS[wrapper](SemiSupervisedNB(), Y)
    assert np.mean(WRAPPERS[wrapper](SemiSupervisedNB(), TRUTH) == TRUTH) > 0.9


def test_what_keeps_minus_one_as_it_is_works():
    assert np.mean(cross_val_predict(SemiSupervisedNB(), X, Y, cv=2) == TRUTH) > 0.9
    assert cross_val_score(SemiSupervisedNB(), X, Y, cv=LabeledKFold(2)).mean() > 0.9
