"""Tagged documents of similar size, padded into a few rectangular blocks."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from inference.backend import devices
from inference.backend.sparse_rows import CSR

Indices = NDArray[np.integer]

# Each block is compiled on its own, so a split has to save this much padding to be worth it.
_LEAST_SAVING = 1_000_000  # in pairs of a word and a tag
_LEAST_SHARE_SAVED = 0.01  # of the whole corpus's work
_WORD_COST = 16  # the work on a word itself, in pairs
_ARRAYS_HELD = 4


class Block(NamedTuple):
    """B documents of at most W distinct words and M tags; or, without the first axis, one."""

    doc: PyTree  # (B,): the row in the corpus
    word: PyTree  # (B, W)
    count: PyTree  # (B, W): 0 for padding
    tag: PyTree  # (B, M)
    occurrence: PyTree  # (B, M): the position in the corpus's list of tags, -1 for padding


def make_blocks(counts: CSR, tag_doc: Indices, tag_id: Indices) -> list[Block]:
    """Put every document in exactly one block. The tags may come in any order."""
    n_words = np.diff(counts.indptr).astype(np.int64)
    n_tags = np.bincount(tag_doc, minlength=counts.shape[0])
    tag_start = np.cumsum(n_tags) - n_tags
    by_document = np.argsort(tag_doc, kind="stable")
    work = np.sum(n_words * (n_tags + _WORD_COST))
    least_saving = float(max(_LEAST_SAVING, _LEAST_SHARE_SAVED * work))

    blocks = []
    for docs in _group(np.arange(counts.shape[0]), n_words, n_tags, least_saving):
        entry = _positions(counts.indptr[docs], n_words[docs])
        occurrence = _take(by_document, _positions(tag_start[docs], n_tags[docs]), fill=-1)
        block = Block(
            doc=docs,
            word=_take(counts.indices, entry, fill=0).astype(np.uint32),
            count=_take(counts.data, entry, fill=0).astype(np.float64),
            tag=_take(tag_id, occurrence, fill=0).astype(np.uint32),
            occurrence=occurrence,
        )
        blocks.append(block)
    return blocks


def dealt_blocks(counts: CSR, tag_doc: Indices, tag_id: Indices, n_topics: int) -> list[Block]:
    """Blocks as (device, document, ...), filled up with copies of document 0 that are empty."""
    blocks = make_blocks(counts, tag_doc, tag_id)
    if devices.accelerated():
        blocks = [part for block in blocks for part in _within_memory(block, n_topics)]
    return [_dealt(block, jax.device_count()) for block in blocks]


def _dealt(block: Block, parts: int) -> Block:
    fills = Block(0, 0, 0, 0, occurrence=-1)
    return Block(
        *(devices.split_among_devices(x, parts, fill) for x, fill in zip(block, fills, strict=True))
    )


def _within_memory(block: Block, n_topics: int) -> list[Block]:
    """Parts of one shape, since a GPU holds phi for a whole block."""
    width = _ARRAYS_HELD * max(block.word.shape[1], 1) * (n_topics + block.tag.shape[1])
    parts, _ = devices.in_batches(len(block.doc), width)
    return [Block(*part) for part in zip(*_dealt(block, parts), strict=True)]


def by_occurrence(blocks: list[Block], values: list[jax.Array]) -> np.ndarray:
    """Values for each block's tags, in the order that the tags came in."""
    occurrence = np.concatenate([block.occurrence.ravel() for block in blocks])
    flat = np.concatenate([np.ravel(np.asarray(value)) for value in values])
    return flat[np.argsort(occurrence)[np.sum(occurrence < 0) :]]


def _group(docs: Indices, n_words: Indices, n_tags: Indices, least_saving: float) -> list[Indices]:
    """Split by length or by number of tags, wherever that saves most, for as long as it pays."""

    def padded_work(order: Indices) -> Indices:
        """The work on a block of the first 1, 2, ... documents."""
        width, tags = np.maximum.accumulate(n_words[order]), np.maximum.accumulate(n_tags[order])
        return np.arange(1, len(order) + 1) * width * (tags + _WORD_COST)

    best, parts = least_saving, []
    for size in (n_words, n_tags):
        order = docs[np.argsort(size[docs], kind="stable")]
        head, tail = padded_work(order), padded_work(order[::-1])[::-1]
        saving = head[-1] - head[:-1] - tail[1:]
        if saving.max(initial=0) > best:
            best, parts = saving.max(), np.split(order, [saving.argmax() + 1])
    if not parts:
        return [docs]
    return [group for part in parts for group in _group(part, n_words, n_tags, least_saving)]


def _positions(start: Indices, length: Indices) -> Indices:
    """Rows of start, start + 1, ..., each padded with -1 beyond its length."""
    offset = np.arange(length.max())
    return np.where(offset < length[:, None], start[:, None] + offset, -1)


def _take(values: np.ndarray, positions: Indices, fill: int) -> np.ndarray:
    return np.where(positions >= 0, values[positions], fill)
