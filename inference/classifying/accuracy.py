"""How often a classifier will be right, from labels that it was not trained on."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from inference.classifying.features import Floats, Integers

Z = ndtri(0.95)  # for a 90% interval
HARDER = ndtri(0.01)


class Accuracy(NamedTuple):
    """An estimate of accuracy, with a 90% interval."""

    estimate: float  # NaN if no class has two labels
    low: float
    high: float
    labels: int  # how many were held out
    pessimistic: bool  # the labeled rows are harder than the others

    def __str__(self) -> str:
        if not self.labels:
            return "Accuracy cannot be estimated until a class has two labeled rows."
        text = (
            f"Estimated accuracy: {self.estimate:.0%} (90% interval {self.low:.0%} to "
            f"{self.high:.0%}), from {self.labels:,} labels that were held out in turn."
        )
        return text + self.pessimistic * (
            " That is pessimistic: the labeled rows are harder than the rest, as those chosen by "
            "label_next are. Labels on rows picked at random bring it nearer the truth."
        )


def estimated(
    held_out: Floats, labels: Integers, shares: Floats, others: list[tuple[Integers, Floats]]
) -> Accuracy:
    """From (D, C) log probabilities, which are NaN where a document was not held out.

    Each class counts by its share of the corpus, not of the labels. `others` has each fold's rows,
    and that fold's log probabilities of some unlabeled documents.
    """
    if not others:
        return Accuracy(np.nan, 0.0, 1.0, 0, False)
    rows = np.concatenate([rows for rows, _ in others])
    weight = shares[labels[rows]] / np.bincount(labels[rows])[labels[rows]]
    covered, weight = min(weight.sum(), 1.0), weight / weight.sum()
    size, right = 1 / (weight @ weight), weight @ (held_out[rows].argmax(1) == labels[rows])
    low, high = wilson(min(right, 1.0), size)
    harder = False
    if compared := len(others[0][1]):
        ranks = np.concatenate([_ranks(held_out[rows], sample) for rows, sample in others])
        harder = weight @ ranks - 0.5 < HARDER * np.sqrt((1 / size + 1 / compared) / 12)
    # A class with one label may be always right, or never.
    bounds = float(covered * low), float(covered * high + 1 - covered)
    return Accuracy(float(np.clip(right, *bounds)), *bounds, len(rows), bool(harder))


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's (1927) interval for a proportion."""
    middle, half = (
        share + Z**2 / (2 * size),
        np.sqrt(share * (1 - share) / size + (Z / size) ** 2 / 4),
    )
    low, high = np.clip((middle + Z * half * np.array([-1, 1])) / (1 + Z**2 / size), 0, 1)
    return low, high


def _ranks(own: Floats, sample: Floats) -> Floats:
    """For each document, the share of the sample of which the classifier is less sure."""
    lead, leads = (np.diff(np.sort(x)[:, -2:]).sum(1) for x in (own, sample))
    return (1 + np.sign(lead[:, None] - leads).mean(1)) / 2
