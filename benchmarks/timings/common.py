"""Corpora, subprocesses and the two samplers that the timings compare."""

import functools
import multiprocessing
import os
import platform
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import pages
from ppl_models import Corpus, read_corpus

ROOT = pages.DOCS.parent


@functools.cache
def newsgroups(folder: Path) -> Corpus:
    """The training part: stop words out, and words in at least five messages."""
    train = [row for row in pages.rows(folder, "20newsgroups") if row["split"] == "train"]
    texts, labels = ([row[field] for row in train] for field in ("text", "label"))
    corpus = Corpus.from_texts(texts, labels=labels, stop_words="english", min_df=5)
    return corpus[corpus.lengths > 0]


def reuters(folder: Path) -> Corpus:
    """The training part, pruned in the same way, without its tags."""
    texts = [row["text"] for row in pages.rows(folder, "reuters") if row["split"] == "train"]
    corpus = Corpus.from_texts(texts, stop_words="english", min_df=5)
    return corpus[corpus.lengths > 0]


def citeulike(folder: Path) -> Corpus:
    """Every word and every tag."""
    corpus = read_corpus(folder / "citeulike.jsonl.gz", tokenizer=str.split)
    return corpus[corpus.lengths > 0]


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` as a user's script would run it: nothing compiled, and nothing pinned."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """Wall seconds, and the result."""
    began = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - began, result


def peak_gigabytes() -> float:
    """This process's peak resident memory.

    `getrusage` will not do, because a new process starts with its parent's peak.
    """
    lines = Path("/proc/self/status").read_text().splitlines()
    kilobytes = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))
    return kilobytes * 1024 / 1e9


def sweeps_by_fit(model: Any, corpus: Corpus, sweeps: int, chains: int = 1, **options: Any) -> Any:
    """The public `fit`, for so many sweeps and one unstored draw."""
    settings = {"warmup": sweeps - 1, "draws": 1, "keep": [], "start": "random", "progress": False}
    return model.fit(corpus, chains=chains, **settings | options)


def tomotopy_lda(corpus: Corpus, n_topics: int, seed: int = 0) -> Any:
    """tomotopy's LDA on the same tokens and priors, ready to train, with its priors held fixed."""
    import tomotopy

    lda = tomotopy.LDAModel(k=n_topics, alpha=0.1, eta=0.01, seed=seed)
    lda.optim_interval = 0
    words = np.array(corpus.vocabulary, object)[corpus.word_tokens.id]
    for document in np.split(words, np.cumsum(corpus.lengths)[:-1]):
        lda.add_doc(document.tolist())
    lda.train(0, workers=1)
    return lda


def machine() -> str:
    """Where the figures were measured."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((x.split(": ")[1] for x in lines if x.startswith("model name")), platform.machine())
    return (
        f"{cpu}, {os.cpu_count()} cores, Python {platform.python_version()}, JAX {jax.__version__}"
    )


def with_machine(*tables: str) -> str:
    """Tables of timings, under a line that names the machine."""
    return "\n\n".join([f"{machine()}:", *tables])


def seconds_and_memory(runs: dict[str, tuple[float, float]], heading: str) -> str:
    """A table of the seconds and the peak gigabytes of some runs."""
    rows = {
        name: {"Seconds": seconds, "Peak GB": f"{gigabytes:.2f}"}
        for name, (seconds, gigabytes) in runs.items()
    }
    return with_machine(pages.table_of(rows, heading))
