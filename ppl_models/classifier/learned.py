"""All that a `TextClassifier` has learned, and its form in a saved file."""

import dataclasses
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from inference.classifying.accuracy import Accuracy
from inference.classifying.blend import Classifier
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.data.matching import match
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.results import archive, stored_corpus
from ppl_models.results.archive import Groups, Header


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Learned:
    classifier: Classifier
    accuracy: Accuracy
    classes: tuple[Label, ...]
    vocabulary: tuple[str, ...]
    tokenizing: Tokenizing | None
    in_labeled: np.ndarray  # whether a labeled document has each word
    corpus: Corpus | None
    held_out: np.ndarray | None  # log P(label) of each of its documents, had it been new

    def match(self, texts: object) -> Corpus:
        words, rules = self.vocabulary, self.tokenizing
        return match(texts, vocabulary=words, tag_vocabulary=(), tokenizing=rules)


def save(learned: Learned, fields: Header, path: archive.File, with_data: bool) -> None:
    corpus = learned.corpus if with_data else None
    header = {
        "model": "TextClassifier",
        "fields": fields,
        "accuracy": learned.accuracy._asdict(),
        "names": {"label": list(learned.classes), "word": list(learned.vocabulary)},
        "tokenizing": stored_corpus.rules(learned.tokenizing),
        "corpus": None if corpus is None else stored_corpus.names(corpus),
    }
    arrays = dict(_flattened(learned.classifier)) | {"in_labeled": learned.in_labeled}
    if corpus is not None:
        arrays["held_out"] = learned.held_out
    groups = {"classifier": xr.Dataset({name: _variable(name, x) for name, x in arrays.items()})}
    if corpus is not None:
        groups["corpus"] = stored_corpus.arrays(corpus)
    archive.write(path, header, groups)


def read(header: Header, groups: Groups, tokenizer: Tokenizer | None) -> Learned:
    arrays = {str(name): variable.values for name, variable in groups["classifier"].items()}
    tokenizing = stored_corpus.tokenizing(header["tokenizing"], tokenizer)
    names = header["corpus"]
    return Learned(
        classifier=_nested(Classifier, arrays),
        accuracy=Accuracy(**header["accuracy"]),
        classes=tuple(header["names"]["label"]),
        vocabulary=tuple(header["names"]["word"]),
        tokenizing=tokenizing,
        in_labeled=arrays["in_labeled"],
        corpus=None if names is None else stored_corpus.corpus(groups["corpus"], names, tokenizing),
        held_out=arrays.get("held_out"),
    )


def _variable(name: str, values: Any) -> xr.Variable:
    return xr.Variable([f"{name}_dim_{i}" for i in range(np.ndim(values))], values)


def _flattened(parts: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays of nested named tuples, under names such as "experts.ridge.intercept"."""
    for name, part in parts._asdict().items():
        if isinstance(part, tuple):
            yield from _flattened(part, f"{prefix}{name}.")
        else:
            yield prefix + name, part


def _nested(kind: Any, arrays: dict[str, np.ndarray], prefix: str = "") -> Any:
    """The reverse."""
    parts = typing.get_type_hints(kind).items()
    return kind(
        *(
            arrays[path][()]
            if (path := prefix + name) in arrays
            else _nested(of, arrays, f"{path}.")
            for name, of in parts
        )
    )
