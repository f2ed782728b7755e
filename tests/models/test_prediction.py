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
    """A mixture's label probabilities, or a topic model's topic proportions."""
    return fit.predict_proba(new) if hasattr(fit, "predict_proba") else fit.transform(new)


@each_model
def test_perplexity_is_the_vocabulary_size_for_uniform_topics(name):
    train, test, _ = simulated(name)
    flat = dataclasses.replace(MODELS[name][0], beta=1e8)
    fit = flat.fit(train, method="em", max_iter=3, progress=False)
    assert fit.perplexity(test) == pytest.approx(len(train.vocabulary), rel=1e-4)


@each_model
def test_perplexity_is_the_same_for_a_doubled_test_set(name):
    fit = fitted(name, "gibbs")
    test = simulated(name)[1][:30]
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
    fit = fitted(name, "gibbs")
    _, test, _ = simulated(name)
    # These are the same documents with the vocabulary reversed, and an unknown word twice in each.
    counts = np.column_stack([test.counts.toarray()[:, ::-1], np.full(len(test), 2)])
    reordered = Corpus.from_counts(counts, [*test.vocabulary[::-1], "novel"], ids=test.ids)
    result = predictions(fit, reordered)
    pd.testing.assert_frame_equal(result, predictions(fit, test))
    assert result.attrs["unknown_words"] == 2 * len(test)
    assert fit.perplexity(reordered) == pytest.approx(fit.perplexity(test))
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
    fit = fitted(name, method)
    train, test, truth = simulated(name)
    labels = truth["assigned_label"].values
    predicted = fit.predict(test)
    assert list(predicted.index) == list(test.ids)
    assert (predicted == labels[TRAIN:]).mean() > 0.9
    for chain in range(fit.settings.get("chains", 1)):
        found = fit.mean("doc_label", chain=chain).idxmax("label").values
        assert (found == labels[:TRAIN]).mean() > 0.9
        for given, inferred in zip(train.labels, found, strict=True):
            assert given is None or given == inferred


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
    fit = fitted(name, method)
    _, test, _ = simulated(name)
    plain = fit.predict_tags(test, include_noise=False)
    noisy = fit.predict_tags(test, include_noise=True)
    assert tuple(plain.columns) == test.tag_vocabulary
    assert list(plain.index) == list(test.ids)
    np.testing.assert_allclose([plain.sum(axis=1), noisy.sum(axis=1)], 1, atol=1e-4)
    assert np.allclose(plain, noisy) == (name == "ctm")
    probabilities = []
    for doc, tags in zip(test.ids, test.tags, strict=True):
        probabilities += [noisy.loc[doc, tag] for tag in tags]
    expected = np.exp(-np.log(probabilities).mean())
    assert fit.tag_perplexity(test) == pytest.approx(expected, rel=1e-5)
    assert fit.tag_perplexity(test) < len(test.tag_vocabulary)
    np.testing.assert_allclose(fit.predict_tags(["", "word01"]).sum(axis=1), 1, atol=1e-4)


def test_noise_needs_nctm():
    with pytest.raises(InputError, match="NCTM"):
        fitted("ctm", "gibbs").noise_tags()


@pytest.fixture(scope="module")
def plainly_noisy():
    """A model, a corpus simulated from it, and the noise probabilities that Gibbs finds there.

    In the corpus, tag0 is all of the noise, and every topic has tags of its own.
    """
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
    spread = np.sqrt(np.mean(p * (1 - p)))
    allowed_share = 3 / np.sqrt(50) if method == "nuts" else 0.5
    assert error < spread * allowed_share


def test_a_tag_seen_once_cannot_lead_the_noise_tags():
    fit = fitted("nctm", "em")
    train = fit.corpus
    tags = [["once", *train.tags[0][1:]], *train.tags[1:]]
    corpus = Corpus.from_counts(train.counts, train.vocabulary, tags=tags)
    fit = fit.model.fit(corpus, method="em", max_iter=1, progress=False)
    # EM leaves this tag somewhere in between, so make it as sure to be noise as a tag can be.
    is_rare = corpus.tag_tokens.id == corpus.tag_vocabulary.index("once")
    fit.posterior.means["tag_noise"][:] = np.where(is_rare, 1.0, 0.01)
    table = fit.noise_tags()
    assert table["tag"][0] != "once"
    assert table.set_index("tag").loc["once"].tolist() == [1, 1.0]


@pytest.mark.statistical
def test_toread_is_the_noise_among_the_bookmarks():
    corpus = datasets.bookmarks()
    successes = 0
    for seed in range(10):
        table = NCTM(4).fit(corpus, seed=seed, progress=False).noise_tags()
        if table["tag"][0] == "toread" and (table["noise_share"][1:] < 0.5).all():
            successes += 1
    assert successes >= 9
    assert "toread" in CTM(4).fit(corpus, progress=False).top_tags(3).to_numpy()
