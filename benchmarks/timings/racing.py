"""One run of each sampler, as the race on a CPU and the one on a GPU both need it."""

import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timings import common
from ppl_models import Corpus, ModelWarning

SWEEPS, TARGET_SWEEPS = 300, 1000  # of a default fit, and of tomotopy's run that sets the target
MORE_SWEEPS, PATIENCE = 200, 10  # at a time, and so many times, while the target is not reached


class Run(NamedTuple):
    kernel: str
    rate: float  # million tokens a second
    seconds: float
    to_target: float  # seconds; infinite if it was not reached


def ours(model: Any, corpus: Corpus, target: float | None = None, **options: Any) -> Run:
    """The public `fit` from a random start, compilation apart, and on to a log joint a word."""
    warnings.simplefilter("ignore", ModelWarning)
    options = {"chains": 1, "start": "random", "progress": False} | options
    model.fit(corpus, **options | {"chains": 1, "warmup": 4, "draws": 1, "thin": 1})
    seconds, fit = common.timed(model.fit, corpus, **options)
    words, sweeps = int(corpus.lengths.sum()), fit.history.sizes["step"]
    rate = (words + len(corpus.tag_tokens.id)) * fit.history.size / seconds / 1e6
    run, clock = Run(fit.settings["sweep"], rate, seconds, np.inf), np.linspace(0, seconds, sweeps)
    for _ in range(0 if target is None else PATIENCE):
        if (reached := fit.history.values[0] >= target * words).any():
            return run._replace(to_target=clock[reached.argmax()])
        more, fit = common.timed(fit.resume, 1, warmup=MORE_SWEEPS - 1, progress=False)
        clock = np.append(clock, clock[-1] + np.linspace(0, more, MORE_SWEEPS))
    return run


def tomotopy(n_topics: int, corpus: Corpus, sweeps: int) -> tuple[Run, float]:
    """With its last log joint a word."""
    lda = common.tomotopy_lda(corpus, n_topics)
    seconds, _ = common.timed(lda.train, sweeps, workers=1)
    rate = corpus.lengths.sum() * sweeps / seconds / 1e6
    return Run("tomotopy", rate, seconds, seconds), lda.ll_per_word


def mallet(n_topics: int, corpus: Corpus) -> float:
    """Million tokens a second, from its 10th sweep on. Not a number if it is not installed."""
    if not shutil.which("mallet"):
        return np.nan
    documents = np.split(corpus.word_tokens.id, np.cumsum(corpus.lengths)[:-1])
    lines = (f"{d} x {' '.join(map(str, words))}\n" for d, words in enumerate(documents))
    reading = r"import-file --input text --output data --keep-sequence --token-regex \d+"
    training = (
        f"train-topics --input data --num-topics {n_topics} --alpha {0.1 * n_topics} --beta 0.01 "
        f"--num-iterations {SWEEPS} --num-threads 1 --optimize-interval 0 --show-topics-interval 0"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text("".join(lines))
        subprocess.run(["mallet", *reading.split()], cwd=folder, check=True)
        with subprocess.Popen(
            ["mallet", *training.split()], cwd=folder, stderr=subprocess.PIPE, text=True
        ) as process:
            times = [time.perf_counter() for line in process.stderr or () if "LL/token" in line]
    assert len(times) == SWEEPS // 10, "MALLET stopped early"
    return corpus.lengths.sum() * (SWEEPS - 10) / (times[-1] - times[0]) / 1e6
