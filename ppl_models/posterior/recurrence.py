"""Which topics come back, in a fit's other chains and in another fit.

Two topics are compared by their overlap: the word probability that they have in common, from 0 to
1. All that is said of topics here holds for subtopics and clusters too.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from inference.diagnostics.alignment import hellinger
from ppl_models.errors import InputError
from ppl_models.posterior import chance, clusters, shares
from ppl_models.posterior.pooling import (
    SAME_OVERLAP,
    overlap,
    overlap_with_background,
    recurs,
    require_threshold,
)
from ppl_models.posterior.posterior import Posterior, largest, ranked

SIMILAR_OVERLAP = 0.5  # Topics are alike from here, but people may still name them differently.

# A topic is generic if its overlap with the background is above the first of these. If its
# `shares.dispersion` is under the second, it is generic even when merely similar to the background.
GENERIC_OVERLAP = 0.9
EVEN_DISPERSION = 0.1

# A topic that no document uses has just the prior's share of each, so its dispersion is next to
# none. It is compared with the highest, since a large alpha lowers the dispersion of every topic.
EMPTY_DISPERSION_RATIO = 0.01

# Matching two fits compares all pairs of topics, unless the other fit has more topics than the
# first of these. Then each topic is compared only with its nearest ones, to save time.
MAX_TOPICS_FOR_ALL_PAIRS = 300
NEAREST_TOPICS = 20

RELIABLE = "reliable"
GENERIC = "generic"
CHANCE = "chance"
LEGEND = (
    "A reliable topic came back in every chain, an unstable one in some, and an unshared one in no "
    "other. A generic one is empty, or is just the corpus's common words. A chance one came back, "
    "but in a corpus that is like shuffled words. With one chain, topics are unchecked. "
    "The overlap is the least word probability that a topic has in common "
    f"with its match in another chain. Coming back takes {SAME_OVERLAP}."
)


def _overlaps_with_other_chains(posterior: Posterior) -> np.ndarray:
    """The overlap of each of the best chain's topics with its match, as (other chain, topic).

    The chains are already aligned, so a topic's match has the same number.
    """
    topic_word = posterior.means[posterior.word_variable].values
    best = topic_word[posterior.best_chain]
    others = np.delete(topic_word, posterior.best_chain, 0)
    return np.array([overlap(other, best) for other in others]).reshape(-1, len(best))


def statuses(posterior: Posterior, threshold: float = SAME_OVERLAP) -> pd.DataFrame:
    """For each topic, the number of `chains` that have it, its `status` and its overlaps.

    Where there is nothing to find, topics average out to the corpus's word frequencies, or stay
    empty at the prior's uniform ones. Chains agree on such topics too, so that does not count.
    """
    index = posterior.means.get_index(posterior.axis)
    posterior = clusters.as_topics(posterior)
    overlaps = _overlaps_with_other_chains(posterior)
    best = posterior.means[posterior.word_variable].values[posterior.best_chain]
    background = overlap_with_background(best, shares.word_frequencies(posterior))
    n_found = recurs(overlaps, background, require_threshold(threshold)).sum(0)
    dispersion = shares.dispersion(posterior)
    is_evenly_spread = dispersion < EVEN_DISPERSION
    is_generic = background > np.where(is_evenly_spread, SIMILAR_OVERLAP, GENERIC_OVERLAP)
    is_generic |= dispersion < EMPTY_DISPERSION_RATIO * np.max(dispersion)
    is_generic |= clusters.are_empty(posterior)

    n_others = len(overlaps)
    status = [_status(*topic, n_others) for topic in zip(is_generic, n_found, strict=True)]
    if RELIABLE in status and chance.explains_topics(posterior):
        status = [CHANCE if each == RELIABLE else each for each in status]
    return pd.DataFrame({"chains": 1 + n_found, "status": status, **_summarized(overlaps)}, index)


def _summarized(overlaps: np.ndarray) -> dict[str, np.ndarray | float]:
    """The mean and the least of each topic's overlaps, or NaN if there is no other chain."""
    if len(overlaps) == 0:
        return {"overlap": np.nan, "min_overlap": np.nan}
    return {"overlap": overlaps.mean(0), "min_overlap": overlaps.min(0)}


def _status(is_generic: bool, n_found: int, n_others: int) -> str:
    """The status of a topic that was found in `n_found` of the `n_others` other chains."""
    if is_generic:
        return GENERIC
    if n_others == 0:
        return "unchecked"
    if n_found == n_others:
        return RELIABLE
    return "unstable" if n_found > 0 else "unshared"


def stability(posterior: Posterior, threshold: float = SIMILAR_OVERLAP) -> pd.DataFrame:
    """For each topic, the number of `chains` with a similar one, and its overlaps with them."""
    if posterior.axis is None or posterior.means.sizes["chain"] < 2:
        raise InputError("topic_stability needs topics or subtopics, fitted by two or more chains")
    threshold = require_threshold(threshold)
    overlaps = _overlaps_with_other_chains(posterior)
    return pd.DataFrame(
        {
            "chains": 1 + (overlaps >= threshold).sum(0),
            "overlap": overlaps.mean(0),
            "top_words": clusters.blanked(posterior, joined(posterior.word_table(), 5)),
            "min_overlap": overlaps.min(0),
            "threshold": threshold,
        }
    )


def joined(table: xr.DataArray, n: int, between: str = " ") -> pd.Series:
    """The names of each row's n largest entries, joined into one string."""
    return ranked(table, n).agg(between.join, axis=1)


def _pairwise_overlaps(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The overlap of each pair of topics. Among very many, all but the nearest are left at 0."""
    n_compared = len(other) if len(other) <= MAX_TOPICS_FOR_ALL_PAIRS else NEAREST_TOPICS
    nearest = largest(-hellinger(own, other), n_compared)
    overlaps = np.zeros((len(own), len(other)))
    for topic, neighbors in enumerate(nearest):
        overlaps[topic, neighbors] = overlap(own[topic], other[neighbors])
    return overlaps


def matched(
    own: xr.DataArray, other: xr.DataArray, threshold: float = SAME_OVERLAP
) -> pd.DataFrame:
    """Pair the topics of two topics x words tables one to one, for the greatest total overlap.

    Words are matched by their spelling. `Fit.match` describes the columns of the result.
    """
    own_shared, other_shared = xr.align(own, other, exclude=[own.dims[0], other.dims[0]])
    own_topics = own_shared.values
    other_topics = other_shared.values
    if not own_topics.size:
        raise InputError("the two fits have no word in common, so no topics can be matched")
    overlaps = _pairwise_overlaps(own_topics, other_topics)
    rows, columns = linear_sum_assignment(overlaps, maximize=True)

    words = joined(own, 5)
    match_words = joined(other, 5).iloc[columns]
    pairs = pd.DataFrame(
        {
            "match": match_words.index.to_numpy(object),
            "overlap": overlap(own_topics[rows], other_topics[columns]),
            "match_words": match_words.to_numpy(),
        },
        index=rows,
    )
    # If `other` has fewer topics, those left without a match get a row of missing values.
    table = pairs.reindex(range(len(own_topics))).set_axis(words.index)
    table.insert(2, "recurs", table["overlap"] >= require_threshold(threshold))
    table.insert(3, "words", words)
    return table
