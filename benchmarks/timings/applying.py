"""`ppl-models apply` with a saved classifier, on a file and on one four times as long."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import pages
from benchmarks.timings import common
from ppl_models import TextClassifier
from ppl_models.cli import main

SIZES = 50_000, 200_000


def measured(*arguments: str) -> tuple[float, float]:
    seconds, status = common.timed(main, ["apply", *arguments])
    assert status == 0
    return seconds, common.peak_gigabytes()


def save_classifier(table: pd.DataFrame, path: str) -> None:
    labels = table["label"].where(table.index < 400)
    TextClassifier().fit(table["text"], labels).save(path, include_data=False)


def run(folder: Path) -> str:
    table, runs = pd.DataFrame(pages.rows(folder, "reuters")), {}
    table["label"] = table["tags"].str[0].where(lambda tag: tag.isin(["earn", "acq", "crude"]))
    with tempfile.TemporaryDirectory() as scratch:
        model, new, out = (f"{scratch}/{name}" for name in ("model.nc", "new.csv", "out.csv"))
        common.in_new_process(save_classifier, table, model)
        for size in SIZES:
            rows = table[["id", "text"]].sample(size, replace=True, random_state=0)
            rows.to_csv(new, index=False)
            runs[f"{size:,}"] = common.in_new_process(measured, model, new, "--out", out)
            assert pd.read_csv(out, usecols=["id"])["id"].equals(pd.read_csv(new)["id"])
    return common.seconds_and_memory(runs, "Articles")
