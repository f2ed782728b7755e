"""Whether the classifier knows how good it is, which rows it asks for, and what pruning costs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.experiments.classifier import (
    SEEDS,
    Split,
    labels_per_class,
    largest_topics,
    sample_rows,
)
from ppl_models import Corpus, TextClassifier
from ppl_models.cli.options import CLASSIFIER_PRUNING, USUAL_PRUNING

CALIBRATION_SEEDS = 10
CONFIDENCE_BINS = 10

# The experiment on `label_next` starts from some labels, and adds more in rounds.
FIRST_LABELS = 40
ROUNDS = 3
LABELS_PER_ROUND = 20

# The limits that each command applies to the largest files, by the names of their columns.
PRUNINGS = {
    "None": {},
    "`classify`'s": CLASSIFIER_PRUNING[max(CLASSIFIER_PRUNING)],
    "`fit`'s": USUAL_PRUNING[max(USUAL_PRUNING)],
}


class Task:
    """A corpus with all of its true labels, of which an experiment shows the classifier a few."""

    def __init__(self, data: Split, *, balanced: bool) -> None:
        self.data = data
        self.balanced = balanced  # whether a sample has as many labels for each class
        classes, self.y = np.unique(data.train["label"], return_inverse=True)
        self.test_y = classes.searchsorted(data.test["label"])

    def sample(self, n_labels: int, seed: int) -> np.ndarray:
        """Draw the training rows to label."""
        sizes = labels_per_class(self.y, n_labels, self.balanced)
        return sample_rows(self.y, sizes, np.random.default_rng(seed))

    def partial_labels(self, labeled: np.ndarray) -> np.ndarray:
        """The true labels of these rows, and None for all the others."""
        return np.where(np.isin(np.arange(len(self.y)), labeled), self.y, None)

    def fit(self, labeled: np.ndarray) -> TextClassifier:
        corpus = Corpus.from_counts(self.data.counts, labels=self.partial_labels(labeled))
        return TextClassifier().fit(corpus)

    def test(self, model: TextClassifier) -> tuple[np.ndarray, np.ndarray]:
        """The confidence in each test document's prediction, and whether it is right."""
        probabilities = model.predict_proba(Corpus.from_counts(self.data.test_counts))
        confidence = probabilities.max(axis=1).to_numpy()
        return confidence, probabilities.idxmax(axis=1).to_numpy() == self.test_y

    def unlabeled_accuracy(self, model: TextClassifier, labeled: np.ndarray) -> float:
        """The accuracy on the training rows whose labels the model was not shown."""
        is_right = model.explain(n=1)["predicted_label"] == self.y
        return np.delete(is_right, labeled).mean()


class Case(NamedTuple):
    """A task with a number of labels, which is one row of a table."""

    corpus_name: str
    task: Task
    n_labels: int

    @property
    def name(self) -> str:
        return f"{self.corpus_name}, {self.n_labels}"


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in bins of confidence of equal width."""
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def measure_calibration(task: Task, n_labels: int) -> dict[str, object]:
    """Compare the classifier's estimate of accuracy, and its confidence, with the truth."""
    runs = []
    held_unlabeled = 0
    held_test = 0
    for seed in range(CALIBRATION_SEEDS):
        labeled = task.sample(n_labels, seed)
        model = task.fit(labeled)
        estimated = model.estimated_accuracy
        confidence, is_right = task.test(model)
        run = {
            "Estimate": estimated.estimate,
            "Width": estimated.high - estimated.low,
            "Unlabeled": task.unlabeled_accuracy(model, labeled),
            "Test": is_right.mean(),
            "Confidence": confidence.mean(),
            "Calibration error": calibration_error(confidence, is_right),
        }
        runs.append(run)
        if estimated.low <= run["Unlabeled"] <= estimated.high:
            held_unlabeled += 1
        if estimated.low <= run["Test"] <= estimated.high:
            held_test += 1
    means = pd.DataFrame(runs).mean(skipna=False).to_dict()
    return means | {"Held, unlabeled": str(held_unlabeled), "Held, test": str(held_test)}


def measure_label_next(task: Task, seed: int, balanced: bool) -> dict[str, float]:
    """Compare adding the labels that `label_next` asks for with adding as many at random."""
    shuffled = np.random.default_rng([seed, 1]).permutation(len(task.y))
    labeled = task.sample(FIRST_LABELS, seed) if balanced else shuffled[:FIRST_LABELS]
    random_rows = shuffled[~np.isin(shuffled, labeled)][: ROUNDS * LABELS_PER_ROUND]
    model = task.fit(labeled)
    models = {"At first": model, "More at random": task.fit(np.append(labeled, random_rows))}
    for _ in range(ROUNDS):
        labeled = np.append(labeled, model.label_next(LABELS_PER_ROUND)["row"])
        model = task.fit(labeled)
    models["More by `label_next`"] = model

    percentages = {}
    for name, fitted in models.items():
        _, is_right = task.test(fitted)
        percentages[name] = 100 * is_right.mean()
    percentages["Its estimate"] = 100 * model.estimated_accuracy.estimate
    percentages["Flagged"] = 100.0 if model.estimated_accuracy.pessimistic else 0.0
    return percentages


def measure_pruning(task: Task, n_labels: int) -> dict[str, float]:
    """Mean accuracy on the unlabeled training documents, read as each command reads them."""
    accuracy = dict.fromkeys(PRUNINGS, 0.0)
    for seed in SEEDS:
        labels = task.partial_labels(task.sample(n_labels, seed))
        corpus = Corpus.from_texts(task.data.train["text"], labels=labels, stop_words="english")
        for name, limits in PRUNINGS.items():
            model = TextClassifier().fit(corpus.pruned(**limits))
            is_right = model.explain(n=1)["predicted_label"] == task.y
            accuracy[name] += 100 * is_right[pd.isna(labels)].mean() / len(SEEDS)
    return accuracy


def calibration_section(cases: list[Case]) -> str:
    rows = [measure_calibration(case.task, case.n_labels) for case in cases]
    table = pd.DataFrame(rows, pd.Index([case.name for case in cases], name="Labels"))
    return pages.markdown(table, ".3f")


def label_next_section(task: Task) -> str:
    means = {}
    for start, balanced in {"Two of each class": True, "At random": False}.items():
        runs = [measure_label_next(task, seed, balanced) for seed in SEEDS]
        means[start] = pd.DataFrame(runs).mean()
    table = pd.DataFrame(means).T.rename_axis("The first labels")
    return pages.markdown(table)


def pruning_section(cases: list[Case]) -> str:
    rows = [measure_pruning(case.task, case.n_labels) for case in cases]
    table = pd.DataFrame(rows, pd.Index([case.name for case in cases], name="Labels"))
    return pages.markdown(table)


def run(folder: Path) -> dict[str, str]:
    """Run the experiments on the corpora in this folder, and return their tables."""
    news = Task(Split(pages.rows(folder, "20newsgroups")), balanced=True)
    reuters = Task(largest_topics(pages.rows(folder, "reuters")), balanced=False)
    news_few = Case("20 Newsgroups", news, 100)
    news_many = Case("20 Newsgroups", news, 300)
    reuters_few = Case("Reuters", reuters, 40)
    reuters_many = Case("Reuters", reuters, 240)
    return {
        "labeling": calibration_section([news_few, news_many, reuters_few, reuters_many]),
        "label_next": label_next_section(news),
        "pruning": pruning_section([news_few, reuters_few]),
    }
