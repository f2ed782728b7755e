"""Does one keyword for each label sort real titles by their labels?"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from ppl_models import LDA, ModelWarning, read_corpus

# The names of the labels 1 to 20. "visual" stands for visual-studio.
NAMES = (
    "wordpress oracle svn apache excel matlab visual cocoa osx bash spring hibernate scala "
    "sharepoint ajax qt drupal linq haskell magento"
)
READINGS = {
    "Stop words out, words in two titles": {"stop_words": "english", "min_df": 2},
    "Stop words out": {"stop_words": "english"},
    "Every word": {},
}


def run(folder: Path) -> str:
    warnings.simplefilter("ignore", ModelWarning)
    model = LDA(20, keywords={name: [name] for name in NAMES.split()})
    rows = {}
    for reading, options in READINGS.items():
        corpus = read_corpus(folder / "stackoverflow.jsonl.gz", **options)
        topic_of_label = np.array(corpus.labels, int) - 1
        fit = model.fit(corpus, keep=[], progress=False)
        main_topics = fit.posterior.means["doc_topic"].values.argmax(2)
        by_chain = (main_topics == topic_of_label).mean(1)
        rows[reading] = {
            "Best chain by log joint": by_chain[fit.best_chain],
            "Lowest chain": by_chain.min(),
            "Highest chain": by_chain.max(),
            "Reliable topics": int((fit.topics()["status"] == "reliable").sum()),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Main topic is the label")
    return pages.markdown(table, ".3f")
