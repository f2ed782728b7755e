"""A mixture's EM iteration against SciPy, and what a Gibbs sweep's time depends on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse, special

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import Corpus, MultinomialMixture

ITERATIONS, ROUNDS = 40, 3


def few_labels(counts: sparse.csr_matrix, labels: list) -> Corpus:
    shown = [label if d < 1000 else None for d, label in enumerate(labels[: counts.shape[0]])]
    return Corpus.from_counts(counts, labels=shown)


def by_scipy(corpus: Corpus, iterations: int) -> None:
    counts, labeled = corpus.counts.astype(float), corpus.label_ids >= 0
    odds = known = (corpus.label_ids[:, None] == np.arange(len(corpus.classes))).astype(float)
    for _ in range(iterations):
        words, weights = counts.T @ odds + 1, odds.sum(0) + 1
        joint = counts @ np.log(words / words.sum(0)) + np.log(weights / weights.sum())
        odds = np.where(labeled[:, None], known, special.softmax(joint, axis=1))


def by_em(corpus: Corpus, iterations: int) -> None:
    MultinomialMixture().fit(corpus, method="em", max_iter=iterations, tol=0, progress=False)


def by_gibbs(corpus: Corpus, sweeps: int) -> None:
    common.sweeps_by_fit(MultinomialMixture(), corpus, sweeps)


def per_step(method: Callable[[Corpus, int], None], corpus: Corpus, steps: int) -> float:
    """Milliseconds for each step past the first, which leaves setting up out."""
    method(corpus, 1)
    return (
        1e3
        * (common.timed(method, corpus, 1 + steps)[0] - common.timed(method, corpus, 1)[0])
        / steps
    )


def measured(folder: Path) -> str:
    news = common.newsgroups(folder)
    corpus = few_labels(news.counts, news.labels)
    rounds = [[per_step(m, corpus, ITERATIONS) for m in (by_em, by_scipy)] for _ in range(ROUNDS)]
    ours, theirs = np.median(rounds, axis=0)
    unused = sparse.csr_matrix((len(news), 9 * len(news.vocabulary)), dtype=np.int64)
    wide = few_labels(sparse.hstack([news.counts, unused], format="csr"), news.labels)
    long = few_labels(sparse.vstack([news.counts] * 2, format="csr"), news.labels * 2)
    base, by_words, by_counts = (per_step(by_gibbs, c, 8) for c in (corpus, wide, long))
    milliseconds = {
        "An EM iteration": ours,
        "An EM iteration in plain SciPy": theirs,
        "A Gibbs sweep": base,
        "A Gibbs sweep, with twice the documents": by_counts,
        "A Gibbs sweep, with ten times the vocabulary": by_words,
    }
    rows = {step: {"Milliseconds": taken} for step, taken in milliseconds.items()}
    return common.with_machine(pages.table_of(rows, "Step"))


def run(folder: Path) -> str:
    return str(common.in_new_process(measured, folder))
