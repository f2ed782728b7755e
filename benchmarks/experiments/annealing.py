"""Deterministic annealing against plain EM, on the five comp.* newsgroups."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, special

from benchmarks import pages
from benchmarks.experiments import mixture_protocol as protocol
from benchmarks.experiments.mixture_protocol import BLUE, GREEN, LENGTH, ORANGE, SEEDS
from ppl_models import Corpus, MultinomialMixture

SIZES = (10, 25, 50)
WORDS, UNLABELED_PER_GROUP = 4000, 600
PAPER = {
    "Paper: EM": {10: 58.0, 25: 66.9, 50: 72.5},
    "Paper: annealed": {10: 55.3, 25: 70.2, 50: 75.8},
}
METHODS = {"Naive Bayes": {"max_iter": 0}, "EM": {}, "Annealed": {"anneal": True}}


def mutual_information(counts: sparse.csr_matrix, labels: np.ndarray) -> np.ndarray:
    """Between each word's presence and the label. scikit-learn's takes one word at a time."""
    member = np.equal.outer(labels, np.unique(labels)).astype(float)
    present = counts.sign().T @ member
    joint = np.stack([present, member.sum(0) - present], axis=1) / len(labels)
    independent = joint.sum(1, keepdims=True) * joint.sum(2, keepdims=True)
    return special.rel_entr(joint, independent).sum((1, 2))


def measure(folder: Path) -> pd.DataFrame:
    """A row for each fit."""
    rows = [row for row in pages.rows(folder, "20newsgroups") if row["label"].startswith("comp.")]
    counts, labels = protocol.count_words(rows), np.array([row["label"] for row in rows])
    groups, information = np.unique(labels), mutual_information(counts, labels)
    counts = counts[:, np.sort(np.argsort(-information, kind="stable")[:WORDS])]
    model, found = MultinomialMixture(normalize_length=LENGTH), []
    for size in SIZES:
        for seed in SEEDS:
            each = size // len(groups)
            shown = protocol.sample(labels, dict.fromkeys(groups, each), seed)
            train = protocol.sample(labels, dict.fromkeys(groups, each + UNLABELED_PER_GROUP), seed)
            corpus = protocol.partly_labeled(counts[train], labels[train], shown[train])
            new = Corpus.from_counts(counts[~train])
            for method, options in METHODS.items():
                fit = protocol.by_em(model, corpus, seed, **options)
                accuracy = protocol.accuracy(fit, new, labels[~train])
                found.append((method, size, seed, accuracy, float(fit.history[-1])))
    return pd.DataFrame(found, columns=["method", "size", "seed", "accuracy", "objective"])


def draw(table: pd.DataFrame, gain: pd.DataFrame) -> str:
    figure, (curve, cloud) = protocol.two_panels()
    for method, color in zip(METHODS, (ORANGE, BLUE, GREEN), strict=True):
        curve.plot(table.loc[method], "o-", color=color, label=method)
    for method, color in zip(PAPER, (BLUE, GREEN), strict=True):
        curve.plot(table.loc[method], "x--", color=color, label=method)
    curve.set(xlabel="Labeled documents", ylabel="Test accuracy (%)", xticks=SIZES)
    curve.set_ylim(bottom=20)
    curve.legend(frameon=False, loc="lower right", ncols=2)
    cloud.axhline(0, color="gray", linewidth=0.5)
    for (size, fits), marker in zip(gain.groupby("size"), "os^", strict=True):
        cloud.plot(fits["objective"], fits["accuracy"], marker, color=GREEN, label=size)
    cloud.set(
        xlabel="Log posterior, annealed less EM", ylabel="Accuracy, annealed less EM (points)"
    )
    cloud.legend(title="Labeled")
    return protocol.link(figure, "annealing", "What annealing gains, on average and in each run")


def run(folder: Path) -> str:
    fits = measure(folder)
    ours = fits.pivot_table("accuracy", "method", "size").loc[list(METHODS)]
    table = pd.concat([pd.DataFrame(PAPER).T, ours]).rename_axis("Labeled documents")
    by_method = fits.set_index(["method", "size", "seed"])
    gain = by_method.loc["Annealed"] - by_method.loc["EM"]
    return f"{pages.markdown(table)}\n\n{draw(table, gain)}"
