"""Everything that a `TextClassifier` has learned, and how it is saved and read back."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from inference.classifying.accuracy import Accuracy
from inference.classifying.blend import Classifier
from ppl_models.data.corpus import Corpus, copy_with
from ppl_models.data.labels import Label
from ppl_models.data.matching import match
from ppl_models.data.packed_texts import PackedTexts
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.results import archive, stored_corpus
from ppl_models.results.archive import Groups, Header


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """The state of a fitted `TextClassifier`."""

    classifier: Classifier
    accuracy: Accuracy
    classes: tuple[Label, ...]
    vocabulary: tuple[str, ...]
    tokenizing: Tokenizing | None  # None if it was fitted to counts or tokens
    in_labeled: np.ndarray  # for each word, whether a document that taught a class has it
    # These two are None in a classifier that was saved without its data.
    corpus: Corpus | None
    held_out: np.ndarray | None  # log P(class) of each training document, as if it were new

    def match(self, texts: object) -> Corpus:
        """New texts, as a corpus over the training vocabulary."""
        return match(
            texts, vocabulary=self.vocabulary, tag_vocabulary=(), tokenizing=self.tokenizing
        )


def save(learned: Learned, options: Header, path: archive.File, include_data: bool) -> None:
    """Write a classifier's state, and the `options` that it was constructed with."""
    corpus = learned.corpus if include_data else None
    if corpus is not None and corpus.openings is not None:
        # A classifier shows no more of a text than its opening, so its file holds no more.
        corpus = copy_with(corpus, packed_texts=PackedTexts.of(corpus.openings))
    header = {
        "model": "TextClassifier",
        "fields": options,
        "accuracy": learned.accuracy._asdict(),
        "names": {"label": list(learned.classes), "word": list(learned.vocabulary)},
        "tokenizing": stored_corpus.rules(learned.tokenizing),
        "corpus": None if corpus is None else stored_corpus.names(corpus),
    }
    arrays = dict(_flatten(learned.classifier))
    arrays["in_labeled"] = learned.in_labeled
    if corpus is not None:
        arrays["held_out"] = learned.held_out
    variables = {name: _variable(name, values) for name, values in arrays.items()}
    groups = {"classifier": xr.Dataset(variables)}
    if corpus is not None:
        groups["corpus"] = stored_corpus.arrays(corpus)
    archive.write(path, header, groups)


def read(header: Header, groups: Groups, tokenizer: Tokenizer | None) -> Learned:
    """Rebuild a classifier's state from the contents of a file that `save` wrote."""
    arrays = {str(name): variable.values for name, variable in groups["classifier"].items()}
    tokenizing = stored_corpus.tokenizing(header["tokenizing"], tokenizer)
    corpus = None
    if header["corpus"] is not None:
        corpus = stored_corpus.corpus(groups["corpus"], header["corpus"], tokenizing)
    return Learned(
        classifier=_unflatten(Classifier, arrays),
        accuracy=Accuracy(**header["accuracy"]),
        classes=tuple(header["names"]["label"]),
        vocabulary=tuple(header["names"]["word"]),
        tokenizing=tokenizing,
        in_labeled=arrays["in_labeled"],
        corpus=corpus,
        held_out=arrays.get("held_out"),
    )


def _variable(name: str, values: Any) -> xr.Variable:
    """An array with axis names of its own, since netCDF requires a name for every axis."""
    return xr.Variable([f"{name}_dim_{axis}" for axis in range(np.ndim(values))], values)


def _flatten(named_tuple: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in nested named tuples, under paths such as "experts.ridge.intercept"."""
    for name, value in named_tuple._asdict().items():
        if isinstance(value, tuple):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _unflatten(tuple_class: Any, arrays: dict[str, np.ndarray], prefix: str = "") -> Any:
    """Rebuild nested named tuples from their arrays' paths, and from their fields' annotations."""
    values = {}
    for name, annotation in typing.get_type_hints(tuple_class).items():
        path = prefix + name
        if path in arrays:
            values[name] = arrays[path][()]  # which makes a number of an array with no axes
        elif any(other.startswith(f"{path}.") for other in arrays):
            field_class, *_ = typing.get_args(annotation) or [annotation]  # as in `Encoded | None`
            values[name] = _unflatten(field_class, arrays, f"{path}.")
    return tuple_class(**values)
