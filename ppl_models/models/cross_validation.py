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
    """Each model's accuracy and log loss over the labeled documents, each held out once."""
    for model in models:
        model.check_corpus(corpus)
    if "method" in em_options:
        raise InputError("cross_validate always fits by EM; leave method out")
    seed = arguments.whole_number("seed", seed, least=0, most=2**32 - 1)
    fold = deal(corpus, folds, seed)
    odds = np.zeros((len(models), len(corpus), len(corpus.classes)))
    total = folds * len(models)
    with tqdm(total=total, desc="Cross-validation", disable=not progress, leave=False) as bar:
        for k in range(folds):
            train, test = corpus[fold != k], corpus[fold == k]
            for i, model in enumerate(models):
                fit = model.fit(train, method="em", seed=seed, progress=False, **em_options)
                odds[i, fold == k] = fit.predict_proba(test)
                bar.update()
    labeled = np.flatnonzero(fold >= 0)
    labels = corpus.label_ids[labeled]
    right = np.maximum(odds[:, labeled, labels], np.finfo(float).tiny)
    accuracy = (odds[:, labeled].argmax(2) == labels).mean(1)
    return pd.DataFrame({"accuracy": accuracy, "log_loss": -np.log(right).mean(1)})


def deal(corpus: Corpus, folds: int, seed: int) -> np.ndarray:
    """Each document's fold, with every label spread evenly. Unlabeled documents are in none: -1."""
    labels = corpus.label_ids
    labeled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    for label, size in zip(corpus.classes, np.bincount(labels[labeled]), strict=False):
        if size == 1:
            raise InputError(
                f"only one document is labeled {label!r}, and cross-validation needs two, so that "
                "one is left to learn from; label another, or give n_subtopics yourself"
            )
    arguments.whole_number("folds", folds, least=2, most=len(labeled))
    fold = np.full(len(corpus), -1)
    fold[labeled[np.argsort(labels[labeled], kind="stable")]] = np.arange(len(labeled)) % folds
    return fold
