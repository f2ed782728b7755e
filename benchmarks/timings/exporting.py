"""`to_tables` as a workbook, for a fit of many documents and for one of four times as many."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import CTM, Corpus, load

SIZES = 50_000, 200_000
TOPICS = 20


def save_fit(texts: list[str], path: str) -> None:
    corpus = Corpus.from_texts(texts, stop_words="english", min_df=5)
    common.sweeps_by_fit(CTM(TOPICS), corpus, sweeps=10).save(path)


def measured(fit_path: str, workbook_path: str) -> tuple[float, float]:
    seconds, _ = common.timed(load(fit_path).to_tables, workbook_path)
    return seconds, common.peak_gigabytes()


def run(folder: Path) -> str:
    openings = pd.Series([row["text"][:300] for row in pages.rows(folder, "reuters")])
    runs = {}
    with tempfile.TemporaryDirectory() as scratch:
        fit_path, workbook_path = f"{scratch}/fit.nc", f"{scratch}/tables.xlsx"
        for size in SIZES:
            texts = openings.sample(size, replace=True, random_state=0).tolist()
            common.in_new_process(save_fit, texts, fit_path)
            runs[f"{size:,}"] = common.in_new_process(measured, fit_path, workbook_path)
    return common.seconds_and_memory(runs, "Documents")
