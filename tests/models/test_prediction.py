"""Predictions and scores for new documents, and noise tags."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from models.zoo import METHODS, MODELS, TOPIC_PRIORS, TRAIN, fitted, simulated
from sklearn.naive_bayes import MultinomialNB
from tiers import quick_only

from ppl_models import CTM, NCTM, Corpus, InputError, ModelWarning, MultinomialMixture, datasets

each_model = pytest.mark.parametrize("name", MODELS)
each_topic_model = pytest.mark.parametrize("name", ["ctm", "nctm"])


def predictions(fit, new):
    return fit.predict_proba(new) if hasattr(fit, "predict_proba") else fit.transform(new)


@each_model
def test_perplexity_is_the_vocabulary_size_for_uniform_topics(name):
    train, test, _ = simulated(name)
    flat = dataclasses.replace(MODELS[name][0], beta=1e8)
    fit = flat.fit(train, method="em", max_iter=3, progress=False)
    assert fit.perplexity(test) == pytest.approx(len(train.vocabulary), rel=1e-4)


@each_model
def test_perplexity_is_the_same_for_a_doubled_test_set(name):
    fit, test = fitted(name, "gibbs"), simulated(name)[1][:30]
    twice = Corpus.from_counts(np.tile(test.counts.toarray(), (2, 1)), test.vocabulary)
    assert fit.perplexity(twice) == pytest.approx(fit.perplexity(test), rel=1e-4)


@pytest.mark.statistical
def test_perplexity_is_best_near_the_true_number_of_topics():
    train, test, _ = simulated("ctm")
    scores = {3: fitted("ctm", "em").perplexity(test)}
    for k in (1, 20):
        fit = CTM(k, **TOPIC_PRIORS).fit(train, method="em", progress=False, **METHODS["em"])
        scores[k] = fit.perplexity(test)
    assert min(scores, key=scores.get) == 3


@each_model
def test_words_are_matched_by_name_and_unknown_ones_counted(name):
    fit, test = fitted(name, "gibbs"), simulated(name)[1]
    counts = np.column_stack([test.counts.toarray()[:, ::-1], np.full(len(test), 2)])
    other = Corpus.from_counts(counts, [*test.vocabulary[::-1], "novel"], ids=test.ids)
    result = predictions(fit, other)
    pd.testing.assert_frame_equal(result, predictions(fit, test))
    assert result.attrs["unknown_words"] == 2 * len(test)
    assert fit.perplexity(other) == pytest.approx(fit.perplexity(test))
    with pytest.warns(ModelWarning, match="none of these 2 words"):
        predictions(fit, ["wholly novel"])


@each_model
def test_an_empty_document_gets_the_prediction_of_the_prior(name):
    fit = fitted(name, "gibbs")
    prior = fit.mean("label_weight").values if hasattr(fit, "predict") else np.full(3, 1 / 3)
    for new in (["", "word01 word02"], [""]):
        result = predictions(fit, new)
        assert len(result) == len(new)
        np.testing.assert_allclose(result.iloc[0], prior, atol=1e-5)


@pytest.mark.parametrize("name", ["mixture", "subtopic"])
@pytest.mark.parametrize("method", quick_only(METHODS, "gibbs", "em"))
def test_mixtures_predict_the_true_labels_by_name(name, method):
    fit, (train, test, truth) = fitted(name, method), simulated(name)
    labels, predicted = truth["assigned_label"].values, fit.predict(test)
    assert list(predicted.index) == list(test.ids)
    assert (predicted == labels[TRAIN:]).mean() > 0.9
    for chain in range(fit.settings.get("chains", 1)):
        found = fit.mean("doc_label", chain=chain).idxmax("label").values
        assert (found == labels[:TRAIN]).mean() > 0.9
        assert all(label in (None, f) for label, f in zip(train.labels, found, strict=True))


def test_em_with_every_document_labeled_is_naive_bayes():
    train, _, truth = simulated("mixture")
    labels = truth["assigned_label"].values[:TRAIN]
    corpus = Corpus.from_counts(train.counts, train.vocabulary, labels=labels)
    fit = MultinomialMixture(beta=0.3).fit(corpus, method="em", progress=False)
    expected = MultinomialNB(alpha=0.3).fit(train.counts, labels)
    words = fit.mean("label_word").sel(label=expected.classes_)
    np.testing.assert_allclose(words, np.exp(expected.feature_log_prob_), rtol=1e-9)


@each_topic_model
@pytest.mark.parametrize("method", quick_only(METHODS, "gibbs", "em"))
def test_tag_predictions_are_distributions_that_give_the_tag_perplexity(name, method):
    fit, test = fitted(name, method), simulated(name)[1]
    plain, noisy = (fit.predict_tags(test, include_noise=flag) for flag in (False, True))
    assert tuple(plain.columns) == test.tag_vocabulary and list(plain.index) == list(test.ids)
    np.testing.assert_allclose([plain.sum(axis=1), noisy.sum(axis=1)], 1, atol=1e-4)
    assert np.allclose(plain, noisy) == (name == "ctm")
    odds = [noisy.loc[d, t] for d, tags in zip(test.ids, test.tags, strict=True) for t in tags]
    assert fit.tag_perplexity(test) == pytest.approx(np.exp(-np.log(odds).mean()), rel=1e-5)
    assert fit.tag_perplexity(test) < len(test.tag_vocabulary)
    np.testing.assert_allclose(fit.predict_tags(["", "word01"]).sum(axis=1), 1, atol=1e-4)


def test_noise_needs_nctm():
    with pytest.raises(InputError, match="NCTM"):
        fitted("ctm", "gibbs").noise_tags()


@pytest.fixture(scope="module")
def plainly_noisy():
    """A corpus in which tag0 is all of the noise, and every topic has tags of its own."""
    topic_tag = np.array([[0, 1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0, 0], [0] * 5 + [1] * 3])
    params = {
        "topic_word": simulated("nctm")[2]["topic_word"],
        "doc_topic": np.eye(3)[np.arange(TRAIN) % 3],
        "topic_tag": topic_tag / topic_tag.sum(1, keepdims=True),
        "noise_tag": np.eye(8)[0],
        "relevance": 0.65,
    }
    model = MODELS["nctm"][0]
    corpus, _ = model.simulate(like=simulated("nctm")[0], params=params)
    by_gibbs = model.fit(corpus, warmup=200, draws=1000, progress=False)
    return model, corpus, by_gibbs.noise_probability()


@pytest.mark.parametrize("method", ["nuts", "svi", "em"])
@pytest.mark.statistical
def test_noise_probabilities_match_those_of_gibbs(plainly_noisy, method):
    model, corpus, expected = plainly_noisy
    fit = model.fit(corpus, method=method, progress=False, **METHODS[method])
    found = fit.noise_probability()
    pd.testing.assert_frame_equal(found[["doc", "tag"]], expected[["doc", "tag"]])
    assert fit.noise_tags()["tag"][0] == "tag0"
    p = expected["probability"]
    error = np.sqrt(np.mean((found["probability"] - p) ** 2))
    # NUTS is exact, so it gets three standard errors of 50 independent draws of the indicator.
    # SVI and EM are approximations, and get half of the indicator's posterior spread.
    assert error < np.sqrt(np.mean(p * (1 - p))) * (3 / np.sqrt(50) if method == "nuts" else 0.5)


def test_a_tag_seen_once_cannot_lead_the_noise_tags():
    fit = fitted("nctm", "em")
    train = fit.corpus
    tags = [["once", *train.tags[0][1:]], *train.tags[1:]]
    corpus = Corpus.from_counts(train.counts, train.vocabulary, tags=tags)
    # EM leaves this tag somewhere in between, so make it as sure to be noise as a tag can be.
    names = list(corpus.tag_vocabulary)
    rare = corpus.tag_tokens.id == names.index("once")
    fit = fit.model.fit(corpus, method="em", max_iter=1, progress=False)
    fit.posterior.means["tag_noise"][:] = np.where(rare, 1.0, 0.01)
    table = fit.noise_tags()
    assert table["tag"][0] != "once"
    assert table.set_index("tag").loc["once"].tolist() == [1, 1.0]


@pytest.mark.statistical
def test_toread_is_the_noise_among_the_bookmarks():
    corpus, right = datasets.bookmarks(), 0
    for seed in range(10):
        table = NCTM(4).fit(corpus, seed=seed, progress=False).noise_tags()
        right += table["tag"][0] == "toread" and (table["noise_share"][1:] < 0.5).all()
    assert right >= 9
    assert "toread" in CTM(4).fit(corpus, progress=False).top_tags(3).to_numpy()
