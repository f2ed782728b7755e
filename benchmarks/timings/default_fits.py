"""A default fit by this project and by its peers, each in a new process."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.experiments import topics
from benchmarks.timings import common, peers, racing
from ppl_models import Corpus

PEER_SWEEPS = 1000  # MALLET's default. tomotopy has none that is meant for a whole fit.


class Task(NamedTuple):
    model: str
    topics: int
    train: Corpus
    test: Corpus


class Result(NamedTuple):
    seconds: float
    topic_word: xr.DataArray
    perplexity: float
    peak_gigabytes: float = np.nan


def tasks(folder: Path, n_topics: int, n_docs: int | None = None) -> dict[str, Task]:
    """The three corpora of the results, whole or sampled, each with 5% held out."""
    found = {}
    for name, (kind, corpus) in topics.corpora(folder).items():
        train, test = corpus.split(0.05)
        if n_docs:
            rows = np.random.default_rng(0).choice(len(train), n_docs, replace=False)
            train = train[np.sort(rows)].pruned(min_df=5)
            train = train[train.lengths > 0]
        found[name] = Task(kind.__name__, n_topics, train, test)
    return found


def as_lists(corpus: Corpus) -> dict[str, Any]:
    """The arguments of `Corpus.from_tokens`, so that our fit starts from words as the peers' do."""

    def by_document(names: Any, doc: np.ndarray, ids: np.ndarray) -> list[list[str]]:
        ends = np.searchsorted(doc, np.arange(1, len(corpus)))
        return [part.tolist() for part in np.split(np.array(names, object)[ids], ends)]

    tags = by_document(corpus.tag_vocabulary, *corpus.tag_tokens)
    words = by_document(corpus.vocabulary, *corpus.word_tokens)
    return {"docs": words, "tags": tags if corpus.tag_vocabulary else None}


def by_us(task: Task, seed: int, copies: int = 1) -> Result:
    """Our default fit, of so many copies of the training corpus."""
    lists = {"train": as_lists(task.train), "test": as_lists(task.test)}
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "task"), Path(folder, "result")
        given.write_bytes(pickle.dumps(task._asdict() | lists | {"seed": seed, "copies": copies}))
        command = [sys.executable, "-P", Path(__file__).with_name("one_fit.py"), given, result]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(common.ROOT)}, check=True)
        return Result(*pickle.loads(result.read_bytes()))


def _from_counts(seconds: float, z: np.ndarray, word: np.ndarray, task: Task) -> Result:
    """A peer's topics from its last assignments, scored by the code that scores ours."""
    table = np.full((task.topics, len(task.train.vocabulary)), 0.01)
    np.add.at(table, (z, word), 1)
    table /= table.sum(1, keepdims=True)
    coords = {"topic": range(task.topics), "word": list(task.train.vocabulary)}
    return Result(seconds, xr.DataArray(table, coords), peers.perplexity(table, task.test))


def _tomotopy_here(task: Task, seed: int) -> Result:
    lda = common.tomotopy_lda(task.train, task.topics, seed)
    seconds, _ = common.timed(lda.train, PEER_SWEEPS, workers=os.cpu_count())
    own_ids = pd.Index(task.train.vocabulary).get_indexer(list(lda.vocabs))
    word = own_ids[np.concatenate([doc.words for doc in lda.docs])]
    return _from_counts(seconds, np.concatenate([doc.topics for doc in lda.docs]), word, task)


def by_tomotopy(task: Task, seed: int) -> Result:
    return common.in_new_process(_tomotopy_here, task, seed)


def by_mallet(task: Task, seed: int) -> Result:
    """Its clock runs from its own binary file of the corpus to its last sweep."""
    options = f"--num-threads {os.cpu_count()} --random-seed {seed + 1} --output-state state.gz"
    with racing.mallet_folder(task.train) as folder:
        command = racing.mallet_training(task.topics, PEER_SWEEPS) + options.split()
        seconds = racing.seconds_of_reports(command, folder)[-1]
        state = pd.read_csv(folder / "state.gz", sep=" ", comment="#", header=None)
    return _from_counts(seconds, state[5].to_numpy(), state[4].to_numpy(), task)


def has_mallet() -> bool:
    return shutil.which("mallet") is not None


def summary(results: list[Result], ours: list[Result]) -> dict[str, Any]:
    """A row of a table. Recurrence needs two seeds."""
    seconds, our_seconds = (np.mean([each.seconds for each in x]) for x in (results, ours))
    tables = [each.topic_word for each in results]
    return {
        "Seeds": len(results),
        "Seconds": f"{seconds:.1f}",
        "Ours over that": our_seconds / seconds,
        "Topics that recur": topics.recurring(tables) if len(tables) > 1 else np.nan,
        "Perplexity": f"{np.mean([each.perplexity for each in results]):,.0f}",
    }


def table(all_tasks: dict[str, Task], contenders: dict[str, tuple[Any, int]]) -> pd.DataFrame:
    """Run each contender, the first being ours, with so many seeds. They take turns."""
    rows = {}
    for corpus, task in all_tasks.items():
        results: dict[str, list[Result]] = {name: [] for name in contenders}
        for seed in range(max(seeds for _, seeds in contenders.values())):
            for name, (fit, seeds) in contenders.items():
                if seed < seeds:
                    results[name].append(fit(task, seed))
        ours = next(iter(results.values()))
        for name, of_contender in results.items():
            rows[f"{corpus}, {name}"] = summary(of_contender, ours)
            print(corpus, name, rows[f"{corpus}, {name}"], flush=True)
    return pd.DataFrame.from_dict(rows, orient="index")
