"""Whether the classifier knows how good it is, which rows it asks for, and what pruning costs."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.experiments.classifier import SEEDS, Split, choose, largest_topics, quotas
from ppl_models import Corpus, TextClassifier
from ppl_models.cli.options import CLASSIFIER_PRUNING, USUAL_PRUNING

RUNS, BINS = 10, 10
FIRST, ROUNDS, ROUND = 40, 3, 20
PRUNINGS = {
    "None": {},
    "`classify`'s": CLASSIFIER_PRUNING[max(CLASSIFIER_PRUNING)],
    "`fit`'s": USUAL_PRUNING[max(USUAL_PRUNING)],
}


class Task:
    def __init__(self, data: Split, *, balanced: bool) -> None:
        classes, self.y = np.unique(data.train["label"], return_inverse=True)
        self.data, self.balanced = data, balanced
        self.test, self.truth = data.test_counts, classes.searchsorted(data.test["label"])

    def sample(self, size: int, seed: int) -> np.ndarray:
        return choose(self.y, quotas(self.y, size, self.balanced), np.random.default_rng(seed))

    def shown(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(len(self.y)), rows), self.y, None)

    def fit(self, rows: np.ndarray) -> TextClassifier:
        return TextClassifier().fit(Corpus.from_counts(self.data.counts, labels=self.shown(rows)))

    def on_test(self, model: TextClassifier) -> tuple[np.ndarray, np.ndarray]:
        """Each test document's confidence, and whether it is right."""
        odds = model.predict_proba(Corpus.from_counts(self.test))
        return odds.max(axis=1).to_numpy(), odds.idxmax(axis=1).to_numpy() == self.truth

    def on_unlabeled(self, model: TextClassifier, labeled: np.ndarray) -> float:
        return np.delete(model.explain(n=1)["predicted_label"] == self.y, labeled).mean()


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(bins)


def believability(task: Task, size: int) -> dict[str, object]:
    runs, held = [], np.zeros(2, int)
    for seed in range(RUNS):
        model = task.fit(rows := task.sample(size, seed))
        (confidence, right), said = task.on_test(model), model.estimated_accuracy
        truths = np.array([task.on_unlabeled(model, rows), right.mean()])
        held += (said.low <= truths) & (truths <= said.high)
        means = confidence.mean(), calibration_error(confidence, right)
        runs.append((said.estimate, said.high - said.low, *truths, *means))
    names = ["Estimate", "Width", "Unlabeled", "Test", "Confidence", "Calibration error"]
    counts = {"Held, unlabeled": str(held[0]), "Held, test": str(held[1])}
    return dict(zip(names, np.mean(runs, axis=0), strict=True)) | counts


def asking(task: Task, seed: int, balanced: bool) -> dict[str, float]:
    order = np.random.default_rng([seed, 1]).permutation(len(task.y))
    rows = task.sample(FIRST, seed) if balanced else order[:FIRST]
    more = np.append(rows, order[~np.isin(order, rows)][: ROUNDS * ROUND])
    model = task.fit(rows)
    found = {"At first": model, "More at random": task.fit(more)}
    for _ in range(ROUNDS):
        rows = np.append(rows, model.label_next(ROUND)["row"])
        model = found["More by `label_next`"] = task.fit(rows)
    said = model.estimated_accuracy
    accuracies = {name: 100 * task.on_test(each)[1].mean() for name, each in found.items()}
    return accuracies | {"Its estimate": 100 * said.estimate, "Flagged": 100.0 * said.pessimistic}


def by_pruning(task: Task, size: int) -> dict[str, float]:
    """Accuracy on the unlabeled training documents, as the command reads them."""
    found = dict.fromkeys(PRUNINGS, 0.0)
    for seed in SEEDS:
        shown = task.shown(task.sample(size, seed))
        corpus = Corpus.from_texts(task.data.train["text"], labels=shown, stop_words="english")
        for name, limits in PRUNINGS.items():
            filled = TextClassifier().fit(corpus.pruned(**limits)).explain(n=1)["predicted_label"]
            found[name] += 100 * (filled == task.y)[pd.isna(shown)].mean() / len(SEEDS)
    return found


def on_trust(cases: list[tuple[str, Task, int]]) -> str:
    trust = {f"{name}, {size}": believability(task, size) for name, task, size in cases}
    return f"""### Confidence and the estimate of accuracy

Means of {RUNS} seeds, on the first two tasks above. The estimate and its 90% interval's width are
beside the true accuracy on the unlabeled training rows, and on the test documents, which were
written later. "Held" counts the intervals that hold each. Confidence is on the test documents, and
so is the calibration error: its mean gap to accuracy in {BINS} bins of equal width.

{pages.markdown(pd.DataFrame(trust.values(), list(trust)).rename_axis("Labels"), ".3f")}"""


def on_asking(task: Task) -> str:
    starts = {"Two of each class": True, "At random": False}
    runs = [pd.DataFrame([asking(task, s, even) for s in SEEDS]).mean() for even in starts.values()]
    return f"""### Which rows to label

Test accuracy on 20 Newsgroups from {FIRST} labels, and after {ROUNDS} rounds of {ROUND} more \
({len(SEEDS)} seeds).
"Flagged" is the percentage of estimates called pessimistic from the labels alone, with no record of
how they were chosen.

{pages.markdown(pd.DataFrame(runs, pd.Index(list(starts), name="The first labels")))}"""


def on_pruning(cases: list[tuple[str, Task, int]]) -> str:
    found = {f"{name}, {size}": by_pruning(task, size) for name, task, size in cases}
    return f"""### Pruning

Accuracy on the unlabeled training rows under each [command's pruning](input.md), over
{len(SEEDS)} seeds:

{pages.markdown(pd.DataFrame(found.values(), list(found)).rename_axis("Labels"))}"""


def tasks(folder: Path) -> list[tuple[str, Task, int]]:
    news = Task(Split(pages.rows(folder, "20newsgroups")), balanced=True)
    reuters = Task(largest_topics(pages.rows(folder, "reuters")), balanced=False)
    cases = [("20 Newsgroups", news, n) for n in (100, 300)]
    return cases + [("Reuters", reuters, n) for n in (40, 240)]


def run(folder: Path) -> str:
    cases = tasks(folder)
    return "\n\n".join([on_trust(cases), on_asking(cases[0][1]), on_pruning(cases[::2])])
