"""Pooling an estimate over the chains that have its topic.

Every topic of the best chain is matched with a topic of each other chain, whether or not that
chain found it. An unrelated match says nothing about the topic, so it is left out of intervals.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ppl_models import arguments
from ppl_models.errors import Argument, InputError

DEFAULT_LEVEL = 0.9
SAME_OVERLAP = 0.7  # From here, two topics count as the same.

# A topic's distance to its match must also be under this share of its distance to the background,
# that is, to the corpus's word frequencies or to uniform ones. A distance is 1 - overlap.
MAX_DISTANCE_RATIO = 0.75

# With few words, one theme overlaps less than that between chains, because each chain deals out
# the rare words differently. So a match is also pooled if its `likeness` is at least this.
MIN_LIKENESS = 0.5
# It must then be of much the same size, or it is the topic merged with another, or a part of it.
MAX_SIZE_RATIO = 1.5


def require_level(level: object) -> float:
    """Return an interval's level as a float, or refuse it if it is not between 0 and 1."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(
            Argument("level"), f" must be a number between 0 and 1, such as 0.95, not {level!r}"
        )
    return float(level)


def require_threshold(threshold: object) -> float:
    """Return the overlap from which topics count as the same, or refuse it."""
    return arguments.number("threshold", threshold, least=0, most=1)


def overlap(a: np.ndarray, b: np.ndarray | float) -> np.ndarray:
    """The word probability that two topics have in common. Words are on the last axis."""
    return np.minimum(a, b).sum(-1)


def overlap_with_background(topics: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Each topic's overlap with the corpus's word frequencies, or with uniform ones if greater."""
    return np.maximum(overlap(topics, frequencies), overlap(topics, 1 / len(frequencies)))


def recurs(
    with_match: np.ndarray, with_background: np.ndarray, threshold: float = SAME_OVERLAP
) -> np.ndarray:
    """Whether a topic that has these two overlaps counts as found again in its match."""
    is_nearer_than_background = 1 - with_match < MAX_DISTANCE_RATIO * (1 - with_background)
    return (with_match >= threshold) & is_nearer_than_background


def likeness(a: np.ndarray, b: np.ndarray, background: np.ndarray) -> np.ndarray:
    """How alike two topics are in what sets them apart from the corpus's word frequencies.

    It is the partial correlation of the square roots of their probabilities, given those of the
    background. It is 1 for equal topics, and about 0 or less for unrelated ones.
    """
    a_with_background = np.sqrt(a) @ np.sqrt(background)
    b_with_background = np.sqrt(b) @ np.sqrt(background)
    in_common = np.sqrt(a * b).sum(-1) - a_with_background * b_with_background
    of_their_own = (1 - a_with_background**2) * (1 - b_with_background**2)
    return in_common / np.sqrt(np.maximum(of_their_own, 1e-12))


def chains_with_topic(
    topic_word: np.ndarray, sizes: np.ndarray, best: int, background: np.ndarray
) -> np.ndarray:
    """Whether each chain has each of the best chain's topics, as (chain, topic).

    `sizes` has the topics' numbers of tokens, also as (chain, topic).
    """
    overlaps = np.array([overlap(each, topic_word[best]) for each in topic_word])
    is_found = recurs(overlaps, overlap_with_background(topic_word[best], background))
    likenesses = np.array([likeness(each, topic_word[best], background) for each in topic_word])
    is_as_large = np.maximum(sizes, sizes[best]) <= MAX_SIZE_RATIO * np.minimum(sizes, sizes[best])
    is_alike = (overlaps >= SAME_OVERLAP) | (likenesses >= MIN_LIKENESS)
    return is_found | (is_alike & is_as_large)


def t_quantile(degrees_of_freedom: ArrayLike, level: float) -> np.ndarray:
    """How many standard errors an interval of this level reaches to either side."""
    # Student's t is the normal distribution long before this, and SciPy wants a finite number.
    return special.stdtrit(np.minimum(degrees_of_freedom, 1e9), (1 + level) / 2)


def interval(
    by_chain: np.ndarray,
    variance: np.ndarray,
    best: int,
    *,
    level: float = DEFAULT_LEVEL,
    degrees_of_freedom: ArrayLike = np.inf,
    least: float = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best chain's estimates, and their lower and upper bounds, which lie from `least` to 1.

    `by_chain` has each chain's estimates along its first axis, and `variance` has their variances,
    which are known to `degrees_of_freedom`. A chain that lacks the topic has the variance NaN, and
    is left out. The others are pooled by Rubin's (1987) rules, with a chain for an imputation: the
    total variance is that within chains plus that between them. A few chains tell the second only
    roughly, so the interval uses Student's t. It is widened if need be to include the best chain's
    estimate.
    """
    is_pooled = ~np.isnan(variance)
    is_pooled[best] = True
    n_chains = is_pooled.sum(0)
    center = by_chain.mean(0, where=is_pooled)
    within = variance.mean(0, where=is_pooled)
    squares = ((by_chain - center) ** 2).sum(0, where=is_pooled)
    between = (1 + 1 / n_chains) * squares / np.maximum(n_chains - 1, 1)
    total = within + between

    # The chains that were left out count here. Those that were kept are known to be near the best
    # one, so two of four do not call for the six standard errors of one degree of freedom.
    between_freedom = max(len(by_chain) - 1, 1)
    # This is Satterthwaite's rule for the degrees of freedom of a sum of two variances.
    # The floor keeps them finite where the chains agree exactly.
    share_between = np.maximum(between / (total + np.finfo(float).tiny), 1e-3)
    doubt = share_between**2 / between_freedom + (1 - share_between) ** 2 / degrees_of_freedom
    half_width = t_quantile(1 / doubt, level) * np.sqrt(total)

    estimate = np.clip(by_chain[best], least, 1)
    low = np.clip(center - half_width, least, estimate)
    high = np.clip(center + half_width, estimate, 1)
    return estimate, low, high
