"""Default fits of more topics and of fewer documents, beside the last release's."""

import functools
from pathlib import Path

from benchmarks import pages
from benchmarks.timings import common, default_fits

# The topics, the documents, and the numbers of our seeds and of the release's.
SIZES = {"50 topics": (50, None, 2, 1), "20 topics, 2,000 documents": (20, 2000, 3, 3)}


def run(folder: Path) -> str:
    parts = [f"{common.machine()}:"]
    with common.source_of(common.RELEASE) as released:
        for title, (n_topics, n_docs, seeds, its_seeds) in SIZES.items():
            contenders = {
                "ppl-models": (functools.partial(default_fits.by_source, common.ROOT), seeds),
                common.RELEASE: (functools.partial(default_fits.by_source, released), its_seeds),
            }
            table = default_fits.table(default_fits.tasks(folder, n_topics, n_docs), contenders)
            parts.append(pages.markdown(table.rename_axis(title), ".2f"))
    return "\n\n".join(parts)
