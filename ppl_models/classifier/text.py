"""The classifier as a whole job: raw texts in, and labels, reasons and next steps out."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from inference.classifying import blend, querying
from inference.classifying.accuracy import Accuracy
from ppl_models import arguments, limits, markup
from ppl_models.classifier import explaining, learned, recipe
from ppl_models.classifier.learned import Learned
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.errors import Argument, InputError, warn
from ppl_models.forking import refuse_if_forked
from ppl_models.results.archive import File, Groups, Header
from ppl_models.results.fit import by_document


class TextClassifier:
    """`SemiSupervisedNB` with its tokenizing and vocabulary. The arguments are the same.

    `texts` is a list of raw texts, a Series of them, or a corpus, whose labels are not looked at.
    """

    def __init__(self, catch_all: object = None, *, smoothing: float = 0.5, max_iter: int = 15):
        self.catch_all, self.smoothing, self.max_iter = catch_all, smoothing, max_iter
        self._state: Learned | None = None
        self._asked: set[str] = set()  # the words of the rows that `label_next` gave

    def fit(
        self, corpus: Corpus | Iterable[str | None], labels: Iterable[object] | None = None
    ) -> Self:
        """Learn from a corpus, or from English texts and their labels, with None for unlabeled."""
        options = recipe.options(self.smoothing, self.max_iter)
        refuse_if_forked()
        corpus = _training_corpus(corpus, labels)
        labeled, numbers = corpus.label_ids >= 0, np.full(len(corpus), -1)
        used, numbers[labeled] = np.unique(corpus.label_ids[labeled], return_inverse=True)
        classes = tuple(corpus.classes[c] for c in used)
        if len(classes) < 2:
            raise InputError(
                f"A classifier needs labeled rows of at least two classes, and has "
                f"{list(classes) or 'none'}. Label some, or name them with ",
                Argument("labels="),
                ".",
            )
        limits.require_classes(len(classes))
        if missing := [name for name in corpus.classes if name not in classes]:
            warn(f"No document is labeled {missing}, so these classes are never predicted.")
        catch_all = recipe.class_number(self.catch_all, classes)
        fitted = blend.fit(corpus.counts, numbers, catch_all=catch_all, **options)
        pessimistic = fitted.accuracy.pessimistic or self._was_asked(corpus[labeled])
        self._state = Learned(
            classifier=fitted.classifier,
            accuracy=fitted.accuracy._replace(pessimistic=pessimistic),
            classes=classes,
            vocabulary=corpus.vocabulary,
            tokenizing=corpus.tokenizing,
            in_labeled=corpus.counts.T @ labeled > 0,
            corpus=corpus,
            held_out=fitted.of_training(),
        )
        return self

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._learned.classes

    @property
    def tokenizing(self) -> Tokenizing | None:
        """How the training texts were read and split into words, if there were texts."""
        return self._learned.tokenizing

    @property
    def estimated_accuracy(self) -> Accuracy:
        """On texts like those it was fitted to: `estimate`, and the 90% bounds `low` and `high`."""
        return self._learned.accuracy

    def predict_proba(self, texts: object) -> pd.DataFrame:
        """Each text's probability of each class. `attrs` counts the rows that `explain` marks."""
        corpus = self._learned.match(texts)
        labels = pd.Index(self.classes, name="label")
        table = by_document(np.exp(self._log_probability(corpus)), corpus, labels)
        marked = explaining.warnings_of(self._learned, corpus.counts) != ""
        table.attrs["marked_rows"] = int(marked.sum())
        return table

    def predict(self, texts: object) -> pd.Series:
        """Each text's most probable class."""
        odds = self.predict_proba(texts)
        labels = pd.Series(odds.columns[odds.to_numpy().argmax(1)], odds.index, name="label")
        labels.attrs = odds.attrs
        return labels

    def explain(self, texts: object = None, *, n: int = 5) -> pd.DataFrame:
        """Each text's label, confidence, runner-up, n deciding words, and any warning.

        Without `texts`, of the training rows. Each is then judged as if it were new, and given
        labels are kept, with a warning on those that look wrong.
        """
        n = arguments.whole_number("n", n)
        if texts is not None:
            corpus = self._learned.match(texts)
            return explaining.explained(self._learned, corpus, self._log_probability(corpus), n)
        corpus, held_out = self._training("explain without texts")
        number = np.append(pd.Index(self.classes).get_indexer(corpus.classes), -1)
        return explaining.explained(self._learned, corpus, held_out, n, number[corpus.label_ids])

    def label_next(self, n: int = 20) -> pd.DataFrame:
        """The unlabeled training rows that would teach most, best first, indexed by their ids.

        They are in doubt, typical of many others that are, and unlike each other. `row` is the
        position in the corpus.
        """
        n = arguments.whole_number("n", n)
        corpus, held_out = self._training("label_next")
        themes = self._learned.classifier.space.features(corpus.counts).themes
        labeled = corpus.label_ids >= 0
        free = np.flatnonzero(~labeled & (corpus.lengths > 0))
        doubt = 1 - np.diff(np.sort(np.exp(held_out[free]))[:, -2:])[:, 0]
        rows = free[querying.most_telling(themes[free], doubt, themes[labeled], n)]
        chosen = corpus[rows]
        self._asked |= _words_of(chosen)
        table = explaining.explained(self._learned, chosen, held_out[rows], 5)
        table.insert(0, "row", rows)
        return table if chosen.openings is None else table.assign(text=chosen.openings)

    def save(self, path: File, *, include_data: bool = True) -> None:
        """Write one netCDF file, for `load`. Without its data, it serves only for new texts."""
        fields = {name: vars(self)[name] for name in ("catch_all", "smoothing", "max_iter")}
        learned.save(self._learned, fields, path, include_data)

    @classmethod
    def restored(cls, header: Header, groups: Groups, tokenizer: Tokenizer | None) -> Self:
        """What `load` does."""
        classifier = cls(**header["fields"])
        classifier._state = learned.read(header, groups, tokenizer)
        return classifier

    def __repr__(self) -> str:
        if self._state is None:
            return "TextClassifier, not fitted"
        sizes = f"{len(self.classes):,} classes and {len(self._state.vocabulary):,} words"
        return f"TextClassifier of {sizes}\n  {self.estimated_accuracy}"

    def _repr_html_(self) -> str:
        return markup.fragment(markup.headed(repr(self)))

    @property
    def _learned(self) -> Learned:
        if self._state is None:
            raise InputError("This classifier is not fitted yet. Call fit(corpus) first.")
        return self._state

    def _training(self, what: str) -> tuple[Corpus, np.ndarray]:
        corpus, held_out = self._learned.corpus, self._learned.held_out
        if corpus is None or held_out is None:
            raise InputError(
                f"{what} needs the documents, but this was saved with include_data=False"
            )
        return corpus, held_out

    def _log_probability(self, corpus: Corpus) -> np.ndarray:
        classifier = self._learned.classifier
        return classifier.log_probability(classifier.space.features(corpus.counts))

    def _was_asked(self, labeled: Corpus) -> bool:
        """Whether this object chose any of these rows, or a sheet's column says that one did."""
        sheet = labeled.metadata.filter(regex=r"^label_next(_\d+)?$")
        numbered = (sheet.notna() & (sheet != "")).to_numpy().any()
        return bool(numbered or (self._asked and self._asked & _words_of(labeled)))


def _words_of(corpus: Corpus) -> set[str]:
    """A key for each document that does not depend on its id or its place."""
    words, counts = np.array(corpus.vocabulary, object), corpus.counts
    return {" ".join(words[row]) for row in np.split(counts.indices, counts.indptr[1:-1])} - {""}


def _training_corpus(
    corpus: Corpus | Iterable[str | None], labels: Iterable[object] | None
) -> Corpus:
    if not isinstance(corpus, Corpus):
        corpus = Corpus.from_texts(corpus, labels=labels, stop_words="english")
    elif labels is not None:
        raise InputError("A Corpus has its own labels. Give labels= when you build it.")
    if corpus.counts.nnz == 0:
        raise InputError("The corpus has no words, so there is nothing to learn from.")
    limits.require_corpus(corpus)
    return corpus
