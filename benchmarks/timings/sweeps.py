"""One chain on a CPU against tomotopy and MALLET, in tokens a second."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import pages
from benchmarks.timings import common, racing
from ppl_models import CTM, NCTM, Corpus

TOMOTOPY_CELLS = 20_000  # sweeps x topics; its rate does not change with the number of sweeps


def race(model: Any, corpus: Corpus) -> dict[str, Any]:
    size = model.n_topics
    sweeps = min(TOMOTOPY_CELLS // size, racing.SWEEPS)
    theirs = common.in_new_process(racing.tomotopy, size, corpus, sweeps)
    ours = common.in_new_process(racing.ours, model, corpus)
    mallet = np.nan if isinstance(model, NCTM) else racing.mallet(size, corpus)
    row = {
        "Kernel": ours.kernel,
        "M tokens/s": ours.rate,
        "Times tomotopy": ours.rate / theirs.rate,
        "Times MALLET": ours.rate / mallet,
    }
    print(model, row, flush=True)
    return row


def four_chains(corpus: Corpus) -> float:
    return racing.ours(CTM(20), corpus, chains=4).rate / racing.ours(CTM(20), corpus).rate


def run(folder: Path) -> str:
    news, reuters, rows = common.newsgroups(folder), common.reuters(folder), {}
    for name, corpus in ("20 Newsgroups", news), ("Reuters", reuters):
        for size in 20, 100, 1000:
            rows[f"{name}, {size:,}"] = race(CTM(size), corpus)
    rows["CiteULike, NCTM, 50"] = race(NCTM(50), common.citeulike(folder))
    gain = common.in_new_process(four_chains, reuters)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("Corpus, topics")
    chains = {f"On {os.cpu_count()} cores": {"Throughput, times one chain's": gain}}
    of_chains = pages.table_of(chains, "Four chains: Reuters, 20", ".2f")
    return common.with_machine(pages.markdown(table, ".2f"), of_chains)
