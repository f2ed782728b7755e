"""Why the paper's subtopic figures are higher: one change at a time."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import rel_entr

from benchmarks import pages
from benchmarks.experiments import mixture_protocol as protocol
from benchmarks.experiments.mixture_protocol import LENGTH, SEEDS
from benchmarks.experiments.subtopics import PAPER, Task
from ppl_models import Corpus, SubtopicMixture

SIZES = (20, 50, 300)
CHANGES: dict[str, dict[str, Any]] = {
    "None": {},
    "Raw counts": {"length": None},
    "`beta=0.1`": {"beta": 0.1},
    "The best of 3 starts": {"restarts": 3},
    "EM stopped after 2 iterations": {"max_iter": 2},
    "300 words": {"words": 300},
    **{f"Raw counts, {size} words": {"length": None, "words": size} for size in SIZES},
}


def most_informative(counts: sparse.csr_matrix, is_topic: np.ndarray, size: int) -> np.ndarray:
    """The columns whose presence has the most mutual information with the label."""
    has = np.stack([(counts[is_topic == side] > 0).sum(0).A1 for side in (False, True)])
    joint = np.stack([has, np.bincount(is_topic)[:, None] - has]) / len(is_topic)
    apart = joint.sum(0, keepdims=True) * joint.sum(1, keepdims=True)
    return np.argsort(-rel_entr(joint, apart).sum((0, 1)), kind="stable")[:size]


def scores(
    task: Task,
    counts: sparse.csr_matrix,
    length: int | None = LENGTH,
    beta: float = 1.0,
    words: int | None = None,
    **options: Any,
) -> dict[str, float]:
    if words:
        kept = counts[:, most_informative(counts[task.labeled], task.is_topic[task.labeled], words)]
        task = Task(kept, task.is_topic, Corpus.from_counts(kept[-len(task.new) :]), task.seed)
    models = {n: SubtopicMixture({"other": n}, beta=beta, normalize_length=length) for n in (1, 10)}
    return {
        f"EM, {n}": task.score(protocol.by_em(model, task.corpus, task.seed, **options))
        for n, model in models.items()
    }


def run(folder: Path) -> str:
    rows = pages.rows(folder, "reuters")
    train, test = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    counts, found = protocol.count_words(train, test), {}
    new = Corpus.from_counts(counts[len(train) :])
    for topic, _ in Counter(tag for row in train for tag in row["tags"]).most_common(10):
        is_topic = np.array([topic in row["tags"] for row in train + test])
        for task in (Task(counts, is_topic, new, seed) for seed in SEEDS):
            for name, change in CHANGES.items():
                found[name, topic, task.seed] = scores(task, counts, **change)
    by_topic = pd.DataFrame(found).T.groupby(level=[0, 1], sort=False).mean()
    table = by_topic.groupby(level=0, sort=False).mean().rename_axis("Change")
    sized = by_topic.loc[list(CHANGES)[-len(SIZES) :]].groupby(level=1).max()
    table.loc["Raw counts, each topic's best of those sizes on the test set"] = sized.mean()
    table.loc["Paper"] = pd.Series(PAPER)
    return f"""### Why the paper's figures are higher

The same runs, with one thing changed. Words are chosen by their mutual information with the 50
labels.

{pages.markdown(table)}
"""
