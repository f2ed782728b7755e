"""Which topics come back: in a fit's other chains, and in another fit."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from inference.diagnostics.alignment import hellinger
from ppl_models.errors import InputError
from ppl_models.posterior import shares
from ppl_models.posterior.posterior import Posterior, largest, ranked

SIMILAR, SAME = 0.5, 0.7  # overlaps; at the first, people may still name two topics differently
DISTINCT = 0.75  # a match is at most this far off, in units of the distance to no topic at all
BLAND = 0.9  # the overlap with the corpus's frequencies, or even ones, of a generic topic
EVENLY_SPREAD = 0.1  # the dispersion under which a topic is generic if it is merely similar to them
ALL_PAIRS_UP_TO, NEAREST = 300, 20  # topics

RELIABLE = "reliable"
LEGEND = (
    "A reliable topic came back in every chain, an unstable one in some, and an unshared one in no "
    "other. A generic one is empty, or is just the corpus's common words. With one chain, topics "
    "are unchecked."
)


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The word probability that two topics have in common."""
    return np.minimum(a, b).sum(-1)


def _tables(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The best chain's topics, and their overlap with each other chain's."""
    tables = posterior.means[posterior.word_variable].values
    best, others = tables[posterior.best_chain], np.delete(tables, posterior.best_chain, 0)
    return best, np.array([overlap(other, best) for other in others]).reshape(-1, len(best))


def statuses(posterior: Posterior) -> pd.DataFrame:
    """For each topic or subtopic, the number of chains that have it, and its status.

    Where there is nothing to find, topics average out to the corpus's own frequencies, or stay
    empty at the prior's. Chains agree on those too, so that does not count.
    """
    best, overlaps = _tables(posterior)
    trivial = np.maximum(
        overlap(best, shares.word_frequencies(posterior)), overlap(best, 1 / best.shape[1])
    )
    found = ((overlaps >= SAME) & (1 - overlaps < DISTINCT * (1 - trivial))).sum(0)
    generic = trivial > np.where(shares.dispersion(posterior) < EVENLY_SPREAD, SIMILAR, BLAND)
    cases = [len(overlaps) == 0, generic, found == len(overlaps), found > 0]
    status = np.select(cases, ["unchecked", "generic", RELIABLE, "unstable"], "unshared")
    index = posterior.means.get_index(posterior.axis)
    return pd.DataFrame({"chains": 1 + found, "status": status.tolist()}, index)


def stability(posterior: Posterior) -> pd.DataFrame:
    """What `Fit.topic_stability` does."""
    if posterior.axis is None or posterior.means.sizes["chain"] < 2:
        raise InputError("topic_stability needs topics or subtopics, fitted by two or more chains")
    overlaps, words = _tables(posterior)[1], joined(posterior.word_table(), 5)
    columns = {"chains": 1 + (overlaps >= SIMILAR).sum(0), "overlap": overlaps.mean(0)}
    return pd.DataFrame({**columns, "top_words": words})


def joined(table: xr.DataArray, n: int, between: str = " ") -> pd.Series:
    """Each row's n largest entries, as one text."""
    return ranked(table, n).agg(between.join, axis=1)


def _promising_overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each pair's overlap. Among very many topics, only each one's nearest count."""
    overlaps = np.zeros((len(a), len(b)))
    nearest = largest(-hellinger(a, b), len(b) if len(b) <= ALL_PAIRS_UP_TO else NEAREST)
    for row, topic, others in zip(overlaps, a, nearest, strict=True):
        row[others] = overlap(topic, b[others])
    return overlaps


def matched(own: xr.DataArray, other: xr.DataArray) -> pd.DataFrame:
    """Two tables' topics paired one to one, for the most overlap. Words go by their spelling."""
    a, b = (x.values for x in xr.align(own, other, exclude=[own.dims[0], other.dims[0]]))
    if not a.size:
        raise InputError("the two fits have no word in common, so no topics can be matched")
    rows, columns = linear_sum_assignment(_promising_overlaps(a, b), maximize=True)
    words, other_words = joined(own, 5), joined(other, 5).iloc[columns]
    pairs = {
        "match": other_words.index.to_numpy(object),
        "overlap": overlap(a[rows], b[columns]),
        "match_words": other_words.to_numpy(),
    }
    table = pd.DataFrame(pairs, rows).reindex(range(len(a))).set_axis(words.index)
    table.insert(2, "recurs", table["overlap"] >= SAME)
    table.insert(3, "words", words)
    return table
