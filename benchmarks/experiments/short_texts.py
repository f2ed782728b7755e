"""The classifier on one-line texts: its estimate of accuracy, keywords, and an encoder.

The encoder needs `pip install sentence-transformers`, and downloads its model.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks import pages
from benchmarks.experiments.classifier import sample_rows
from benchmarks.experiments.keywords import NAMES
from ppl_models import TextClassifier
from ppl_models.classifier.explaining import LABEL_LOOKS_WRONG

CORPORA = {"banking77": "Banking77", "stackoverflow": "Stack Overflow"}
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

RANDOM_LABELS, RANDOM_RUNS = 300, 20
LABELS_PER_CLASS, BALANCED_RUNS = 5, 3


class Texts(NamedTuple):
    """A corpus's training texts, and the number of each one's class."""

    texts: list[str]
    y: np.ndarray

    @classmethod
    def read(cls, folder: Path, name: str) -> "Texts":
        rows = [row for row in pages.rows(folder, name) if row.get("split", "train") == "train"]
        labels = [int(row["label"]) if name == "stackoverflow" else row["label"] for row in rows]
        return cls([row["text"] for row in rows], np.unique(labels, return_inverse=True)[1])

    def classify(self, model: TextClassifier, labeled: np.ndarray) -> tuple[float, pd.DataFrame]:
        """Fit to these rows' labels. Return the accuracy on the others, and the explanations."""
        is_labeled = np.isin(np.arange(len(self.y)), labeled)
        table = model.fit(self.texts, np.where(is_labeled, self.y, None)).explain(n=1)
        return float((table["predicted_label"] == self.y)[~is_labeled].mean()), table


def estimates(data: Texts) -> dict[str, object]:
    """How the estimate of accuracy and the warning about labels do, with labels drawn at random."""
    runs = []
    for seed in range(RANDOM_RUNS):
        labeled = np.random.default_rng(seed).permutation(len(data.y))[:RANDOM_LABELS]
        model = TextClassifier()
        accuracy, table = data.classify(model, labeled)
        estimate, low, high, *_ = model.estimated_accuracy
        is_marked = table["warning"].iloc[labeled] == LABEL_LOOKS_WRONG
        assert model.tokenizing is not None
        runs.append(
            {
                "Accuracy": 100 * accuracy,
                "Estimate": 100 * estimate,
                "Width": 100 * (high - low),
                "Right labels marked": 100 * is_marked.mean(),
                "Held": low <= accuracy <= high,
                "Stop words kept": not model.tokenizing.stop_words,
            }
        )
    table = pd.DataFrame(runs)
    counted = ["Held", "Stop words kept"]
    return table.drop(columns=counted).mean().to_dict() | table[counted].sum().to_dict()


def views(data: Texts, keywords: dict[int, list[str]] | None) -> dict[str, float]:
    """The accuracy with a few labels of each class, with and without an encoder or keywords."""
    from sentence_transformers import SentenceTransformer

    vectors = SentenceTransformer(SENTENCE_MODEL).encode(data.texts)
    vector_of = dict(zip(data.texts, vectors, strict=True))
    models = {
        "`TextClassifier()`": TextClassifier(),
        "With `encoder=`": TextClassifier(encoder=lambda texts: [vector_of[t] for t in texts]),
    }
    if keywords:
        models["With `keywords=`"] = TextClassifier(keywords=keywords)
    runs = []
    for seed in range(BALANCED_RUNS):
        sizes = np.full(data.y.max() + 1, LABELS_PER_CLASS)
        labeled = sample_rows(data.y, sizes, np.random.default_rng(seed))
        peer = LogisticRegression(C=100, max_iter=1000).fit(vectors[labeled], data.y[labeled])
        is_right = np.delete(peer.predict(vectors) == data.y, labeled)
        run = {name: data.classify(model, labeled)[0] for name, model in models.items()}
        runs.append({"Logistic regression on the vectors": is_right.mean()} | run)
    accuracies = pd.DataFrame(runs).mean().to_dict()
    if keywords:
        no_rows = np.zeros(0, int)
        accuracies["Keywords, and no labels"], _ = data.classify(
            models["With `keywords=`"], no_rows
        )
    return {name: 100 * accuracy for name, accuracy in accuracies.items()}


def run(folder: Path) -> str:
    corpora = {title: Texts.read(folder, name) for name, title in CORPORA.items()}
    keywords = {"Stack Overflow": {label: [name] for label, name in enumerate(NAMES.split())}}
    of_estimates = {title: estimates(data) for title, data in corpora.items()}
    of_views = {title: views(data, keywords.get(title)) for title, data in corpora.items()}
    tables = [
        pd.DataFrame.from_dict(of_estimates, orient="index").rename_axis(f"{RANDOM_LABELS} labels"),
        pd.DataFrame(of_views).rename_axis(f"{LABELS_PER_CLASS} labels of each class"),
    ]
    return "\n\n".join(map(pages.markdown, tables))
