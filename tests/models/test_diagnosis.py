"""A fit gives sound advice, and right results for stability, predictive checks and `az.loo`."""

import numpy as np
import pytest
from enumeration import CASES

from inference.diagnostics.arviz_compat import arviz, group_of
from inference.programs import stories
from ppl_models import NCTM, InputError, MultinomialMixture, datasets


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
def test_each_documents_log_likelihood_is_the_programs_and_loo_prefers_the_true_prior():
    model = MultinomialMixture()
    corpus, _ = model.simulate(60, n_words=5, doc_length=6, n_labels=2, labeled=0.5)
    fits = {
        "true": model.fit(corpus, draws=250, progress=False),
        "flat": MultinomialMixture(beta=1000).fit(corpus, draws=250, progress=False),
    }
    data = {name: fit.to_arviz() for name, fit in fits.items()}
    draws = {
        name: fits["true"].posterior.draws[name].values for name in ("label_weight", "label_word")
    }
    expected = stories.log_likelihood(model.marginal_program(corpus), draws)
    np.testing.assert_allclose(
        group_of(data["true"], "log_likelihood")["documents"].sum("doc"), expected
    )
    assert arviz().compare(data).index[0] == "true"
