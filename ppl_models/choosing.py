"""Choosing the number of topics by prediction, coherence and stability together."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_models import arguments, markup
from ppl_models.data.corpus import Corpus
from ppl_models.data.validation import is_collection
from ppl_models.errors import InputError
from ppl_models.models.topic_base import TopicModel
from ppl_models.posterior.recurrence import RELIABLE

if TYPE_CHECKING:  # slow to import
    from matplotlib.figure import Figure

HELD_OUT = 0.1
ENOUGH_RELIABLE, COHERENCE_MARGIN, PERPLEXITY_MARGIN = 0.75, 0.05, 0.01


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """What `choose_topics` returns: a `table` by number of topics, and the `best` number."""

    table: pd.DataFrame
    best: int

    @property
    def remark(self) -> str:
        """The choice in words."""
        if not self.table["reliable"].any():
            return (
                f"No candidate has a topic that recurs in every chain, so {self.best} is only the "
                "best at predicting. These documents may have no topics."
            )
        edge = len(self.table) > 1 and self.best == int(self.table.index[-1])
        return f"Best: {self.best} topics." + " It is the largest candidate, so try more." * edge

    def plot(self) -> "Figure":
        """The three measures against the number of topics."""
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
    """Fit each number of topics to nine tenths of the corpus, with these options of a Gibbs `fit`.

    Candidates with under three quarters of the most reliable topics are set aside, and then those
    whose coherence is 0.05 under the best. Of the rest, the choice is the fewest topics whose
    held-out perplexity is within 1% of the lowest.
    """
    if not isinstance(model, TopicModel):
        raise InputError(f"model must be a topic model, such as CTM(10), not {model!r}")
    if isinstance(model.alpha, tuple):
        raise InputError("an alpha for each topic fixes their number; give alpha as one number")
    given = list(candidates) if is_collection(candidates) else []
    if not (sizes := sorted({arguments.whole_number("each of candidates", n) for n in given})):
        raise InputError("candidates must list numbers of topics, such as (10, 20, 50)")
    if options.get("method", "gibbs") != "gibbs" or options.get("chains") == 1:
        raise InputError("stability is judged between Gibbs chains; leave method and chains out")
    models = {n: dataclasses.replace(model, n_topics=n) for n in sizes}
    model.check_corpus(corpus)
    train, test = corpus[corpus.lengths > 0].split(HELD_OUT, seed=seed)
    options, rows = {"start": "merged", "warmup": 100, "draws": 50, "keep": [], **options}, {}
    for n, candidate in models.items():
        fit = candidate.fit(train, seed=seed, **options)
        topics = fit.topics()
        reliable = topics["status"] == RELIABLE
        rows[n] = {
            "perplexity": fit.perplexity(test),
            "coherence": topics["coherence"].mean(),
            "stability": reliable.mean(),
            "reliable": reliable.sum(),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("topics")
    return Choice(table, _best(table))


def _best(table: pd.DataFrame) -> int:
    left = table[table["reliable"] >= ENOUGH_RELIABLE * table["reliable"].max()]
    left = left[~(left["coherence"] < left["coherence"].max() - COHERENCE_MARGIN)]
    good = left["perplexity"] <= (1 + PERPLEXITY_MARGIN) * left["perplexity"].min()
    return int(good.idxmax())
