"""Cleaning labels and tags. Each function also returns notes on what it changed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from ppl_models.data.tokenizing import as_word, normalize
from ppl_models.data.tokens import Tokens, first_document, make_tokens, number_entries, sort_names
from ppl_models.data.validation import (
    encodable,
    is_collection,
    is_integer,
    is_missing,
    per_document,
)
from ppl_models.errors import Argument, InputError, warn

Label = str | int
Name = TypeVar("Name", str, Label)
UNLABELED = -1


def spelling_key(name: object) -> str:
    """What the spellings of one label or tag have in common."""
    return normalize(str(name)).strip().lower()


def _label_key(name: object) -> str:
    """pandas writes 1 as 1.0 once a column has a gap."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", spelling_key(name))


def clean_labels(
    labels: object, unlabeled: object, n_docs: int
) -> tuple[np.ndarray, tuple[Label, ...], list[str]]:
    """Each document's class number, and the sorted classes."""
    if labels is None:
        return np.full(n_docs, UNLABELED), (), []
    entries = per_document(labels, "labels", n_docs)
    names = [_as_label(entry, f"labels[{row}]") for row, entry in enumerate(entries)]
    names = _blank_unlabeled(names, unlabeled)
    if any(isinstance(name, str) for name in names):
        names = [name if name is None else str(name) for name in names]
    uses = Counter(name for name in names if name is not None)
    usual, notes = _usual_spellings(uses, "label", _label_key)
    classes = tuple(sorted(set(usual.values())))
    _warn_if_nearly_equal(classes)
    position = {name: number for number, name in enumerate(classes)}
    ids = [UNLABELED if name is None else position[usual[name]] for name in names]
    return np.array(ids), classes, notes


def clean_tags(tags: object, n_docs: int) -> tuple[Tokens, tuple[str, ...], list[str]]:
    """The tag occurrences, repeats included, and the sorted tags."""
    if tags is None:
        return make_tokens(), (), []
    tokens, entries, _ = number_entries(_tag_lists(per_document(tags, "tags", n_docs)), "tags")
    names = []
    uses: Counter[str] = Counter()
    for number, times in enumerate(np.bincount(tokens.id)):
        entry = entries[number]
        if (name := "" if is_missing(entry) else as_word(entry)) is None:
            raise InputError(
                f"tags[{first_document(tokens, number)}] has the tag {entry!r}. "
                "Tags must be strings or integers."
            )
        names.append(name)
        uses[name] += int(times)
    usual, notes = _usual_spellings(uses, "tag", spelling_key)
    return *sort_names(tokens, [usual[name] for name in names]), notes


def _as_label(value: object, where: str) -> Label | None:
    if isinstance(value, str):
        return encodable(str(value)) if value.strip() else None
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
        return _as_label(np.asarray(value).item(), where)  # an element of a JAX array
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple) and len(value) < 2:
        return _as_label(value[0], where) if len(value) else None  # as labeling tools write one
    raise InputError(
        f"{where} is {value!r:.60}. A label is one string or integer; "
        "for several to a document, use ",
        Argument("tags="),
        ".",
    )


def _blank_unlabeled(names: list[Label | None], unlabeled: object) -> list[Label | None]:
    if unlabeled is None:
        marks = {"-1"}
    else:
        given = unlabeled if is_collection(unlabeled) else [unlabeled]
        cleaned = [_as_label(mark, "unlabeled") for mark in given]
        marks = {_label_key(mark) for mark in cleaned if mark is not None}
    marked = {name for name in set(names) if name is not None and _label_key(name) in marks}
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


def _tag_lists(tags: list[object]) -> Iterator[Iterable[object]]:
    for row, entry in enumerate(tags):
        if isinstance(entry, set | frozenset):
            yield sorted(entry, key=str)  # a set's order changes with PYTHONHASHSEED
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
    keys = {spelling_key(name): name for name in classes}
    for key, name in keys.items():
        if (bare := key.rstrip(".,;。、")) != key and bare in keys:
            warn(f"The labels {keys[bare]!r} and {name!r} were kept as two classes. Is one a slip?")
            return


def _tidy(name: Name) -> Name:
    return unicodedata.normalize("NFC", name.strip()) if isinstance(name, str) else name


def _usual_spellings(
    uses: Mapping[Name, int], kind: str, key_of: Callable[[object], str]
) -> tuple[dict[Name, Name], list[str]]:
    """Map each name to the commonest of those that differ only in case, width or spaces."""
    groups = defaultdict(list)
    tidy_uses: Counter[Label] = Counter()
    for name, times in uses.items():
        tidy_uses[_tidy(name)] += times
    for name in sorted(
        uses, key=lambda name: (-tidy_uses[_tidy(name)], str(name).isupper(), _tidy(name))
    ):
        groups[key_of(name)].append(name)
    usual = {name: _tidy(group[0]) for group in groups.values() for name in group}
    merged = [
        name
        for key, group in groups.items()
        if key and len(group) > 1
        for name in group
        if name != usual[name]
    ]
    if not merged:
        return usual, []
    shown = min(merged, key=lambda name: _tidy(name) == usual[name])  # more than spaces, if any
    example = f"{shown!r} into {usual[shown]!r}"
    return usual, [f"{kind} spellings merged: {len(merged):,}, such as {example}"]
