"""The classifier's option `keywords=`: checking it, and finding its words in a corpus."""

import difflib
import re
from collections.abc import Mapping

import numpy as np

from inference.classifying.keywords import Keywords, with_stand_ins
from ppl_models.data.corpus import Corpus
from ppl_models.data.keywords import word_id
from ppl_models.data.labels import Label, spelling_key
from ppl_models.data.validation import is_integer
from ppl_models.errors import Argument, InputError, warn
from ppl_models.models.keywords import checked_words

ByClass = dict[Label, tuple[str, ...]]

MOST_WORDS_SHOWN = 10  # in a message
NEARLY_THE_SAME = 0.8  # the share of their letters that two names of classes have in common
_WHAT_KEYWORDS_MATCH = (
    "Keywords match whole words of the corpus. By default those have no digits or signs, and words "
    "that were pruned or are on a stop list are not among them."
)
_BETWEEN_WORDS = re.compile(r"[\s_/-]+")


def checked(keywords: object) -> ByClass:
    """Return the option in its plain form, or refuse it."""
    if keywords is None:
        return {}
    if not isinstance(keywords, Mapping) or not keywords:
        raise InputError(
            Argument("keywords"),
            ' must map classes to their words, such as {"billing": ["invoice"]}',
        )
    by_class: ByClass = {}
    for name, given in keywords.items():
        if not (is_integer(name) or (isinstance(name, str) and name.strip())):
            raise InputError(f"A class in keywords must be a text or a whole number, not {name!r}.")
        if isinstance(given, Mapping):
            raise InputError(f"A classifier's keywords have no weights. List those of {name!r}.")
        by_class[str(name) if isinstance(name, str) else int(name)] = tuple(
            checked_words(name, given)
        )
    return by_class


def under_class_names(keywords: ByClass, classes: tuple[Label, ...]) -> ByClass:
    """The keywords under the labels' own spelling of their classes, where the labels have them."""
    spellings = {spelling_key(name): name for name in classes}
    renamed: ByClass = {}
    for name, words in keywords.items():
        _warn_if_mistyped(name, classes)
        spelling = spellings.setdefault(spelling_key(name), name)
        renamed[spelling] = (*renamed.get(spelling, ()), *words)
    return renamed


def _warn_if_mistyped(name: Label, classes: tuple[Label, ...]) -> None:
    """Keywords may add a class to the labeled ones, but one that is nearly theirs may be a slip."""
    spellings = {str(spelling_key(labeled)): labeled for labeled in classes}
    key = str(spelling_key(name))
    near = difflib.get_close_matches(key, spellings, n=1, cutoff=NEARLY_THE_SAME)
    if near and key not in spellings:
        warn(
            f"The keywords make a new class {name!r}, beside the labeled class "
            f"{spellings[near[0]]!r}. If those are one class, spell them alike."
        )


def found_in(
    corpus: Corpus, keywords: ByClass, classes: tuple[Label, ...], labels: np.ndarray
) -> Keywords | None:
    """The keywords that the corpus has, as arrays. Every class must get some row to learn from."""
    is_used = np.bincount(corpus.counts.indices, minlength=len(corpus.vocabulary)) > 0
    phrases, phrase_class, missing = [], [], []
    for name, of_class in keywords.items():
        for keyword in of_class:
            words = _word_ids(keyword, corpus)
            if words and is_used[words].all():
                phrases.append(words)
                phrase_class.append(classes.index(name))
            else:
                missing.append(keyword)
    arrays = None
    taught = labels
    if phrases:
        arrays = Keywords(
            words=np.concatenate(phrases),
            phrase=np.repeat(np.arange(len(phrases)), [len(words) for words in phrases]),
            of_class=np.equal.outer(phrase_class, np.arange(len(classes))),
        )
        taught = with_stand_ins(labels, arrays.hints(corpus.counts))

    untaught = [name for number, name in enumerate(classes) if number not in taught]
    if untaught:
        raise InputError(
            f"The class {untaught[0]!r} has no row to learn from: none is labeled with it, and no "
            f"unlabeled row has one of {list(keywords[untaught[0]])!r:.200} without a keyword of "
            f"another class. Give it other keywords, or label a row. {_WHAT_KEYWORDS_MATCH}"
        )
    if missing:
        warn(
            f"The corpus lacks {len(missing)} of the keywords, which are ignored: "
            f"{', '.join(map(repr, missing[:MOST_WORDS_SHOWN]))}. {_WHAT_KEYWORDS_MATCH}"
        )
    return arrays


def _word_ids(keyword: str, corpus: Corpus) -> list[int]:
    """The number of a keyword, or those of a phrase's words. It is empty if any is not known."""
    if (whole := word_id(keyword, corpus)) is not None:
        return [whole]
    parts = [word_id(part, corpus) for part in _BETWEEN_WORDS.split(keyword) if part]
    known = [part for part in parts if part is not None]
    return sorted(set(known)) if len(known) == len(parts) else []
