"""Predicting CiteULike's tags from an article's words."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning, read_corpus

RUN: dict[str, Any] = {
    "chains": 4,
    "warmup": 160,
    "draws": 20,
    "thin": 2,
    "keep": [],
    "start": "random",
    "learn_priors": ["gamma"],
    "progress": False,
}
MODELS = {
    "CTM, 200 topics": CTM(200, alpha=0.03),
    "NCTM, 200 topics": NCTM(200, alpha=0.03),
    "NCTM, 50 topics": NCTM(50),
    "NCTM, 50 topics, `relevance_by_topic=True`": NCTM(50, relevance_by_topic=True),
}
LARGE = NCTM(3000, alpha=0.01, beta=0.003, gamma=0.002)
LARGE_RUN: dict[str, Any] = {
    "chains": 3,
    "warmup": 150,
    "draws": 15,
    "thin": 4,
    "keep": [],
    "progress": False,
}


def tag_counts(corpus: Corpus) -> sparse.csr_array:
    shape = len(corpus), len(corpus.tag_vocabulary)
    return sparse.csr_array((np.ones(len(corpus.tag_tokens.id)), tuple(corpus.tag_tokens)), shape)


def precision_at_5(scores: np.ndarray, test: Corpus) -> float:
    best = np.argpartition(-scores, 5)[:, :5]
    return float(np.take_along_axis(tag_counts(test).toarray() > 0, best, 1).mean())


def neighbor_scores(train: Corpus, test: Corpus) -> np.ndarray:
    """The tags of the 50 nearest articles by TF-IDF, weighted by squared cosine."""
    tfidf = TfidfTransformer().fit(train.counts)
    index = NearestNeighbors(n_neighbors=50, metric="cosine").fit(tfidf.transform(train.counts))
    weights = index.kneighbors_graph(tfidf.transform(test.counts), mode="distance")
    weights.data = (1 - weights.data) ** 2
    return (weights @ tag_counts(train)).toarray()


def split(folder: Path) -> tuple[Corpus, Corpus]:
    corpus = read_corpus(folder / "citeulike.jsonl.gz", tokenizer=str.split, min_tag_df=10)
    usable, held_out = tag_counts(corpus).sum(1) > 0, np.arange(len(corpus)) % 10 == 0
    return corpus[usable & ~held_out], corpus[usable & held_out]


def large(folder: Path) -> tuple[tuple[float, float], str]:
    """Its row of the table, and what it took. For a process of its own."""
    warnings.simplefilter("ignore", ModelWarning)
    train, test = split(folder)
    fitting, fit = common.timed(LARGE.fit, train, **LARGE_RUN)
    predicting, scores = common.timed(fit.predict_tags, test, include_noise=True)
    peak = common.peak_gigabytes()
    perplexity = np.exp(-np.log(scores.to_numpy()[tuple(test.tag_tokens)]).mean())
    diagnosing, _ = common.timed(fit.diagnose)
    row = {
        "Seconds to fit": f"{fitting:.0f}",
        "To predict": f"{predicting:.0f}",
        "To diagnose": f"{diagnosing:.0f}",
        "Peak GB": peak,
    }
    cost = pages.table_of({f"NCTM, {LARGE.n_topics:,} topics": row}, "On two cores")
    return (float(perplexity), precision_at_5(scores.to_numpy(), test)), cost


def run(folder: Path) -> dict[str, str]:
    train, test = split(folder)
    of_large, cost = common.in_new_process(large, folder)
    print(of_large, cost, flush=True)
    frequency = normalize([tag_counts(train).sum(0) + 0.01], "l1")[0]
    by_frequency = np.exp(-np.log(frequency[test.tag_tokens.id]).mean())
    rows = {
        "Tag frequency": (by_frequency, precision_at_5(np.tile(frequency, (len(test), 1)), test))
    }
    noise = {}
    for name, model in MODELS.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)
            fit = model.fit(train, **RUN)
        scores = fit.predict_tags(test, include_noise=True).to_numpy()
        rows[name] = (fit.tag_perplexity(test), precision_at_5(scores, test))
        if isinstance(model, NCTM):
            tags = ", ".join(f"`{tag}`" for tag in fit.noise_tags()["tag"].head(12))
            noise[name] = {"`relevance`": float(fit.mean("relevance")), "The surest noise": tags}
    rows[f"NCTM, {LARGE.n_topics:,} topics"] = of_large
    rows["50 nearest neighbors by TF-IDF"] = (
        np.nan,
        precision_at_5(neighbor_scores(train, test), test),
    )
    table = pd.DataFrame(
        [
            ("" if np.isnan(perplexity) else f"{perplexity:,.0f}", p)
            for perplexity, p in rows.values()
        ],
        pd.Index(list(rows), name="Method"),
        ["Tag perplexity", "Precision at 5"],
    )
    return {
        "tag_prediction": pages.markdown(table, ".3f"),
        "tag_prediction_cost": cost,
        "surest_noise": pages.table_of(noise, "Model", ".2f"),
    }
