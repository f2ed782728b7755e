"""The permutation test that tells a small corpus with topics from one without."""

import numpy as np
from scipy import stats

from ppl_models import LDA, Corpus
from ppl_models.posterior import chance


def without_topics(seed, n_docs=300):
    rng = np.random.default_rng(seed)
    frequency = 1 / np.arange(1, 1001)
    return Corpus.from_counts(
        rng.multinomial(rng.geometric(0.1, n_docs), frequency / frequency.sum())
    )


def test_words_drawn_alike_for_every_document_seldom_seem_to_go_together():
    n_runs = 100
    n_alarms = sum(not chance.looks_shuffled(without_topics(seed)) for seed in range(n_runs))
    assert n_alarms <= stats.binom.isf(0.001, n_runs, 0.01)


def test_topics_show_in_documents_of_five_words():
    corpus, _ = LDA(3, alpha=0.5, beta=0.1).simulate(400, n_words=300, doc_length=5)
    assert not chance.looks_shuffled(corpus)


def test_topics_that_recur_in_a_corpus_without_any_are_put_down_to_chance():
    fit = LDA(2).fit(without_topics(0), start="random", warmup=20, draws=20, progress=False)
    topics = fit.posterior.means["topic_word"].values
    topics[:] = topics[fit.best_chain]
    assert fit.topics()["status"].tolist() == ["chance"] * 2
    assert fit.diagnose().state == "no shared structure"
    assert "shuffled" in str(fit.diagnose())
