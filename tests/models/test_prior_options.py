"""LDA, and what covariates, keywords and Gamma priors do to a fit and to all that follows it."""

import dataclasses
import functools
import io
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special

from inference.backend import devices
from inference.dirichlet import urns
from ppl_models import (
    CTM,
    LDA,
    NCTM,
    Corpus,
    InputError,
    ModelWarning,
    MultinomialMixture,
    choose_topics,
    load,
    read_corpus,
)
from ppl_models.datasets import bookmarks
from ppl_models.display import plates

N_DOCS = 300
METADATA = pd.DataFrame({"arm": np.resize(["control", "treated"], N_DOCS)})
COEFFICIENT = np.array([[0.0, 0.0, 0.0], [0.8, -0.4, -0.4]])
MODEL = LDA(3, prevalence="arm", keywords={"locks": ["key"]}, alpha=0.5, beta=dist.Gamma(2, 20))
SHORT = {"chains": 2, "warmup": 100, "draws": 100, "progress": False}


@functools.cache
def simulated():
    params = {"coefficient": COEFFICIENT, "beta": 0.1}
    return MODEL.simulate(N_DOCS, metadata=METADATA, params=params, doc_length=15, n_words=80)


@functools.cache
def fitted():
    return MODEL.fit(simulated()[0], **SHORT)


def through_a_file(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return load(io.BytesIO(file.getvalue()))


def new_documents(texts, arms):
    return Corpus.from_tokens(texts, metadata=pd.DataFrame({"arm": arms}))


def test_lda_tells_a_story_with_no_tags_in_it():
    story = LDA(3).story()
    assert "tag" not in (repr(story) + story.diagram.source).lower()
    assert "(n_dk + alpha) * (n_kv + beta) / (n_k + V beta)" in story.textbook


def test_the_diagram_puts_beta_beside_the_topics():
    cells = plates.layout(MODEL.story()._nodes)
    assert cells["beta"] == (cells["topic_word"].column + 1, cells["topic_word"].row)
    assert len(set(cells.values())) == len(cells)


def test_the_story_shows_the_options():
    story = MODEL.story()
    assert "beta ~ Gamma(2, 20)" in story.equations
    assert "doc_topic[d] ~ Dirichlet(alpha * exp(x[d] @ coefficient))" in story.equations
    assert "coefficient -> doc_topic" in story.diagram.source
    assert "keyword_table" in story.source and "def metropolis" in story.textbook
    assert "'locks'" in story.title and "'arm'" in story.title


@pytest.mark.long
def test_lda_ignores_tags_and_is_ctm_without_them():
    tagged = bookmarks()
    untagged = Corpus.from_tokens(
        np.split(np.array(tagged.vocabulary)[tagged.word_tokens.id], tagged.lengths.cumsum()[:-1])
    )
    lda, ctm = LDA(4).fit(tagged, **SHORT), CTM(4).fit(untagged, **SHORT)
    np.testing.assert_array_equal(lda.history, ctm.history)
    assert lda.posterior.names == ["doc_topic", "topic_word", "doc_word"]
    with pytest.raises(InputError, match="LDA ignores tags; to model them, fit CTM"):
        lda.top_tags()


def test_a_simulation_honors_the_covariates_and_the_keywords():
    corpus, truth = simulated()
    assert corpus.metadata["arm"].tolist() == METADATA["arm"].tolist()
    assert truth["coefficient"]["covariate"].values.tolist() == ["intercept", "arm[treated]"]
    shares = truth["doc_topic"].values[:, 0].reshape(-1, 2)
    column = np.unique(MODEL.as_arrays(corpus).covariates[:, 1])
    expected = special.softmax(np.outer(column, COEFFICIENT[1]), axis=1)[:, 0]
    assert (np.abs(shares.mean(0) - expected) < 4 * shares.std(0) / np.sqrt(len(shares))).all()
    assert truth["topic_word"].sel(word="key").argmax("topic") == 0


def test_a_fit_recovers_the_hyperparameters_and_names_the_topic():
    fit, (corpus, _) = fitted(), simulated()
    posterior = fit.to_arviz().posterior
    assert posterior["coefficient"].dims == ("chain", "draw", "covariate", "topic")
    slope = posterior["coefficient"].sel(covariate="arm[treated]", topic=0)
    for draws, truth in (slope, COEFFICIENT[1, 0]), (posterior["beta"], 0.1):
        assert abs(draws.mean() - truth) < 4 * draws.std()
    # The text has narrowed both to under half of their priors' spread.
    assert slope.std() < 1 / 2 and posterior["beta"].std() < np.sqrt(2) / 20 / 2
    assert fit.top_words(1)[1].to_dict()["locks"] == "key"
    count = corpus.counts[:, corpus.vocabulary.index("key")].sum()
    assert fit.model.keywords == {"locks": {"key": count}}


def test_predictions_use_each_new_documents_covariates():
    fit = fitted()
    shares = fit.transform(new_documents([[], [], ["key"]], ["control", "treated", "control"]))
    column = np.unique(MODEL.as_arrays(simulated()[0]).covariates[:, 1])
    logs = np.column_stack([np.ones(2), column]) @ fit.mean("coefficient").values
    prior = special.softmax(logs, axis=1)
    np.testing.assert_allclose(shares[:2], prior, rtol=1e-6)

    # The posterior of a document of one word is known exactly.
    alpha = 0.5 * np.exp(logs[0])
    topic = alpha * fit.mean("topic_word").sel(word="key").values
    expected = (alpha + topic / topic.sum()) / (alpha.sum() + 1)
    np.testing.assert_allclose(shares.iloc[2], expected, rtol=1e-6)


def test_held_out_documents_score_better_with_their_true_covariates():
    corpus, truth = simulated()
    params = truth[["topic_word", "coefficient", "beta"]]
    new, _ = MODEL.simulate(N_DOCS, metadata=METADATA, params=params, doc_length=4, seed=1)
    swapped = Corpus.from_counts(
        new.counts, new.vocabulary, metadata=METADATA[::-1].reset_index(drop=True)
    )
    assert new.vocabulary == corpus.vocabulary
    assert fitted().perplexity(new) < fitted().perplexity(swapped)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (lambda: ["a key"], "no metadata"),
        (lambda: new_documents([["key"]], ["placebo"]), "placebo"),
        (lambda: new_documents([["key"], ["key"]], ["control", None]), "arm"),
    ],
)
def test_new_documents_without_usable_covariates_are_refused(new, message):
    with pytest.raises(InputError, match=message):
        fitted().transform(new())


def test_a_saved_fit_resumes_to_the_draws_of_a_longer_run():
    first = MODEL.fit(simulated()[0], **SHORT | {"draws": 60})
    resumed = through_a_file(first).resume(40, progress=False)
    assert resumed.model == fitted().model
    np.testing.assert_array_equal(resumed.history, fitted().history)
    np.testing.assert_allclose(resumed.mean("coefficient"), fitted().mean("coefficient"))
    assert resumed.top_words(1).index.tolist() == ["locks", 1, 2]


def test_names_added_to_keywords_survive_resuming():
    named = fitted().named({0: "keys", 2: "other"})
    resumed = named.resume(5, progress=False)
    assert resumed.top_words(3).loc["other"].tolist() == named.top_words(3).loc["other"].tolist()
    assert resumed.top_words(1).index[0] == "keys"


@pytest.mark.long
def test_a_fit_saved_without_its_data_predicts_in_a_new_process(tmp_path):
    fitted().save(tmp_path / "fit.nc", include_data=False)
    script = (
        "import pandas as pd; from ppl_models import Corpus, load\n"
        "new = Corpus.from_tokens([['key']], metadata=pd.DataFrame({'arm': ['treated']}))\n"
        "print(load('fit.nc').transform(new)['locks'].item())"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    expected = fitted().transform(new_documents([["key"]], ["treated"]))["locks"].item()
    assert float(run.stdout) == pytest.approx(expected)


@pytest.mark.long
def test_a_checkpoint_of_other_covariates_is_not_carried_on(tmp_path):
    corpus = simulated()[0]
    options = {**SHORT, "draws": 5, "checkpoint": tmp_path / "run.nc"}
    first = MODEL.fit(corpus, **options)
    np.testing.assert_array_equal(MODEL.fit(corpus, **options).history, first.history)
    other = corpus[:]
    other.metadata["arm"] = np.sort(METADATA["arm"].to_numpy())
    with pytest.raises(InputError, match="checkpoint"):
        MODEL.fit(other, **options)


@pytest.mark.long
@pytest.mark.parametrize("accelerated", [False, True])
def test_the_search_merges_only_the_topics_without_keywords(accelerated):
    model = LDA(4, keywords={"phones": ["iphone"], "baking": ["flour"]})
    with mock.patch.object(devices, "accelerated", lambda: accelerated):
        fit = model.fit(bookmarks(), start="merged", **SHORT | {"chains": 3, "draws": 20})
    topic_word = fit.posterior.means["topic_word"]
    assert (topic_word.sel(word=["iphone", "flour"]).argmax("topic") == [0, 1]).all()
    assert (fit.posterior.order[:, :2] == [0, 1]).all()


def test_topics_with_keywords_are_never_matched_with_others():
    # Weights this small hold nothing in place, so the chains' subjects differ by topic.
    model = LDA(4, keywords={"a": {"flour": 1e-6}, "b": {"flour": 1e-6}})
    fit = model.fit(bookmarks(), chains=4, warmup=30, draws=5, progress=False)
    assert (fit.posterior.order[:, :2] == [0, 1]).all()
    assert (np.sort(fit.posterior.order[:, 2:]) == [2, 3]).all()


@pytest.mark.long
@pytest.mark.parametrize("kind", [LDA, NCTM])
def test_em_never_falls_and_finds_the_covariates_effect(kind):
    fields = {name: getattr(MODEL, name) for name in ("prevalence", "keywords", "beta")}
    model = kind(3, alpha=dist.Gamma(4, 8), **fields)
    params = {"coefficient": COEFFICIENT, "alpha": 0.5, "beta": 0.1}
    corpus, _ = model.simulate(N_DOCS, metadata=METADATA, params=params, n_words=80)
    fit = model.fit(corpus, method="em", max_iter=60, progress=False)
    assert np.diff(fit.history).min() > -1e-9 * abs(fit.history[-1])
    by_gibbs = model.fit(corpus, **SHORT).posterior.draws["coefficient"].isel(covariate=1, topic=0)
    assert abs(fit.mean("coefficient")[1, 0] - by_gibbs.mean()) < 3 * by_gibbs.std()
    assert through_a_file(fit).mean("alpha") == fit.mean("alpha")


@pytest.mark.statistical
def test_the_other_methods_and_the_simulated_groups_take_the_options():
    corpus = simulated()[0][:40]
    fit = MODEL.fit(corpus, method="svi", steps=300, restarts=1, draws=20, progress=False)
    assert fit.mean("coefficient").shape == (2, 3)
    data = fitted().to_arviz(groups=["prior", "posterior_predictive"])
    assert data.prior["coefficient"].std() == pytest.approx(1, abs=0.1)
    assert fitted().predictive_check(replicates=20)["p_value"].between(0, 1).all()
    assert set(fitted().to_numpyro()) == {"beta", "coefficient", "doc_topic", "topic_word"}


@pytest.mark.statistical
def test_one_keyword_a_label_sorts_real_titles(data_folder):
    names = (
        "wordpress oracle svn apache excel matlab visual cocoa osx bash spring hibernate scala "
        "sharepoint ajax qt drupal linq haskell magento"
    )
    corpus = read_corpus(data_folder / "stackoverflow.jsonl.gz", stop_words="english", min_df=2)
    model = LDA(20, keywords={name: [name] for name in names.split()})
    fit = model.fit(corpus, keep=[], progress=False)
    is_label = fit.posterior.means["doc_topic"].argmax("topic") + 1 == np.array(corpus.labels, int)
    assert is_label.mean("doc").min() >= 0.73


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LDA(2, keywords=["flour"]), "must map topics' names"),
        (lambda: LDA(1, keywords={"a": ["x"], "b": ["y"]}), "at least 2 topics"),
        (lambda: LDA(2, keywords={"a": []}), "one or more words"),
        (lambda: LDA(2, keywords={"a": "flour, oven"}), "as a list"),
        (lambda: LDA(2, keywords={0: ["flour"]}), "must be a text"),
        (lambda: LDA(2, keywords={"1": ["flour"]}), "number of another topic"),
        (lambda: LDA(2, keywords={"a": {"flour": -1}}), "weight of the keyword 'flour'"),
        (lambda: LDA(2, alpha=dist.LogNormal()), "under a Gamma prior"),
        (lambda: LDA(2, alpha=dist.Gamma(np.ones(2), 1)), "no batch shape"),
        (lambda: LDA(2, coefficient_scale=2), "give prevalence too"),
        (lambda: LDA(2, prevalence="__import__('os')"), "formula"),
        (lambda: CTM(2, gamma=dist.Gamma(1, 1)), "gamma must be a positive number"),
        (lambda: MultinomialMixture(alpha=dist.Gamma(1, 1)), "alpha must be a positive number"),
        (lambda: LDA(2, prevalence="arm").simulate(5), "metadata="),
        (lambda: LDA(2, prevalence="party").fit(simulated()[0]), "party"),
        (lambda: MODEL.fit(simulated()[0], learn_priors=True), "nothing to learn"),
        (lambda: MODEL.fit(simulated()[0], learn_priors="alpha"), "intercepts"),
    ],
)
def test_bad_options_are_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_formula_infers_beta_unless_it_is_given():
    assert "beta" in CTM(2, prevalence="arm").schema.variables
    assert CTM(2, prevalence="arm", beta=0.01).beta == CTM(2).beta == 0.01


def test_a_rare_category_gets_no_wider_a_prior_than_a_common_one():
    corpus = new_documents([["key"]] * 100, ["a"] * 50 + ["b"] * 49 + ["rare"])
    assert np.ptp(MODEL.as_arrays(corpus).covariates, axis=0).tolist() == pytest.approx([0, 2, 2])


@pytest.mark.long
def test_the_number_of_topics_is_chosen_though_a_category_is_only_among_the_held_out():
    corpus = simulated()[0][:]
    _, held_out = corpus.split(0.1, seed=0)
    corpus.metadata.loc[held_out.ids[0], "arm"] = "rare"
    brief = {"start": "random", "warmup": 40, "draws": 20, "progress": False}
    table = choose_topics(MODEL, corpus, candidates=(1, 3), **brief).table
    assert table["perplexity"].idxmin() == 3


def test_a_missing_keyword_is_named_with_one_that_works():
    model = LDA(3, keywords={"baking": ["Flour", "ovens"]})
    with pytest.raises(InputError, match=r"'ovens' \(for 'baking'; it has 'oven'"):
        model.fit(bookmarks())
    mended = dataclasses.replace(model, keywords={"baking": ["Flour", "oven"]})
    assert list(mended.settled(bookmarks()).keywords["baking"]) == ["flour", "oven"]


@pytest.mark.parametrize("accelerated", [False, True])
def test_each_token_knows_how_many_like_it_came_before(accelerated):
    values = np.random.default_rng(0).integers(3, size=40).astype(np.uint32)
    starts = np.array([0, 0, 1, 15, 15, 40, 40], np.uint32)
    group = np.searchsorted(starts, np.arange(40), side="right")
    expected = pd.Series(values).groupby([group, values]).cumcount()
    with mock.patch.object(devices, "accelerated", lambda: accelerated):
        found = jax.jit(lambda *arrays: urns.earlier_alike(*arrays, 4))(starts, values)
    np.testing.assert_array_equal(found, expected)


def test_simulating_one_group_alone_warns_that_its_coefficients_are_idle():
    model = LDA(3, prevalence="dose", alpha=1.0, beta=0.1)
    params = {"coefficient": [[0, 0, 0], [2.0, 0, 0]]}
    with pytest.warns(ModelWarning, match="dose is the same in all"):
        model.simulate(100, metadata=pd.DataFrame({"dose": [1] * 100}), params=params)
    _, truth = model.simulate(100, metadata=pd.DataFrame({"dose": [0, 1] * 50}), params=params)
    shares = truth["doc_topic"].values[1::2, 0]
    expected = special.softmax([2, 0, 0])[0]
    assert abs(shares.mean() - expected) < 4 * shares.std() / len(shares) ** 0.5


def test_a_fit_whose_covariates_were_changed_is_not_resumed():
    fit = through_a_file(fitted())
    arm = fit.corpus.metadata["arm"].to_numpy(copy=True)
    fit.corpus.metadata["arm"] = arm[::-1]
    with pytest.raises(InputError, match="'arm' were changed"):
        fit.resume(2, progress=False)
    fit.corpus.metadata["arm"] = arm
    assert fit.resume(2, progress=False).history.shape[1] == fit.history.shape[1] + 2


def test_topics_are_not_chosen_if_every_held_out_category_is_unseen():
    corpus = simulated()[0][:]
    _, held_out = corpus.split(0.1, seed=0)
    corpus.metadata.loc[held_out.ids, "arm"] = "rare"
    with pytest.raises(InputError, match="no other document has their values of 'arm'"):
        choose_topics(MODEL, corpus, candidates=(1, 3))
