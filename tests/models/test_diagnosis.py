"""A fit gives sound advice, and right results for stability, predictive checks and `az.loo`."""

import numpy as np
import pytest
from enumeration import CASES
from models.zoo import fitted

from inference.diagnostics import arviz_compat
from ppl_models import LDA, NCTM, Corpus, InputError, MultinomialMixture, datasets


@pytest.fixture(scope="module")
def fit():
    return NCTM(4).fit(datasets.bookmarks(), warmup=200, draws=50, progress=False)


@pytest.mark.long
def test_advice_says_what_to_change(fit):
    model, corpus = CASES["mixture"]
    assert model.fit(corpus, progress=False).diagnose().ok
    assert not fit.diagnose().ok
    assert "Take more draws" in " ".join(fit.diagnose().advice)
    stopped_early = model.fit(corpus, method="em", max_iter=1, tol=0, progress=False)
    assert "Raise max_iter" in str(stopped_early.diagnose())


@pytest.mark.long
def test_real_themes_recur_and_a_topic_of_one_chain_does_not(fit):
    assert fit.topic_stability()["chains"].max() == 4
    # Resuming gives a copy, in which the best chain's topic 0 can be made uniform.
    altered = fit.resume(draws=1, progress=False)
    means = altered.posterior.means
    means["topic_word"].values[altered.best_chain, 0] = 1 / means.sizes["word"]
    assert altered.topic_stability()["chains"][0] == 1
    with pytest.raises(InputError, match="two or more chains"):
        NCTM(4).fit(datasets.bookmarks(), chains=1, draws=1, progress=False).topic_stability()


@pytest.mark.long
def test_a_predictive_check_sees_that_people_do_not_repeat_a_tag(fit):
    row = fit.predictive_check(replicates=40).loc["share of tags that repeat within their document"]
    assert row["observed"] == 0
    assert row["low"] > 0
    assert row["p_value"] == 1


@pytest.mark.long
def test_a_predictive_check_takes_statistics_of_ones_own(fit):
    own = {"tokens": lambda corpus: corpus.lengths.sum(), "most": lambda c: c.counts.max()}
    table = fit.predictive_check(statistics=own, replicates=20)
    assert table.loc["tokens", ["observed", "low", "high"]].tolist() == [623] * 3
    assert table.loc["most", "observed"] == fit.corpus.counts.max()
    coherences = table.loc[[f"coherence of topic {k}" for k in range(4)], "observed"]
    np.testing.assert_allclose(coherences, fit.coherence())


@pytest.mark.parametrize(
    ("statistics", "message"),
    [
        (len, "must map names to functions"),
        ({"a": 3}, "must map names to functions"),
        ({"a": lambda corpus: corpus.lengths}, "'a' must give one number"),
        ({"a": lambda corpus: np.nan}, "'a' must give one number"),
        ({"a": lambda corpus: np.inf}, "'a' must give one number"),
        ({"distinct words": len}, "already a statistic"),
    ],
)
def test_a_faulty_statistic_is_named(statistics, message):
    with pytest.raises(InputError, match=message):
        fitted("mixture", "em").predictive_check(statistics=statistics)


@pytest.mark.long
def test_a_topic_that_joins_two_themes_fails_its_own_check():
    rng = np.random.default_rng(0)
    theme = np.resize([0, 0, 1, 2], 200)
    # The first theme has ten words, and the others have five, which fill one list of top words.
    first_word, n_words = np.array([0, 10, 15])[theme], np.array([10, 5, 5])[theme]
    words = first_word[:, None] + rng.integers(n_words[:, None], size=(200, 12))
    fit = LDA(2).fit(Corpus.from_tokens(words.tolist()), method="em", restarts=8, progress=False)
    joined = int(fit.mean("topic_word").sel(word="10").argmax("topic"))
    table = fit.predictive_check(replicates=40)
    assert table.loc[f"coherence of topic {joined}"].pipe(lambda row: row.observed < row.low)
    assert table.loc[f"coherence of topic {1 - joined}", "p_value"] < 1


@pytest.mark.long
def test_the_printed_rhat_is_near_the_worst_that_arviz_finds_in_any_entry(fit):
    for name in "doc_topic", "topic_word":
        draws = fit.posterior.draws[name].values
        worst = np.nanmax(arviz_compat.rhat(draws.reshape(*draws.shape[:2], -1)))
        assert fit.summary().loc[name, "r_hat"] == pytest.approx(worst, rel=0.02)


def test_an_estimate_with_a_topic_that_it_has_no_use_for_has_not_converged():
    corpus = Corpus.from_texts(["apple pie crust", "disk chip port"] * 30)
    fit = LDA(2).fit(corpus, method="em", progress=False)
    assert fit.diagnose().state == "converged"
    fit.posterior.means["topic_word"].values[0, 1] = 1 / 6
    diagnosis = fit.diagnose()
    assert (diagnosis.ok, diagnosis.state) == (False, "empty topics")
    assert diagnosis.topics.tolist() == ["unchecked", "generic"]
    assert "left topic 1 empty" in " ".join(diagnosis.advice)


@pytest.mark.statistical
def test_svi_names_every_topic_that_it_left_empty_and_fewer_topics_help():
    fit = LDA(8).fit(datasets.bookmarks(), method="svi", progress=False)
    is_unused = fit.mean("doc_topic").max("doc").values < 0.1
    assert is_unused.any()
    assert fit.diagnose().state == "empty topics"
    np.testing.assert_array_equal(fit.diagnose().topics == "generic", is_unused)
    fewer = LDA(int((~is_unused).sum())).fit(datasets.bookmarks(), method="svi", progress=False)
    assert fewer.diagnose().ok


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # The densities take few values.
def test_loo_prefers_the_true_prior():
    model = MultinomialMixture()
    corpus, _ = model.simulate(60, n_words=5, doc_length=6, n_labels=2, labeled=0.5)
    fits = {
        "true": model.fit(corpus, draws=250, progress=False),
        "flat": MultinomialMixture(beta=1000).fit(corpus, draws=250, progress=False),
    }
    data = {name: fit.to_arviz() for name, fit in fits.items()}
    assert arviz_compat.arviz().compare(data).index[0] == "true"
