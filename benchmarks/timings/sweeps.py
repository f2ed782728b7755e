"""Tokens a second against tomotopy, and the gain from a second core."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning

ROUNDS = 2
# Each Python has a section of its own, since they resolve to different versions of JAX.
SECTION = "sweeps on Python 3.11" if sys.version_info[:2] == (3, 11) else "sweeps"


def race(model: Any, corpus: Corpus, sweeps: int) -> dict[str, Any]:
    """Whole runs from a random start, this project's and tomotopy's by turns."""
    warnings.simplefilter("ignore", ModelWarning)
    first, _ = common.timed(common.sweeps_by_fit, model, corpus, 5)
    second, _ = common.timed(common.sweeps_by_fit, model, corpus, 5)
    ours, theirs = [], []
    for seed in range(ROUNDS):
        seconds, fit = common.timed(common.sweeps_by_fit, model, corpus, sweeps, seed=seed)
        lda = common.tomotopy_lda(corpus, model.n_topics, seed)
        ours.append(seconds)
        theirs.append(common.timed(lda.train, sweeps, workers=1)[0])
    words, tags = len(corpus.word_tokens.id), len(corpus.tag_tokens.id)
    rate, peer_rate = (words + tags) * sweeps / np.mean(ours), words * sweeps / np.mean(theirs)
    joints = f"{float(fit.history[0, -1]) / words:.3f}, {lda.ll_per_word:.3f}"
    return {
        "Sweeps": sweeps,
        "M tokens/s": rate / 1e6,
        "tomotopy": peer_rate / 1e6,
        "Ratio": rate / peer_rate,
        "Log joint a word: ours, theirs": "" if tags else joints,
        "Compiling, s": first - second,
    }


def races(folder: Path) -> dict[str, dict[str, Any]]:
    news = common.newsgroups(folder)
    cases = {
        "CTM, 20 Newsgroups, 20 topics": (CTM(20), news, 60),
        "CTM, 20 Newsgroups, 100 topics": (CTM(100), news, 40),
        "CTM, 20 Newsgroups, 500 topics": (CTM(500), news, 12),
        "NCTM, CiteULike, 50 topics": (NCTM(50), common.citeulike(folder), 80),
    }
    return {name: race(*case) for name, case in cases.items()}


def second_chain(folder: Path) -> float:
    """The throughput of two chains over that of one."""
    arguments = CTM(20), common.newsgroups(folder)
    common.sweeps_by_fit(*arguments, 2)
    seconds = [common.timed(common.sweeps_by_fit, *arguments, 60, n)[0] for n in (1, 2) * ROUNDS]
    return 2 * sum(seconds[::2]) / sum(seconds[1::2])


def run(folder: Path) -> str:
    table = pd.DataFrame.from_dict(common.on_cores(1, races, folder), orient="index")
    gain = common.on_cores(2, second_chain, folder)
    return f"""{common.machine()}:

{pages.markdown(table.rename_axis("One chain, one core"), ".2f")}

Two chains on two cores have {gain:.2f} times the throughput of one (20 topics).
"""
