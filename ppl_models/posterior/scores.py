"""Held-out log scores by document, and the differences between fits with their standard errors.

A score is the mean over the chains of each chain's log probability. The log of the chains' mean
probability, which `perplexity` uses, would rise with their number, and favor the longer run.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_models.data.corpus import Corpus, document_numbers
from ppl_models.posterior.completion import Predicted


class Scores(NamedTuple):
    """One fit's predictions of some new documents."""

    corpus: Corpus  # in the fit's vocabularies
    words: Predicted
    tags: Predicted | None  # None unless the model has tags, and the documents have some too

    def table(self) -> pd.DataFrame:
        """The table of `Fit.log_score`."""
        n_docs = len(self.corpus)
        columns = {}
        for name, predicted in {"words": self.words, "tags": self.tags}.items():
            if predicted is not None:
                columns[name] = predicted.log_scores(n_docs).mean(0)
                columns[f"n_{name}"] = predicted.n_tokens(n_docs)
        table = pd.DataFrame(columns, index=self.corpus.ids)
        table.attrs["unknown_words"] = self.corpus.unknown_words
        return table

    def by_whole_document(self, predicted: Predicted) -> np.ndarray:
        """Log scores as (chain, document). A document's passages are not independent, so add up."""
        document = document_numbers(self.corpus)
        by_row = predicted.log_scores(len(self.corpus))
        return np.array([np.bincount(document, of_chain) for of_chain in by_row])


def compared(scores: Mapping[Hashable, Scores]) -> pd.DataFrame:
    """The table of `compare`, with the fits in the order given."""
    words = {name: each.by_whole_document(each.words) for name, each in scores.items()}
    tags = {
        name: each.by_whole_document(each.tags)
        for name, each in scores.items()
        if each.tags is not None
    }
    if not tags:
        return _against_the_best(words)
    both = {name: words[name] + tags[name] for name in tags} if len(tags) == len(words) else words
    parts = [
        _against_the_best(both),
        _against_the_best(words).add_prefix("word_"),
        _against_the_best(tags).add_prefix("tag_"),
    ]
    return pd.concat(parts, axis=1)


def _against_the_best(log_scores: Mapping[Hashable, np.ndarray]) -> pd.DataFrame:
    """Each fit's total of its (chain, document) scores, and how far that is under the best total.

    There are two sources of error. Other documents might have been held out, which moves all fits
    much alike, so differences are paired by document. And the chains might have found other modes.
    """
    by_document = {name: scores.mean(0) for name, scores in log_scores.items()}
    of_chains = {name: _variance_of_mean(scores.sum(1)) for name, scores in log_scores.items()}
    best = max(by_document, key=lambda name: by_document[name].sum())
    rows = []
    for name, scores in by_document.items():
        differences = scores - by_document[best]
        of_both_chains = 0 if name == best else of_chains[name] + of_chains[best]
        rows.append(
            {
                "score": scores.sum(),
                "se": np.sqrt(_variance_of_total(scores) + of_chains[name]),
                "difference": differences.sum(),
                "difference_se": np.sqrt(_variance_of_total(differences) + of_both_chains),
            }
        )
    return pd.DataFrame(rows, index=pd.Index(list(by_document), tupleize_cols=False))


def _variance_of_total(by_document: np.ndarray) -> float:
    """One document tells nothing of how documents differ, so it gives NaN."""
    n_docs = len(by_document)
    return float(n_docs * by_document.var(ddof=1)) if n_docs > 1 else np.nan


def _variance_of_mean(by_chain: np.ndarray) -> float:
    """With one chain, as from EM, there is no spread to add."""
    n_chains = len(by_chain)
    return float(by_chain.var(ddof=1) / n_chains) if n_chains > 1 else 0.0
