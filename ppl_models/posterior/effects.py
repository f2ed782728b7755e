"""The effect of a variable on each topic's share, with the formula's other variables held fixed.

Each chain's mean `doc_topic` is regressed on the design matrix. An effect is the difference between
two averages of that regression's predictions: one with the variable set to a value in every
document, and one with it set to another. That also covers interactions and curves.
"""

import numpy as np
import pandas as pd

from ppl_models.data import columns
from ppl_models.data.covariates import Covariate
from ppl_models.data.design import Design
from ppl_models.data.validation import is_collection
from ppl_models.errors import Argument, InputError, warn
from ppl_models.posterior import clusters, groups, pooling, recurrence, reliability, shares
from ppl_models.posterior.posterior import Posterior, long_form
from ppl_models.posterior.regression import Regression

SHORT_DOCUMENT_WORDS = 30  # With a median length under this, EM warns of its intervals.

Change = tuple[float, float]  # From one value to another, both as `Covariate.read` gives them.


class NotEstimable(InputError):
    """The error for a variable whose effect these documents cannot tell."""


def effects(
    posterior: Posterior,
    variable: object,
    *,
    between: object = None,
    cluster: object = None,
    level: float = pooling.DEFAULT_LEVEL,
) -> pd.DataFrame:
    """A row for each topic and contrast: the change in the topic's share, with an interval."""
    posterior = clusters.as_topics(posterior)
    doc_topic = shares.of_documents(posterior, "effects()")
    corpus = posterior.require_corpus("effects()")
    level = pooling.require_level(level)
    name, design, docs = _design_with(posterior, variable)
    covariate = design.covariates[name]
    values = design.values(columns.table_of(corpus).iloc[docs])
    changes = _usual_changes(covariate, values[name])
    if between is not None:
        changes = [_chosen_change(covariate, values[name], between)]

    def mean_row(value: float) -> np.ndarray:
        """The mean row of the design matrix, if every document had this value."""
        return design.matrix_of(values | {name: np.full(len(docs), value)}, len(docs)).mean(0)

    contrasts = np.array([mean_row(to) - mean_row(start) for start, to in changes])
    labels = [f"{covariate.name_of(to)} vs {covariate.name_of(start)}" for start, to in changes]
    doc_cluster = groups.clusters(corpus, cluster)
    regression = Regression(
        design.matrix_of(values, len(docs)), None if doc_cluster is None else doc_cluster[docs]
    )
    is_known = _estimable(regression, contrasts, labels, name)

    by_chain = [regression.estimate(contrasts, chain[docs], level) for chain in doc_topic]
    # The residuals are those of estimated shares, which scatter less than the true ones. With the
    # variable in the prior, each document's prior also leans on the effect that is being estimated.
    is_in_prior = reliability.is_in_prior(posterior, name)
    inflation = reliability.of_topics(posterior) ** (-2 if is_in_prior else -1)
    variance = np.array([estimate.variance for estimate in by_chain]) * inflation
    effect, low, high = pooling.interval(
        np.array([estimate.value for estimate in by_chain]),
        shares.where_chain_has_topic(posterior, variance),
        posterior.best_chain,
        level=level,
        degrees_of_freedom=by_chain[posterior.best_chain].degrees_of_freedom,
        least=-1,
    )
    if caution := reliability.understatement(posterior, name):
        warn(*caution.parts)
    elif posterior.method == "em" and _documents_are_short(posterior, corpus.lengths[docs]):
        warn(
            "EM takes its topics as given, but documents this short leave them in doubt, so these "
            "intervals are too narrow. For intervals to report, fit with ",
            Argument('method="gibbs"'),
            ".",
        )

    status = recurrence.statuses(posterior)["status"].to_numpy()
    table = long_form(
        posterior,
        rows_per_topic=len(labels),
        contrast=np.tile(labels, len(status)),
        effect=np.where(is_known, effect.T, np.nan),
        low=np.where(is_known, low.T, np.nan),
        high=np.where(is_known, high.T, np.nan),
        status=status.repeat(len(labels)),
    )
    table.attrs = {
        "variable": name,
        "adjusted_for": [other for other in design.variables if other != name],
        "cluster": None if doc_cluster is None else groups.cluster_name(corpus, cluster),
        "level": level,
    }
    return table


def _documents_are_short(posterior: Posterior, lengths: np.ndarray) -> bool:
    """Whether an EM fit's documents leave its topics in doubt.

    EM is surer of each word's topic than it should be, so its reliability alone cannot tell.
    """
    if np.median(lengths) < SHORT_DOCUMENT_WORDS:
        return True
    return reliability.of_typical_topic(posterior) < reliability.WARN_BELOW


def _design_with(posterior: Posterior, variable: object) -> tuple[str, Design, np.ndarray]:
    """The variable's own name, a design that has it, and the positions of the documents to use."""
    corpus = posterior.require_corpus("effects()")
    if is_collection(variable) or isinstance(variable, pd.DataFrame):
        raise InputError("effects takes the name of one column of the corpus's metadata")
    table = columns.table_of(corpus)
    cells = columns.find(table, variable, "to find the effect of")
    name = str(cells.name)
    has_words = corpus.lengths > 0
    if posterior.design is not None and reliability.is_in_prior(posterior, name):
        return name, posterior.design, np.flatnonzero(has_words)

    _, is_missing = columns.read(cells[has_words])
    docs = np.flatnonzero(has_words)[~is_missing]
    if not len(docs):
        raise InputError(f"no document with words has a value in the column {name!r}")
    if is_missing.any():
        warn(f"{is_missing.sum():,} documents have no value of {name!r}, and are left out.")
    formula = reliability.with_column(posterior, name)
    return name, Design.learned_from_table(formula, table.iloc[docs]), docs


def _usual_changes(covariate: Covariate, values: np.ndarray) -> list[Change]:
    """From the first level to each other, or from a number's lower quartile to its upper one."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        raise NotEstimable(
            f"{covariate.name!r} is {covariate.name_of(distinct[0])!r} in every document with "
            "words, so it has no effect to estimate"
        )
    if covariate.kind == "category":
        return [(distinct[0], level) for level in distinct[1:]]
    lower, upper = np.quantile(values, [0.25, 0.75], method="inverted_cdf")
    return [(lower, upper) if lower < upper else (distinct[0], distinct[-1])]


def _chosen_change(covariate: Covariate, values: np.ndarray, between: object) -> Change:
    """The change that a user asked for, which must stay within the documents' values."""
    pair = list(between) if is_collection(between) and not isinstance(between, set) else []
    if len(pair) != 2 or not all(map(pd.api.types.is_scalar, pair)) or pd.isna(pair).any():
        raise InputError(Argument("between"), f" must be two values, from and to, not {between!r}")
    start, to = covariate.read(pd.Series(pair, name=covariate.name, dtype=object))
    if start == to:
        raise InputError(Argument("between"), f" must be two different values, not {between!r}")
    if min(start, to) < values.min() or max(start, to) > values.max():
        raise InputError(
            Argument("between"),
            f" must stay within the documents' values of {covariate.name!r}, which run from "
            f"{covariate.name_of(values.min())} to {covariate.name_of(values.max())}",
        )
    return start, to


def _estimable(
    regression: Regression, contrasts: np.ndarray, labels: list[str], name: str
) -> np.ndarray:
    """Whether the documents tell each contrast. It is an error if they tell none."""
    is_known = np.array([regression.can_estimate(contrast) for contrast in contrasts])
    reason = (
        "the formula's other variables cannot stay as they are while it changes, as when a party "
        "goes with its president, or a combination of values never occurs. Use a formula with "
        "fewer variables or interactions, or compare the groups as they are with topics_by."
    )
    if not is_known.any():
        raise NotEstimable(f"the effect of {name!r} cannot be estimated: {reason}")
    if regression.free_clusters < 0.5:
        raise NotEstimable(
            f"the effect of {name!r} has no interval, because the formula has a coefficient for "
            "every cluster or document. Use more clusters, or fewer variables."
        )
    if not is_known.all():
        unknown = ", ".join(np.array(labels)[~is_known][:5])
        warn(f"The effect of {name!r} is left blank for {unknown}: {reason}")
    return is_known
