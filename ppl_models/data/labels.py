"""Checking and numbering labels and tags, and merging the spellings of each."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from ppl_models.data.tokenizing import as_word, normalize
from ppl_models.data.tokens import (
    Tokens,
    first_document_with,
    make_tokens,
    number_entries,
    sort_vocabulary,
)
from ppl_models.data.validation import (
    is_collection,
    is_integer,
    is_missing,
    per_document,
    without_surrogates,
)
from ppl_models.errors import Argument, InputError, warn

Label = str | int
Name = TypeVar("Name", str, Label)

# This is the class number of a document that has no label.
UNLABELED = -1

# These marks usually stand between labels. The weaker ones are as often inside one, as in "R&D".
_BETWEEN_LABELS = re.compile(r"[,;|、\n]")
_MAYBE_BETWEEN_LABELS = re.compile(r"[/+&#\s]+")
_PRINTED_LIST = re.compile(r"(?s)\[['\"].+[,\s]['\"].+\]|\[\d(, ?\d)+\]|\{.+,.+\}|c?\(['\"].+,.+\)")


def spelling_key(name: object) -> str:
    """A key that is equal for names that differ only in case, width or outer spaces."""
    return normalize(str(name)).strip().lower()


def label_key(name: object) -> str:
    """A spelling key under which "1.0" is also "1", as pandas writes it in a column with gaps."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", spelling_key(name))


def clean_labels(
    labels: object, unlabeled: object, n_docs: int
) -> tuple[np.ndarray, tuple[Label, ...], list[str]]:
    """Each document's class number, the sorted classes, and notes on merged spellings."""
    if labels is None:
        return np.full(n_docs, UNLABELED), (), []
    entries = per_document(labels, "labels", n_docs)
    names = [_as_label(entry, f"labels[{row}]") for row, entry in enumerate(entries)]
    names = _without_unlabeled(names, unlabeled)
    # Strings and integers cannot be sorted together, so a mixture of them becomes all strings.
    if any(isinstance(name, str) for name in names):
        names = [name if name is None else str(name) for name in names]
    uses = Counter(name for name in names if name is not None)
    usual, notes = usual_spellings(uses, "label", label_key)
    classes = tuple(sorted(set(usual.values())))
    _warn_if_nearly_equal(classes)
    _warn_if_several_in_one(classes)
    position = {name: number for number, name in enumerate(classes)}
    ids = [UNLABELED if name is None else position[usual[name]] for name in names]
    return np.array(ids), classes, notes


def clean_tags(tags: object, n_docs: int) -> tuple[Tokens, tuple[str, ...], list[str]]:
    """The tag occurrences with their repeats, the sorted tags, and notes on merged spellings."""
    if tags is None:
        return make_tokens(), (), []
    lists = _checked_tag_lists(per_document(tags, "tags", n_docs))
    tokens, entries, _ = number_entries(lists, "tags")
    names = []
    uses: Counter[str] = Counter()
    for number, times in enumerate(np.bincount(tokens.id)):
        entry = entries[number]
        name = "" if is_missing(entry) else as_word(entry)  # The empty name is dropped below.
        if name is None:
            raise InputError(
                f"tags[{first_document_with(tokens, number)}] has the tag {entry!r}. "
                "Tags must be strings or integers."
            )
        names.append(name)
        uses[name] += int(times)
    usual, notes = usual_spellings(uses, "tag", spelling_key)
    tokens, vocabulary = sort_vocabulary(tokens, [usual[name] for name in names])
    _warn_if_indicators(tokens, vocabulary)
    return tokens, vocabulary, notes


def _as_label(value: object, where: str) -> Label | None:
    """A value as a plain string or integer, or None if it is missing or blank."""
    if isinstance(value, str):
        return without_surrogates(str(value)) if value.strip() else None
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_integer(value):
        return int(value)
    if isinstance(value, float | np.floating):
        # pandas turns a column of integers into floats as soon as one is missing.
        return int(value) if float(value).is_integer() else str(value)
    if getattr(value, "ndim", None) == 0 and np.asarray(value).dtype.kind in "biuf":
        return _as_label(np.asarray(value).item(), where)  # This is an element of a JAX array.
    if isinstance(value, np.ndarray):
        value = value.tolist()
    # Labeling tools write a label as a list of one, and no label as an empty list.
    if isinstance(value, list | tuple) and len(value) < 2:
        return _as_label(value[0], where) if value else None
    raise InputError(
        f"{where} is {value!r:.60}. A label is one string or integer; "
        "for several to a document, use ",
        Argument("tags="),
        ".",
    )


def _without_unlabeled(names: list[Label | None], unlabeled: object) -> list[Label | None]:
    """Put None in place of the labels that mean unlabeled. The default is -1, with a warning."""
    if unlabeled is None:
        marks = {"-1"}
    else:
        given = unlabeled if is_collection(unlabeled) else [unlabeled]
        cleaned = [_as_label(mark, "unlabeled") for mark in given]
        marks = {label_key(mark) for mark in cleaned if mark is not None}
    marked = {name for name in set(names) if name is not None and label_key(name) in marks}
    if marked and unlabeled is None:
        warn(
            f"The label -1 was read as unlabeled in {sum(name in marked for name in names)} of "
            f"{len(names)} documents. Pass ",
            Argument("unlabeled=[]"),
            " if -1 is a class, or ",
            Argument("unlabeled=[-1]"),
            " to confirm.",
        )
    return [None if name in marked else name for name in names]


def _checked_tag_lists(tags: list[object]) -> Iterator[Iterable[object]]:
    """Each document's tags in a fixed order. A missing or blank entry has none."""
    for row, entry in enumerate(tags):
        if isinstance(entry, set | frozenset):
            yield sorted(entry, key=str)  # A set's order changes with PYTHONHASHSEED.
        elif is_collection(entry):
            yield entry
        elif is_missing(entry) or (isinstance(entry, str) and not entry.strip()):
            yield ()
        else:
            kind = "a string" if isinstance(entry, str) else type(entry).__name__
            raise InputError(
                f"tags[{row}] is {kind} ({entry!r:.60}), not a list of tags. "
                'Give each document a list, such as ["python", "web"].'
            )


def _warn_if_nearly_equal(classes: tuple[Label, ...]) -> None:
    """Warn if two classes differ only by punctuation at the end."""
    keys = {spelling_key(name): name for name in classes}
    for key, name in keys.items():
        bare = key.rstrip(".,;。、")
        if bare != key and bare in keys:
            warn(f"The labels {keys[bare]!r} and {name!r} were kept as two classes. Is one a slip?")
            return


def _warn_if_several_in_one(classes: tuple[Label, ...]) -> None:
    """Warn if a class seems to be a combination of labels, as "food; tech" is beside "food"."""
    keys = {spelling_key(name): name for name in classes}
    parts_of = {key: _parts(key, _BETWEEN_LABELS) for key in keys}
    n_uses = Counter(part for parts in parts_of.values() for part in parts)
    for key, parts in parts_of.items():
        # "Yes, sometimes" may stand beside "Yes", so a comma needs all its parts to be known.
        are_labels = all(n_uses[part] > 1 for part in parts)
        are_labels |= "," not in key and not parts.isdisjoint(keys)
        weak_parts = _parts(key, _MAYBE_BETWEEN_LABELS)
        if (
            (len(parts) > 1 and are_labels)
            or (len(weak_parts) > 1 and weak_parts <= keys.keys())
            or _PRINTED_LIST.fullmatch(key)
        ):
            warn(
                f"The label {keys[key]!r:.60} was read as one class, but seems to be several "
                "labels. A document has only one label, so keep the main one. Or read the column "
                "with ",
                Argument("tags="),
                " and ",
                Argument("labels=None"),
                ", and fit CTM or NCTM, which give a document any number of tags.",
            )
            return


def _parts(label: str, separator: re.Pattern[str]) -> set[str]:
    return {part.strip() for part in separator.split(label)} - {""}


def _warn_if_indicators(tags: Tokens, vocabulary: tuple[str, ...]) -> None:
    """Warn if each document's tags are a row of zeros and ones, as in [0, 1, 1]."""
    if len(vocabulary) != 2:
        return
    are_binary = {label_key(tag) for tag in vocabulary} in ({"0", "1"}, {"false", "true"})
    if are_binary and np.unique(tags.doc, return_counts=True)[1].min() > 1:
        warn(
            f"The only tags are {vocabulary[0]!r} and {vocabulary[1]!r}, so each list seems to say "
            "which tags a document has, in one-hot form. List the names of its tags instead, as in "
            '["food", "tech"].'
        )


def _tidy(name: Name) -> Name:
    """A name without outer spaces, and with its accents composed."""
    return unicodedata.normalize("NFC", name.strip()) if isinstance(name, str) else name


def usual_spellings(
    uses: Mapping[Name, int], kind: str, key_of: Callable[[object], str]
) -> tuple[dict[Name, Name], list[str]]:
    """Map each name to the commonest of those that have its key, with a note if any merged.

    `uses` counts the occurrences of each name, and `kind` is what the note calls them.
    """
    tidy_uses: Counter[Label] = Counter()
    for name, times in uses.items():
        tidy_uses[_tidy(name)] += times

    def preference(name: Name) -> tuple[int, bool, Name]:
        """The commonest spelling comes first. In a tie, one in all capitals comes last."""
        return -tidy_uses[_tidy(name)], str(name).isupper(), _tidy(name)

    spellings_by_key = defaultdict(list)
    for name in sorted(uses, key=preference):
        spellings_by_key[key_of(name)].append(name)

    usual = {}
    merged = []
    for key, spellings in spellings_by_key.items():
        preferred = _tidy(spellings[0])
        for name in spellings:
            usual[name] = preferred
        if key and len(spellings) > 1:  # Blank names have the empty key, and are dropped anyway.
            merged += [name for name in spellings if name != preferred]
    if not merged:
        return usual, []
    # The best example is one that differs by more than its spaces.
    visibly_different = [name for name in merged if _tidy(name) != usual[name]]
    example = (visibly_different or merged)[0]
    note = f"{kind} spellings merged: {len(merged):,}, such as {example!r} into {usual[example]!r}"
    return usual, [note]
