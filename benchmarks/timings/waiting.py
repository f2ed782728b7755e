"""What people wait for: a default fit, beside the last release's and the peers' on all cores."""

import functools
from pathlib import Path

from benchmarks import pages
from benchmarks.timings import common, default_fits


def run(folder: Path) -> str:
    with common.source_of(common.RELEASE) as released:
        contenders = {
            "ppl-models": (functools.partial(default_fits.by_source, common.ROOT), 4),
            common.RELEASE: (functools.partial(default_fits.by_source, released), 1),
            "tomotopy": (default_fits.by_tomotopy, 2),
        }
        if default_fits.has_mallet():
            contenders["MALLET"] = default_fits.by_mallet, 2
        table = default_fits.table(default_fits.tasks(folder, 20), contenders)
    return f"{common.machine()}:\n\n{pages.markdown(table.rename_axis('20 topics'), '.2f')}"
