"""How fast 20 Newsgroups is read and tokenized, and how that grows with ten times the text."""

import gzip
import json
import tempfile
from collections.abc import Callable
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


def measure(read: Callable[[Path], int], path: Path) -> tuple[float, float]:
    """Seconds, and peak gigabytes above what the imports take."""
    gigabytes_before = psutil.Process().memory_info().rss / 1e9
    seconds, _ = common.timed(read, path)
    return seconds, common.peak_gigabytes() - gigabytes_before


def best(read: Callable[[Path], int], path: Path, repeats: int) -> tuple[float, float]:
    return min(common.in_new_process(measure, read, path) for _ in range(repeats))


def run(folder: Path) -> str:
    packed = (folder / "20newsgroups.jsonl.gz").read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = Path(scratch, "once.jsonl.gz"), Path(scratch, "tenfold.jsonl.gz")
        once.write_bytes(packed)
        tenfold.write_bytes(packed * 10)  # gzip files can be joined end to end
        runs = {
            "`read_corpus`": best(ours, once, 2),
            "`json` and `CountVectorizer`": best(baseline, once, 2),
            "`read_corpus`, ten copies": best(ours, tenfold, 1),
        }
    return common.seconds_and_memory(runs, "20 Newsgroups")
