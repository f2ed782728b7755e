"""`MultinomialMixture(n_clusters=...)` finds clusters of documents, and reads no labels."""

import itertools

import numpy as np
import pandas as pd
import pytest
from models.zoo import METHODS
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln, softmax
from sklearn.metrics import adjusted_rand_score

from ppl_models import Corpus, InputError, MultinomialMixture, check, datasets, load, read_corpus

MODEL = MultinomialMixture(alpha=5.0, beta=0.5, n_clusters=3)


@pytest.fixture(scope="module")
def simulated():
    return MODEL.simulate(60, seed=0, n_words=20, doc_length=60)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.statistical
def test_every_method_finds_the_clusters_and_saves_them(simulated, method, tmp_path):
    corpus, truth = simulated
    fit = MODEL.fit(corpus, method=method, progress=False, **METHODS[method])
    assert adjusted_rand_score(truth["assigned_label"], fit.predict(corpus)) == 1
    assert len(fit.top_words(3)) == 3
    assert fit.diagnose().advice
    fit.save(tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict_proba(corpus), fit.predict_proba(corpus))


def test_a_corpus_own_labels_are_not_read(simulated):
    plain = simulated[0]
    labeled = Corpus.from_counts(plain.counts, plain.vocabulary, labels=["a", "b"] * 30)
    plain_fit = MODEL.fit(plain, method="em", progress=False)
    labeled_fit = MODEL.fit(labeled, method="em", progress=False)
    np.testing.assert_allclose(plain_fit.mean("label_word"), labeled_fit.mean("label_word"))


@pytest.mark.statistical
@pytest.mark.parametrize("sweep", ["sequential", "parallel", "textbook"])
@pytest.mark.filterwarnings("ignore:1 of the 2 clusters is empty")  # No document is sure of one.
def test_which_documents_share_a_cluster_matches_enumeration(sweep):
    counts = np.array([[2, 0, 1], [1, 1, 0], [0, 2, 1], [0, 0, 2]])
    # These are all 16 ways to put 4 documents in 2 clusters, one-hot, as (state, doc, cluster).
    states = np.eye(2)[list(itertools.product(range(2), repeat=4))]
    # Each state's collapsed log joint, up to a constant, under priors of 1.
    words = np.einsum("sdk,dv->skv", states, counts) + 1
    log_p = gammaln(states.sum(1) + 1).sum(1)
    log_p += (gammaln(words).sum(2) - gammaln(words.sum(2))).sum(1)
    # Clusters have no fixed numbers, so compare P(each later document is with document 0).
    exact = np.einsum("s,sk,sdk->d", softmax(log_p), states[:, 0], states)[1:]

    fit = MultinomialMixture(n_clusters=2, beta=1).fit(
        Corpus.from_counts(counts), sweep=sweep, warmup=50, draws=2000, progress=False
    )
    draws = fit.posterior.select(["doc_label"])["doc_label"].values
    together = np.einsum("csk,csdk->csd", draws[:, :, 0], draws[:, :, 1:])
    # The draws are correlated, so the standard error comes from the means of long batches.
    n_batches = 40
    batch_means = together.reshape(n_batches, -1, 3).mean(1)
    standard_error = batch_means.std(0) / np.sqrt(n_batches)
    assert (abs(batch_means.mean(0) - exact) < 4 * standard_error).all()


@pytest.mark.statistical
def test_the_paths_agree():
    assert check(MultinomialMixture(n_clusters=2), datasets.bookmarks()).verdict == "agree"


def test_the_advice_for_a_corpus_without_labels_helps(simulated):
    corpus = Corpus.from_counts(simulated[0].counts)
    with pytest.raises(InputError, match="n_clusters"):
        MultinomialMixture().fit(corpus)
    assert MODEL.fit(corpus, method="em", progress=False).predict(corpus).nunique() == 3


@pytest.mark.parametrize("size", [0, 2.5, "3"])
def test_a_bad_number_is_named(size):
    with pytest.raises(InputError, match="n_clusters"):
        MultinomialMixture(n_clusters=size)


def test_clusters_have_a_default_prior_of_their_own_and_a_given_one_stands():
    assert MultinomialMixture().beta == 1
    assert MultinomialMixture(n_clusters=3).beta == 0.1
    assert MultinomialMixture(n_clusters=3, beta=1).beta == 1


@pytest.mark.statistical
def test_default_clusters_of_short_titles_are_all_used_and_follow_their_labels(data_folder):
    corpus = read_corpus(data_folder / "stackoverflow.jsonl.gz", stop_words="english", min_df=2)
    fit = MultinomialMixture(n_clusters=20).fit(corpus, chains=2, keep=[], progress=False)
    together = pd.crosstab(fit.predict(corpus).to_numpy(), corpus.label_ids).to_numpy()
    assert together[linear_sum_assignment(together, maximize=True)].sum() >= 0.62 * len(corpus)
    assert fit.topics()["size"].min() > 0
