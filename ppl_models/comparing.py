"""Comparing fits by how well they predict the same held-out documents."""

import itertools
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd

from ppl_models.data.corpus import Corpus
from ppl_models.errors import InputError, warn
from ppl_models.posterior.scores import Scores, compared
from ppl_models.results.fit import Fit, held_out_scores

# If more than this share of the documents were fitted, they are not just chance duplicates.
MAX_SHARE_SEEN = 0.5

# A word that no training document has gets only what the prior leaves for it. If more than this
# share of the held-out words or tags are such, the priors may decide the ranking.
MAX_SHARE_UNTRAINED = 0.05


def compare(fits: Mapping[Hashable, Fit], new: object) -> pd.DataFrame:
    """Rank fits by their log scores on held-out documents, with standard errors.

    A fit's score is the sum of its `log_score` over the documents. It counts the tags as well as
    the words if every fit predicts tags. More chains make a score more precise, but no higher.

    The standard errors have two parts: the spread between the documents, and that between each
    fit's chains. Differences are paired by document, so they are far more precise than the scores.
    Take a difference of under two standard errors as a tie.

    Parameters
    ----------
    fits : dict of str to Fit
        Two or more fits, by name. They may be of any models and methods, but must have the same
        vocabulary, as fits of one training corpus do.
    new : Corpus or list of str
        Documents that none of the models was fitted to, such as those of `corpus.split()`. The
        passages of one document count as one.

    Returns
    -------
    pandas.DataFrame
        A row for each fit, the best first, with these columns:

        - `score`: the log probability of all that was held out, in nats. Higher is better.
        - `se`: its standard error.
        - `difference`: the score less the best fit's, so 0 or below.
        - `difference_se`: the standard error of that.

        If tags were scored, the same four follow for the words alone, as `word_score` and so on,
        and for the tags alone, as `tag_score` and so on. There each difference is from the fit that
        is best at that part, and a fit that predicts no tags has NaN.

    Raises
    ------
    InputError
        If there are fewer than two fits, or they know different words or tags of the documents.

    Examples
    --------
    >>> from ppl_models import LDA, compare, datasets
    >>> train, test = datasets.bookmarks().split(0.25, prune=True)
    >>> brief = {"warmup": 50, "draws": 20, "progress": False}
    >>> fits = {"one topic": LDA(1).fit(train, **brief), "four": LDA(4).fit(train, **brief)}
    >>> compare(fits, test).columns.tolist()
    ['score', 'se', 'difference', 'difference_se']
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('fits must name two or more fits, such as {"ctm": a, "nctm": b}')
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise InputError(f"fits[{name!r}] must be what fit returns, not a {type(fit).__name__}")
    if isinstance(new, Iterator):  # Each fit reads the documents, so they must last.
        new = list(new)
    scores = {name: held_out_scores(fit, new) for name, fit in fits.items()}
    _require_same_tokens(scores)
    for name, fit in fits.items():
        if fit.corpus is not None and _share_seen(scores[name].corpus, fit.corpus) > MAX_SHARE_SEEN:
            warn(
                f"{name!r} was fitted to most of these documents, which favors the larger model. "
                "Hold some out first, with train, test = corpus.split(prune=True)."
            )
            break
    _warn_of_untrained_tokens(fits, scores)
    table = compared(scores).sort_values("score", ascending=False, kind="stable")
    return table.rename_axis("fit")


def _require_same_tokens(scores: Mapping[Hashable, Scores]) -> None:
    """Refuse scores of different data. A fit that knows fewer words would have fewer to predict."""
    words = {name: each.corpus.vocabulary for name, each in scores.items()}
    tags = {name: each.corpus.tag_vocabulary for name, each in scores.items() if each.tags}
    for noun, vocabularies in {"words": words, "tags": tags}.items():
        for name, other in itertools.pairwise(vocabularies):
            known, known_to_other = set(vocabularies[name]), set(vocabularies[other])
            if known != known_to_other:
                raise InputError(
                    f"{name!r} and {other!r} know different {noun} ({len(known):,} and "
                    f"{len(known_to_other):,}, with {len(known & known_to_other):,} in common), so "
                    "their scores are of different data. Fit both to the same training corpus."
                )


def _share_seen(new: Corpus, training: Corpus) -> float:
    """The share of the new documents with words that have a training document's very counts."""
    marks = np.random.default_rng(0).integers(2**40, size=len(training.vocabulary))
    of_new, of_training = (corpus.counts.astype(np.int64) @ marks for corpus in (new, training))
    return float(np.isin(of_new[new.lengths > 0], of_training).mean())


def _warn_of_untrained_tokens(
    fits: Mapping[Hashable, Fit], scores: Mapping[Hashable, Scores]
) -> None:
    """`split` leaves the whole vocabulary to its training part, which may use little of it."""
    for name, fit in fits.items():
        if fit.corpus is None:
            continue
        new = scores[name].corpus
        tokens = {"words": (new.word_tokens, fit.corpus.word_tokens)}
        if scores[name].tags is not None:
            tokens["tags"] = (new.tag_tokens, fit.corpus.tag_tokens)
        for noun, (held_out, trained) in tokens.items():
            share = np.isin(held_out.id, trained.id, invert=True).mean()
            if share > MAX_SHARE_UNTRAINED:
                warn(
                    f"{share:.0%} of the held-out {noun} are in the vocabulary of {name!r}, but in "
                    "none of its documents. Only the priors predict those, which favors more "
                    "topics and larger priors. Omit them with corpus.split(prune=True), "
                    "and fit again."
                )
                return
