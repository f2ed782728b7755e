"""Faults in the tuned sweeps, at full size."""

from pathlib import Path

import pandas as pd

from benchmarks import pages
from benchmarks.trials import common
from ppl_models import NCTM, MultinomialMixture
from tests import planted

FAMILIES = {
    "OF_PARALLEL": ("Parallel", NCTM(50), "citeulike", "parallel"),
    "OF_SPARSE": ("Sparse", NCTM(50), "citeulike", "sparse"),
    "OF_TOPICS": ("NCTM", NCTM(50), "citeulike", "sequential"),
    "OF_MIXTURES": ("Mixture", MultinomialMixture(), "20newsgroups", "auto"),
}


def _scores(folder: Path, family: str, fault: str | None) -> dict[str, str]:
    _, model, name, sweep = FAMILIES[family]
    with common.with_fault(family, fault):
        parts = common.parts(model, common.corpus(folder, name), 0, sweep)
    print(
        fault, *(trial.fault for part in parts for trial in part.trials if trial.fault), sep="\n  "
    )
    row = {}
    for part in parts:
        gap = max(trial.gap for trial in part.trials)
        shown = "certain" if gap == float("inf") else f"{gap:.1f}"
        row[part.name.title()] = f"**{shown}**" if common.alarmed(part) else shown
    return row


def run(folder: Path) -> str:
    jobs = [(folder, f, fault) for f in FAMILIES for fault in (None, *getattr(planted, f))]
    names = [f"{FAMILIES[family][0]}: {fault or 'none'}" for _, family, fault in jobs]
    table = pd.DataFrame(common.on_all_cores(_scores, jobs), pd.Index(names, name="Fault"))
    return pages.markdown(table)
