"""Files of word counts: Matrix Market, UCI's docword, LDA-C, and gensim's pairs as JSON."""

import io
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_models.errors import InputError

MOST_ROWS = 20_000_000  # or columns; a file can claim any number


class Counts(NamedTuple):
    matrix: sparse.coo_matrix
    states_width: bool = True  # if not, the vocabulary may go on past the last word that is used


def _matrix_market(text: str) -> Counts:
    from scipy.io import mmread  # slow to import

    return Counts(sparse.coo_matrix(mmread(io.StringIO(text.strip() + "\n"), spmatrix=False)))


def _docword(text: str) -> Counts:
    *sizes, cells = text.split(maxsplit=3)
    head = f"%%MatrixMarket matrix coordinate real general\n{' '.join(sizes)}\n"
    return _matrix_market(head + re.sub(r"[\r\n]+", "\n", cells))


def _of_pairs(docs: list[list[list[str]]]) -> Counts:
    pairs = np.array([(word, count) for doc in docs for word, count in doc], float).reshape(-1, 2)
    rows, words = np.repeat(np.arange(len(docs)), list(map(len, docs))), pairs[:, 0].astype(int)
    shape = len(docs), words.max(initial=0) + 1
    return Counts(sparse.coo_matrix((pairs[:, 1], (rows, words)), shape), states_width=False)


def _lda_c(text: str) -> Counts:
    lines = [line.split() for line in text.splitlines() if line.strip()]
    for number, (size, *pairs) in enumerate(lines, start=1):
        if size != str(len(pairs)):
            raise ValueError(f"document {number} has {len(pairs)} pairs, but begins with {size}")
    return _of_pairs([[pair.split(":") for pair in pairs] for _, *pairs in lines])


_BEGINNINGS = {
    r"%%MatrixMarket": _matrix_market,
    r"(?:\d+ *[\r\n]+){3}\d+[ \t]+\d+[ \t]+\d+ *(?:[\r\n]|$)": _docword,
    r"(?:0 *[\r\n]+)*\d+(?:[ \t]+\d+:[\d.]+)+ *(?:[\r\n]|$)": _lda_c,
    r"\[\s*(?:\[\s*\],\s*)*\[\s*\[\s*\d+\s*,": lambda text: _of_pairs(json.loads(text)),
}


def counts_in(text: str, path: Path) -> Counts | None:
    """Known by how they begin, since such files go by many names."""
    parse = next((f for start, f in _BEGINNINGS.items() if re.match(rf"\s*{start}", text)), None)
    try:
        counts = parse(text) if parse else None
        if counts and max(counts.matrix.shape) > MOST_ROWS:
            raise ValueError(f"it has over {MOST_ROWS:,} documents or words")
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise InputError(f"{path} begins as a file of word counts, but: {error}.") from error
    return counts
