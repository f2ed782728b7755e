"""Can NCTM tell planted noise tags from real ones, and why does it overrate `relevance`?"""

import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks import pages
from ppl_models import NCTM, Corpus, ModelWarning, read_corpus

TOPICS, NOISE_TAGS = 20, 10
RUN: dict[str, Any] = {
    "chains": 2,
    "warmup": 200,
    "draws": 50,
    "keep": [],
    "start": "random",
    "progress": False,
}
VARIANTS = {"NCTM": False, "`relevance_by_topic=True`": True}


def planted(messages: Corpus, per_doc: int, n_tags: int = NOISE_TAGS) -> Corpus:
    """Each message tagged with its group, and with noise tags drawn evenly."""
    noise = np.random.default_rng(0).integers(n_tags, size=(len(messages), per_doc))
    pairs = zip(messages.labels, noise, strict=True)
    tags = [[group, *(f"noise{i}" for i in drawn)] for group, drawn in pairs]
    return Corpus.from_counts(messages.counts, messages.vocabulary, tags=tags)


def f_measure(fit: Any) -> float:
    """Of the tag occurrences called noise at a probability over one half."""
    found = fit.noise_probability()
    is_noise, called = found["tag"].str.startswith("noise"), found["probability"] > 0.5
    return float(2 * (is_noise & called).sum() / (is_noise.sum() + called.sum()))


def from_the_truth(corpus: Corpus, sweeps: int = 250) -> tuple[float, float]:
    """The share of tags that are relevant after a chain has been started with every tag right.

    For the first 100 sweeps, the noise tags are put back to noise and the others to a topic.
    """
    sampler = NCTM(TOPICS).sampler(corpus)
    is_noise = np.char.startswith(corpus.tag_vocabulary, "noise")[corpus.tag_tokens.id]
    first_word = (np.cumsum(corpus.lengths) - corpus.lengths)[corpus.tag_tokens.doc]
    state, held = sampler.init(jax.random.key(0)), 0.0
    for sweep, key in enumerate(jax.random.split(jax.random.key(1), 100 + sweeps)):
        state = sampler.step(key, state)
        if sweep < 100:
            z, y = np.asarray(state.z), np.asarray(state.y)
            y = np.where(is_noise, TOPICS, np.where(y < TOPICS, y, z[first_word]))
            state = sampler.init(key, {"z": z, "y": y})
            held = float(np.mean(y < TOPICS))
    return held, float(np.mean(np.asarray(state.y) < TOPICS))


def on_bibtex(folder: Path) -> pd.DataFrame:
    """Whether the noise component survives on real tags."""
    corpus, rows = read_corpus(folder / "bibtex.jsonl.gz", stop_words="english"), {}
    for name, by_topic in VARIANTS.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)
            fit = NCTM(30, relevance_by_topic=by_topic).fit(corpus, **RUN)
        noise = fit.noise_tags().query("noise_share > 0.4")["tag"].head(8)
        rows[name] = {
            "`relevance`": float(fit.mean("relevance")),
            "Says that its noise died out": "yes" if fit.notes else "no",
            "Tags that are over 40% noise": ", ".join(f"`{tag}`" for tag in noise) or "none",
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def run(folder: Path) -> dict[str, str]:
    train = [row for row in pages.rows(folder, "20newsgroups") if row["split"] == "train"]
    texts, groups = ([row[field] for row in train] for field in ("text", "label"))
    messages = Corpus.from_texts(texts, labels=groups, stop_words="english", min_df=5)
    messages, rows = messages[messages.lengths > 0], {}
    for per_doc in (1, 5):
        corpus = planted(messages, per_doc)
        for name, by_topic in VARIANTS.items():
            fit = NCTM(TOPICS, relevance_by_topic=by_topic).fit(corpus, **RUN)
            rows[f"{name}, {per_doc} a document"] = {
                "F-measure": f_measure(fit),
                "`relevance`": float(fit.mean("relevance")),
                "True share": 1 / (1 + per_doc),
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Model, noise tags")
    held, released = from_the_truth(planted(messages, 1))
    shares = {"Relevant share": {"While held at the truth": held, "After it is let go": released}}
    return {
        "noise_tags": pages.markdown(table, ".3f"),
        "noise_from_the_truth": pages.table_of(shares, "NCTM", ".2f"),
        "noise_on_bibtex": pages.markdown(on_bibtex(folder).rename_axis("Model"), ".3f"),
    }
