"""How often a prior that is 10% too large shows on the built-in corpus."""

from pathlib import Path

from benchmarks.trials import common
from ppl_models import NCTM, MultinomialMixture

SEEDS = 20


def _caught(folder: Path, family: str, prior: str) -> int:
    model = NCTM(4) if family == "OF_TOPICS" else MultinomialMixture()
    with common.with_fault(family, f"{prior} 10% too large"):
        runs = [common.parts(model, common.corpus(folder, "bookmarks"), s) for s in range(SEEDS)]
    return sum(any(map(common.alarmed, parts)) for parts in runs)


def run(folder: Path) -> str:
    jobs = [(folder, f, prior) for f in ("OF_TOPICS", "OF_MIXTURES") for prior in ("alpha", "beta")]
    return (
        "On the 72 built-in documents, of {} seeds, an alpha 10% too large in NCTM's sweep was "
        "caught in {}\nand such a beta in {}; in the mixture's, {} and {}."
    ).format(SEEDS, *common.on_all_cores(_caught, jobs))
