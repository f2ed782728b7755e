"""Choosing among mixtures by how well they predict held-out labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ppl_models import arguments
from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError
from ppl_models.models.mixture_base import MixtureModel


def scores(
    models: Sequence[MixtureModel],
    corpus: Corpus,
    folds: int,
    seed: int,
    progress: bool,
    em_options: Mapping[str, Any],
) -> pd.DataFrame:
    """Tabulate each model's accuracy and log loss, holding out each labeled document once."""
    for model in models:
        model.check_corpus(corpus)
    if "method" in em_options:
        raise InputError("cross_validate always fits by EM; leave method out")
    seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
    fold = assign_folds(corpus, folds, seed)
    probabilities = np.zeros((len(models), len(corpus), len(corpus.classes)))
    n_fits = folds * len(models)
    with tqdm(total=n_fits, desc="Cross-validation", disable=not progress, leave=False) as bar:
        for k in range(folds):
            train, test = corpus[fold != k], corpus[fold == k]
            for i, model in enumerate(models):
                fit = model.fit(train, method="em", seed=seed, progress=False, **em_options)
                probabilities[i, fold == k] = fit.predict_proba(test)
                bar.update()

    labeled = np.flatnonzero(fold >= 0)
    labels = corpus.label_ids[labeled]
    accuracy = (probabilities[:, labeled].argmax(2) == labels).mean(1)
    # The floor keeps the log loss finite when a probability underflows.
    of_true_label = np.maximum(probabilities[:, labeled, labels], np.finfo(float).tiny)
    return pd.DataFrame({"accuracy": accuracy, "log_loss": -np.log(of_true_label).mean(1)})


def assign_folds(corpus: Corpus, folds: int, seed: int) -> np.ndarray:
    """Assign each labeled document to a random fold, with every label spread evenly over them.

    An unlabeled document is in no fold, and gets -1.
    """
    labels = corpus.label_ids
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    for label, size in zip(corpus.classes, np.bincount(labels[shuffled]), strict=False):
        if size == 1:
            raise InputError(
                f"only one document is labeled {label!r}, and cross-validation needs two, so that "
                "one is left to learn from; label another, or give n_subtopics yourself"
            )
    arguments.whole_number("folds", folds, least=2, most=len(shuffled))
    grouped_by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    fold = np.full(len(corpus), -1)
    fold[grouped_by_label] = np.arange(len(shuffled)) % folds
    return fold
