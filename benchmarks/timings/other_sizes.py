"""Default fits of more topics and of fewer documents."""

from pathlib import Path

from benchmarks import pages
from benchmarks.timings import common, default_fits

# The topics, the documents and the number of seeds.
SIZES = {"50 topics": (50, None, 2), "20 topics, 2,000 documents": (20, 2000, 3)}


def run(folder: Path) -> str:
    tables = []
    for title, (n_topics, n_docs, n_seeds) in SIZES.items():
        rows = {}
        for corpus, task in default_fits.tasks(folder, n_topics, n_docs).items():
            results = [default_fits.by_us(task, seed) for seed in range(n_seeds)]
            rows[corpus] = default_fits.summary(results, results)
            del rows[corpus]["Ours over that"]
        tables.append(pages.table_of(rows, title, ".2f"))
    return common.with_machine(*tables)
