"""Random assignments that a story allows, for a chain to start from.

Each block is drawn as if the tables were at their prior means. That respects known labels, the
shares, constant zeros and concentrations of nearly zero, and is otherwise about uniform.
"""

import math

import numpy as np

from inference.contracts import Arrays
from inference.derived.blocks import Block
from inference.derived.reading import Reading
from inference.derived.refusals import listed, refusal
from inference.derived.shares import SHARES


def first_assignments(reading: Reading, blocks: list[Block], rng: np.random.Generator) -> Arrays:
    story = reading.survey
    means = reading.cells.normalized(reading.priors)
    assignments = {site: np.zeros(story.n_items(site), np.int32) for site in story.latent}
    drawn: set[str] = set()
    for block in blocks:
        if block.follower:
            continue
        drawn |= set(block.sites)
        deciding = [
            name
            for name in block.factors
            if set(story.choices[name].parents) <= drawn and not _is_flat(reading, name, means)
        ]
        with np.errstate(divide="ignore"):
            log_p = np.log(reading.with_shares(means, assignments))
        joint = _draw_block(reading, block, deciding, log_p, assignments, rng)
        digits = np.unravel_index(joint, story.sizes(block.sites))
        assignments |= {s: x.astype(np.int32) for s, x in zip(block.sites, digits, strict=True)}
    return assignments


def _is_flat(reading: Reading, site: str, means: np.ndarray) -> bool:
    """Whether a choice gives the same weight to all values, and so need not be asked."""
    if site == SHARES:
        return True
    if not reading.factors[site].is_plain:
        return False
    tables = reading.survey.choices[site].tables
    read = np.concatenate([means[reading.cells.of_table[table]].ravel() for table in tables])
    return bool(np.isclose(read.min(), read.max(), atol=0))


def _draw_block(
    reading: Reading,
    block: Block,
    deciding: list[str],
    log_p: np.ndarray,
    assignments: Arrays,
    rng: np.random.Generator,
) -> np.ndarray:
    """A joint value for each item, by the Gumbel-max trick, which needs one value at a time."""
    story = reading.survey
    sizes = story.sizes(block.sites)
    n_items = story.documents.size(block.plate)
    if not deciding:
        return rng.integers(math.prod(sizes), size=n_items)
    chosen, best = np.zeros(n_items, int), np.full(n_items, -np.inf)
    for value, digits in enumerate(np.ndindex(sizes)):
        tried = {s: np.full(n_items, x) for s, x in zip(block.sites, digits, strict=True)}
        score = rng.gumbel(size=n_items)
        for name in deciding:
            plate = story.choices[name].plate
            logs = log_p[reading.cells_read(name, assignments | tried)]
            if plate != block.plate:
                logs = np.bincount(story.documents.doc_of(plate), logs, n_items)
            score += logs
        chosen[score > best] = value
        best = np.maximum(best, score)
    if np.isneginf(best).any():
        doc = story.documents.doc_of(block.plate)[np.isneginf(best).argmax()]
        raise refusal(
            block.sites[0],
            f"has no possible value in document number {doc}, by the sites {listed(deciding)}",
            "Leave that document out, or give each of its rows an outcome that is allowed.",
        )
    return chosen
