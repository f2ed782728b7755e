"""New documents, put in terms of the vocabulary that a model was fitted to."""

import functools
import string
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ppl_models.data.corpus import Corpus, replaced
from ppl_models.data.labels import spelling_key
from ppl_models.data.tokenizing import Tokenizing, normalize, number_words, split_letters
from ppl_models.data.tokens import DROPPED, renumber, sort_names, total
from ppl_models.data.validation import document_ids, is_collection, ordered
from ppl_models.errors import InputError


def match(
    new: object,
    *,
    vocabulary: Sequence[str],
    tag_vocabulary: Sequence[str],
    tokenizing: Tokenizing | None,
) -> Corpus:
    """A corpus, raw texts or lists of tokens, as a corpus over the given words and tags.

    Occurrences of other words and tags are skipped, and counted in the result's
    `unknown_words` and `unknown_tags`. Labels, ids and metadata are those of `new`.
    """
    vocabulary, tag_vocabulary = tuple(vocabulary), tuple(tag_vocabulary)
    if not isinstance(new, Corpus):
        new = _as_corpus(new, vocabulary, tokenizing)
    words, tags = new.given_words, new.all_tags
    if new.vocabulary != vocabulary:
        words = renumber(words, _word_ids(new, vocabulary, tokenizing), len(vocabulary))
    if new.tag_vocabulary and new.tag_vocabulary != tag_vocabulary:
        position = _tag_positions(tag_vocabulary)
        tag_ids = [position.get(spelling_key(tag), DROPPED) for tag in new.tag_vocabulary]
        tags = renumber(tags, np.array(tag_ids), len(tag_vocabulary))
    return replaced(
        new,
        given_words=words,
        vocabulary=vocabulary,
        all_tags=tags,
        tag_vocabulary=tag_vocabulary,
        tokenizing=tokenizing,
        notes=(),
        unknown_words=total(new.given_words) - total(words),
        unknown_tags=total(new.all_tags) - total(tags),
    )


def _as_corpus(new: object, vocabulary: tuple[str, ...], tokenizing: Tokenizing | None) -> Corpus:
    if sparse.issparse(new) or (isinstance(new, np.ndarray) and new.dtype.kind in "biuf"):
        raise InputError(
            "new is an array of numbers, which does not say what words they stand for. "
            "Pass Corpus.from_counts(counts, vocabulary)."
        )
    docs = list(ordered(new, "new"))
    if not docs:
        raise InputError("new has no documents. Give at least one.")
    split = None
    if not any(map(is_collection, docs)):
        split_like = functools.partial(_split_like, _word_positions(vocabulary))
        split = tokenizing.splitter() if tokenizing else split_like
    tokens, names, n_docs = number_words(docs, "new", split)
    words, seen = sort_names(tokens, tokenizing.without_stop_words(names) if tokenizing else names)
    ids = document_ids(None, new, n_docs)
    return Corpus.from_arrays(n_docs=n_docs, words=words, vocabulary=seen, ids=ids)


def _split_like(known: Mapping[str, int], text: str) -> list[str]:
    """Tokenize for a vocabulary that came from tokens or counts, by rules unknown.

    The default tokenizer alone would lose known words such as "Apple", "mp3" and "c++".
    """
    words = []
    for piece in normalize(text).split():
        bare = piece.strip(string.punctuation)
        forms = (piece, piece.lower(), bare, bare.lower())
        words += [form for form in forms if form in known][:1] or split_letters(piece)
    return words


def _word_ids(
    new: Corpus, vocabulary: tuple[str, ...], tokenizing: Tokenizing | None
) -> np.ndarray:
    position = _word_positions(vocabulary)
    trained_in_lower_case = tokenizing is not None and not tokenizing.custom
    other = str.lower if trained_in_lower_case else str
    ids = [position.get(word, position.get(other(word), DROPPED)) for word in new.vocabulary]
    return np.array(ids, dtype=np.int32)


# Cached, or a stream of small predictions would spend its time rebuilding these tables.
@functools.lru_cache(maxsize=4)
def _word_positions(vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {word: i for i, word in enumerate(vocabulary)}


@functools.lru_cache(maxsize=4)
def _tag_positions(tag_vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {spelling_key(tag): i for i, tag in enumerate(tag_vocabulary)}
