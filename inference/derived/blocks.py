"""Deciding which latent sites are drawn together.

Sites of one token are drawn jointly while that is cheap, since the chain then mixes faster. They
must be if constant zeros tie them, as a label is tied to its subtopics: one at a time, neither
could ever move.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inference.derived.documents import DOCS, WORDS
from inference.derived.reading import MAX_VALUES, Reading
from inference.derived.refusals import listed, refusal
from inference.derived.shares import SHARES

# Sites that need not be drawn together are, up to so many joint values. A document's cost more,
# since each value is tried on all its words.
CHEAP_VALUES_OF_TOKEN = 128
CHEAP_VALUES_OF_DOCUMENT = 32

ENTRIES_AT_A_TIME = 1_000_000


class Block(NamedTuple):
    """Latent sites of one plate, whose items are drawn jointly: those of one token or document.

    If a document has one word, that word is the only one that its tags can take their topic from.
    So its topic and theirs can only move together. A block with a `follower` does that, for those
    words alone: the follower is the tags' site.
    """

    sites: tuple[str, ...]
    plate: str
    factors: tuple[str, ...]  # The choices that read any of the sites, or the follower.
    follower: str | None = None


def blocks_of(reading: Reading) -> list[Block]:
    """The blocks of a sweep, in the story's order."""
    story = reading.survey
    group_of = {site: frozenset({site}) for site in story.latent}

    def joined(sites: tuple[str, ...]) -> frozenset[str]:
        return frozenset().union(*(group_of[site] for site in sites))

    for name, choice in story.choices.items():
        tied = choice.parents if name == SHARES else _tied_by_zeros(reading, name)
        if len({story.choices[site].plate for site in tied}) > 1:
            raise refusal(
                name,
                f"rules out some joint values of {listed(tied)}. Gibbs draws a document's sites "
                "apart from its tokens', so neither could move",
                'Fit by method="em". Or let the token draw a place in its document\'s own list, '
                "and index the next table by both sites.",
            )
        group = joined(tied)
        if math.prod(story.sizes(tuple(group))) > MAX_VALUES:
            reason = f"ties {listed(group)} together, and they have too many joint values"
            raise refusal(name, reason, "Use fewer values.")
        group_of |= dict.fromkeys(group, group)

    for choice in story.choices.values():
        for plate in dict.fromkeys(story.choices[site].plate for site in choice.parents):
            group = joined(tuple(s for s in choice.parents if story.choices[s].plate == plate))
            cheap = CHEAP_VALUES_OF_DOCUMENT if plate == DOCS else CHEAP_VALUES_OF_TOKEN
            if math.prod(story.sizes(tuple(group))) <= cheap:
                group_of |= dict.fromkeys(group, group)

    blocks = []
    for group in dict.fromkeys(group_of.values()):
        sites = tuple(site for site in story.latent if site in group)
        blocks.append(Block(sites, story.choices[sites[0]].plate, _readers(reading, sites)))
    return blocks + list(_of_lone_words(reading, blocks))


def _readers(reading: Reading, sites: tuple[str, ...]) -> tuple[str, ...]:
    """The choices that read any of these sites. The shares come before any that reads them."""
    story = reading.survey
    readers = [name for name, choice in story.choices.items() if set(choice.parents) & set(sites)]
    return tuple(name for name in readers if story.n_items(name))


def _tied_by_zeros(reading: Reading, site: str) -> tuple[str, ...]:
    """The parents that decide together, for some item, whether a choice has probability 0."""
    cells, factor = reading.cells, reading.factors[site]
    parents = reading.survey.choices[site].parents
    if factor.is_plain or len(parents) < 2 or 0.0 not in cells.constants:
        return ()
    zero = cells.first_constant + cells.constants.index(0.0)
    sizes = reading.survey.sizes(parents)
    examples = factor.cells.distinct_items()
    is_tied = np.zeros(len(parents), bool)
    n_parts = len(examples) * math.prod(sizes) // ENTRIES_AT_A_TIME + 1
    for items in np.array_split(examples, n_parts):
        is_zero = (factor.cells.of_items(items) == zero).reshape(len(items), *sizes)
        matters = np.zeros((len(items), len(parents)), bool)
        for axis in range(len(parents)):
            varies = is_zero.any(axis + 1) & ~is_zero.all(axis + 1)
            matters[:, axis] = varies.any(tuple(range(1, len(parents))))
        is_tied |= matters[matters.sum(1) > 1].any(0)
    return tuple(parent for parent, tied in zip(parents, is_tied, strict=True) if tied)


def _of_lone_words(reading: Reading, blocks: list[Block]) -> Iterator[Block]:
    """The block that moves a document's only word together with the tags that point at it."""
    story = reading.survey
    if SHARES not in story.choices or not story.choices[SHARES].parents:
        return
    for name, choice in story.latent.items():
        if choice.tables == {SHARES} and len(lone_words(reading, name)):
            sites = next(block.sites for block in blocks if SHARES in block.factors)
            yield Block(sites, WORDS, _readers(reading, (*sites, name)), follower=name)


def lone_words(reading: Reading, follower: str) -> np.ndarray:
    """The word tokens that are alone in their documents, where the follower has an item too."""
    documents = reading.survey.documents
    n_followers = np.diff(documents.starts(reading.survey.choices[follower].plate))
    return documents.starts(WORDS)[:-1][(documents.lengths == 1) & (n_followers > 0)]
