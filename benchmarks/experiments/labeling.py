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


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(bins)


def believability(task: Task, size: int) -> dict[str, object]:
    runs = []
    for seed in range(RUNS):
        model = task.fit(task.sample(size, seed))
        (confidence, right), said = task.on_test(model), model.estimated_accuracy
        means = right.mean(), confidence.mean(), calibration_error(confidence, right)
        runs.append(
            (*means, said.estimate, said.high - said.low, said.low <= right.mean() <= said.high)
        )
    names = ["Accuracy", "Confidence", "Calibration error", "Estimate", "Interval's width"]
    *means, held = np.mean(runs, axis=0)
    return dict(zip(names, means, strict=True)) | {"Held": f"{held * RUNS:.0f} of {RUNS}"}


def asking(task: Task, seed: int) -> dict[str, float]:
    rows = task.sample(FIRST, seed)
    rest = np.random.default_rng([seed, 1]).permutation(np.delete(np.arange(len(task.y)), rows))
    at_random, model = task.fit(np.append(rows, rest[: ROUNDS * ROUND])), task.fit(rows)
    found = {"first": task.on_test(model)[1].mean(), "random": task.on_test(at_random)[1].mean()}
    for _ in range(ROUNDS):
        rows = np.append(rows, model.label_next(ROUND)["row"])
        model = task.fit(rows)
    said = model.estimated_accuracy
    found |= {"chosen": task.on_test(model)[1].mean(), "estimate": said.estimate}
    return found | {"pessimistic": said.pessimistic}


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


def run(folder: Path) -> str:
    news = Task(Split(pages.rows(folder, "20newsgroups")), balanced=True)
    reuters = Task(largest_topics(pages.rows(folder, "reuters")), balanced=False)
    cases = [("20 Newsgroups", news, n) for n in (100, 300)]
    cases += [("Reuters", reuters, n) for n in (40, 240)]
    trust = {f"{name}, {size}": believability(task, size) for name, task, size in cases}
    pruning = {f"{name}, {size}": by_pruning(task, size) for name, task, size in cases[::2]}
    tables = [pd.DataFrame(x.values(), list(x)).rename_axis("Labels") for x in (trust, pruning)]
    asked = pd.DataFrame([asking(news, seed) for seed in SEEDS]).mean()
    return f"""### Confidence and the estimate of accuracy

Means of {RUNS} seeds, on the test documents of the first two tasks above. The calibration error is
the mean gap between confidence and accuracy in {BINS} bins of equal width. "Held" counts the 90%
intervals that hold the test accuracy.

{pages.markdown(tables[0], ".3f")}

### Which rows to label

On 20 Newsgroups, {FIRST} labels give {asked["first"]:.1%}. {ROUNDS} rounds of {ROUND} more by \
`label_next` give {asked["chosen"]:.1%}, and
as many at random {asked["random"]:.1%} ({len(SEEDS)} seeds). After those rounds the estimate is \
{asked["estimate"]:.1%}. From the labels alone,
with no record of how they were chosen, it is called pessimistic in {asked["pessimistic"]:.0%} of \
the runs.

### Pruning

Accuracy on the unlabeled training rows under each [command's pruning](input.md), over
{len(SEEDS)} seeds:

{pages.markdown(tables[1])}
"""
