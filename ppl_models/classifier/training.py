"""What `TextClassifier.fit` learns from: a corpus, its classes, and each row's class."""

import warnings
from collections.abc import Iterable, Iterator

import numpy as np

from inference.mixture.problem import UNLABELED
from ppl_models import limits
from ppl_models.classifier import stop_words
from ppl_models.classifier.keywords import ByClass
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.errors import Argument, InputError, ModelWarning, warn


def corpus_from(
    corpus: Corpus | Iterable[str | None], labels: Iterable[object] | None, keywords: ByClass
) -> Corpus:
    """The arguments of `fit`, as a corpus that can be learned from."""
    if not isinstance(corpus, Corpus):
        corpus = _from_texts(corpus, labels, keywords)
    elif labels is not None:
        raise InputError("A Corpus has its own labels. Give labels= when you build it.")
    if corpus.counts.nnz == 0:
        raise InputError("The corpus has no words, so there is nothing to learn from.")
    limits.require_corpus(corpus)
    if corpus.passage_of is not None:
        warn(
            "The passages of one document resemble each other, so the estimated accuracy is too "
            "high for new documents. Hold some documents out with corpus.split()."
        )
    return corpus


def _from_texts(
    texts: Iterable[str | None], labels: Iterable[object] | None, keywords: ByClass
) -> Corpus:
    """A corpus without English stop words, unless the labeled rows do better with them."""
    texts = list(texts) if isinstance(texts, Iterator) else texts
    labels = list(labels) if isinstance(labels, Iterator) else labels
    to_drop = stop_words.english_but(keywords)
    try:
        corpus = Corpus.from_texts(texts, labels=labels, stop_words=to_drop)
    except InputError:  # The texts may have no other words. Any other fault is found again.
        return Corpus.from_texts(texts, labels=labels)
    if not stop_words.should_be_kept(corpus, keywords):
        return corpus
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # as already given
        return Corpus.from_texts(texts, labels=labels, stem=stop_words.STEM_IF_KEPT)


def classes_of(corpus: Corpus, keywords: ByClass) -> tuple[Label, ...]:
    """The classes that have a labeled row or keywords. Too few or too many are refused.

    A part of a corpus keeps all the classes of the whole, so some may have neither.
    """
    labeled = [corpus.classes[i] for i in np.unique(corpus.label_ids) if i != UNLABELED]
    classes = tuple(dict.fromkeys([*labeled, *keywords]))
    if len(classes) < 2:
        raise InputError(
            f"A classifier needs labeled rows of at least two classes, and has "
            f"{list(classes) or 'none'}. Label some, or name them with ",
            Argument("labels="),
            ". Or give the classes ",
            Argument("keywords="),
            ".",
        )
    limits.require_classes(len(classes))
    unused = [name for name in corpus.classes if name not in classes]
    if unused:
        warn(f"No document is labeled {unused}, so these classes are never predicted.")
    return classes


def class_numbers(corpus: Corpus, classes: tuple[Label, ...]) -> np.ndarray:
    """Each document's position among the classes, or -1 if it is unlabeled."""
    position = {name: number for number, name in enumerate(classes)}
    # The last entry is what the id -1 of an unlabeled document picks.
    numbers = np.array([*(position.get(name, UNLABELED) for name in corpus.classes), UNLABELED])
    return numbers[corpus.label_ids]
