"""Calling a user's encoder, a function from a list of texts to their vectors."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from inference.classifying.progress import OnProgress, Stage, ignore_progress
from ppl_models.data.corpus import Corpus
from ppl_models.data.validation import is_missing
from ppl_models.errors import InputError

Encoder = Callable[[list[str]], ArrayLike]

BATCH_TEXTS = 1000  # in one call, between two reports of progress
MAX_VECTOR_LENGTH = 20_000  # Vectors are held whole, so a count for every word would not fit.


def require_encoder(encoder: object) -> None:
    if encoder is not None and (isinstance(encoder, str) or not callable(encoder)):
        raise InputError(
            "encoder must be a function from a list of texts to their vectors, such as a sentence "
            f"model's encode, not {encoder!r:.60}."
        )


def texts_of(documents: Corpus | Iterable[object]) -> list[str]:
    """The raw text of each document. A missing one counts as empty, as it does for its words."""
    if isinstance(documents, Corpus):
        if documents.packed_texts is None:
            raise InputError(
                "An encoder needs texts, and this corpus was made from tokens or counts. Pass the "
                "raw texts, or a corpus from Corpus.from_texts or read_corpus."
            )
        return documents.packed_texts.unpacked()
    texts = []
    for text in documents:
        if not isinstance(text, str) and not is_missing(text):
            raise InputError(f"An encoder needs raw texts, and {text!r:.60} is not one.")
        texts.append(text if isinstance(text, str) else "")
    return texts


def vectors_of(
    encoder: Encoder,
    texts: list[str],
    length: int | None = None,
    on_progress: OnProgress = ignore_progress,
) -> np.ndarray:
    """Encode the texts, as (texts, entries). `length` is that of the training texts' vectors."""
    stage = Stage("encoding", len(texts), on_progress)
    batches = []
    for first in range(0, len(texts), BATCH_TEXTS):
        batch = texts[first : first + BATCH_TEXTS]
        vectors = _checked(encoder(batch), len(batch))
        if length not in (None, vectors.shape[1]):
            raise InputError(
                f"The encoder gave vectors of {vectors.shape[1]:,} numbers, and earlier ones had "
                f"{length:,}. It must treat every text alike, in training and afterwards."
            )
        length = vectors.shape[1]
        batches.append(vectors)
        stage.advance(len(batch))
    return np.concatenate(batches)


def _checked(result: ArrayLike, n_texts: int) -> np.ndarray:
    """What the encoder returned, as a matrix of finite floats."""
    wanted = f"The encoder must return a row of numbers for each of the {n_texts:,} texts, but gave"
    try:
        vectors = result if sparse.issparse(result) else np.asarray(result, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted} a {type(result).__name__} ({error}).") from error
    shape = np.shape(vectors)
    if len(shape) != 2 or shape[0] != n_texts or not 0 < shape[1] <= MAX_VECTOR_LENGTH:
        raise InputError(f"{wanted} the shape {shape}. A row has 1 to {MAX_VECTOR_LENGTH:,}.")
    if sparse.issparse(vectors):
        vectors = sparse.csr_array(vectors, dtype=float).toarray()
    dense = np.asarray(vectors, float)
    if not np.isfinite(dense).all():
        raise InputError(f"{wanted} NaN or infinity. For an empty text, it may return zeros.")
    return dense
