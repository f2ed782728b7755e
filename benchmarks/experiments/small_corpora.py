"""Does the merged start help on a small corpus, and does it find topics where there are none?"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from ppl_models import CTM, Corpus, ModelWarning

SEEDS = range(5)


def shuffled(corpus: Corpus) -> Corpus:
    """The same words, dealt out at random to documents of the same lengths."""
    words = np.random.default_rng(0).permutation(np.array(corpus.vocabulary)[corpus.word_tokens.id])
    return Corpus.from_tokens(
        [part.tolist() for part in np.split(words, corpus.lengths.cumsum()[:-1])]
    )


def reliable_topics(corpus: Corpus, n_topics: int, start: str) -> str:
    """The number of reliable topics under each seed."""
    fits = (CTM(n_topics).fit(corpus, seed=s, start=start, keep=[], progress=False) for s in SEEDS)
    return ", ".join(str((fit.topics()["status"] == "reliable").sum()) for fit in fits)


def run(folder: Path) -> str:
    warnings.simplefilter("ignore", ModelWarning)
    answers = [row["text"] for row in pages.rows(folder, "survey")]
    titles = [row["text"] for row in pages.rows(folder, "stackoverflow")][::8]
    survey = Corpus.from_texts(answers, stop_words="english")
    cases = {
        "The survey": (survey, 3),
        "The survey, words in two answers": (survey.pruned(min_df=2), 3),
        "The survey, words shuffled": (shuffled(survey), 3),
        "Every eighth Stack Overflow title": (
            Corpus.from_texts(titles, stop_words="english", min_df=2),
            20,
        ),
    }
    results = {
        name: {
            "Tokens": f"{corpus.lengths.sum():,}",
            "Topics": n_topics,
            "Default": reliable_topics(corpus, n_topics, "auto"),
            "Random start": reliable_topics(corpus, n_topics, "random"),
        }
        for name, (corpus, n_topics) in cases.items()
    }
    table = pd.DataFrame.from_dict(results, orient="index")
    return pages.markdown(table.rename_axis("Reliable topics, by seed"))
