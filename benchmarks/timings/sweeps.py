"""A default fit's tokens a second against tomotopy's, and the gain from the other cores."""

import os
import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning

SWEEPS = 300  # of a default fit
# Each Python has a section of its own, since they resolve to different versions of JAX.
SECTION = "sweeps on Python 3.11" if sys.version_info[:2] == (3, 11) else "sweeps"


def ours(model: Any, corpus: Corpus, chains: int = 1) -> tuple[float, float]:
    """A whole fit's seconds and last log joint. It starts at random, as tomotopy does."""
    warnings.filterwarnings("ignore", "To stay within max_memory", ModelWarning)
    seconds, fit = common.timed(model.fit, corpus, chains=chains, start="random")
    assert fit.history.sizes["step"] == SWEEPS
    return seconds, float(fit.history[0, -1])


def theirs(n_topics: int, corpus: Corpus) -> tuple[float, float]:
    lda = common.tomotopy_lda(corpus, n_topics)
    return common.timed(lda.train, SWEEPS, workers=1)[0], lda.ll_per_word


def race(model: Any, corpus: Corpus) -> dict[str, Any]:
    seconds, log_joint = common.in_new_process(ours, model, corpus)
    peer_seconds, peer_log_joint = common.in_new_process(theirs, model.n_topics, corpus)
    words, tags = len(corpus.word_tokens.id), len(corpus.tag_tokens.id)
    rate, peer_rate = (words + tags) * SWEEPS / seconds, words * SWEEPS / peer_seconds
    joints = f"{log_joint / words:.3f}, {peer_log_joint:.3f}"
    return {
        "Seconds": seconds,
        "M tokens/s": rate / 1e6,
        "tomotopy": peer_rate / 1e6,
        "Ratio": rate / peer_rate,
        "Log joint a word: ours, theirs": "" if tags else joints,
    }


def run(folder: Path) -> str:
    news, reuters = common.newsgroups(folder), common.reuters(folder)
    rows = {"CTM, 20 Newsgroups, 20 topics": race(CTM(20), news)}
    four, _ = common.in_new_process(ours, CTM(20), news, 4)
    gain = 4 * rows["CTM, 20 Newsgroups, 20 topics"]["Seconds"] / four
    rows |= {
        "CTM, 20 Newsgroups, 100 topics": race(CTM(100), news),
        "CTM, Reuters, 20 topics": race(CTM(20), reuters),
        "CTM, Reuters, 100 topics": race(CTM(100), reuters),
        "NCTM, CiteULike, 50 topics": race(NCTM(50), common.citeulike(folder)),
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("One chain, whole fit")
    return f"""{common.machine()}:

{pages.markdown(table, ".2f")}

Four chains on {os.cpu_count()} cores have {gain:.2f} times the throughput of one (first row).
"""
