"""How many tokens a second each sampler draws, in one run."""

import contextlib
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timings import common
from ppl_models import Corpus, ModelWarning

SWEEPS = 300  # of a default fit from a random start


class Run(NamedTuple):
    kernel: str
    rate: float  # million tokens a second
    seconds: float


def ours(model: Any, corpus: Corpus, **options: Any) -> Run:
    """The public `fit` from a random start, compilation apart."""
    warnings.simplefilter("ignore", ModelWarning)
    options = {"chains": 1, "start": "random", "progress": False} | options
    model.fit(corpus, **options | {"chains": 1, "warmup": 4, "draws": 1, "thin": 1})
    seconds, fit = common.timed(model.fit, corpus, **options)
    tokens = int(corpus.lengths.sum()) + len(corpus.tag_tokens.id)
    return Run(fit.settings["sweep"], tokens * fit.history.size / seconds / 1e6, seconds)


def tomotopy(n_topics: int, corpus: Corpus, sweeps: int) -> Run:
    """So many sweeps of LDA, with one worker."""
    lda = common.tomotopy_lda(corpus, n_topics)
    seconds, _ = common.timed(lda.train, sweeps, workers=1)
    return Run("tomotopy", corpus.lengths.sum() * sweeps / seconds / 1e6, seconds)


@contextlib.contextmanager
def mallet_folder(corpus: Corpus) -> Iterator[Path]:
    """A folder in which MALLET has read the corpus. Its words are our ids."""
    documents = np.split(corpus.word_tokens.id, np.cumsum(corpus.lengths)[:-1])
    lines = (f"{d} x {' '.join(map(str, words))}\n" for d, words in enumerate(documents))
    reading = r"import-file --input text --output data --keep-sequence --token-regex \d+"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text("".join(lines))
        subprocess.run(["mallet", *reading.split()], cwd=folder, check=True)
        yield Path(folder)


def mallet_training(n_topics: int, sweeps: int) -> list[str]:
    """The command for LDA at our default priors, held fixed."""
    priors = f"--alpha {0.1 * n_topics} --beta 0.01 --optimize-interval 0"
    sizes = f"--num-topics {n_topics} --num-iterations {sweeps} --show-topics-interval 0"
    return ["mallet", "train-topics", "--input", "data", *priors.split(), *sizes.split()]


def seconds_of_reports(command: list[str], folder: Path) -> list[float]:
    """Run MALLET, and note when it reports its log joint, as it does every tenth sweep."""
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        times = [time.perf_counter() - began for line in process.stderr or () if "LL/token" in line]
    assert process.returncode == 0, "MALLET stopped early"
    return times


def mallet(n_topics: int, corpus: Corpus) -> float:
    """Million tokens a second, from its 10th sweep on. Not a number if it is not installed."""
    if not shutil.which("mallet"):
        return np.nan
    with mallet_folder(corpus) as folder:
        command = [*mallet_training(n_topics, SWEEPS), "--num-threads", "1"]
        times = seconds_of_reports(command, folder)
    return corpus.lengths.sum() * (SWEEPS - 10) / (times[-1] - times[0]) / 1e6
