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
from ppl_models.posterior import shares
from ppl_models.posterior.pooling import SAME_OVERLAP, overlap, overlap_with_background, recurs
from ppl_models.posterior.posterior import Posterior, largest, ranked

SIMILAR_OVERLAP = 0.5  # Topics are alike from here, but people may still name them differently.

# A topic is generic if its overlap with the background is above the first of these. If its
# `shares.dispersion` is under the second, it is generic even when merely similar to the background.
GENERIC_OVERLAP = 0.9
EVEN_DISPERSION = 0.1

# Matching two fits compares all pairs of topics, unless the other fit has more topics than the
# first of these. Then each topic is compared only with its nearest ones, to save time.
MAX_TOPICS_FOR_ALL_PAIRS = 300
NEAREST_TOPICS = 20

RELIABLE = "reliable"
LEGEND = (
    "A reliable topic came back in every chain, an unstable one in some, and an unshared one in no "
    "other. A generic one is empty, or is just the corpus's common words. With one chain, topics "
    "are unchecked."
)


def _overlaps_with_other_chains(posterior: Posterior) -> np.ndarray:
    """The overlap of each of the best chain's topics with its match, as (other chain, topic).

    The chains are already aligned, so a topic's match has the same number.
    """
    topic_word = posterior.means[posterior.word_variable].values
    best = topic_word[posterior.best_chain]
    others = np.delete(topic_word, posterior.best_chain, 0)
    return np.array([overlap(other, best) for other in others]).reshape(-1, len(best))


def statuses(posterior: Posterior) -> pd.DataFrame:
    """For each topic, the number of `chains` that have it, and its `status` as in `LEGEND`.

    Where there is nothing to find, topics average out to the corpus's word frequencies, or stay
    empty at the prior's uniform ones. Chains agree on such topics too, so that does not count.
    """
    overlaps = _overlaps_with_other_chains(posterior)
    best = posterior.means[posterior.word_variable].values[posterior.best_chain]
    background = overlap_with_background(best, shares.word_frequencies(posterior))
    n_found = recurs(overlaps, background).sum(0)
    is_evenly_spread = shares.dispersion(posterior) < EVEN_DISPERSION
    is_generic = background > np.where(is_evenly_spread, SIMILAR_OVERLAP, GENERIC_OVERLAP)

    n_others = len(overlaps)
    status = [_status(*topic, n_others) for topic in zip(is_generic, n_found, strict=True)]
    index = posterior.means.get_index(posterior.axis)
    return pd.DataFrame({"chains": 1 + n_found, "status": status}, index)


def _status(is_generic: bool, n_found: int, n_others: int) -> str:
    """The status of a topic that was found in `n_found` of the `n_others` other chains."""
    if n_others == 0:
        return "unchecked"
    if is_generic:
        return "generic"
    if n_found == n_others:
        return RELIABLE
    return "unstable" if n_found > 0 else "unshared"


def stability(posterior: Posterior) -> pd.DataFrame:
    """For each topic, the number of `chains` with a similar one, and its mean `overlap`."""
    if posterior.axis is None or posterior.means.sizes["chain"] < 2:
        raise InputError("topic_stability needs topics or subtopics, fitted by two or more chains")
    overlaps = _overlaps_with_other_chains(posterior)
    return pd.DataFrame(
        {
            "chains": 1 + (overlaps >= SIMILAR_OVERLAP).sum(0),
            "overlap": overlaps.mean(0),
            "top_words": joined(posterior.word_table(), 5),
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


def matched(own: xr.DataArray, other: xr.DataArray) -> pd.DataFrame:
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
    table.insert(2, "recurs", table["overlap"] >= SAME_OVERLAP)
    table.insert(3, "words", words)
    return table
