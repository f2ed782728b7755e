"""Ten copies of a corpus against one."""

from pathlib import Path

import numpy as np

from benchmarks.timings import common
from ppl_models import CTM

SWEEPS = 20


def measured(folder: Path, copies: int) -> tuple[int, float, float]:
    news = common.newsgroups(folder)
    corpus = news[np.tile(np.arange(len(news)), copies)]
    common.sweeps_by_fit(CTM(50), corpus, 1)
    seconds, _ = common.timed(common.sweeps_by_fit, CTM(50), corpus, SWEEPS)
    return int(corpus.lengths.sum()), seconds, common.peak_gigabytes()


def run(folder: Path) -> str:
    runs = [common.in_new_process(measured, folder, copies) for copies in (1, 10)]
    (_, one, _), (tokens, ten, peak) = runs
    return f"""{common.machine()}.
Ten copies of 20 Newsgroups ({tokens / 1e6:.1f} M tokens; 50 topics, one chain, {SWEEPS} sweeps)
take {ten / one:.1f} times as long as one copy, in a process that peaks at {peak:.2f} GB.
"""
