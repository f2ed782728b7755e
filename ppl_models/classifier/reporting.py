"""Showing the classifier's slow stages on a status line, and logging the start of each."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from ppl_models.progress import status_line

# It gets a record at the level INFO as each stage begins. The command prints those in batch jobs.
STAGE_LOG = logging.getLogger("ppl_models.classifier")


class Reporter:
    """An `on_progress` function, which sets a status line to text such as "explaining: 40%"."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._stage = ""
        self._text = ""

    def __call__(self, stage: str, share_done: float | None = None) -> None:
        if stage != self._stage:
            self._stage = stage
            STAGE_LOG.info(stage)
        text = stage if share_done is None else f"{stage}: {share_done:.0%}"
        if text != self._text:  # drawing is slow in a notebook, and there can be thousands of steps
            self._text = text
            self._show(text)


@contextlib.contextmanager
def reporting(shown: bool | None) -> Iterator[Reporter]:
    """Open a status line. If `shown` is None, only terminals and notebooks show it."""
    with status_line(shown) as show:
        yield Reporter(show)
