"""The texts of a corpus, compressed, so that results can quote them at little cost in memory."""

import dataclasses
from array import array
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ppl_models.data.validation import without_surrogates

# Short texts hardly compress alone, so neighbors are compressed together, in blocks of at least
# this size. A larger block would be smaller still, but it must be unpacked whole to read one text.
_BLOCK_BYTES = 2**17
# Zstandard is several times as fast as zlib, which would slow the reading of a corpus noticeably.
_CODEC = "zstd"

_OPENING_CHARACTERS = 200


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PackedTexts:
    """A list of texts in compressed blocks. A part of a corpus shares the blocks of the whole."""

    blocks: tuple[bytes, ...]
    block_starts: np.ndarray
    """The number of the first text in each block, and then the number of all the texts."""
    text_starts: np.ndarray
    """Where each text would begin in all the blocks' UTF-8 bytes, and then where those end."""
    numbers: np.ndarray
    """The number of each document's text."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> "PackedTexts":
        packer = Packer()
        for text in texts:
            packer.add(text)
        return packer.finished()

    def take(self, rows: np.ndarray) -> "PackedTexts":
        """The texts of the documents at these rows."""
        return dataclasses.replace(self, numbers=self.numbers[rows])

    def without_other_texts(self) -> "PackedTexts":
        """The same texts, in blocks that hold no text of a document that was left out."""
        used, numbers = np.unique(self.numbers, return_inverse=True)
        if len(used) == self.block_starts[-1]:
            return self
        return PackedTexts.of(self._texts(used)).take(numbers)

    def unpacked(self) -> list[str]:
        """Each document's whole text."""
        used, numbers = np.unique(self.numbers, return_inverse=True)
        texts = list(self._texts(used))
        return [texts[number] for number in numbers.tolist()]

    def openings(self) -> np.ndarray:
        """The start of each document's text, on one line."""
        used, numbers = np.unique(self.numbers, return_inverse=True)
        return np.array([_opening(text) for text in self._texts(used)], object)[numbers]

    def _texts(self, ascending_numbers: np.ndarray) -> Iterator[str]:
        """The texts with these numbers. In this order, each block is unpacked only once."""
        codec = pa.Codec(_CODEC)
        block_numbers = np.searchsorted(self.block_starts, ascending_numbers, side="right") - 1
        unpacked_block, data, offset = None, b"", 0
        for number, block in zip(ascending_numbers.tolist(), block_numbers.tolist(), strict=True):
            if block != unpacked_block:
                offset, block_end = self.text_starts[self.block_starts[block : block + 2]].tolist()
                data = codec.decompress(self.blocks[block], block_end - offset, asbytes=True)
                unpacked_block = block
            start, end = self.text_starts[number : number + 2].tolist()
            text = data[start - offset : end - offset].decode("utf-8", "surrogatepass")
            yield without_surrogates(text)


class Packer:
    """Compresses texts as they go by, so that they need never all be in memory."""

    def __init__(self) -> None:
        self._codec = pa.Codec(_CODEC)
        self._blocks: list[bytes] = []
        self._block_starts = [0]
        self._text_sizes = array("q")
        self._waiting = bytearray()

    def add(self, text: str) -> None:
        data = text.encode("utf-8", "surrogatepass")
        self._text_sizes.append(len(data))
        self._waiting += data
        if len(self._waiting) >= _BLOCK_BYTES:
            self._close_block()

    def finished(self) -> PackedTexts:
        n_texts = len(self._text_sizes)
        if self._block_starts[-1] < n_texts:
            self._close_block()
        text_starts = np.concatenate([[0], np.cumsum(self._text_sizes, dtype=np.int64)])
        return PackedTexts(
            tuple(self._blocks), np.array(self._block_starts), text_starts, np.arange(n_texts)
        )

    def _close_block(self) -> None:
        self._blocks.append(self._codec.compress(self._waiting, asbytes=True))
        self._block_starts.append(len(self._text_sizes))
        self._waiting = bytearray()


def _opening(text: str) -> str:
    """The start of a text, on one line."""
    # Twice the length is taken, since collapsing the white space shortens it.
    opening = " ".join(text[: 2 * _OPENING_CHARACTERS].split())
    if len(opening) > _OPENING_CHARACTERS:
        return opening[: _OPENING_CHARACTERS - 1] + "…"
    return opening
