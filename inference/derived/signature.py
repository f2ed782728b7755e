"""A few numbers by which a story can be recognized later, since its code is not saved.

They are the story's own log density, site by site, at one arbitrary point. Saved fits hold them, so
that point must never change.
"""

import math

import numpy as np

from inference.derived.hyperparameters import values_at
from inference.derived.reading import Reading

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
ROUNDING = 1e-7  # Another machine may add the terms up in another order.


def _scattered(size: int, first: int) -> np.ndarray:
    """Numbers from 0 to 1 that look random, and do not depend on any library's generator."""
    return np.arange(first, first + size) * _GOLDEN_RATIO % 1


def signature(reading: Reading) -> dict[str, float]:
    story, cells = reading.survey, reading.cells
    tables = np.empty(cells.n_table_cells)
    for number, name in enumerate(sorted(story.tables)):
        places = cells.of_table[name]
        weights = 0.5 + _scattered(places.size, number).reshape(places.shape)
        tables[places] = weights / weights.sum(-1, keepdims=True)
    assignments = {}
    for number, (site, choice) in enumerate(sorted(story.latent.items())):
        assignments[site] = (_scattered(story.n_items(site), number) * choice.outcomes).astype(int)
    values = cells.site_values(reading.with_shares(tables, assignments)) | assignments
    position = reading.start + _scattered(len(reading.start), 1)
    by_site = reading.log_density(values | values_at(reading.hyperparameters, position))
    return {site: float(total) for site, total in by_site.items()}


def differing_sites(first: dict[str, float], second: dict[str, float]) -> list[str]:
    """The sites at which two signatures are not those of one story."""
    return [
        site
        for site in first | second
        if not math.isclose(
            first.get(site, math.nan),
            second.get(site, math.nan),
            rel_tol=ROUNDING,
            abs_tol=ROUNDING,
        )
    ]
