"""Each serial loop with all cores visible, against a process that is pinned to one.

XLA compiles differently when it sees several cores, and no loop should be the slower for it.
"""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from benchmarks.timings.mixtures import few_labels
from ppl_models import CTM, NCTM, ModelWarning, MultinomialMixture, SubtopicMixture

ROUNDS = 4


@cache
def cases(folder: Path) -> dict[str, Callable[[], object]]:
    warnings.simplefilter("ignore", ModelWarning)
    news, tagged = common.newsgroups(folder), common.citeulike(folder)
    labeled, sweeps = few_labels(news.counts, news.labels), common.sweeps_by_fit
    em = {"method": "em", "tol": 0, "progress": False}
    return {
        "CTM, 10 sweeps": partial(sweeps, CTM(20), news, 10),
        "NCTM, 10 sweeps": partial(sweeps, NCTM(50), tagged, 10),
        "Mixture, 3 sweeps": partial(sweeps, MultinomialMixture(), labeled, 3),
        "Subtopics, 3 sweeps": partial(sweeps, SubtopicMixture(2), labeled, 3),
        "Mixture EM, 20 iterations": partial(MultinomialMixture().fit, labeled, max_iter=20, **em),
        "NCTM EM, 3,000 documents": partial(NCTM(20).fit, tagged[:3000], max_iter=10, **em),
        "Fold-in, 2,000 documents": partial(sweeps(CTM(20), news, 30).transform, news[:2000]),
    }


def names(folder: Path) -> list[str]:
    return list(cases(folder))


def seconds(folder: Path, name: str) -> float:
    return common.timed(cases(folder)[name])[0]


def run(folder: Path) -> str:
    spawn, allowed = multiprocessing.get_context("spawn"), os.sched_getaffinity(0)
    with ProcessPoolExecutor(1, spawn) as free, ProcessPoolExecutor(1, spawn) as pinned:
        os.sched_setaffinity(0, [max(allowed)])
        pinned.submit(int).result()  # starts the process, which keeps this one's cores
        os.sched_setaffinity(0, allowed)
        rows = {}
        for name in free.submit(names, folder).result():
            rounds = [
                [pool.submit(seconds, folder, name).result() for pool in (free, pinned)]
                for _ in range(1 + ROUNDS)
            ]
            rows[name] = np.median(rounds[1:], axis=0)  # the first compiles
    table = pd.DataFrame(rows, ["Seconds", "Pinned"]).T.rename_axis("Loop")
    table["Ratio"] = table["Seconds"] / table["Pinned"]
    return common.with_machine(pages.markdown(table, ".2f"))
