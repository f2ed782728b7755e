"""Learned priors, suggested tags, coherence, and NCTM's relevance by topic."""

import numpy as np
import pytest
from scipy import optimize, stats

from inference.dirichlet.minka import fitted_concentration
from ppl_models import CTM, NCTM, Corpus, InputError, ModelWarning, MultinomialMixture, datasets
from ppl_models.posterior.coherence import npmi
from ppl_models.results import topics

SHORT = {"chains": 2, "warmup": 100, "draws": 30, "progress": False}


@pytest.fixture(scope="module")
def fit():
    return NCTM(4).fit(datasets.bookmarks(), **SHORT)


@pytest.mark.parametrize("start", [np.array(0.05), np.array([0.1, 0.2, 0.2, 0.5])])
def test_the_fixed_point_reaches_the_maximum_likelihood(start):
    rng = np.random.default_rng(0)
    table = rng.multinomial(30, rng.dirichlet([0.3] * 4, 50))

    def loss(log_scale):
        prior = np.broadcast_to(start, 4) * np.exp(log_scale)
        return -stats.dirichlet_multinomial.logpmf(table, prior, 30).sum()

    best = optimize.minimize_scalar(loss, bounds=(-5, 5), method="bounded").x
    learned = fitted_concentration([table[:20], table[20:]], start)
    np.testing.assert_allclose(learned, start * np.exp(best), rtol=1e-3)


@pytest.mark.long
def test_learned_priors_approach_those_that_made_the_data_and_are_then_frozen():
    corpus, _ = CTM(4, alpha=0.5, beta=0.1).simulate(300, n_words=200, doc_length=60, n_tags=0)
    start = CTM(4, alpha=0.05, beta=1.0)
    learned = start.fit(corpus, learn_priors=True, **SHORT | {"warmup": 300})
    # From some 800 proportions, the relative error is about sqrt(2 / 800) = 5%. Allow four.
    assert learned.model.alpha == pytest.approx(0.5, rel=0.2)
    assert learned.model.beta == pytest.approx(0.1, rel=0.2)
    assert learned.resume(draws=20, progress=False).model == learned.model
    assert start.fit(corpus, learn_priors=["beta"], **SHORT).model.alpha == 0.05


def test_learn_priors_is_refused_where_it_cannot_work():
    corpus = datasets.bookmarks()
    with pytest.raises(InputError, match="CTM and NCTM only"):
        MultinomialMixture().fit(corpus, learn_priors=True)
    with pytest.raises(InputError, match="warmup >= 20"):
        CTM(4).fit(corpus, learn_priors=True, warmup=5)
    with pytest.raises(InputError, match="learn_priors.*'eta'"):
        NCTM(4).fit(corpus, learn_priors=["eta"])


def test_suggestions_are_the_top_of_the_full_prediction(fit, monkeypatch):
    monkeypatch.setattr(topics, "BLOCK_CELLS", 50)
    new = datasets.bookmarks()[:9]
    suggested, full = fit.suggest_tags(new, n=3), fit.predict_tags(new)
    assert suggested["rank"].tolist() == [1, 2, 3] * 9
    for doc, rows in suggested.groupby("doc"):
        np.testing.assert_allclose(rows["probability"], full.loc[doc].nlargest(3))
        np.testing.assert_allclose(rows["probability"], full.loc[doc, rows["tag"]])
    assert len(fit.suggest_tags(["apple pie"], n=99)) == full.shape[1]


def test_npmi_by_hand():
    docs = [["a", "b", "e", "f"], ["a", "b", "e", "f"], ["a", "e", "f"], ["c", "e", "f"]]
    counts = Corpus.from_tokens(docs).counts  # the columns are a, b, c, e, f
    together = np.log(0.5 / (0.75 * 0.5)) / -np.log(0.5)
    np.testing.assert_allclose(npmi(counts, np.array([[0, 1], [0, 2], [3, 4]])), [together, -1, 1])


def test_coherence_is_defined_for_words_that_the_reference_lacks(fit):
    assert (fit.coherence(n=5) > 0).all()
    assert fit.coherence(["apple"]).tolist() == [-1] * 4


@pytest.mark.long
def test_a_fit_whose_noise_has_died_out_says_so(fit):
    docs = [["a", "b"] * 5, ["c", "d"] * 5] * 100
    corpus = Corpus.from_tokens(docs, tags=[["x", "y"], ["v", "w"]] * 100)
    with pytest.warns(ModelWarning, match="died out"):
        dead = NCTM(2).fit(corpus, **SHORT)
    assert "died out" in repr(dead)
    assert fit.notes == []


@pytest.mark.parametrize("method", ["gibbs", "em"])
@pytest.mark.statistical
def test_relevance_by_topic_keeps_a_generic_topic_from_taking_the_noise(method):
    """Three subjects with a tag each, a fourth topic of generic words, and half the tags noise."""
    rng = np.random.default_rng(0)
    subject = rng.integers(3, size=400)
    docs = [
        [f"{'generic' if rng.random() < share else s}{rng.integers(8)}" for _ in range(30)]
        for s, share in zip(subject, rng.beta(2, 2, 400), strict=True)
    ]
    tags = [[f"real{s}", f"noise{rng.integers(4)}"] for s in subject]
    corpus = Corpus.from_tokens(docs, tags=tags)
    options = {"method": method, "progress": False}
    if method == "gibbs":
        options |= {"warmup": 400, "draws": 100, "keep": []}
    shared, fit = (
        NCTM(4, alpha=0.5, relevance_by_topic=b).fit(corpus, **options) for b in (False, True)
    )
    found = fit.noise_probability()
    assert np.mean((found["probability"] > 0.5) == found["tag"].str.startswith("noise")) > 0.95
    assert fit.mean("relevance") == pytest.approx(0.5, abs=0.05)
    assert shared.mean("relevance") > 0.55
    assert (
        fit.top_words(1)[1].iloc[fit.mean("topic_relevance").values.argmin()].startswith("generic")
    )
    np.testing.assert_allclose(fit.predict_tags([docs[0]], include_noise=True).sum(axis=1), 1)
    if method == "em":
        assert np.diff(fit.history).min() > -1e-6
