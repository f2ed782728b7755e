"""A default fit of ten copies of a corpus, against one."""

from pathlib import Path

from benchmarks.experiments import topics
from benchmarks.timings import common, default_fits


def run(folder: Path) -> str:
    task = default_fits.tasks(folder, 20)["20 Newsgroups"]
    one, ten = (default_fits.by_source(common.ROOT, task, 0, copies) for copies in (1, 10))
    tokens = 10 * task.train.lengths.sum()
    recurring = topics.recurring([ten.topic_word, one.topic_word])
    return f"""{common.machine()}.
A default 20-topic fit of ten copies of 20 Newsgroups ({tokens / 1e6:.1f} M tokens) takes
{ten.seconds:.0f} s: {ten.seconds / one.seconds:.1f} times as long as one copy, in a process that
peaks at {ten.peak_gigabytes:.2f} GB. Of its topics, {recurring:.0%} recur in one copy's fit.
"""
