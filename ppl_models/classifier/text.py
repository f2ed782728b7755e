"""`TextClassifier`: it takes raw texts, and gives labels, reasons and the rows to label next."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from inference.classifying import blend, querying
from inference.classifying.accuracy import Accuracy, margins
from inference.classifying.progress import Stage
from inference.mixture.problem import UNLABELED
from ppl_models import arguments, markup
from ppl_models.classifier import encoding, inputs, learned, training
from ppl_models.classifier import keywords as class_keywords
from ppl_models.classifier.encoding import Encoder
from ppl_models.classifier.explaining import explanation_table, word_warnings
from ppl_models.classifier.learned import Learned
from ppl_models.classifier.reporting import reporting
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import Label
from ppl_models.data.tokenizing import Tokenizer, Tokenizing
from ppl_models.errors import InputError, warn
from ppl_models.forking import refuse_if_forked
from ppl_models.results.archive import File, Groups, Header
from ppl_models.results.fit import by_document

# Fewer new texts are explained without a status line, which would flicker in a loop over batches.
MIN_TEXTS_FOR_PROGRESS = 10_000


class TextClassifier:
    """A classifier of raw texts that learns from a few labeled rows and many unlabeled ones.

    It is the model of `SemiSupervisedNB`, together with the tokenizing and the vocabulary. It also
    estimates its own accuracy, explains its predictions, and chooses the rows to label next.

    Parameters
    ----------
    catch_all : str or int, optional
        The label of a class that means "everything else". It is modeled by one mixture component
        for each of its labeled rows, up to 40. By default every class has one component.
    smoothing : float, default=0.5
        The pseudo-counts of each component in EM, as a share of an average component's words.
    max_iter : int, default=15
        The most iterations of each run of EM.
    keywords : dict of str to list of str, optional
        Words or phrases that suggest each class, such as ``{"billing": ["invoice", "top up"]}``. A
        class with keywords needs no labeled row, but only labeled rows give an estimate of
        accuracy. A text has a phrase if it has all its words.
    encoder : function, optional
        Your own function from a list of texts to an array with a vector for each, such as a
        sentence model's ``encode``. The vectors are one more view of each text, and the held-out
        labels decide how much it counts. With none, it counts for more than the words. It is not
        saved, so give it to `load` again.

    See Also
    --------
    SemiSupervisedNB : The same classifier for a matrix of counts, as a scikit-learn estimator.

    Examples
    --------
    >>> from ppl_models import TextClassifier
    >>> texts = [
    ...     "apple pie with cream",
    ...     "bake a pie with butter",
    ...     "laptop battery and screen",
    ...     "phone screen repair",
    ...     "cream and butter sauce",
    ...     "phone battery charger",
    ... ]
    >>> labels = ["food", "food", "gadgets", "gadgets", None, None]
    >>> classifier = TextClassifier().fit(texts, labels, progress=False)

    These two words are only in unlabeled texts:

    >>> classifier.predict(["sauce", "charger"]).tolist()
    ['food', 'gadgets']
    >>> list(classifier.explain().columns)
    ['predicted_label', 'confidence', 'runner_up', 'deciding_words', 'warning']
    """

    def __init__(
        self,
        catch_all: object = None,
        *,
        smoothing: float = 0.5,
        max_iter: int = 15,
        keywords: Mapping[Any, Iterable[str]] | None = None,
        encoder: Encoder | None = None,
    ):
        encoding.require_encoder(encoder)
        self.keywords = class_keywords.checked(keywords) or None
        self.encoder = encoder
        self.catch_all = catch_all
        self.smoothing = smoothing
        self.max_iter = max_iter
        self._state: Learned | None = None
        self._progress: bool | None = None
        self._suggested: set[str] = set()  # the keys of the documents that `label_next` chose

    def fit(
        self,
        corpus: Corpus | Iterable[str | None],
        labels: Iterable[object] | None = None,
        *,
        progress: bool | None = None,
    ) -> Self:
        """Learn from labeled and unlabeled documents. The result is the same every time.

        Parameters
        ----------
        corpus : Corpus or iterable of str
            A corpus with its labels, or raw texts. English stop words are dropped from raw texts,
            unless the labeled rows are told apart better with them. Then all words are kept, and
            stemmed. Build a `Corpus` for any other tokenizing.
        labels : iterable, optional
            The label of each raw text, with None for an unlabeled one. Leave it out for a corpus,
            which has its own.
        progress : bool, optional
            Whether to show progress on standard error, both now and later in `explain` and
            `label_next`. By default it is shown in terminals and notebooks.

        Returns
        -------
        TextClassifier
            This classifier, fitted.

        Raises
        ------
        InputError
            If the documents have no words, if fewer than two classes have a labeled row or
            keywords, or if ``catch_all`` is not one of those classes.
        """
        options = inputs.checked_options(self.smoothing, self.max_iter)
        refuse_if_forked()
        by_class = class_keywords.checked(self.keywords)
        corpus = training.corpus_from(corpus, labels, by_class)
        by_class = class_keywords.under_class_names(by_class, corpus.classes)
        classes = training.classes_of(corpus, by_class)
        doc_class = training.class_numbers(corpus, classes)
        keywords = class_keywords.found_in(corpus, by_class, classes, doc_class)
        catch_all = inputs.catch_all_index(self.catch_all, classes)
        with reporting(progress) as on_progress:
            vectors = None
            if self.encoder is not None:
                texts = encoding.texts_of(corpus)
                vectors = encoding.vectors_of(self.encoder, texts, on_progress=on_progress)
            fitted = blend.fit(
                corpus.counts,
                doc_class,
                catch_all=catch_all,
                keywords=keywords,
                vectors=vectors,
                on_progress=on_progress,
                **options,
            )
            held_out = fitted.held_out_log_probability(on_progress)

        if self.encoder is not None and not fitted.accuracy.labels:
            warn(
                "No label could be held out to test the encoder, so it is trusted as a good "
                "sentence model would be. Label a few rows of each class, and they will decide."
            )
        is_labeled = doc_class != UNLABELED
        pessimistic = fitted.accuracy.pessimistic or self._any_was_suggested(corpus[is_labeled])
        self._progress = progress
        self._state = Learned(
            classifier=fitted.classifier,
            accuracy=fitted.accuracy._replace(pessimistic=pessimistic),
            classes=classes,
            vocabulary=corpus.vocabulary,
            tokenizing=corpus.tokenizing,
            in_labeled=corpus.counts.T @ (fitted.taught != UNLABELED) > 0,
            corpus=corpus,
            held_out=held_out,
        )
        return self

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of the columns of `predict_proba`."""
        return self._learned.classes

    @property
    def tokenizing(self) -> Tokenizing | None:
        """How the training texts were read and split into words, or None if there were no texts."""
        return self._learned.tokenizing

    @property
    def estimated_accuracy(self) -> Accuracy:
        """The accuracy to expect on texts like the training texts, from cross-validation.

        It has an ``estimate``, and the ends ``low`` and ``high`` of a 90% interval. With
        keywords and no labeled rows, the estimate is NaN.
        """
        return self._learned.accuracy

    def predict_proba(self, texts: object) -> pd.DataFrame:
        """Give each new text's probability of each class.

        It is overconfident on the training texts. For those, call `explain` without texts.

        Parameters
        ----------
        texts : list of str, pandas.Series or Corpus
            Raw texts, which are tokenized as the training texts were, or a corpus, whose labels
            are ignored. Unknown words are skipped.

        Returns
        -------
        pandas.DataFrame
            A row for each text and a column for each class. ``attrs["marked_rows"]`` counts the
            texts to which `explain` gives a warning.
        """
        texts = list(texts) if isinstance(texts, Iterator) else texts
        corpus = self._learned.match(texts)
        columns = pd.Index(self.classes, name="label")
        table = by_document(np.exp(self._log_probability(texts, corpus)), corpus, columns)
        is_marked = word_warnings(self._learned, corpus.counts) != ""
        table.attrs["marked_rows"] = int(is_marked.sum())
        return table

    def predict(self, texts: object) -> pd.Series:
        """Give each new text's most probable class.

        Parameters
        ----------
        texts : list of str, pandas.Series or Corpus
            Raw texts, which are tokenized as the training texts were, or a corpus, whose labels
            are ignored. Unknown words are skipped.

        Returns
        -------
        pandas.Series
            A label for each text. ``attrs["marked_rows"]`` counts the texts to which `explain`
            gives a warning.
        """
        probabilities = self.predict_proba(texts)
        best = probabilities.columns[probabilities.to_numpy().argmax(1)]
        labels = pd.Series(best, probabilities.index, name="label")
        labels.attrs = probabilities.attrs
        return labels

    def explain(self, texts: object = None, *, n: int = 5) -> pd.DataFrame:
        """Give each text's label, with the confidence in it and the words that decided it.

        Parameters
        ----------
        texts : list of str, pandas.Series or Corpus, optional
            New texts, as for `predict`. By default the training rows are explained. Each of those
            is judged as if it were new, and a labeled one keeps its label.
        n : int, default=5
            The most deciding words to list for each text.

        Returns
        -------
        pandas.DataFrame
            A row for each text, with these columns:

            - ``predicted_label``: the most probable class, or the given label.
            - ``confidence``: the probability of that class, or 1 for a given label.
            - ``runner_up``: the most probable of the other classes. It is missing for a row that
              is the only example of its class.
            - ``deciding_words``: the text's words that speak most for its label against the
              runner-up. For a label that looks wrong, they are those that speak against it.
            - ``warning``: empty, "no known word", "no word of a labeled row", or "given label
              looks wrong" when the label is among the least probable 3%, and another class is 20
              times as probable.

        Raises
        ------
        InputError
            If there are no texts, and the classifier was saved with ``include_data=False``.
        """
        n = arguments.whole_number("n", n)
        if texts is None:
            return self._explain_training_rows(n)
        texts = list(texts) if isinstance(texts, Iterator) else texts
        corpus = self._learned.match(texts)
        shown = self._progress if len(corpus) >= MIN_TEXTS_FOR_PROGRESS else False
        with reporting(shown) as on_progress:
            on_progress("predicting")
            log_p = self._log_probability(texts, corpus)
            return explanation_table(
                self._learned, corpus, log_p, n_words=n, on_progress=on_progress
            )

    def label_next(self, n: int = 20) -> pd.DataFrame:
        """Choose the unlabeled training rows whose labels would teach the classifier most.

        They are in doubt, typical of many other rows that are in doubt, and unlike each other.
        Since they are hard rows, labeling them makes `estimated_accuracy` pessimistic.

        Parameters
        ----------
        n : int, default=20
            How many rows to choose. Fewer are returned if fewer unlabeled rows have any words.

        Returns
        -------
        pandas.DataFrame
            The rows, best first, indexed by their ids. ``row`` is the position in the corpus. The
            columns of `explain` follow, and then the opening of the ``text``, if there were texts.

        Raises
        ------
        InputError
            If the classifier was saved with ``include_data=False``.
        """
        n = arguments.whole_number("n", n)
        corpus, held_out = self._training_data("label_next")
        is_labeled = corpus.label_ids != UNLABELED
        candidates = np.flatnonzero(~is_labeled & (corpus.lengths > 0))
        with reporting(self._progress) as on_progress:
            stage = Stage("choosing rows to label next", min(n, len(candidates)), on_progress)
            themes = self._learned.classifier.space.features(corpus.counts).themes
            doubt = 1 - margins(np.exp(held_out[candidates]))
            best = querying.most_informative(
                themes[candidates], doubt, themes[is_labeled], n, after_choice=stage.advance
            )
            rows = candidates[best]
            chosen = corpus[rows]
            table = explanation_table(self._learned, chosen, held_out[rows], n_words=5)
        self._suggested |= _document_keys(chosen)
        table.insert(0, "row", rows)
        if chosen.openings is not None:
            table["text"] = chosen.openings
        return table

    def save(self, path: File, *, include_data: bool = True) -> None:
        """Write the classifier to one netCDF file, which `load` opens.

        Parameters
        ----------
        path : str, path or binary file
            Where to write. An existing file is replaced.
        include_data : bool, default=True
            Whether to store the training documents. Without them the loaded classifier serves only
            for new texts: it refuses `label_next`, and `explain` without texts.
        """
        options: Header = {
            "catch_all": self.catch_all,
            "smoothing": self.smoothing,
            "max_iter": self.max_iter,
        }
        if self.keywords:  # These are pairs, since JSON would turn a class's number into a text.
            options["keywords"] = list(class_keywords.checked(self.keywords).items())
        learned.save(self._learned, options, path, include_data)

    @classmethod
    def restored(
        cls,
        header: Header,
        groups: Groups,
        tokenizer: Tokenizer | None,
        encoder: Encoder | None = None,
    ) -> Self:
        """Rebuild a classifier from the contents of its file. To open a file, call `load`.

        Parameters
        ----------
        header : dict
            The file's header, which has the options and the names of classes and words.
        groups : dict of xarray.Dataset
            The file's arrays.
        tokenizer : function or None
            Your own function from a text to its words, if the training texts went through one.
        encoder : function, optional
            Your own function from texts to vectors, if the classifier was fitted with one.

        Returns
        -------
        TextClassifier
            The fitted classifier.
        """
        options = dict(header["fields"])
        keywords = dict(options.pop("keywords", ())) or None
        classifier = cls(**options, keywords=keywords, encoder=encoder)
        classifier._state = learned.read(header, groups, tokenizer)
        if encoder is not None and classifier._state.classifier.space.mean_vector is None:
            raise InputError("This classifier was fitted with no encoder. Load it without one.")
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

    def _training_data(self, needed_by: str) -> tuple[Corpus, np.ndarray]:
        """The training corpus, and its documents' log probabilities as if they were new."""
        state = self._learned
        if state.corpus is None or state.held_out is None:
            raise InputError(
                f"{needed_by} needs the documents, but this was saved with include_data=False"
            )
        return state.corpus, state.held_out

    def _log_probability(self, texts: Any, corpus: Corpus) -> np.ndarray:
        """log P(class) of new texts, from their words in `corpus` and from any encoder."""
        classifier = self._learned.classifier
        vectors = None
        if (mean_vector := classifier.space.mean_vector) is not None:
            if self.encoder is None:
                raise InputError(
                    "This classifier was fitted with an encoder, which is not saved with it. In "
                    "Python, open it with load(path, encoder=...), and give the same one."
                )
            vectors = encoding.vectors_of(self.encoder, encoding.texts_of(texts), len(mean_vector))
        return classifier.log_probability(classifier.space.features(corpus.counts, vectors))

    def _explain_training_rows(self, n_words: int) -> pd.DataFrame:
        corpus, held_out = self._training_data("explain without texts")
        given_labels = training.class_numbers(corpus, self.classes)
        with reporting(self._progress) as on_progress:
            return explanation_table(
                self._learned,
                corpus,
                held_out,
                n_words=n_words,
                given_labels=given_labels,
                on_progress=on_progress,
            )

    def _any_was_suggested(self, labeled: Corpus) -> bool:
        """Whether `label_next` chose any of these rows, by this object's record or by a sheet's."""
        ranks = labeled.metadata.filter(regex=r"^label_next(_\d+)?$")  # as `classify` writes them
        if (ranks.notna() & (ranks != "")).to_numpy().any():
            return True
        return bool(self._suggested) and not self._suggested.isdisjoint(_document_keys(labeled))


def _document_keys(corpus: Corpus) -> set[str]:
    """A key for each document that has words, which depends on neither its id nor its position."""
    vocabulary = np.array(corpus.vocabulary, object)
    word_ids_by_document = np.split(corpus.counts.indices, corpus.counts.indptr[1:-1])
    return {" ".join(vocabulary[word_ids]) for word_ids in word_ids_by_document} - {""}
