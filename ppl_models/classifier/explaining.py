"""A row for each document: its label, the runner-up, the words that decided, and any warning."""

import numpy as np
import pandas as pd

from inference.backend.sparse_rows import CSR
from inference.classifying import reasons
from ppl_models.classifier.learned import Learned
from ppl_models.data.corpus import Corpus

NO_WORD, NO_TIE = "no known word", "no word of a labeled row"
LOOKS_WRONG = "given label looks wrong"

WRONG_ODDS = 20  # of another label against the given one
BATCH_ENTRIES = 100_000  # each takes a row of themes


def warnings_of(learned: Learned, counts: CSR) -> np.ndarray:
    known, tied = np.diff(counts.indptr) > 0, counts @ learned.in_labeled > 0
    return np.select([~known, ~tied], [NO_WORD, NO_TIE], "").astype(object)


def explained(
    learned: Learned, corpus: Corpus, log_p: np.ndarray, n: int, given: np.ndarray | None = None
) -> pd.DataFrame:
    """`given` holds the labels that stand whatever `log_p` says, and -1 elsewhere."""
    given = np.full(len(corpus), -1) if given is None else given
    rows, labeled, judged = np.arange(len(corpus)), given >= 0, ~np.isnan(log_p[:, 0])
    best = np.where(labeled, given, log_p.argmax(1))
    rivals = np.nan_to_num(log_p)
    rivals[rows, best] = -np.inf
    second = rivals.argmax(1)
    wrong = rivals[rows, second] - log_p[rows, best] >= np.log(WRONG_ODDS)
    warning = warnings_of(learned, corpus.counts)
    classes = np.array(learned.classes, object)
    # For a label that looks wrong, what a reader needs is the case against it.
    contest = np.where(wrong, second, best), np.where(wrong, best, second)
    columns = {
        "predicted_label": classes[best],
        "confidence": np.where(labeled, 1, np.exp(log_p[rows, best])),
        "runner_up": np.where(judged, classes[second], None),
        "deciding_words": _deciding_words(learned, corpus.counts, *contest, n),
        "warning": np.where(wrong & (warning == ""), LOOKS_WRONG, warning),
    }
    return pd.DataFrame(columns, corpus.ids).infer_objects()


def _deciding_words(
    learned: Learned, counts: CSR, one: np.ndarray, other: np.ndarray, n: int
) -> list[str]:
    classifier, found = learned.classifier, []
    words = np.array(learned.vocabulary, object)[classifier.space.words]
    breaks = np.flatnonzero(np.diff(counts.indptr[:-1] // BATCH_ENTRIES)) + 1
    for rows in np.split(np.arange(len(one)), breaks):
        features = classifier.space.features(counts[rows])
        effect = reasons.effects(classifier, features, one[rows], other[rows])
        found += [", ".join(words[columns]) for columns in reasons.strongest(effect, n)]
    return found
