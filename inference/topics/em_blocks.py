"""The layout of a corpus for EM: documents of similar size, padded into a few rectangular blocks.

Compiled code needs arrays of fixed shapes, and to pad every document to the size of the largest
would waste most of the work. Work is measured in pairs of a word and a tag, as the E-step's is.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray

from inference.backend import devices
from inference.backend.sparse_rows import CSR

Indices = NDArray[np.integer]

# Each block is compiled on its own, so a split must save both this much work on padding and this
# share of the whole corpus's work.
_MIN_PAIRS_SAVED = 1_000_000
_MIN_SHARE_SAVED = 0.01
# The work on a word itself, whatever its document's tags, equals that on this many pairs.
_PAIRS_PER_WORD = 16
# About this many arrays of the size of phi and the pointers are held at once on a GPU.
_TEMPORARY_ARRAYS = 4


class Block(NamedTuple):
    """B documents, each padded to W distinct words and M tags.

    A single document has the same fields without the first axis.
    """

    doc: PyTree  # (B,): the document's row in the corpus
    word: PyTree  # (B, W): the word's id
    count: PyTree  # (B, W): how often the document has the word, 0 for padding
    tag: PyTree  # (B, M): the tag's id
    occurrence: PyTree  # (B, M): the position in the corpus's list of tags, -1 for padding


def make_blocks(counts: CSR, tag_doc: Indices, tag_id: Indices) -> list[Block]:
    """Put every document in exactly one block. The tags may come in any order."""
    n_words = np.diff(counts.indptr).astype(np.int64)
    n_tags = np.bincount(tag_doc, minlength=counts.shape[0])
    tag_start = np.cumsum(n_tags) - n_tags
    by_document = np.argsort(tag_doc, kind="stable")
    work = np.sum(n_words * (n_tags + _PAIRS_PER_WORD))
    min_saving = float(max(_MIN_PAIRS_SAVED, _MIN_SHARE_SAVED * work))

    blocks = []
    for docs in _group(np.arange(counts.shape[0]), n_words, n_tags, min_saving):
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


def sharded_blocks(counts: CSR, tag_doc: Indices, tag_id: Indices, n_topics: int) -> list[Block]:
    """Make the blocks, and split each among the devices along a new first axis."""
    blocks = make_blocks(counts, tag_doc, tag_id)
    if devices.accelerated():
        blocks = [part for block in blocks for part in _split_to_fit_memory(block, n_topics)]
    return [_split_evenly(block, devices.count()) for block in blocks]


def _split_evenly(block: Block, n_parts: int) -> Block:
    """Reshape a block to (part, document, ...), filling it up with empty copies of document 0."""
    return Block(
        doc=devices.split_among_devices(block.doc, n_parts, fill=0),
        word=devices.split_among_devices(block.word, n_parts, fill=0),
        count=devices.split_among_devices(block.count, n_parts, fill=0),
        tag=devices.split_among_devices(block.tag, n_parts, fill=0),
        occurrence=devices.split_among_devices(block.occurrence, n_parts, fill=-1),
    )


def _split_to_fit_memory(block: Block, n_topics: int) -> list[Block]:
    """Split a block into smaller ones of one shape, since a GPU holds phi for a whole block."""
    n_words = max(block.word.shape[1], 1)
    cells_per_document = _TEMPORARY_ARRAYS * n_words * (n_topics + block.tag.shape[1])
    n_parts, _ = devices.batch_shape(len(block.doc), cells_per_document)
    return [Block(*part) for part in zip(*_split_evenly(block, n_parts), strict=True)]


def by_occurrence(blocks: list[Block], values: list[jax.Array]) -> np.ndarray:
    """Collect a value for each tag from the blocks, in the order of the corpus's list of tags."""
    occurrence = np.concatenate([block.occurrence.ravel() for block in blocks])
    flat = np.concatenate([np.ravel(np.asarray(value)) for value in values])
    # The padding is -1, so it sorts first.
    n_padding = np.sum(occurrence < 0)
    return flat[np.argsort(occurrence)[n_padding:]]


def _group(docs: Indices, n_words: Indices, n_tags: Indices, min_saving: float) -> list[Indices]:
    """Split documents into groups, each of which becomes a block.

    They are cut in two by their number of words or of tags, wherever that saves the most work.
    Each half is then cut likewise, until no cut saves more than `min_saving`.
    """

    def padded_work(order: Indices) -> Indices:
        """The work on a block of the first 1, 2, ... of these documents."""
        most_words = np.maximum.accumulate(n_words[order])
        most_tags = np.maximum.accumulate(n_tags[order])
        return np.arange(1, len(order) + 1) * most_words * (most_tags + _PAIRS_PER_WORD)

    best_saving = min_saving
    halves = []
    for size in (n_words, n_tags):
        order = docs[np.argsort(size[docs], kind="stable")]
        work_up_to = padded_work(order)
        work_from = padded_work(order[::-1])[::-1]
        saving = work_up_to[-1] - work_up_to[:-1] - work_from[1:]
        if saving.max(initial=0) > best_saving:
            best_saving = saving.max()
            halves = np.split(order, [saving.argmax() + 1])
    if not halves:
        return [docs]
    return [group for half in halves for group in _group(half, n_words, n_tags, min_saving)]


def _positions(start: Indices, length: Indices) -> Indices:
    """Make a row start, start + 1, ... for each document, padded with -1 beyond its length."""
    offset = np.arange(length.max())
    return np.where(offset < length[:, None], start[:, None] + offset, -1)


def _take(values: np.ndarray, positions: Indices, fill: int) -> np.ndarray:
    """Read `values[positions]`, with `fill` where the position is padding."""
    return np.where(positions >= 0, values[positions], fill)
