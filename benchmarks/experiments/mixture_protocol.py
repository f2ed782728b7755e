"""What the mixture experiments share: words, labeled samples, fits and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import pages
from ppl_models import Corpus

SEEDS = range(5)
LENGTH = 200
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"  # Okabe-Ito


def count_words(train: Sequence[dict], test: Sequence[dict] = ()) -> sparse.csr_matrix:
    """Counts for `train` and then `test`, of the words in two or more training documents."""
    words = CountVectorizer(token_pattern="[a-z]{2,}", stop_words="english", min_df=2)
    parts = [words.fit_transform(row["text"] for row in train)]
    if test:
        parts.append(words.transform(row["text"] for row in test))
    return sparse.vstack(parts, format="csr")


def sample(labels: np.ndarray, sizes: Mapping[Any, int], seed: int) -> np.ndarray:
    """A mask of so many random documents of each label. A seed's smaller samples are nested."""
    order, chosen = (
        np.random.default_rng(seed).permutation(len(labels)),
        np.zeros(len(labels), bool),
    )
    for label, size in sizes.items():
        chosen[order[labels[order] == label][:size]] = True
    return chosen


def partly_labeled(counts: sparse.csr_matrix, labels: np.ndarray, shown: np.ndarray) -> Corpus:
    """A corpus that has only the labels under the mask."""
    return Corpus.from_counts(counts, labels=np.where(shown, labels.astype(object), None))


def by_em(model: Any, corpus: Corpus, seed: int, **options: Any) -> Any:
    return model.fit(corpus, method="em", seed=seed, progress=False, **options)


def accuracy(fit: Any, test: Corpus, labels: np.ndarray) -> float:
    """In percent."""
    return float(100 * np.mean(fit.predict(test).to_numpy() == labels))


def two_panels() -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def link(figure: Figure, name: str, description: str) -> str:
    """Save the figure, and return the Markdown that shows it."""
    pages.FIGURES.mkdir(exist_ok=True)
    figure.savefig(pages.FIGURES / f"{name}.png", dpi=100)
    return f"![{description}](figures/{name}.png)"
