"""How fast 20 Newsgroups is read and tokenized, and how that grows with ten times the text.

    python benchmarks/reading.py [DATA_FOLDER] [--documents N] [--repeats N]

Each measurement runs in a new process, after its imports. Needs Linux or macOS.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from sklearn.feature_extraction.text import CountVectorizer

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


def best(name: str, read: Callable[[Path], int], path: Path, repeats: int) -> tuple[float, float]:
    # Forked from a server, so that no process inherits the peak memory of this one.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, read, path).result() for _ in range(repeats)]
    seconds, megabytes, n_docs = min(runs)
    print(f"{name:24}{n_docs:9,} documents {seconds:7.2f} s {megabytes:7,.0f} MB", flush=True)
    return seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=os.environ.get("PPL_MODELS_DATA"))
    parser.add_argument("--documents", type=int, help="use only the first N")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    args = parser.parse_args()
    source = Path(args.folder or ".", "20newsgroups.jsonl.gz")
    if not source.is_file():
        parser.error(f"there is no {source}: name its folder, or set PPL_MODELS_DATA")
    with gzip.open(source) as file:
        packed = gzip.compress(b"".join(file.readlines()[: args.documents]), compresslevel=6)
    with tempfile.TemporaryDirectory() as folder:
        once, tenfold = Path(folder, "once.jsonl.gz"), Path(folder, "tenfold.jsonl.gz")
        once.write_bytes(packed)
        tenfold.write_bytes(packed * 10)  # gzip files can be joined end to end
        usual, _ = best("json + CountVectorizer", baseline, once, args.repeats)
        seconds, memory = best("read_corpus", ours, once, args.repeats)
        more_seconds, more_memory = best("read_corpus, ten times", ours, tenfold, args.repeats)
    print(f"read_corpus takes {seconds / usual:.2f} times as long as json + CountVectorizer")
    print(
        f"ten times the text takes {more_seconds / seconds:.1f} times as long "
        f"and {more_memory / memory:.1f} times the memory"
    )


if __name__ == "__main__":
    main()
