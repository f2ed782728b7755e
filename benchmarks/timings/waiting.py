"""What people wait for: a default fit, beside the peers' on all cores."""

from pathlib import Path

from benchmarks import pages
from benchmarks.timings import common, default_fits


def run(folder: Path) -> str:
    contenders = {"ppl-models": (default_fits.by_us, 4), "tomotopy": (default_fits.by_tomotopy, 2)}
    if default_fits.has_mallet():
        contenders["MALLET"] = default_fits.by_mallet, 2
    table = default_fits.table(default_fits.tasks(folder, 20), contenders)
    return common.with_machine(pages.markdown(table.rename_axis("20 topics"), ".2f"))
