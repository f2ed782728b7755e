"""What a formula costs: against the same fit without one, and against tomotopy's DMR model."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import LDA, Corpus, read_corpus

COLUMNS = list("abcde")
FORMULA = " + ".join(COLUMNS)
SWEEPS = 200


def with_columns(corpus: Corpus, distinct: bool) -> Corpus:
    """The corpus with five made-up columns: numbers that all differ, or yes and no."""
    numbers = np.random.default_rng(0).normal(size=(len(corpus), len(COLUMNS)))
    metadata = pd.DataFrame(numbers if distinct else (numbers > 0).astype(int), columns=COLUMNS)
    return Corpus.from_counts(corpus.counts, corpus.vocabulary, metadata=metadata)


def default_fit(corpus: Corpus, n_topics: int, formula: str | None) -> float:
    with warnings.catch_warnings(action="ignore"):
        return common.timed(LDA(n_topics, prevalence=formula).fit, corpus, progress=False)[0]


def our_sweeps(corpus: Corpus, n_topics: int) -> float:
    """Seconds for the sweeps of one chain, after a first that compiles them."""
    model = LDA(n_topics, prevalence=FORMULA)
    common.sweeps_by_fit(model, corpus, 2)
    return common.timed(common.sweeps_by_fit, model, corpus, SWEEPS)[0]


def tomotopy_sweeps(corpus: Corpus, n_topics: int) -> float:
    """The same for tomotopy, with its default of fitting the coefficients every 10 sweeps."""
    import tomotopy

    model = tomotopy.DMRModel(k=n_topics, alpha=0.1, eta=0.01, sigma=1, seed=0)
    words = np.array(corpus.vocabulary, object)[corpus.word_tokens.id]
    documents = np.split(words, np.cumsum(corpus.lengths)[:-1])
    for document, row in zip(documents, corpus.metadata[COLUMNS].to_numpy(), strict=True):
        features = [name for name, value in zip(COLUMNS, row, strict=True) if value]
        model.add_doc(document.tolist(), metadata="all", multi_metadata=features)
    model.train(2, workers=1)
    return common.timed(model.train, SWEEPS, workers=1)[0]


def run(folder: Path) -> str:
    titles = read_corpus(folder / "stackoverflow.jsonl.gz", stop_words="english", min_df=2)
    survey = read_corpus(folder / "survey.jsonl.gz", stop_words="english")
    cases = {
        "20 Newsgroups, 20": (common.newsgroups(folder), 20),
        "Stack Overflow titles, 20": (titles[titles.lengths > 0], 20),
        "Survey, 3": (survey[survey.lengths > 0], 3),
    }
    rows = {}
    for name, (corpus, n_topics) in cases.items():
        binary, numeric = with_columns(corpus, False), with_columns(corpus, True)
        plain = common.in_new_process(default_fit, binary, n_topics, None)
        with_binary = common.in_new_process(default_fit, binary, n_topics, FORMULA)
        with_numeric = common.in_new_process(default_fit, numeric, n_topics, FORMULA)
        ours = common.in_new_process(our_sweeps, binary, n_topics)
        theirs = common.in_new_process(tomotopy_sweeps, binary, n_topics)
        rows[name] = {
            "Seconds without": plain,
            "Times that, yes or no": with_binary / plain,
            "Times that, numbers": with_numeric / plain,
            "Sweeps a second, times tomotopy's": theirs / ours,
        }
        print(name, rows[name], flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Corpus, topics")
    return common.with_machine(pages.markdown(table, ".2f"))
