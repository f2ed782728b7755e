"""The scores of the replay and the twins for each fault planted in a tuned sweep, at full size."""

import math
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks import pages
from benchmarks.trials import common
from ppl_models import NCTM, Model, MultinomialMixture
from tests import planted


class Case(NamedTuple):
    """A tuned sweep, the faults that can be planted in it, and the problem that it is run on."""

    title: str
    fault_table: str  # The name of a table in tests/planted.py.
    model: Model
    corpus_name: str
    sweep: str


CASES = [
    Case("Parallel", "OF_PARALLEL", NCTM(50), "citeulike", "parallel"),
    Case("Sparse", "OF_SPARSE", NCTM(50), "citeulike", "sparse"),
    Case("NCTM", "OF_TOPICS", NCTM(50), "citeulike", "sequential"),
    Case("Mixture", "OF_MIXTURES", MultinomialMixture(), "20newsgroups", "auto"),
]


def _row(folder: Path, case: Case, fault: str | None) -> dict[str, str]:
    """The largest score of the replay and of the twins, each in bold if it raised an alarm."""
    with common.with_fault(case.fault_table, fault):
        corpus = common.load_corpus(folder, case.corpus_name)
        parts = common.replay_and_twins(case.model, corpus, seed=0, sweep=case.sweep)
    print(fault, *common.fault_messages(parts), sep="\n  ")
    row = {}
    for part in parts:
        gap = max(trial.gap for trial in part.trials)
        cell = "certain" if gap == math.inf else f"{gap:.1f}"
        row[part.name.title()] = f"**{cell}**" if common.fault_messages([part]) else cell
    return row


def run(folder: Path) -> str:
    """A Markdown table with a row for each sweep as it is, and for each of its faults."""
    jobs = []
    row_names = []
    for case in CASES:
        for fault in (None, *getattr(planted, case.fault_table)):
            jobs.append((folder, case, fault))
            row_names.append(f"{case.title}: {fault or 'none'}")
    table = pd.DataFrame(common.on_all_cores(_row, jobs), pd.Index(row_names, name="Fault"))
    return pages.markdown(table)
