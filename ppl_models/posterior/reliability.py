"""How far a document's estimated topic shares follow its own words, rather than the prior.

A short document says little, so its shares are pulled toward the prior's. The reliability of a
topic's shares is the part of their true variance that the estimates keep, from 0 to 1. If the prior
is the same for all documents, a difference between groups shrinks by about that factor. If the
prior depends on the groups it does not shrink, but its standard error grows by the inverse.

It is worked out from a fit's means, so it does not matter which draws were stored.
"""

import math
from collections.abc import Hashable

import numpy as np

from ppl_models.data import columns
from ppl_models.errors import Argument, Message
from ppl_models.posterior.posterior import Posterior

MAX_DOCUMENTS = 2000  # This many evenly spaced documents are enough for an average.
MIN_RELIABILITY = 0.05  # A topic that no document tells of gets a very wide interval, not none.
WARN_BELOW = 0.9  # Under this reliability, differences are understated enough to say so.
CONCENTRATION_STEPS = 30  # The iteration in `of_topics` has long settled by then.


def of_topics(posterior: Posterior) -> np.ndarray:
    """The reliability of each topic's shares in the best chain.

    The true variance of a share, around what the formula predicts, is that of its estimates plus
    the mean variance of its posterior. The second is about that of a Dirichlet distribution whose
    total is the prior's concentration plus the document's effective number of words.
    """
    corpus = posterior.require_corpus("effects()")
    with_words = np.flatnonzero(corpus.lengths)
    docs = with_words[:: math.ceil(len(with_words) / MAX_DOCUMENTS)]
    shares = posterior.means["doc_topic"].values[posterior.best_chain][docs].astype(float)

    matrix = np.ones((len(corpus), 1))
    if posterior.design is not None:
        matrix = posterior.design.matrix(corpus)
    coefficients, _, rank, _ = np.linalg.lstsq(matrix[docs], shares)
    residuals = shares - matrix[docs] @ coefficients
    scatter = (residuals**2).sum(0) / max(len(docs) - rank, 1) + np.finfo(float).eps

    if posterior.one_topic_each:  # A true share is 0 or 1, so its posterior is a Bernoulli.
        return np.maximum(scatter / (scatter + (shares * (1 - shares)).mean(0)), MIN_RELIABILITY)

    # Under a Dirichlet prior, the mean of share * (1 - share) is the concentration times the true
    # variance. That and the posterior's variance depend on each other, so they are found in turn.
    mixedness = shares * (1 - shares)
    n_effective = _effective_words(posterior, docs, shares)
    concentration = np.zeros(shares.shape[1])
    for _ in range(CONCENTRATION_STEPS):
        uncertainty = (mixedness / (concentration + n_effective + 1)).mean(0)
        concentration = (mixedness.mean(0) - uncertainty) / (scatter + uncertainty)
    return np.maximum(scatter / (scatter + uncertainty), MIN_RELIABILITY)


def of_typical_topic(posterior: Posterior) -> float:
    """The topics' mean reliability, with each weighted by its share."""
    topic_share = posterior.means["doc_topic"].values[posterior.best_chain].mean(0)
    return float(np.average(of_topics(posterior), weights=topic_share))


def _effective_words(posterior: Posterior, docs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How many words of known topic would say as much of each share as the document's do.

    A word counts in full if it surely is, or surely is not, from the topic. It counts for nothing
    if its chance of being from the topic is just the topic's share.
    """
    counts = posterior.require_corpus("effects()").counts
    topic_word = posterior.means["topic_word"].values[posterior.best_chain]
    n_effective = np.empty_like(shares)
    for row, (d, share) in enumerate(zip(docs, shares, strict=True)):
        entries = slice(counts.indptr[d], counts.indptr[d + 1])
        n_times = counts.data[entries]
        joint = share[:, None] * topic_word[:, counts.indices[entries]]
        chance = joint / np.maximum(joint.sum(0), np.finfo(float).tiny)
        n_lost = (chance * (1 - chance)) @ n_times / np.maximum(share * (1 - share), 1e-12)
        n_effective[row] = np.maximum(n_times.sum() - n_lost, 0)
    return n_effective


def is_in_prior(posterior: Posterior, column: Hashable) -> bool:
    """Whether the model's `prevalence` formula has this column of the metadata."""
    return posterior.design is not None and str(column) in posterior.design.variables


def with_column(posterior: Posterior, column: Hashable) -> str:
    """The model's formula with a further column, or that column alone if there is no formula."""
    term = str(column) if str(column).isidentifier() else f"`{column}`"
    return term if posterior.design is None else f"{posterior.design.formula} + {term}"


def _has_missing_values(posterior: Posterior, column: Hashable) -> bool:
    """Whether some document has no value in this column, which a formula would refuse."""
    table = columns.table_of(posterior.require_corpus("effects()"))
    return column in table and bool(columns.read(table[column])[1].any())


def understatement(posterior: Posterior, column: Hashable) -> Message | None:
    """What to tell a user who compares documents by this column, if differences will shrink.

    `column` is None for values that are not in the metadata.
    """
    if column is not None and is_in_prior(posterior, column):
        return None
    typical = of_typical_topic(posterior)
    if typical >= WARN_BELOW:
        return None
    first_step = "Fit"
    if column is None:
        first_step = "Put the groups in the corpus's metadata as 'group', and fit"
    elif _has_missing_values(posterior, column):
        first_step = f"Leave out the documents that have no {column!r}, and fit"
    formula = with_column(posterior, "group" if column is None else column)
    return Message(
        "These documents are short, so their topic shares are pulled toward the corpus's mean, and "
        f"differences between them are understated, by roughly {5 * round(20 * (1 - typical))}%. ",
        first_step,
        # Only these three take a formula. This fit may be of clusters, or of a story of one's own.
        " LDA, CTM or NCTM with " if posterior.design is None else " again with ",
        Argument(f'prevalence="{formula}"'),
        " to remove that bias.",
    )
