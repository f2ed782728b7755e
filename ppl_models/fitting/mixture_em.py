"""EM for the two mixtures, with the options that only they have."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from inference.backend.stopwatch import Stopwatch
from inference.mixture import annealing
from inference.mixture import em as mixture
from inference.mixture.leave_one_out import leave_one_out
from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.fitting.climbs import Estimate, Run, best_of
from ppl_models.fitting.pace import Pace

if TYPE_CHECKING:
    from ppl_models.models.mixture_base import MixtureModel

AUTO_WEIGHTS = (1.0, 0.3, 0.1, 0.03, 0.01, 0.0)


def weights_to_try(unlabeled_weight: Any) -> tuple[float, ...]:
    """The option, checked."""
    if not isinstance(unlabeled_weight, str):
        return (arguments.number("unlabeled_weight", unlabeled_weight, most=1),)
    if unlabeled_weight != "auto":
        raise InputError(
            f'unlabeled_weight must be a number from 0 to 1, or "auto", not {unlabeled_weight!r}'
        )
    return AUTO_WEIGHTS


def estimate(
    model: "MixtureModel", corpus: Corpus, run: Run, unlabeled_weight: float, anneal: bool
) -> Estimate:
    """One climb."""
    data = *model._arrays(corpus), mixture.Priors(**model._concentrations())
    pace, watch = Pace("iteration", mixture.expected_seconds(data[0], len(data[2]))), Stopwatch()
    advance = run.on_progress

    def timed(iterations: int) -> None:
        pace.observe(watch.lap(), iterations)
        if advance is not None:
            advance(iterations)

    run = run._replace(on_progress=timed)
    if anneal:
        result, b = annealing.fit(*data, **run._asdict(), unlabeled_weight=unlabeled_weight)
    else:
        result, b = mixture.fit(*data, **run._asdict(), unlabeled_weight=unlabeled_weight), None
    return Estimate(
        model._em_parameters(result.parameters, corpus),
        result.objective,
        result.stop_reason,
        unlabeled_weight,
        result.responsibilities,
        b,
    )


def search(
    model: "MixtureModel",
    corpus: Corpus,
    runs: Sequence[Run],
    weights: Sequence[float],
    anneal: bool,
) -> Estimate:
    """The best run for each weight, and of those the one that best predicts the labels.

    Objectives under different weights cannot be compared.
    """

    def at(weight: float) -> Estimate:
        return best_of(lambda run: estimate(model, corpus, run, weight, anneal), runs)

    if len(weights) == 1:
        return at(weights[0])
    return best_of(at, weights, functools.partial(_leave_one_out_score, model, corpus))


def _leave_one_out_score(
    model: "MixtureModel", corpus: Corpus, found: Estimate
) -> tuple[float, float]:
    """Accuracy on the labeled documents, then the log probability of their labels to break ties."""
    assert found.responsibilities is not None
    assert found.unlabeled_weight is not None
    data = *model._arrays(corpus), mixture.Priors(**model._concentrations())
    log_odds = leave_one_out(*data, found.responsibilities, found.unlabeled_weight)
    by_label = np.stack([special.logsumexp(log_odds[:, has], 1) for has in model._has(corpus)], 1)
    labels = corpus.label_ids[corpus.label_ids >= 0]
    log_right = by_label[np.arange(len(labels)), labels]
    return float(np.mean(by_label.argmax(1) == labels)), float(log_right.mean())
