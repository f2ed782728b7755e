"""Scoring new documents by a model's own story, whatever that story is.

The story is told of the training documents and the new ones together, so that it numbers groups or
authors as it did when it was fitted. If it then tells the training documents otherwise than before,
the fitted tables would be misread, and the score is refused.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from inference.contracts import Arrays
from inference.derived.fold_in import FoldedIn, FoldIn
from inference.derived.reading import Reading, random_assignments
from ppl_models.data.corpus import Corpus
from ppl_models.data.labels import UNLABELED
from ppl_models.data.tokens import Tokens
from ppl_models.derivation import reading_of, refusing
from ppl_models.errors import InputError, NoRoutineError
from ppl_models.posterior import completion
from ppl_models.posterior.completion import Predicted
from ppl_models.posterior.posterior import Posterior
from ppl_models.problem import Generative, Problem, predictions_follow_story, reading_to_derive_from

CERTAIN = 1 - 1e-12
ROUNDING = 1e-6


def follows_own_story(model: Generative, posterior: Posterior) -> bool:
    """Whether a subclass of a zoo model has changed its story to one that can be read."""
    if predictions_follow_story(model) or posterior.corpus is None:
        return False
    try:
        reading_to_derive_from(model, posterior.corpus)
    except NoRoutineError:
        return False
    return True


def predicted_words(model: Generative, posterior: Posterior, new: Corpus) -> Predicted:
    """Document completion, with the same halves as the zoo's models have."""
    is_seen = _seen_tokens(new)
    by_chain = [found.probability for found in fold_in(model, posterior, new, is_seen=is_seen)]
    probabilities = np.array(by_chain)[:, ~is_seen]
    if len(new.vocabulary) > 1 and (probabilities.mean(0) > CERTAIN).any():
        raise InputError(
            "the story masks some of the words, or is given them, so its score could not be "
            "compared with another's. Drop those words from the corpus instead"
        )
    doc = new.word_tokens.doc[~is_seen]
    return Predicted(probabilities, doc, np.ones(len(doc)))


def predicted_tags(model: Generative, posterior: Posterior, new: Corpus) -> Predicted:
    """How well all the words of each document predict each of its tags."""
    require_known_tags(new)
    by_chain = [found.probability for found in fold_in(model, posterior, new, scored="tag")]
    doc = new.tag_tokens.doc
    return Predicted(np.array(by_chain), doc, np.ones(len(doc)))


def require_known_tags(new: Corpus) -> None:
    """Refuse to score the tags of documents that have none."""
    if len(new.tag_tokens.id) == 0:
        raise InputError("tag_perplexity needs a Corpus with words and tags that the fit knows")


def topic_shares(
    model: Generative, posterior: Posterior, new: Corpus, chain: int | None
) -> tuple[np.ndarray, pd.Index]:
    """Each new document's distribution over the rows of the word table, and their names."""
    topics = posterior.word_table().get_index(posterior.word_table().dims[0])
    (found,) = fold_in(model, posterior, new, chains=[posterior.chain(chain)])
    # A document's table may have other columns than the word table has rows, such as a background.
    matching = posterior.permutable.get(str(topics.name))
    axes = [topics.name, *(axis for axis, _ in (matching.followers if matching else ()))]
    for axis, (name, table) in itertools.product(axes, found.tables.items()):
        if posterior.means[name].dims[1:] == ("doc", axis):
            names = topics if axis == topics.name else posterior.means.get_index(axis)
            return table[-len(new) :], names
    for probabilities in reversed(found.sites.values()):  # The last site is nearest to the words.
        if probabilities.shape[1] == len(topics):
            return probabilities, topics
    raise InputError(
        f"transform needs a story with a latent site whose values are the {topics.name}s. To score "
        "new documents, use perplexity"
    )


def fold_in(
    model: Generative,
    posterior: Posterior,
    new: Corpus,
    *,
    scored: str = "word",
    is_seen: np.ndarray | None = None,
    chains: list[int] | None = None,
) -> Iterator[FoldedIn]:
    """Fold new documents in under each chain's means, going by all their words or those seen."""
    training = posterior.require_corpus("Scoring new documents by a story")
    both = _joined(training, new, hide_labels=model.schema.reads == "labels")
    try:
        reading = reading_of(model, both)
    except KeyError as error:
        if not set(training.metadata) - set(new.metadata):
            raise
        raise InputError(
            f"the story reads {error} in the metadata, so new must be a Corpus with that column"
        ) from None
    fitted = [Problem(model, training).sites(means) for means in posterior.each_chain()]
    own_tables = _tables_of_documents(reading, fitted[0], len(training))
    _require_same_telling(reading_of(model, training), reading, own_tables, fitted[0])
    seen = np.ones(both.lengths.sum(), bool)
    if is_seen is not None:
        seen[training.lengths.sum() :] = is_seen
    with refusing(model):
        folder = FoldIn(reading, len(training), own_tables, seen, scored)
    for chain in chains or range(len(fitted)):
        found = folder(fitted[chain])
        if not (found.probability > 0).all():
            raise InputError(
                "the story gives some of the new documents no probability. If it reads their tags, "
                "labels or metadata, pass a Corpus in which every document has them"
            )
        yield found


def _seen_tokens(corpus: Corpus) -> np.ndarray:
    """Mark the half of each document's tokens that `completion.halves` leaves to be seen."""
    seen, _ = completion.halves(corpus.counts)
    doc, word = corpus.word_tokens
    occurrence = pd.DataFrame({"doc": doc, "word": word}).groupby(["doc", "word"]).cumcount()
    return occurrence.to_numpy() < np.asarray(seen[doc, word]).ravel()


def _joined(training: Corpus, new: Corpus, hide_labels: bool) -> Corpus:
    """The training documents and then the new ones, which are in the same vocabularies."""

    def tokens(first: Tokens, second: Tokens) -> Tokens:
        return Tokens(
            np.append(first.doc, len(training) + second.doc), np.append(first.id, second.id)
        )

    classes: Sequence[object] = () if hide_labels else training.classes
    position = {label: i for i, label in enumerate(classes)}
    new_labels = [position.get(label, UNLABELED) for label in new.labels]
    metadata = pd.concat([training.metadata, new.metadata], join="inner", ignore_index=True)
    return Corpus.from_arrays(
        n_docs=len(training) + len(new),
        words=tokens(training.word_tokens, new.word_tokens),
        vocabulary=training.vocabulary,
        label_ids=np.append(training.label_ids, new_labels),
        classes=training.classes,
        tags=tokens(training.tag_tokens, new.tag_tokens),
        tag_vocabulary=training.tag_vocabulary,
        metadata=metadata,
    )


def _tables_of_documents(reading: Reading, fitted: Arrays, n_old: int) -> list[str]:
    """The tables that have grown by a row for each new document. No other site may have grown."""
    story = reading.survey
    grown = []
    for name, site in (story.tables | story.hyperparameters).items():
        before = fitted[name].shape
        changes = [(a, b) for a, b in zip(before, site.shape, strict=True) if a != b]
        if changes == [(n_old, story.documents.n_docs)] and name in story.tables:
            grown.append(name)
        elif changes:
            raise InputError(
                f"with the new documents, the site {name!r} has the shape {site.shape}, and it was "
                f"fitted with {before}. Score only documents whose groups the training corpus has"
            )
    return grown


def _require_same_telling(
    before: Reading, now: Reading, own_tables: list[str], fitted: Arrays
) -> None:
    """Refuse new documents that change what the training documents read, or their priors."""
    rng = np.random.default_rng(0)
    # Each cell gets a number of its own, which it keeps where its table has grown.
    marks_before = np.append(2 + np.arange(before.cells.first_constant), before.cells.constants)
    marks_now = np.append(np.zeros(now.cells.first_constant), now.cells.constants)
    kept = {}
    for name, cells in before.cells.of_table.items():
        kept[name] = now.cells.of_table[name][tuple(map(slice, cells.shape))]
        marks_now[kept[name]] = marks_before[cells]

    old = random_assignments(before.survey, rng)
    padded = {s: np.pad(x, (0, now.survey.n_items(s) - len(x))) for s, x in old.items()}
    changed = []
    for site in before.factors:
        read_before = marks_before[before.cells_read(site, old)]
        read_now = marks_now[now.cells_read(site, padded)][: len(read_before)]
        if not np.allclose(read_now, read_before, rtol=0, atol=ROUNDING):
            changed.append(site)
    priors_before, priors_now = (r.priors_at(r.position_of(fitted)) for r in (before, now))
    for name in own_tables:
        of_table = priors_before[before.cells.of_table[name]]
        if not np.allclose(priors_now[kept[name]], of_table, rtol=ROUNDING, atol=0):
            changed.append(name)
    if changed:
        raise InputError(
            f"the site {changed[0]!r} depends on the corpus as a whole, as on a column's mean, and "
            "the new documents would change it. Compute such values outside the story, or keep "
            "them in a column of the metadata, and fit again"
        )
