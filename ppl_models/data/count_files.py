"""Files of word counts: Matrix Market, UCI's docword, LDA-C, and gensim's pairs as JSON."""

import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.errors import InputError

# A small file can claim any size, and memory is needed for every row and column that it claims.
_MAX_ROWS_OR_COLUMNS = 20_000_000


class Counts(NamedTuple):
    """The counts in a file, documents by words."""

    matrix: sparse.coo_matrix
    states_vocabulary_size: bool = True
    """If this is false, the vocabulary may go on past the last word that the file uses."""


def parse_counts(text: str, path: Path) -> Counts | None:
    """The counts in a file, or None if it does not begin as a file of counts does.

    The format is recognized by how the text begins, because such files go by many names.
    """
    for beginning, parse in _PARSERS_BY_BEGINNING.items():
        if not re.match(rf"\s*{beginning}", text):
            continue
        try:
            counts = parse(text)
            if max(counts.matrix.shape) > _MAX_ROWS_OR_COLUMNS:
                raise ValueError(f"it has over {_MAX_ROWS_OR_COLUMNS:,} documents or words")
        except (ValueError, TypeError, OverflowError, MemoryError) as error:
            raise InputError(f"{path} begins as a file of word counts, but: {error}.") from error
        return counts
    return None


def _parse_matrix_market(text: str) -> Counts:
    from scipy.io import mmread  # This is slow to import.

    return Counts(sparse.coo_matrix(mmread(io.StringIO(text.strip() + "\n"), spmatrix=False)))


def _parse_docword(text: str) -> Counts:
    """Read UCI's format, which is Matrix Market's with no banner and a line for each size."""
    *sizes, entries = text.split(maxsplit=3)
    header = f"%%MatrixMarket matrix coordinate real general\n{' '.join(sizes)}\n"
    return _parse_matrix_market(header + re.sub(r"[\r\n]+", "\n", entries))


def _parse_lda_c(text: str) -> Counts:
    """Read LDA-C's format, in which each line has a number n and then n pairs `word:count`."""
    lines = [line.split() for line in text.splitlines() if line.strip()]
    docs = []
    for number, (size, *pairs) in enumerate(lines, start=1):
        if size != str(len(pairs)):
            raise ValueError(f"document {number} has {len(pairs)} pairs, but begins with {size}")
        docs.append([pair.split(":") for pair in pairs])
    return _counts_from_pairs(docs)


def _parse_gensim_json(text: str) -> Counts:
    return _counts_from_pairs(json.loads(text))


def _counts_from_pairs(docs: list[list[list[str]]]) -> Counts:
    """Build the matrix from each document's pairs of a word's number and its count."""
    pairs = np.array([(word, count) for doc in docs for word, count in doc], float).reshape(-1, 2)
    rows = np.repeat(np.arange(len(docs)), [len(doc) for doc in docs])
    columns = pairs[:, 0].astype(int)
    shape = len(docs), columns.max(initial=0) + 1
    matrix = sparse.coo_matrix((pairs[:, 1], (rows, columns)), shape)
    return Counts(matrix, states_vocabulary_size=False)


_PARSERS_BY_BEGINNING = {
    r"%%MatrixMarket": _parse_matrix_market,
    # Three lines have one size each, and the next has a document, a word and a count.
    r"(?:\d+ *[\r\n]+){3}\d+[ \t]+\d+[ \t]+\d+ *(?:[\r\n]|$)": _parse_docword,
    # After any empty documents, which are written "0", comes a line such as "2 0:3 2:1".
    r"(?:0 *[\r\n]+)*\d+(?:[ \t]+\d+:[\d.]+)+ *(?:[\r\n]|$)": _parse_lda_c,
    # After any empty documents, which are written "[]", comes a list such as "[[0, 3], ...".
    r"\[\s*(?:\[\s*\],\s*)*\[\s*\[\s*\d+\s*,": _parse_gensim_json,
}
