"""From raw texts or lists of tokens to numbered words."""

import dataclasses
import string
import unicodedata
from collections.abc import Callable, Iterable

import regex

from ppl_models.data import japanese
from ppl_models.data.arguments import is_collection, is_integer, is_missing
from ppl_models.data.tokens import Tokens, first_document, number_entries
from ppl_models.errors import InputError

Tokenizer = Callable[[str], Iterable[str]]

# The standard `re` has no class for marks, and would cut Hindi or Thai words at each vowel sign.
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_ASCII_LETTERS = {code: chr(code).lower() if chr(code).isalpha() else " " for code in range(128)}

# What is left of "doesn't" and "we've" once apostrophes have split them.
_CONTRACTION_PARTS = (
    *("ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll"),
    *("shouldn", "ve", "wasn", "weren", "wouldn"),
)


@dataclasses.dataclass(frozen=True)
class Tokenizing:
    """How a corpus's texts became words, so that new texts can be treated alike.

    Every field but `tokenizer` is plain JSON. `custom` records that there was a function, which
    is all that is known of it after saving and loading.
    """

    language: str | None = None
    stop_words: tuple[str, ...] = ()
    custom: bool = False
    tokenizer: Tokenizer | None = None

    @classmethod
    def from_options(
        cls, tokenizer: Tokenizer | None, language: str | None, stop_words: object
    ) -> "Tokenizing":
        if tokenizer is not None and not callable(tokenizer):
            raise InputError("tokenizer must be a function from a text to a list of words.")
        if language not in (None, "en", "ja"):
            raise InputError(
                f'language={language!r} is not known. Use "ja" for Japanese, leave it out for '
                "languages that put spaces between words, or pass your own tokenizer=."
            )
        if tokenizer is not None and language == "ja":
            raise InputError('Pass either tokenizer= or language="ja", not both.')
        return cls(language, _stop_list(stop_words), tokenizer is not None, tokenizer)

    def splitter(self) -> Tokenizer:
        """The function from a text to its words, stop words included."""
        if self.tokenizer is not None:
            return self.tokenizer
        if self.custom:
            raise InputError(
                "The training texts went through your own tokenizer, which is not saved. "
                "Supply it with load(path, tokenizer=...), or pass lists of tokens."
            )
        return _split_japanese if self.language == "ja" else split_letters

    def without_stop_words(self, words: Iterable[str]) -> list[str | None]:
        """The words, with None in place of each stop word."""
        stop = set(self.stop_words)
        return [None if word.lower() in stop else word for word in words]


def normalize(text: str) -> str:
    """One spelling for composed, decomposed, full-width and half-width characters."""
    return unicodedata.normalize("NFKC", text)


def split_letters(text: str) -> list[str]:
    """The default tokenizer: lower-case runs of letters, with their marks."""
    if text.isascii():  # the same words as below, several times faster
        return text.translate(_ASCII_LETTERS).split()
    return _LETTERS.findall(normalize(text).lower())


def as_word(entry: object) -> str | None:
    """The normal spelling of a string or an integer, and None for anything else."""
    return normalize(str(entry)) if isinstance(entry, str) or is_integer(entry) else None


def number_words(
    docs: Iterable[object], name: str, split: Tokenizer | None = None
) -> tuple[Tokens, list[str], int]:
    """The tokens, the word that each id stands for, and the number of documents.

    The documents are raw texts if `split` is given, and otherwise lists of tokens.
    """
    lists = (_words_of(doc, f"{name}[{row}]", split) for row, doc in enumerate(docs))
    tokens, entries, n_docs = number_entries(lists, name)
    words = []
    for number, entry in enumerate(entries):
        if (word := as_word(entry)) is None:
            raise InputError(
                f"{name}[{first_document(tokens, number)}] has the token {entry!r}. "
                "Tokens must be strings or integers."
            )
        words.append(word)
    return tokens, words, n_docs


def _split_japanese(text: str) -> list[str]:
    return split_letters(" ".join(japanese.content_words(normalize(text))))


def _words_of(doc: object, where: str, split: Tokenizer | None) -> Iterable[object]:
    if is_missing(doc):
        return ()
    if split is None:
        if is_collection(doc):
            return doc
        kind = "a string" if isinstance(doc, str) else type(doc).__name__
        raise InputError(
            f"{where} is {kind}, not a list of tokens. "
            "Split it first, or use Corpus.from_texts for raw text."
        )
    if not isinstance(doc, str):
        raise InputError(
            f"{where} is {type(doc).__name__}, not a string. For lists of tokens "
            "use Corpus.from_tokens, and for a count matrix Corpus.from_counts."
        )
    words = split(doc)
    if not isinstance(words, list) and not is_collection(words):
        raise InputError(
            f"tokenizer returned {type(words).__name__} for {where}, not a list of words."
        )
    return words


def _stop_list(stop_words: object) -> tuple[str, ...]:
    if stop_words is None:
        return ()
    if isinstance(stop_words, str) and stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

        return tuple(sorted({*ENGLISH_STOP_WORDS, *_CONTRACTION_PARTS, *string.ascii_lowercase}))
    if is_collection(stop_words):
        words = list(stop_words)
        if all(isinstance(word, str) for word in words):
            return tuple(sorted({normalize(str(word)).lower() for word in words}))
    raise InputError(f'stop_words must be "english" or a list of words, not {stop_words!r:.60}.')
