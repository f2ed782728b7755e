"""`log_score` and `compare` against plain arithmetic, and on corpora whose true model is known."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from models.zoo import MODELS, fitted, simulated
from scipy import stats
from scipy.special import softmax
from tiers import quick_only

from ppl_models import (
    CTM,
    LDA,
    NCTM,
    Corpus,
    InputError,
    ModelWarning,
    MultinomialMixture,
    choose_topics,
    compare,
)
from ppl_models.posterior import completion

RUN = {"warmup": 100, "draws": 30, "keep": [], "progress": False}
COLUMNS = ["score", "se", "difference", "difference_se"]


def with_chains(fit, chains):
    """The same fit, with these of its chains' means. A chain may be named twice."""
    posterior = fit.posterior
    means, stats = (
        part.isel(chain=chains).assign_coords(chain=range(len(chains)))
        for part in (posterior.means, posterior.stats)
    )
    return type(fit)(fit.model, dataclasses.replace(posterior, means=means, stats=stats))


def test_a_mixtures_score_is_the_mean_of_its_chains_log_probabilities():
    fit, test = fitted("mixture", "gibbs"), simulated("mixture")[1]
    seen, unseen = (half.toarray() for half in completion.halves(test.counts))
    by_chain = []
    for chain in range(3):
        weight, word = (
            fit.posterior.means[n].values[chain] for n in ("label_weight", "label_word")
        )
        doc_label = softmax(np.log(weight) + seen @ np.log(word).T, axis=1)
        by_chain.append((unseen * np.log(doc_label @ word)).sum(1))
    table = fit.log_score(test)
    assert table.index.equals(test.ids)
    np.testing.assert_allclose(table["words"], np.mean(by_chain, 0), rtol=1e-5)
    np.testing.assert_array_equal(table["n_words"], unseen.sum(1))


@pytest.mark.parametrize("name", quick_only(MODELS, "mixture", "nctm", otherwise="long"))
def test_with_one_chain_the_scores_add_up_to_the_perplexities(name):
    fit, test = fitted(name, "em"), simulated(name)[1]
    total = fit.log_score(test).sum()
    assert np.exp(-total["words"] / total["n_words"]) == pytest.approx(fit.perplexity(test))
    assert ("tags" in total) == (name in ("ctm", "nctm"))
    if "tags" in total:
        assert np.exp(-total["tags"] / total["n_tags"]) == pytest.approx(fit.tag_perplexity(test))


def test_more_chains_lower_the_perplexity_and_leave_the_score():
    fit, test = fitted("nctm", "gibbs"), simulated("nctm")[1]
    alone = [with_chains(fit, [chain]) for chain in range(3)]
    mean_score = sum(each.log_score(test) for each in alone) / 3
    np.testing.assert_allclose(fit.log_score(test), mean_score)
    assert fit.perplexity(test) < stats.gmean([each.perplexity(test) for each in alone])


def test_a_documents_score_does_not_depend_on_the_others():
    fit, test = fitted("nctm", "em"), simulated("nctm")[1]
    rows = [40, 3, 17]
    part, whole = fit.log_score(test[rows]), fit.log_score(test)
    pd.testing.assert_frame_equal(part, whole.iloc[rows], rtol=1e-3)


def test_differences_are_paired_by_document():
    train, test, _ = simulated("mixture")
    flat = MultinomialMixture(beta=30).fit(train, method="em", progress=False)
    fits = {"flat": flat, "true": fitted("mixture", "em")}
    table = compare(fits, test)
    assert table.index.tolist() == ["true", "flat"]
    assert table.columns.tolist() == COLUMNS
    of_flat, of_true = (fit.log_score(test)["words"] for fit in fits.values())
    paired = stats.ttest_rel(of_flat, of_true)
    score, se, difference, difference_se = table.loc["flat"]
    assert (score, se) == pytest.approx((of_flat.sum(), len(test) * stats.sem(of_flat)))
    assert difference == pytest.approx((of_flat - of_true).sum())
    assert difference / difference_se == pytest.approx(paired.statistic)
    assert table.loc["true", ["difference", "difference_se"]].tolist() == [0, 0]


def test_chains_that_differ_add_to_the_standard_error():
    fit, test = fitted("nctm", "gibbs"), simulated("nctm")[1]
    totals = [with_chains(fit, [c]).log_score(test)["words"].sum() for c in range(3)]
    table = compare({"a": fit, "b": fit}, test)
    assert table["word_difference_se"].max() == pytest.approx(np.sqrt(2) * stats.sem(totals))


def test_the_passages_of_a_document_count_as_one():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), 40, p=p)) for p in rng.dirichlet([1] * 8, 30)]
    corpus = Corpus.from_texts(texts, tokenizer=str.split, passages=10)
    train, test = corpus.split(0.5)
    fits = {k: LDA(k).fit(train, method="em", progress=False) for k in (1, 2)}
    by_document = fits[1].log_score(test)["words"].groupby(test.metadata[test.passage_of]).sum()
    assert len(by_document) < len(test)
    assert compare(fits, test).loc[1, "se"] == pytest.approx(15 * stats.sem(by_document))


def test_tags_count_only_if_every_fit_predicts_them():
    train, test, _ = simulated("nctm")
    fits = {"nctm": fitted("nctm", "em"), "ctm": CTM(3).fit(train, method="em", progress=False)}
    table = compare(fits, test)
    np.testing.assert_allclose(table["score"], table["word_score"] + table["tag_score"])
    table = compare(fits | {"lda": LDA(3).fit(train, method="em", progress=False)}, test)
    np.testing.assert_allclose(table["score"], table["word_score"])
    assert table["tag_score"].isna().to_dict() == {"nctm": False, "ctm": False, "lda": True}


def test_scores_of_different_words_are_refused_and_one_corpus_mends_that():
    texts = ["apple pie", "apple cake tart", "disk chip", "disk port"] * 5
    corpus = Corpus.from_texts([*texts, "apple rare"])
    fits = {
        "all": LDA(2).fit(corpus, method="em", progress=False),
        "pruned": LDA(2).fit(corpus.pruned(min_df=2), method="em", progress=False),
    }
    new = ["apple pie cake rare", "disk chip port apple"]
    with pytest.raises(InputError, match="know different words.*same training corpus"):
        compare(fits, new)
    fits["pruned"] = LDA(1).fit(corpus, method="em", progress=False)
    pd.testing.assert_frame_equal(compare(fits, iter(new)), compare(fits, new))


def test_training_documents_get_a_warning_and_held_out_ones_do_not():
    train, test, _ = simulated("mixture")
    fits = {method: fitted("mixture", method) for method in ("gibbs", "em")}
    with pytest.warns(ModelWarning, match=r"fitted to most of these documents.*split\(prune"):
        compare(fits, train)
    assert len(compare(fits, test)) == 2


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda fit: [fit, fit], "two or more fits"),
        (lambda fit: {"one": fit}, "two or more fits"),
        (lambda fit: {"fit": fit, "model": fit.model}, r"fits\['model'\] must be what fit returns"),
    ],
)
def test_what_cannot_be_compared_is_named(wrap, message):
    with pytest.raises(InputError, match=message):
        compare(wrap(fitted("mixture", "em")), simulated("mixture")[1])


@pytest.mark.statistical
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("true", "rival"),
    [
        (LDA(5, beta=0.05), LDA(3, beta=0.05)),
        (LDA(5, alpha=0.5, beta=0.05), MultinomialMixture(n_clusters=5, beta=0.05)),
        (MultinomialMixture(n_clusters=5, alpha=20, beta=0.05), LDA(5, alpha=0.5, beta=0.05)),
    ],
    ids=["too few topics", "clusters for topics", "topics for clusters"],
)
def test_the_true_model_wins_by_over_two_standard_errors(true, rival, seed):
    corpus, _ = true.simulate(600, seed=seed, n_words=200, doc_length=30)
    train, test = corpus.split(0.3)
    table = compare({"rival": rival.fit(train, **RUN), "true": true.fit(train, **RUN)}, test)
    assert table.loc["rival", "difference"] < -2 * table.loc["rival", "difference_se"]


@pytest.mark.statistical
def test_noise_tags_show_in_the_score_of_the_tags():
    model = NCTM(8, beta=0.05, gamma=0.05, noise_gamma=1.0)
    sizes = {"n_words": 200, "doc_length": 30, "n_tags": 60, "tags_per_doc": 3}
    corpus, _ = model.simulate(600, params={"relevance": 0.5}, **sizes)
    train, test = corpus.split(0.5)
    fits = {"nctm": model.fit(train, **RUN), "ctm": CTM(8, beta=0.05, gamma=0.05).fit(train, **RUN)}
    ctm = compare(fits, test).loc["ctm"]
    assert ctm["tag_difference"] < -2 * ctm["tag_difference_se"]


@pytest.mark.statistical
def test_two_chains_tie_with_six():
    """The model has too many topics, so that its chains settle in different modes."""
    corpus, _ = LDA(4, beta=0.05).simulate(400, n_words=200, doc_length=20)
    train, test = corpus.split(0.3)
    n_runs, n_ties, six_have_lower_perplexity = 20, 0, 0
    for seed in range(n_runs):
        fits = {
            n: LDA(8).fit(train, chains=n, seed=100 * n + seed, start="random", **RUN)
            for n in (2, 6)
        }
        worse = compare(fits, test).iloc[1]
        n_ties += -worse["difference"] < 2 * worse["difference_se"]
        six_have_lower_perplexity += fits[6].perplexity(test) < fits[2].perplexity(test)
    assert n_ties >= stats.binom.ppf(0.005, n_runs, 0.95)
    assert six_have_lower_perplexity > stats.binom.isf(0.005, n_runs, 0.5)


@pytest.mark.statistical
def test_a_choice_with_few_reliable_topics_is_warned_of_and_its_advice_helps():
    corpus, _ = LDA(3, alpha=0.05, beta=1).simulate(500, n_words=300, doc_length=50)
    with pytest.warns(ModelWarning, match="Try candidates under 10, such as 3"):
        choose_topics(LDA(2), corpus, candidates=(10, 15), progress=False)
    choice = choose_topics(LDA(2), corpus, candidates=(3, 10), progress=False)
    assert choice.best == 3
    assert choice.table.loc[3, "reliable"] == 3


@pytest.mark.long
def test_words_that_only_the_priors_predict_are_warned_of_and_pruning_finds_the_true_model():
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 3001)  # Zipf's law, and no topics
    words = rng.choice(3000, (400, 10), p=frequencies / frequencies.sum())
    corpus = Corpus.from_tokens(words.astype(str).tolist())

    def ranked(train, test):
        brief = {"start": "random", "chains": 2, "warmup": 50, "draws": 20, "progress": False}
        return compare({k: LDA(k).fit(train, **brief) for k in (1, 30)}, test).index.tolist()

    with pytest.warns(ModelWarning, match=r"corpus\.split\(prune=True\)"):
        assert ranked(*corpus.split(0.3)) == [30, 1]
    assert ranked(*corpus.split(0.3, prune=True)) == [1, 30]


def test_a_pruned_training_part_has_the_same_tokens_and_no_unused_word_or_tag():
    corpus = Corpus.from_tokens(
        [["all", f"w{i}"] for i in range(10)], tags=[[f"t{i}"] for i in range(10)]
    )
    (whole, _), (train, test) = corpus.split(3), corpus.split(3, prune=True)
    assert (len(train.vocabulary), len(train.tag_vocabulary), len(test.vocabulary)) == (8, 7, 11)
    spelled = [np.take(part.vocabulary, part.word_tokens.id).tolist() for part in (whole, train)]
    assert spelled[0] == spelled[1]
