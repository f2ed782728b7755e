"""The options that the two classifiers share, checked."""

from collections.abc import Sequence
from typing import Any

from ppl_models import arguments


def options(smoothing: float, max_iter: int) -> dict[str, Any]:
    bounds = {"least": arguments.SMALLEST_PRIOR, "most": arguments.LARGEST_PRIOR}
    return {
        "smoothing": arguments.number("smoothing", smoothing, **bounds),
        "max_iter": arguments.whole_number("max_iter", max_iter, least=0),
    }


def class_number(catch_all: object, classes: Sequence[object]) -> int | None:
    if catch_all is None:
        return None
    arguments.one_of("catch_all", catch_all, classes)
    return classes.index(catch_all)
