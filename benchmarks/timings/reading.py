"""How fast 20 Newsgroups is read and tokenized, and how that grows with ten times the text."""

import gzip
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.timings import common
from ppl_models import read_corpus


def ours(path: Path) -> int:
    return int(read_corpus(path, id=None).counts.shape[0])


def baseline(path: Path) -> int:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    return int(CountVectorizer().fit_transform(texts).shape[0])


def measure(read: Callable[[Path], int], path: Path) -> tuple[float, float, int]:
    """Seconds, peak megabytes above what the imports take, and documents."""
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    n_docs = read(path)
    seconds = time.perf_counter() - began
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return seconds, (peak - before) / 1e6, n_docs


def best(read: Callable[[Path], int], path: Path, repeats: int) -> tuple[float, float]:
    # Forked from a server, so that no process inherits the peak memory of this one.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return min(pool.submit(measure, read, path).result() for _ in range(repeats))[:2]


def run(folder: Path) -> str:
    packed = (folder / "20newsgroups.jsonl.gz").read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = Path(scratch, "once.jsonl.gz"), Path(scratch, "tenfold.jsonl.gz")
        once.write_bytes(packed)
        tenfold.write_bytes(packed * 10)  # gzip files can be joined end to end
        (usual, _), (seconds, memory) = best(baseline, once, 2), best(ours, once, 2)
        more_seconds, more_memory = best(ours, tenfold, 1)
    return f"""{common.machine()}.
`read_corpus` reads and counts all of 20 Newsgroups in {seconds:.1f} s: {seconds / usual:.2f} times
what `json` with scikit-learn's `CountVectorizer` takes. Ten times the text takes
{more_seconds / seconds:.1f} times as long, and {more_memory / memory:.1f} times the memory.
"""
