"""The table that explains predictions: each row's label, runner-up, deciding words and warning."""

import numpy as np
import pandas as pd

from inference.backend.sparse_rows import CSR
from inference.classifying import reasons
from inference.classifying.progress import OnProgress, Stage, ignore_progress
from inference.mixture.problem import UNLABELED
from ppl_models.classifier.learned import Learned
from ppl_models.data.corpus import Corpus

NO_KNOWN_WORD = "no known word"
NO_LABELED_WORD = "no word of a labeled row"
LABEL_LOOKS_WRONG = "given label looks wrong"

# A given label looks wrong when another class is this many times as probable, and the classes that
# are no more probable than the label have under this much probability together. Among many classes
# the first is true of many right labels. The second is a p-value, and so limits their share.
WRONG_LABEL_ODDS = 20
WRONG_LABEL_TAIL = 0.03
BATCH_ENTRIES = 100_000  # nonzero counts at a time, since each needs a row of themes in memory


def word_warnings(learned: Learned, counts: CSR) -> np.ndarray:
    """A warning for each document whose words give little to go by, and "" for the others."""
    has_known_word = np.diff(counts.indptr) > 0
    has_labeled_word = counts @ learned.in_labeled > 0
    problems = [~has_known_word, ~has_labeled_word]
    return np.select(problems, [NO_KNOWN_WORD, NO_LABELED_WORD], "").astype(object)


def explanation_table(
    learned: Learned,
    corpus: Corpus,
    log_p: np.ndarray,
    *,
    n_words: int,
    given_labels: np.ndarray | None = None,
    on_progress: OnProgress = ignore_progress,
) -> pd.DataFrame:
    """Explain the documents' log probabilities of the classes, which are NaN where unknown.

    `given_labels` has the class of each document whose label stands whatever `log_p` says, and -1
    for the others.
    """
    stage = Stage("explaining", len(corpus), on_progress)
    if given_labels is None:
        given_labels = np.full(len(corpus), UNLABELED)
    rows = np.arange(len(corpus))
    is_labeled = given_labels != UNLABELED
    is_scored = ~np.isnan(log_p[:, 0])  # the only labeled row of a class cannot be held out

    best = np.where(is_labeled, given_labels, log_p.argmax(1))
    other_log_p = np.nan_to_num(log_p)
    other_log_p[rows, best] = -np.inf
    runner_up = other_log_p.argmax(1)
    best_log_p = log_p[rows, best]
    is_outdone = other_log_p[rows, runner_up] - best_log_p >= np.log(WRONG_LABEL_ODDS)
    tail = np.sum(np.exp(log_p), axis=1, where=log_p <= best_log_p[:, None])
    looks_wrong = is_outdone & (tail < WRONG_LABEL_TAIL)

    # For a label that looks wrong, a reader needs the words that speak against it.
    favored = np.where(looks_wrong, runner_up, best)
    rival = np.where(looks_wrong, best, runner_up)
    warning = word_warnings(learned, corpus.counts)
    classes = np.array(learned.classes, object)
    columns = {
        "predicted_label": classes[best],
        "confidence": np.where(is_labeled, 1, np.exp(best_log_p)),
        "runner_up": np.where(is_scored, classes[runner_up], None),
        "deciding_words": _deciding_words(learned, corpus.counts, favored, rival, n_words, stage),
        "warning": np.where(looks_wrong & (warning == ""), LABEL_LOOKS_WRONG, warning),
    }
    return pd.DataFrame(columns, corpus.ids).infer_objects()


def _deciding_words(
    learned: Learned, counts: CSR, favored: np.ndarray, rival: np.ndarray, n: int, stage: Stage
) -> list[str]:
    """For each document, its n words that speak most for one class against the other, as text."""
    classifier = learned.classifier
    words = np.array(learned.vocabulary, object)[classifier.space.words]
    row_batch = counts.indptr[:-1] // BATCH_ENTRIES
    batch_starts = np.flatnonzero(np.diff(row_batch)) + 1
    texts = []
    for rows in np.split(np.arange(len(favored)), batch_starts):
        features = classifier.space.features(counts[rows])
        effects = reasons.word_effects(classifier, features, favored[rows], rival[rows])
        texts += [", ".join(words[columns]) for columns in reasons.strongest_words(effects, n)]
        stage.advance(len(rows))
    return texts
