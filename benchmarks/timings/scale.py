"""A default fit of ten copies of a corpus, against one."""

from pathlib import Path

from benchmarks import pages
from benchmarks.experiments import topics
from benchmarks.timings import common, default_fits


def run(folder: Path) -> str:
    task = default_fits.tasks(folder, 20)["20 Newsgroups"]
    one, ten = (default_fits.by_us(task, 0, copies) for copies in (1, 10))
    row = {
        "M tokens": f"{10 * task.train.lengths.sum() / 1e6:.1f}",
        "Seconds": f"{ten.seconds:.0f}",
        "Times one copy": f"{ten.seconds / one.seconds:.1f}",
        "Peak GB": ten.peak_gigabytes,
        "Topics that one copy has too": topics.recurring([ten.topic_word, one.topic_word]),
    }
    return common.with_machine(pages.table_of({"Ten copies": row}, "20 Newsgroups", ".2f"))
