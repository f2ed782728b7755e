"""Sorting documents into groups by a column of names, numbers or dates, and into clusters."""

import dataclasses
import itertools
import math

import numpy as np
import pandas as pd
from pandas.api import types

from ppl_models import arguments
from ppl_models.data import columns
from ppl_models.data.column_types import Column
from ppl_models.data.corpus import Corpus
from ppl_models.data.validation import is_collection, is_row_numbers
from ppl_models.errors import Argument, InputError, warn

MAX_GROUPS = 40  # By default, more distinct numbers or dates than this are put into coarser groups.
QUANTILE_BINS = 10  # By default, such numbers are cut into this many bins.
PERIODS = ("D", "W", "M", "Q", "Y")  # pandas's names for day, week, month, quarter and year


def grouped(corpus: Corpus, by: object, bins: object) -> tuple[np.ndarray, pd.Index]:
    """Return the number of each document's group, and the groups' values in sorted order.

    A document without a value or without words gets the number -1. `Fit.topics_by` describes `by`
    and `bins`.
    """
    return into_groups(column_to_group_by(corpus, by), bins, len(corpus))


def column_to_group_by(corpus: Corpus, by: object) -> Column:
    """The typed value of each document that has one and has words, indexed by its position."""
    all_cells = _value_of_each_document(corpus, by, "to group by")
    has_words = corpus.lengths > 0
    cells = all_cells[has_words]  # So a row of totals, which has no text, cannot spoil the type.
    column, is_gap = columns.read(cells.rename("by") if cells.name is None else cells)
    if column.values.empty:
        raise InputError("no document with words has a value to group by")
    n_gaps = is_gap.sum() + columns.is_blank(all_cells[~has_words]).sum()
    if n_gaps:
        marks = dict.fromkeys(columns.texts_of(cells[is_gap & ~columns.is_blank(cells)]))
        have = f" Their cells have {', '.join(map(repr, marks))}." if marks else ""
        warn(f"{n_gaps:,} documents have no value to group by, and are left out.{have}")
    if column.doubt:
        warn("Each value was taken for the name of a group, since ", column.doubt)
    if column.note:
        warn(column.note)
    return dataclasses.replace(column, values=column.values.rename(cells.name))


def into_groups(column: Column, bins: object, n_docs: int) -> tuple[np.ndarray, pd.Index]:
    """What `grouped` returns, from the column that `column_to_group_by` returns."""
    if is_collection(bins):
        values = _between_edges(column.values, list(bins))
    else:
        limit = None if bins is None else arguments.whole_number("bins", bins, least=2)
        values = _coarsen(column, limit)
    codes, groups = pd.factorize(values, sort=True)
    if len(groups) > max(MAX_GROUPS, len(values) / 2) and not column.doubt:
        warn(
            f"There are {len(groups):,} groups, such as {groups[0]!r}, so most are tiny. If they "
            "are dates, write them year first, as 2024-03-31, or pass a Series of datetimes."
        )
    doc_group = np.full(n_docs, -1)
    doc_group[values.index] = codes
    return doc_group, pd.Index(list(groups), name=values.name)


def several(corpus: Corpus, by: object) -> list[object]:
    """The groupings that `by` asks for: none, one, or one for each name in a list of columns.

    A list can also hold a value for each document. It is read so if it has that length, unless it
    is a list of different columns.
    """
    if by is None:
        return []
    if not isinstance(by, list | tuple) or not all(isinstance(name, str) for name in by):
        return [by]
    names = list(dict.fromkeys(by))
    are_different = len(names) == len(by)
    table = columns.table_of(corpus)
    if len(by) == len(corpus):
        are_columns = are_different and all(name in table for name in names)
    else:
        are_columns = are_different or all(name in table for name in names)
    return names if are_columns else [by]


def clusters(corpus: Corpus, cluster: object) -> np.ndarray | None:
    """The number of each document's cluster, or None if the documents count as independent.

    By default, the passages of one document are a cluster, unless there is only one document.
    """
    chosen = corpus.passage_of if cluster is None else cluster
    if chosen is None or (cluster is None and chosen not in corpus.metadata):
        return None
    values = _value_of_each_document(corpus, chosen, "to cluster by")
    is_blank = columns.is_blank(values)
    # Cells are compared as they stand. Read as numbers, the ids 1.1 and 1.10 would be one.
    numbers, names = pd.factorize(values.where(~is_blank))
    numbers = np.where(is_blank, len(names) + np.arange(len(corpus)), numbers)
    if is_blank.any():
        warn(f"{is_blank.sum():,} documents have no value to cluster by, so each stands alone.")
    if len(np.unique(numbers[corpus.lengths > 0])) > 1:
        return numbers
    if cluster is None:
        return None
    raise InputError(
        Argument("cluster"), " puts all the documents in one cluster, and an interval needs several"
    )


def cluster_name(corpus: Corpus, cluster: object) -> str:
    """What a caption calls the clusters that `clusters` made."""
    chosen = corpus.passage_of if cluster is None else cluster
    if is_collection(chosen):
        return str(getattr(chosen, "name", None) or "the values given")
    return str(chosen)


def _value_of_each_document(corpus: Corpus, by: object, purpose: str) -> pd.Series:
    """Turn a column's name, a Series by id, or a list into a Series indexed by position."""
    if not is_collection(by):
        by = columns.find(columns.table_of(corpus), by, purpose)
    if isinstance(by, pd.Series) and not by.index.equals(corpus.ids):
        by = _in_order_of_documents(corpus, by)
    values = pd.Series(by) if getattr(by, "ndim", 1) <= 1 else None
    if values is None or len(values) != len(corpus):
        raise InputError(f"give one value for each of the {len(corpus):,} documents")
    is_scalar = values.astype(object).map(types.is_scalar).astype(bool)
    are_ids = values.name is not None and values.name == corpus.passage_of  # These may be tuples.
    if not is_scalar.all() and not are_ids:
        raise InputError(f"a document can be in one group only, not {values[~is_scalar].iloc[0]!r}")
    return values.reset_index(drop=True)


def _in_order_of_documents(corpus: Corpus, series: pd.Series) -> pd.Series:
    """Put a Series into the documents' order, given that its index differs from their ids."""
    # If the corpus has this very column, its values show how the rows go together.
    own_column = corpus.metadata.get(series.name)
    if own_column is not None and _same_values(own_column, series):
        return series
    if not series.index.is_unique or not corpus.ids.isin(series.index).all():
        raise InputError(
            "this Series is not indexed by the documents' ids. If it is in the documents' "
            "order, pass its .to_numpy()"
        )
    by_id = series.reindex(corpus.ids)
    if own_column is None or not _same_values(own_column, by_id):
        _warn_if_ids_match_by_chance(corpus, series)
    return by_id


def _same_values(a: pd.Series, b: pd.Series) -> bool:
    """Whether two columns are equal as text, which is how a file's cells are read."""
    return a.shape == b.shape and list(map(str, a)) == list(map(str, b))


def _warn_if_ids_match_by_chance(corpus: Corpus, series: pd.Series) -> None:
    """Warn if the corpus's ids or the Series's index are mere row numbers.

    Any table's row numbers would match those. The table may have been sorted before the corpus was
    made or after, and nothing here tells which.
    """
    is_numbered = is_row_numbers(series.index) and series.index.name is None
    may_share_a_table = corpus.ids_from == "index" and series.name is not None
    if corpus.ids_from == "position" and not is_row_numbers(series.index):
        cause = "The corpus numbered its documents 0, 1, 2..., and this Series has another order"
    elif corpus.ids_from != "position" and is_numbered and not may_share_a_table:
        cause = "This Series is only numbered 0, 1, 2..., and the corpus has ids of its own"
    else:
        return
    warn(
        f"{cause}. Its index was matched to the ids, which scrambles the groups if its rows were "
        "already in the order of the texts. In that case pass series.to_numpy(). If its index "
        "does hold the ids, pass series.loc[fit.corpus.ids]."
    )


def _coarsen(column: Column, bins: int | None) -> pd.Series:
    """Replace dates by periods, and numbers by quantile bins if there are too many distinct."""
    values = column.values
    max_groups = bins or MAX_GROUPS
    kind = columns.kind_of(values)
    if kind == "date":
        return _as_periods(values, column.period, max_groups)
    if kind == "number" and values.nunique() > max_groups:
        return _as_quantile_bins(values, bins or QUANTILE_BINS)
    return values


def _as_quantile_bins(numbers: pd.Series, n_bins: int) -> pd.Series:
    """Each number's bin, which is named by the least and the greatest number in it."""
    bin_number, edges = pd.qcut(numbers, n_bins, labels=False, retbins=True, duplicates="drop")
    if len(edges) <= n_bins:
        # One value, often 0, fills a whole bin or more, and would take the next values in with it.
        # Going by the middle of each value's ranks keeps them apart.
        bin_number = ((numbers.rank() - 0.5) * n_bins // len(numbers)).astype(int)
    ends = numbers.groupby(bin_number).agg(["min", "max"])
    if types.is_float_dtype(numbers) and len(ends) > 1:
        # The ends are rounded to as few decimals as keep the bins apart, and three digits at least.
        narrowest_gap = (ends["min"].to_numpy()[1:] - ends["max"].to_numpy()[:-1]).min()
        finest = min(narrowest_gap, (numbers.max() - numbers.min()) / 100)
        ends = ends.round(max(0, math.ceil(-math.log10(finest))))
    intervals = {i: pd.Interval(low, high, closed="both") for i, low, high in ends.itertuples()}
    return bin_number.map(intervals)


def _between_edges(values: pd.Series, edges: list[object]) -> pd.Series:
    """Each value's bin, which has its lower edge but not its upper one. The last bin has both."""
    kind = columns.kind_of(values)
    if kind == "category":
        raise InputError(
            Argument("bins"), f" has edges, which need numbers or dates, not {values.iloc[0]!r}"
        )
    given = pd.Series(edges, dtype=object)
    is_complete = len(edges) >= 2 and given.map(types.is_scalar).all() and given.notna().all()
    points = _typed_edges(given, kind) if is_complete else given
    are_rising = columns.kind_of(points) == kind and points.is_monotonic_increasing
    if not are_rising or points.hasnans or not points.is_unique:
        example = "[1800, 1900, 2000]" if kind == "number" else '["2020-01-01", "2021-01-01"]'
        raise InputError(
            Argument("bins"),
            f" must be a whole number, or two or more rising {kind}s such as {example}, "
            f"not {edges!r}",
        )
    ends = points.tolist()
    is_inside = values.between(ends[0], ends[-1])
    if not is_inside.any():
        raise InputError(
            "no document is between the edges of ",
            Argument("bins"),
            f"; the values run from {values.min()} to {values.max()}",
        )
    if not is_inside.all():
        warn(f"{(~is_inside).sum():,} documents are outside the bins, and are left out.")

    intervals = [pd.Interval(low, high, closed="left") for low, high in itertools.pairwise(ends)]
    intervals[-1] = pd.Interval(ends[-2], ends[-1], closed="both")
    inside = values[is_inside]
    bin_number = sum((inside >= edge).to_numpy(int) for edge in ends[:-1]) - 1
    return pd.Series(np.array(intervals, object)[bin_number], inside.index, object, values.name)


def _typed_edges(edges: pd.Series, kind: str) -> pd.Series:
    """The edges as numbers or dates. A number is an edge for dates only if it is like 20240331."""
    if kind == "date" and columns.kind_of(points := columns.typed(edges).values) == "number":
        return points
    return columns.as_kind(edges.infer_objects(), kind, date_order=None)


def _as_periods(moments: pd.Series, finest: str, max_groups: int) -> pd.Series:
    """Each date's period, of the finest kind that makes at most `max_groups`, or else its year.

    No period is finer than `finest`, which is how exact the dates are.
    """
    kinds = PERIODS[PERIODS.index(finest) :]
    finest_first = [moments.dt.to_period(kind) for kind in kinds]
    within_limit = [periods for periods in finest_first if periods.nunique() <= max_groups]
    if not within_limit:
        return finest_first[-1]
    if finest != "D":  # Months are shown as they were typed.
        return within_limit[0]
    # If a coarser kind makes as many groups, it reads better: 2020, not 2020-01-01.
    n_groups = within_limit[0].nunique()
    equally_fine = [periods for periods in within_limit if periods.nunique() == n_groups]
    return equally_fine[-1]
