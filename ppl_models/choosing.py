"""Choosing the number of topics by prediction, coherence and stability together."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_models import arguments, markup
from ppl_models.data import columns
from ppl_models.data.corpus import Corpus
from ppl_models.data.design import Design
from ppl_models.data.validation import is_collection
from ppl_models.errors import InputError, warn
from ppl_models.fitting.gibbs import SMALL_CORPUS_TOKENS
from ppl_models.models.topic_base import TopicModel
from ppl_models.posterior.recurrence import RELIABLE
from ppl_models.posterior.scores import Scores, compared
from ppl_models.results.fit import held_out_scores
from ppl_models.results.topics import TopicFit

if TYPE_CHECKING:  # Matplotlib is slow to import, so the plots are imported when they are needed
    from matplotlib.figure import Figure

HELD_OUT_SHARE = 0.1  # of the documents

# A candidate stays in the running if it is this close to the best candidate, on each measure.
MIN_RELIABLE_RATIO = 0.75  # its number of reliable topics, over the largest such number
COHERENCE_MARGIN = 0.05  # in NPMI, below the highest
SCORE_MARGIN = 2  # in standard errors of the difference from the highest log score

FEW_RELIABLE = 0.5  # A choice with a smaller share of reliable topics gets a warning.
FEWEST_WORTH_TRYING = 3  # If even so few topics do not recur, fewer are unlikely to.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The number of topics that `choose_topics` picked, and the scores of all candidates.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each candidate, indexed by its number of topics, with these columns:

        - `perplexity`: that of the held-out documents. Lower is better.
        - `coherence`: the mean NPMI of the topics, from -1 to 1. Higher is better.
        - `stability`: the share of the topics that are reliable, that is, found by every chain.
        - `reliable`: the number of those topics.
        - `score`, `se`, `difference`, `difference_se`: the log score of the held-out documents,
          and its difference from the highest, as `compare` gives them.
    best : int
        The chosen number of topics.
    """

    table: pd.DataFrame
    best: int

    @property
    def remark(self) -> str:
        """The choice in words, with a caveat if it is the largest or few topics are reliable."""
        if not self.table["reliable"].any():
            return (
                f"No candidate has a topic that recurs in every chain, so {self.best} was chosen "
                f"by coherence and prediction alone. {self._what_to_try()}"
            )
        remark = f"Best: {self.best} topics."
        if self.table["stability"][self.best] < FEW_RELIABLE:
            remark += (
                f" But only {self.table['reliable'][self.best]} of them recur in every chain. "
                f"Report those alone. {self._what_to_try()}"
            )
        elif len(self.table) > 1 and self.best == int(self.table.index[-1]):
            remark += " It is the largest candidate, so try more."
        return remark

    def _what_to_try(self) -> str:
        """The advice for a choice that has few reliable topics."""
        fewest = int(self.table.index[0])
        if fewest > FEWEST_WORTH_TRYING:
            return f"Try candidates under {fewest}, such as {max(fewest // 3, 2)}."
        return "These documents may have few topics, or none."

    def plot(self) -> "Figure":
        """Plot perplexity, coherence and the number of reliable topics against the candidates.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each measure, with a dotted line at the chosen number of topics.
        """
        from ppl_models.display import table_plots

        return table_plots.choice(self.table, self.best)

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string()}\n\n{self.remark}"

    def _repr_html_(self) -> str:
        return markup.fragment([markup.table(self.table), ("text", self.remark)])


def choose_topics(
    model: TopicModel,
    corpus: Corpus,
    *,
    candidates: Iterable[int] = (10, 20, 50),
    seed: int = 0,
    **options: Any,
) -> Choice:
    """Choose a number of topics by stability, coherence and held-out log score.

    Each candidate is fitted by Gibbs sampling to nine tenths of the documents that have words,
    and the other tenth is held out. The choice is then made in three steps:

    1. Set aside candidates with under three quarters as many reliable topics as the one that has
       the most. A topic is reliable if every chain finds it.
    2. Of the rest, set aside those whose mean coherence is more than 0.05 under the highest.
    3. Of the rest, take the fewest topics whose log score is within two standard errors of the
       highest, by `compare`.

    If under half of the chosen topics are reliable, there is a warning.

    Parameters
    ----------
    model : LDA, CTM or NCTM
        The topic model. Its own `n_topics` is ignored, and its `alpha` cannot be a vector.
    corpus : Corpus
        The documents.
    candidates : iterable of int, default=(10, 20, 50)
        The numbers of topics to try.
    seed : int, default=0
        The seed of the split, and of each fit.
    **options
        Options of a Gibbs `fit`, such as `progress=False`. Here the defaults are `start="merged"`
        and `keep=[]`, and on over 20,000 tokens `draws=50`. There must be at least two chains.

    Returns
    -------
    Choice
        It has the `best` number, a `table` of each candidate's scores, a `remark` and a `plot`.
        The fits are not kept, so fit the chosen number to the whole corpus afterwards.

    Examples
    --------
    >>> from ppl_models import CTM, choose_topics, datasets
    >>> brief = {"start": "random", "warmup": 20, "draws": 10, "progress": False}
    >>> choice = choose_topics(CTM(2), datasets.bookmarks(), candidates=(2, 4), **brief)
    >>> choice.table.columns.tolist()[:5]
    ['perplexity', 'coherence', 'stability', 'reliable', 'score']
    >>> choice.best in (2, 4)
    True
    """
    if not isinstance(model, TopicModel):
        raise InputError(f"model must be a topic model, such as LDA(10), not {model!r}")
    if isinstance(model.alpha, tuple):
        raise InputError("an alpha for each topic fixes their number; give alpha as one number")
    topic_counts = _checked_candidates(candidates)
    if options.get("method", "gibbs") != "gibbs" or options.get("chains") == 1:
        raise InputError("stability is judged between Gibbs chains; leave method and chains out")
    # All models are made first, so that a bad candidate is refused before any time is spent.
    model.check_corpus(corpus)
    model = model.settled(corpus)  # A rare keyword may be in the held-out documents alone.
    models = {n_topics: dataclasses.replace(model, n_topics=n_topics) for n_topics in topic_counts}

    # Words that only the held-out documents have would favor more topics, so they are skipped.
    prune = not _is_tied_to_vocabulary(model)
    train, test = corpus[corpus.lengths > 0].split(HELD_OUT_SHARE, seed=seed, prune=prune)
    if model.prevalence:
        test = _of_known_categories(test, train, Design.learned(model.prevalence, corpus))
    options = {"start": "merged", "keep": [], **options}
    if train.lengths.sum() > SMALL_CORPUS_TOKENS:  # A small corpus needs its long, cheap chains.
        options.setdefault("draws", 50)
    rows = {}
    scores: dict[Hashable, Scores] = {}
    for n_topics, candidate in models.items():
        fit = candidate.fit(train, seed=seed, **options)
        scores[n_topics] = held_out_scores(fit, test)
        rows[n_topics] = _measures(fit, scores[n_topics])
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("topics")
    table = table.join(compared(scores)[["score", "se", "difference", "difference_se"]])
    choice = Choice(table, _best_candidate(table, scores))
    if table["stability"][choice.best] < FEW_RELIABLE:
        warn(choice.remark)
    return choice


def _checked_candidates(candidates: Iterable[int]) -> list[int]:
    """The distinct numbers of topics, in ascending order."""
    given = list(candidates) if is_collection(candidates) else []
    if not given:
        raise InputError("candidates must list numbers of topics, such as (10, 20, 50)")
    return sorted({arguments.whole_number("each of candidates", n) for n in given})


def _is_tied_to_vocabulary(model: TopicModel) -> bool:
    """Whether the model has keywords, or a prior with an entry for each word or each tag."""
    priors = (getattr(model, name, None) for name in ("beta", "gamma", "noise_gamma"))
    return bool(model.keywords) or any(isinstance(prior, tuple) for prior in priors)


def _of_known_categories(test: Corpus, train: Corpus, design: Design) -> Corpus:
    """The held-out documents, less any of a category so rare that no training document has it."""
    held_out, seen = (design.values(columns.table_of(part)) for part in (test, train))
    is_known = np.ones(len(test), bool)
    for name, covariate in design.covariates.items():
        if covariate.kind == "category":
            is_known &= np.isin(held_out[name], seen[name])
            if not is_known.any():
                raise InputError(
                    f"the held-out documents cannot be scored, because no other document has their "
                    f"values of {name!r}. Leave it out of the formula while you choose."
                )
    return test[is_known]


def _measures(fit: TopicFit, scores: Scores) -> dict[str, float]:
    """The columns of `Choice.table` that do not depend on the other candidates."""
    topics = fit.topics()
    is_reliable = topics["status"] == RELIABLE
    return {
        "perplexity": scores.words.perplexity(),
        "coherence": topics["coherence"].mean(),
        "stability": is_reliable.mean(),
        "reliable": is_reliable.sum(),
    }


def _best_candidate(table: pd.DataFrame, scores: Mapping[Hashable, Scores]) -> int:
    """Apply the three steps of `choose_topics` to a table in ascending order of topics."""
    stable = table[table["reliable"] >= MIN_RELIABLE_RATIO * table["reliable"].max()]
    # Asking which are too low, not which are high enough, keeps those that have NaN.
    is_incoherent = stable["coherence"] < stable["coherence"].max() - COHERENCE_MARGIN
    rest = compared({n_topics: scores[n_topics] for n_topics in stable.index[~is_incoherent]})
    predicts_worse = rest["difference"] < -SCORE_MARGIN * rest["difference_se"]
    return int(predicts_worse.idxmin())  # the first that is False
