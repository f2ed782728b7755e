"""Do default clusters recover the labels of short texts and of long ones?"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks import pages
from ppl_models import Corpus, ModelWarning, MultinomialMixture

CORPORA = {
    "stackoverflow": "Stack Overflow",
    "banking77": "Banking77",
    "20newsgroups": "20 Newsgroups",
}


def matched_accuracy(clusters: np.ndarray, labels: list[str]) -> float:
    """The share of documents that are right under the best one-to-one naming of the clusters."""
    together = pd.crosstab(clusters, np.array(labels)).to_numpy()
    return together[linear_sum_assignment(together, maximize=True)].sum() / len(labels)


def run(folder: Path) -> str:
    warnings.simplefilter("ignore", ModelWarning)
    results = {}
    for name, title in CORPORA.items():
        rows = [row for row in pages.rows(folder, name) if row.get("split", "train") == "train"]
        labels = [row["label"] for row in rows]
        corpus = Corpus.from_texts([row["text"] for row in rows], stop_words="english", min_df=2)
        n_clusters = len(set(labels))
        for prior, options in {"default": {}, "`beta=1`": {"beta": 1}}.items():
            model = MultinomialMixture(n_clusters=n_clusters, **options)
            fit = model.fit(corpus, chains=2, keep=[], progress=False)
            clusters = fit.mean("doc_label").values.argmax(1)
            results[f"{title}, {prior}"] = {
                "Accuracy": matched_accuracy(clusters, labels),
                "Clusters in use": f"{(fit.topics()['size'] > 0).sum()} of {n_clusters}",
            }
    return pages.markdown(pd.DataFrame.from_dict(results, orient="index"), ".3f")
