"""From raw texts or lists of tokens to numbered words."""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Iterable

import regex

from ppl_models.data import japanese, prose, word_lists
from ppl_models.data.phrases import Join, joiner
from ppl_models.data.tokens import Tokens, first_document, number_entries
from ppl_models.data.validation import encodable, is_collection, is_integer, is_missing
from ppl_models.errors import Argument, InputError

Tokenizer = Callable[[str], Iterable[str]]

# The standard `re` has no class for marks, and would cut Hindi or Thai words at each vowel sign.
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_WITH_DIGITS = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
_JOINING_MARKS = regex.compile(r"[-\s_'’.]")
_ASCII_LETTERS = {code: chr(code).lower() if chr(code).isalpha() else " " for code in range(128)}


@dataclasses.dataclass(frozen=True)
class Tokenizing:
    """How a corpus's texts became words, so that new texts can be treated alike.

    Every field but `tokenizer` is plain JSON. `custom` records that there was a function, which
    is all that is known of it after saving and loading. If the texts came from a table,
    `text_columns` were joined to make them, and a cell that was one of the `missing` marks counted
    as empty. The defaults are the rules of format 1.
    """

    language: str | None = None
    stop_words: tuple[str, ...] = ()
    custom: bool = False
    tokenizer: Tokenizer | None = None
    _: dataclasses.KW_ONLY
    visible_only: bool = False
    strip_html: bool = False
    digits: bool = False
    joins: tuple[Join, ...] = ()
    text_columns: tuple[str | int, ...] = ()
    missing: tuple[str, ...] = ()

    @classmethod
    def from_options(
        cls,
        tokenizer: Tokenizer | None,
        language: str | None,
        stop_words: object,
        strip_html: bool = False,
        digits: bool = False,
    ) -> "Tokenizing":
        if tokenizer is not None and not callable(tokenizer):
            raise InputError("tokenizer must be a function from a text to a list of words.")
        if language not in (None, "en", "ja"):
            raise InputError(
                f'language={language!r} is not known. Use "ja" for Japanese, leave it out for '
                "languages that put spaces between words, or pass your own tokenizer=."
            )
        if tokenizer is not None and (language == "ja" or digits):
            other = Argument("digits=True" if digits else 'language="ja"')
            raise InputError("Pass either tokenizer= or ", other, ", not both.")
        stop = stop_set(stop_words)
        rules = cls(
            language=language,
            stop_words=stop,
            custom=tokenizer is not None,
            tokenizer=tokenizer,
            visible_only=True,
            strip_html=bool(strip_html),
            digits=bool(digits),
        )
        return rules.joining(stop)

    def joining(self, names: Iterable[str]) -> "Tokenizing":
        """The same rules, under which "don't" or "New York" in a text comes out as that name."""
        runs = {name: self.words_in(name) for name in names}
        joins = [(n, *run) for n, run in runs.items() if run[1:] or (run and run[0] not in runs)]
        return dataclasses.replace(self, joins=(*sorted(joins, key=len, reverse=True), *self.joins))

    def words_in(self, name: str) -> list[str]:
        """What a word or phrase is split into; nothing if it would lose a part, as "c++" does."""
        if self.custom or self.language == "ja":
            return name.split()
        words = self._split(prose.visible(name))
        whole = _JOINING_MARKS.sub("", normalize(prose.visible(name)).lower())
        return words if "".join(words) == whole else []

    def splitter(self) -> Tokenizer:
        """The function from a text to its words, stop words included."""
        if self.custom and self.tokenizer is None:
            raise InputError(
                "The training texts went through your own tokenizer, which is not saved. "
                "Supply it with load(path, tokenizer=...), or pass lists of tokens."
            )
        join = _joiner(self.joins)

        def words(text: str) -> Iterable[str]:
            if self.missing and text.strip() in self.missing:
                return []
            text = prose.without_html(text) if self.strip_html else text
            if self.tokenizer is not None:
                found = self.tokenizer(text)
            else:
                found = self._split(prose.visible(text) if self.visible_only else text)
            return join(found) if self.joins and is_collection(found) else found

        return words

    def _split(self, text: str) -> list[str]:
        if self.language == "ja":
            text = " ".join(japanese.content_words(normalize(text)))
        return _WITH_DIGITS.findall(normalize(text).lower()) if self.digits else split_letters(text)

    def without_stop_words(self, words: Iterable[str]) -> list[str | None]:
        """The words, with None in place of each stop word."""
        stop = set(self.stop_words)
        return [None if word.lower() in stop else word for word in words]


_joiner = functools.lru_cache(maxsize=4)(joiner)


def stop_set(stop_words: object) -> tuple[str, ...]:
    """In lower case, and with either apostrophe."""
    words = {normalize(word).lower() for word in word_lists.stop_list(stop_words)}
    return tuple(sorted({word.replace(a, b) for word in words for a, b in ("'’", "’'")}))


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
    is_word = isinstance(entry, str) or is_integer(entry)
    return normalize(encodable(str(entry))) if is_word else None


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
