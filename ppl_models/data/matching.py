"""Putting new documents in terms of the vocabulary that a model was fitted to."""

import functools
import string
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.labels import spelling_key
from ppl_models.data.stemming import Stems
from ppl_models.data.tokenizing import Tokenizing, normalize, number_words, split_letters
from ppl_models.data.tokens import DROPPED, n_occurrences, renumber, sort_vocabulary
from ppl_models.data.validation import document_ids, is_collection, require_ordered
from ppl_models.errors import Argument, InputError, warn


def match(
    new: object,
    *,
    vocabulary: Sequence[str],
    tag_vocabulary: Sequence[str],
    tokenizing: Tokenizing | None,
) -> Corpus:
    """Turn a corpus, raw texts or lists of tokens into a corpus with the given words and tags.

    Occurrences of other words and tags are skipped, and counted in the result's
    `unknown_words` and `unknown_tags`. Labels, ids and metadata are those of `new`.
    """
    vocabulary = tuple(vocabulary)
    tag_vocabulary = tuple(tag_vocabulary)
    if not isinstance(new, Corpus):
        new = _as_corpus(new, vocabulary, tokenizing)
    elif new.vocabulary != vocabulary:
        _warn_if_stemmed_otherwise(new.tokenizing, tokenizing)
    words = new.given_words
    if new.vocabulary != vocabulary:
        words = renumber(words, word_ids(new.vocabulary, vocabulary, tokenizing), len(vocabulary))
    tags = new.all_tags
    if new.tag_vocabulary and new.tag_vocabulary != tag_vocabulary:
        position = _tag_positions(tag_vocabulary)
        tag_ids = [position.get(spelling_key(tag), DROPPED) for tag in new.tag_vocabulary]
        tags = renumber(tags, np.array(tag_ids), len(tag_vocabulary))
    return copy_with(
        new,
        given_words=words,
        vocabulary=vocabulary,
        all_tags=tags,
        tag_vocabulary=tag_vocabulary,
        tokenizing=tokenizing,
        notes=(),
        unknown_words=n_occurrences(new.given_words) - n_occurrences(words),
        unknown_tags=n_occurrences(new.all_tags) - n_occurrences(tags),
    )


def _as_corpus(new: object, vocabulary: tuple[str, ...], tokenizing: Tokenizing | None) -> Corpus:
    """A corpus of raw texts or lists of tokens, with a vocabulary of its own."""
    if sparse.issparse(new) or (isinstance(new, np.ndarray) and new.dtype.kind in "biuf"):
        raise InputError(
            "new is an array of numbers, which does not say what words they stand for. "
            "Pass Corpus.from_counts(counts, vocabulary)."
        )
    docs = list(require_ordered(new, "new"))
    if not docs:
        raise InputError("new has no documents. Give at least one.")
    if any(map(is_collection, docs)):
        split = None  # The documents are lists of tokens already.
    elif tokenizing is not None:
        split = tokenizing.splitter()
    else:
        split = functools.partial(_split_keeping_known_words, word_positions(vocabulary))
    tokens, names, n_docs = number_words(docs, "new", split)
    kept_names = names if tokenizing is None else tokenizing.without_stop_words(names)
    words, own_vocabulary = sort_vocabulary(tokens, kept_names)
    ids = document_ids(None, new, n_docs)
    return Corpus.from_arrays(n_docs=n_docs, words=words, vocabulary=own_vocabulary, ids=ids)


def _split_keeping_known_words(known: Mapping[str, int], text: str) -> list[str]:
    """Split a text for a model that was fitted to tokens or counts, whose rules are not known.

    The default tokenizer alone would lose known words such as "Apple", "mp3" and "c++".
    """
    words = []
    for piece in normalize(text).split():
        bare = piece.strip(string.punctuation)
        for form in (piece, piece.lower(), bare, bare.lower()):
            if form in known:
                words.append(form)
                break
        else:
            words += split_letters(piece)
    return words


def _warn_if_stemmed_otherwise(new: Tokenizing | None, trained: Tokenizing | None) -> None:
    """Words can be stemmed to suit a fit, but stemming that was already done cannot be undone."""
    if new is None or trained is None or new.stem in (None, trained.stem):
        return
    warn(
        "These documents were read with ",
        Argument(f"stem={new.stem!r}"),
        " and the training documents were not, so some words are mistaken for others. Read both "
        "alike, or pass the raw texts.",
    )


def word_ids(
    words: Sequence[str], vocabulary: tuple[str, ...], tokenizing: Tokenizing | None
) -> np.ndarray:
    """The position of each word in a vocabulary that was made by these rules, or DROPPED."""
    position = word_positions(vocabulary)
    if tokenizing is not None and not tokenizing.custom:  # The training texts were in lower case.
        words = [word if word in position else word.lower() for word in words]
    ids = np.array([position.get(word, DROPPED) for word in words], dtype=np.int32)
    if tokenizing is not None and tokenizing.stem is not None:
        position_of_stem = _stem_positions(vocabulary, tokenizing.stem)
        stems = Stems(tokenizing.stem)
        # A stop word must not come back under its stem, as "being" would by way of "beings".
        for i, word in enumerate(tokenizing.without_stop_words(words)):
            if word is not None and ids[i] == DROPPED:
                ids[i] = position_of_stem.get(stems[word], DROPPED)
    return ids


# Without the caches, a stream of small predictions would spend its time rebuilding these tables.
@functools.lru_cache(maxsize=4)
def word_positions(vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {word: i for i, word in enumerate(vocabulary)}


@functools.lru_cache(maxsize=4)
def _stem_positions(vocabulary: tuple[str, ...], language: str) -> dict[str, int]:
    stems = Stems(language)
    return {stems[word]: i for i, word in enumerate(vocabulary)}


@functools.lru_cache(maxsize=4)
def _tag_positions(tag_vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {spelling_key(tag): i for i, tag in enumerate(tag_vocabulary)}
