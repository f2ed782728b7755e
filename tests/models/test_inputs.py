"""Bad arguments, odd corpora and extreme sizes."""

import dataclasses

import numpy as np
import pytest
from models.zoo import METHODS, MODELS, fitted, simulated
from scipy import sparse
from tiers import quick_only

from ppl_models import (
    CTM,
    NCTM,
    Corpus,
    InputError,
    ModelWarning,
    MultinomialMixture,
    SubtopicMixture,
)

BRIEF = {
    "gibbs": {"chains": 2, "warmup": 10, "draws": 100},
    "em": {"max_iter": 20},
    "nuts": {"chains": 2, "warmup": 50, "draws": 100},
    "svi": {"steps": 500, "draws": 100},
}
COUNTS = np.array([[5, 1, 0], [0, 3, 1]])
each_method = pytest.mark.parametrize("method", METHODS)


def brief(model, corpus, method="gibbs", **options):
    return model.fit(corpus, method=method, progress=False, **BRIEF[method] | options)


def tiny(**options):
    return Corpus.from_counts(COUNTS, ["a", "b", "c"], **options)


def assert_dirichlet_mean(fit, variable, concentration):
    """Where nothing is hidden, the posterior is this Dirichlet. 25 effective draws are assumed."""
    total = concentration.sum()
    mean = concentration / total
    sd = np.sqrt(mean * (1 - mean) / (total + 1))
    tolerance = 4 * sd / np.sqrt(25) if fit.method in ("nuts", "svi") else 1e-5
    assert (np.abs(fit.mean(variable).values[0] - mean) <= tolerance).all()


@pytest.mark.parametrize("bad", [0, -1.0, np.nan, np.inf, "1", None, [], [1, 0], [[1.0]], True])
def test_bad_priors_are_refused_by_name(bad):
    for model, _ in MODELS.values():
        for prior in {"alpha", "beta", "gamma", "eta"} & set(vars(model)):
            if bad is None and getattr(type(model), prior) is None:
                continue  # That asks for the default, which depends on the other arguments.
            with pytest.raises(InputError, match=prior):
                dataclasses.replace(model, **{prior: bad})


@pytest.mark.parametrize("bad", [0, -1, 2.5, "3", None, True, 10**12])
def test_bad_sizes_are_refused_by_name(bad):
    for model, name in [(CTM, "n_topics"), (NCTM, "n_topics"), (SubtopicMixture, "n_subtopics")]:
        with pytest.raises(InputError, match=name):
            model(bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vi"}, "method must be one of 'gibbs'.*'vi'"),
        ({"method": "em", "chains": 2}, "no option 'chains'.*max_iter"),
        ({"draws": 0}, "draws"),
        ({"seed": -1}, "seed"),
        ({"keep": "label_word"}, "keep"),
        ({"method": "nuts", "keep": ["topic_word"]}, "keep.*'topic_word'"),
        ({"method": "svi", "steps": 1.5}, "steps"),
        ({"method": "em", "tol": np.nan}, "tol"),
        ({"max_memory": "1GB"}, "max_memory"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        MultinomialMixture().fit(tiny(labels=["x", "y"]), progress=False, **options)


@each_method
def test_what_does_not_suit_the_corpus_is_refused(method):
    corpus = tiny(labels=["x", "y"], tags=[["s"], ["t"]])
    for model, given, message in [
        (MultinomialMixture(), tiny(), "at least one labeled document of each class"),
        (SubtopicMixture(2), tiny(labels=["x", None])[1:], "at least one labeled document"),
        (SubtopicMixture({"z": 2}), corpus, "n_subtopics.*'z'"),
        (MultinomialMixture(alpha=[1, 2, 3]), corpus, "alpha has 3 entries.*2 labels"),
        (CTM(2, beta=[1, 2]), corpus, "beta has 2 entries.*3 words"),
        (NCTM(2, gamma=[1, 2, 3]), corpus, "gamma has 3 entries.*2 tags"),
        (CTM(2), ["raw text"], "must be a Corpus"),
    ]:
        with pytest.raises(InputError, match=message):
            brief(model, given, method)


def test_tags_on_a_wordless_document_give_one_warning():
    corpus = Corpus.from_tokens([["a", "b"], [], ["b"]], tags=[["s"], ["s", "t"], ["t"]])
    with pytest.warns(ModelWarning, match="2 tags are on documents with no words") as caught:
        fit = brief(NCTM(2, alpha=[1, 3]), corpus, "em")
    assert len(caught) == 1
    assert list(fit.noise_probability()["doc"]) == [0, 2]
    np.testing.assert_allclose(fit.mean("doc_topic")[1], [0.25, 0.75], atol=1e-6)


@each_method
@pytest.mark.statistical
def test_one_topic_with_vector_priors(method):
    model = CTM(1, alpha=[2.0], beta=[1, 2, 9], gamma=[6, 1])
    fit = brief(model, tiny(tags=[["s"], ["t"]]), method)
    assert_dirichlet_mean(fit, "topic_word", COUNTS.sum(0) + model.beta)
    assert_dirichlet_mean(fit, "topic_tag", np.array([7, 2]))
    assert "topic_word" in fit.summary().index


@each_method
@pytest.mark.statistical
def test_one_class_with_vector_priors(method):
    model = MultinomialMixture(alpha=[2.0], beta=[1, 2, 9])
    fit = brief(model, tiny(labels=["x", None]), method)
    assert_dirichlet_mean(fit, "label_word", COUNTS.sum(0) + model.beta)
    assert list(fit.predict(["a b"])) == ["x"]
    assert "label_word" in fit.summary().index


@each_method
@pytest.mark.statistical
def test_more_topics_than_documents_and_no_tags(method):
    """Without tags NCTM is LDA, and its relevance keeps the prior."""
    fit = brief(NCTM(5, alpha=1, beta=1, eta=20), tiny(), method)
    assert fit.mean("topic_word").shape == (5, 3)
    np.testing.assert_allclose(fit.mean("doc_word").sum("word"), 1, atol=1e-5)
    assert fit.mean("doc_word").idxmax("word").values.tolist()[0] == "a"
    assert float(fit.mean("relevance")) == pytest.approx(0.5, abs=4 * 0.08 / np.sqrt(25))
    assert "topic_tag" not in fit.summary().index
    for ask in (fit.top_tags, fit.noise_tags, lambda: fit.predict_tags(["a"])):
        with pytest.raises(InputError, match="no tags"):
            ask()


@pytest.mark.parametrize("method", ["gibbs", "em"])
@pytest.mark.statistical
def test_small_priors_a_large_vocabulary_and_a_long_document(method):
    counts = np.zeros((2, 50_000), int)
    counts[0, :2], counts[1, -2:] = [75_000, 25_000], [30, 10]
    corpus = Corpus.from_counts(sparse.csr_matrix(counts), labels=["long", "short"])
    options = {"chains": 1, "draws": 4} if method == "gibbs" else {}
    mixture = brief(MultinomialMixture(alpha=0.001, beta=0.001), corpus, method, **options)
    expected = (counts + 0.001) / (counts + 0.001).sum(1, keepdims=True)
    np.testing.assert_allclose(mixture.mean("label_word"), expected, rtol=1e-4)
    assert list(mixture.predict(corpus)) == ["long", "short"]

    topics = brief(CTM(2, alpha=0.001, beta=0.001), corpus, method, **options)
    np.testing.assert_allclose(topics.mean("doc_word")[0, :2], [0.75, 0.25], atol=0.01)
    for fit in (mixture, topics):
        assert np.isfinite(fit.history).all()
        assert fit.perplexity(corpus[:1]) == pytest.approx(0.75**-0.75 * 0.25**-0.25, rel=0.02)


@pytest.mark.parametrize("method", ["gibbs", "em"])
@pytest.mark.long
def test_a_count_that_float32_cannot_hold(method):
    counts = np.array([[2**24 + 1, 3, 0], [0, 3, 1]])
    fit = brief(MultinomialMixture(), Corpus.from_counts(counts, labels=["x", "y"]), method)
    expected = (counts + 1) / (counts + 1).sum(1, keepdims=True)
    np.testing.assert_allclose(fit.mean("label_word"), expected, rtol=1e-6)
    assert np.isfinite(fit.history).all()


@pytest.mark.parametrize("method", quick_only(["gibbs", "nuts"], "gibbs"))
@pytest.mark.parametrize("budget", [100_000, 100])
def test_stored_draws_keep_to_the_budget_and_means_use_them_all(method, budget):
    whole = fitted("mixture", method)
    with pytest.warns(ModelWarning, match="max_memory.*means still use every draw"):
        fit = brief(whole.model, whole.corpus, method, **METHODS[method], max_memory=budget)
    np.testing.assert_allclose(fit.mean("label_word"), whole.mean("label_word"), rtol=1e-6)
    assert "max_memory" in repr(fit) and "label_word" in fit.summary().index
    if budget == 100:
        with pytest.raises(InputError, match="stored no draws"):
            fit.to_arviz()
    else:
        stored = fit.to_arviz().posterior
        assert 0 < sum(variable.nbytes for variable in stored.data_vars.values()) <= budget
        same = whole.to_arviz().posterior["label_word"].sel(draw=stored["draw"].values)
        np.testing.assert_array_equal(stored["label_word"], same)


def test_svi_says_when_the_budget_cuts_its_draws():
    with pytest.warns(ModelWarning, match="max_memory.*only 5 draws"):
        brief(MODELS["mixture"][0], simulated("mixture")[0], "svi", max_memory=10_000)


def test_derived_arrays_keep_to_the_budget():
    train = simulated("ctm")[0]
    fit = brief(MODELS["ctm"][0], train, "em", max_memory=1000)
    for ask in (
        lambda: fit.mean("doc_word"),
        lambda: fit.to_arviz(var_names=["doc_tag"]),
        lambda: fit.predict_tags(train),
    ):
        with pytest.raises(InputError, match=r"would take [\d.]+ kB.*max_memory"):
            ask()


@pytest.mark.parametrize("model", [MultinomialMixture(), CTM(2)])
def test_nuts_refuses_a_large_corpus(model):
    corpus = Corpus.from_counts(sparse.eye(2, 50_000, dtype=int), labels=["x", "y"])
    with pytest.raises(InputError, match='too large for NUTS: it has 100,.*method="gibbs"'):
        brief(model, corpus, "nuts")


@pytest.mark.parametrize("method", ["nuts", "svi"])
def test_too_many_tags_to_sum_over(method):
    corpus = tiny(tags=[["s"], list("abcdefghi")], ids=["few", "many"])
    with pytest.raises(InputError, match="allows 8 .* many has 9"):
        brief(NCTM(2), corpus, method)
