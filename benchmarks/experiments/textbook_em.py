"""Naive Bayes and EM on 20 Newsgroups, as Nigam, McCallum and Mitchell (2006) ran them."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.experiments import mixture_protocol as protocol
from benchmarks.experiments.mixture_protocol import BLUE, GREEN, LENGTH, ORANGE, SEEDS
from ppl_models import Corpus, MultinomialMixture

SIZES = (20, 100, 300, 1000, 2000, 5000)
PAPER = {
    "Paper: naive Bayes": {20: 20.3, 100: 37.1, 300: 52.1, 1000: 65.8},
    "Paper: EM": {20: 35.3, 100: 55.4, 300: 66.3, 1000: 72.5},
}
METHODS = {  # normalize_length, and the options of the fit
    "Naive Bayes": (LENGTH, {"max_iter": 0}),
    "EM": (LENGTH, {}),
    "EM on raw counts": (None, {}),
}


def measure(folder: Path) -> pd.DataFrame:
    """A row for each fit."""
    rows = pages.rows(folder, "20newsgroups")
    train, test = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    counts = protocol.count_words(train, test)
    labels, truth = (np.array([row["label"] for row in part]) for part in (train, test))
    new, classes, found = Corpus.from_counts(counts[len(train) :]), np.unique(labels), []
    for size in SIZES:
        for seed in SEEDS:
            shown = protocol.sample(labels, dict.fromkeys(classes, size // len(classes)), seed)
            corpus = protocol.partly_labeled(counts[: len(train)], labels, shown)
            for method, (length, options) in METHODS.items():
                model = MultinomialMixture(normalize_length=length)
                fit = protocol.by_em(model, corpus, seed, **options)
                accuracy = protocol.accuracy(fit, new, truth)
                found.append((method, size, accuracy, float(fit.history[-1])))
    return pd.DataFrame(found, columns=["method", "size", "accuracy", "objective"])


def draw(table: pd.DataFrame, em: pd.DataFrame) -> str:
    figure, (curve, cloud) = protocol.two_panels()
    for method, color in zip(METHODS, (ORANGE, BLUE, GREEN), strict=True):
        curve.plot(table.loc[method], "o-", color=color, label=method)
    for method, color in zip(PAPER, (ORANGE, BLUE), strict=True):
        curve.plot(table.loc[method], "x--", color=color, label=method)
    curve.set(xscale="log", xlabel="Labeled documents", ylabel="Test accuracy (%)")
    curve.set_xticks(SIZES, map(str, SIZES))
    curve.legend(frameon=False)
    for (size, fits), marker in zip(em.groupby("size"), "os^vD*", strict=True):
        cloud.plot(fits["objective"] / 1e6, fits["accuracy"], marker, color=BLUE, label=size)
    cloud.set(xlabel="Log posterior after EM (millions)", ylabel="Test accuracy (%)")
    cloud.locator_params(axis="x", nbins=5)
    cloud.legend(title="Labeled", loc="lower right", ncols=2)
    return protocol.link(figure, "textbook_em", "Accuracy against labels and against log posterior")


def run(folder: Path) -> str:
    fits = measure(folder)
    ours = fits.pivot_table("accuracy", "method", "size").loc[list(METHODS)]
    table = pd.concat([pd.DataFrame(PAPER).T, ours]).rename_axis("Labeled documents")
    em = fits[fits["method"] == "EM"]
    return f"{pages.markdown(table)}\n\n{draw(table, em)}"
