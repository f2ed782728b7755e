"""The mixtures' own EM options, and choosing the number of subtopics."""

import numpy as np
import pytest
import xarray as xr
from kernels import mixture_runs as mixture
from numpy.testing import assert_allclose
from sklearn.naive_bayes import MultinomialNB

from inference.drivers import em as driver
from inference.mixture.em import MixtureEM
from ppl_models import CTM, NCTM, Corpus, InputError, MultinomialMixture, SubtopicMixture, load
from ppl_models.fitting.job import Job
from ppl_models.models import cross_validation
from ppl_models.posterior.mixtures import weighted_counts

LABELS = ["a", "b"] * 10 + [None] * 180
ANNEALING_STEPS = 394  # 0.02 * 1.01 ** 393 is the last value below 1


def corpus_of(rates):
    """Document d is written from row d of `rates`, round and round."""
    rates = np.resize(np.repeat(rates, 5, axis=1), (len(LABELS), 20))
    return Corpus.from_counts(np.random.default_rng(0).poisson(rates), labels=LABELS)


# Two labels that are hard to learn from few documents, but are the corpus's two clusters.
CLUSTERED = corpus_of([[0.5, 0.5, 0.2, 0.2], [0.2, 0.2, 0.5, 0.5]])
# The unlabeled documents form two clusters that have nothing to do with the labels.
MISLEADING = corpus_of([[3, 3, 1, 1], [1, 1, 3, 3]] * 10 + [[30, 9, 30, 9], [9, 30, 9, 30]] * 90)
# "b" has two kinds of document, and one is nearer to "a" than to the other.
TWO_KINDS = corpus_of([[6, 2, 0, 0], [3, 5, 0, 0], [6, 2, 0, 0], [0, 0, 4, 4]])
MODELS = [MultinomialMixture(), SubtopicMixture({"b": 2})]


def em(model, corpus=CLUSTERED, **options):
    return model.fit(corpus, method="em", progress=False, **options)


def test_a_weight_of_zero_is_naive_bayes():
    fit = em(MultinomialMixture(), unlabeled_weight=0)
    peer = MultinomialNB().fit(CLUSTERED.counts[:20], LABELS[:20])
    assert_allclose(fit.mean("label_word"), np.exp(peer.feature_log_prob_))


def test_half_the_weight_on_twice_the_unlabeled_documents_changes_nothing():
    rows = [*range(200), *range(20, 200)]
    doubled = Corpus.from_counts(CLUSTERED.counts[rows], labels=[LABELS[d] for d in rows])
    halved = em(MultinomialMixture(), doubled, unlabeled_weight=0.5)
    assert_allclose(halved.history, em(MultinomialMixture()).history, rtol=1e-12)


def test_auto_turns_down_unlabeled_documents_only_where_they_mislead():
    model = MultinomialMixture()
    new, truth = corpus_of([[3, 3, 1, 1], [1, 1, 3, 3]]), np.array(["a", "b"] * 100)
    auto = em(model, MISLEADING, unlabeled_weight="auto")
    weight = auto.settings["unlabeled_weight"]
    assert weight < 0.3 <= em(model, unlabeled_weight="auto").settings["unlabeled_weight"]
    assert np.mean(auto.predict(new) == truth) > 0.8
    assert np.mean(em(model, MISLEADING).predict(new) == truth) < 0.6
    xr.testing.assert_equal(auto.history, em(model, MISLEADING, unlabeled_weight=weight).history)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.long
def test_an_annealed_fit_keeps_its_history_and_settings_in_a_file(model, tmp_path):
    fit = em(model, anneal=True, unlabeled_weight=np.float32(0.5), max_iter=4, tol=0)
    b = fit.history["inverse_temperature"].values
    assert (b[0], np.sum(b < 1), np.sum(b == 1)) == (0.02, ANNEALING_STEPS, 5)
    assert np.diff(fit.history[b == 1]).min() > -1e-9
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.history, fit.history)
    assert (loaded.settings["anneal"], loaded.settings["unlabeled_weight"]) == (True, 0.5)


def test_the_progress_bar_ends_full(monkeypatch, capsys):
    bars, bar = [], Job.bar
    monkeypatch.setattr(Job, "bar", lambda *args: bars.append(bar(*args)) or bars[-1])
    MODELS[0].fit(CLUSTERED, method="em", anneal=True, restarts=2, max_iter=3, tol=0)
    assert bars[0].n == bars[0].total > 2 * ANNEALING_STEPS
    assert "by EM" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options, calls, steps",
    [
        ({"anneal": True}, 10, 11),
        ({"anneal": True}, ANNEALING_STEPS + 2, ANNEALING_STEPS + 2),
        ({"unlabeled_weight": "auto"}, 4, 4),
        ({"restarts": 3}, 4, 4),
    ],
)
def test_ctrl_c_keeps_what_was_finished(options, calls, steps, monkeypatch):
    made, iterate = [], MixtureEM.e_step

    def interrupted(*args):
        made.append(args)
        if len(made) == calls + 1:
            raise KeyboardInterrupt
        return iterate(*args)

    monkeypatch.setattr(MixtureEM, "e_step", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        em(MODELS[0], max_iter=3, tol=0, **options)
    fit = caught.value.fit
    assert (fit.stop_reason, len(fit.history)) == ("interrupted", steps)
    weight, words = fit.mean("label_weight").values, fit.mean("label_word").values
    data = CLUSTERED.counts, CLUSTERED.label_ids, np.arange(2), mixture.Priors(1, 1, 1)
    at_estimate = mixture.objective(*data, mixture.Parameters(weight, np.ones(2), words))
    assert_allclose(fit.history[-1], at_estimate)


def test_restarts_keep_the_best(monkeypatch):
    ends, climb = [], driver.run
    monkeypatch.setattr(driver, "run", lambda *a, **k: ends.append(climb(*a, **k)) or ends[-1])
    fit = em(MODELS[1], TWO_KINDS, restarts=8, max_iter=0)
    ends = [mixture.result(end) for end in ends]
    best = max(ends, key=lambda end: end.objective[-1])
    assert len({end.objective[-1] for end in ends}) == 8
    assert ends[0] is not best and ends[-1] is not best
    assert_allclose(fit.mean("subtopic_word"), best.parameters.subtopic_word)
    assert_allclose(fit.history, best.objective)


@pytest.mark.parametrize("model", [CTM(2), NCTM(2)])
@pytest.mark.parametrize("name, value", [("anneal", True), ("unlabeled_weight", 0.5)])
def test_topic_models_refuse_the_options(model, name, value):
    corpus = Corpus.from_tokens([["x", "y"]], tags=[["t"]])
    with pytest.raises(InputError, match=f"CTM has no option '{name}'"):
        em(model, corpus, **{name: value})


@pytest.mark.parametrize(
    "name, value",
    [("unlabeled_weight", x) for x in (-0.1, 1.5, np.nan, True, "best", [0.1, 1])]
    + [("anneal", x) for x in ("no", 0.02)],
)
def test_bad_values_are_refused(name, value):
    with pytest.raises(InputError, match=f"{name} must be"):
        em(MODELS[0], **{name: value})


def test_models_that_weigh_one_corpus_differently_do_not_mix():
    for length in (None, 7, 30, None):
        lengths = weighted_counts(TWO_KINDS, length).sum(1).A1
        assert_allclose(lengths, length or TWO_KINDS.lengths)


def test_cross_validation_finds_the_two_kinds_and_keeps_the_priors():
    model = SubtopicMixture(1, beta=0.5)
    best, table = model.cross_validate(TWO_KINDS, [1, {"b": 2}], progress=False)
    assert best == SubtopicMixture({"b": 2}, beta=0.5)
    assert list(table["n_subtopics"]) == [1, {"b": 2}]
    assert table["accuracy"][0] < 0.9 < table["accuracy"][1]


def test_cross_validation_scores_are_those_of_held_out_naive_bayes():
    fold, odds = cross_validation.assign_folds(CLUSTERED, 5, 3), np.zeros((20, 2))
    x, y = CLUSTERED.counts[:20], CLUSTERED.label_ids[:20]
    assert (fold[20:] == -1).all()
    for k in range(5):
        held = fold[:20] == k
        assert list(np.bincount(y[held])) == [2, 2]
        odds[held] = MultinomialNB().fit(x[~held], y[~held]).predict_proba(x[held])
    expected = [np.mean(odds.argmax(1) == y), -np.log(odds[np.arange(20), y]).mean()]
    options = {"seed": 3, "progress": False}
    _, start = MODELS[1].cross_validate(CLUSTERED, [1], max_iter=0, **options)
    assert_allclose(start[["accuracy", "log_loss"]].iloc[0], expected)
    _, with_unlabeled = MODELS[1].cross_validate(CLUSTERED, [1], **options)
    assert with_unlabeled["log_loss"][0] < 0.9 * start["log_loss"][0]


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"candidates": []}, "candidates"),
        ({"candidates": 3}, "candidates"),
        ({"candidates": {"b": 2}}, "candidates"),
        ({"candidates": [0]}, "n_subtopics"),
        ({"candidates": [1, {"c": 2}]}, "not 'c'"),
        ({"folds": 1}, "folds"),
        ({"folds": 21}, "folds can be at most 20"),
        ({"method": "gibbs"}, "always fits by EM"),
        ({"draws": 5}, "no option 'draws'"),
        ({"corpus": CLUSTERED[:3]}, "only one document is labeled 'b'"),
    ],
)
def test_cross_validation_refuses_bad_arguments(changes, message):
    with pytest.raises(InputError, match=message):
        MODELS[1].cross_validate(**{"corpus": CLUSTERED, "candidates": [1]} | changes)
