"""Telling whether a column of text holds numbers, dates or names."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_models import InputError, ModelWarning, read_corpus
from ppl_models.data import columns, sheet_cells
from ppl_models.data.design import Design
from ppl_models.posterior import groups

KINDS = {
    "1990": "number",
    "-1.5e-05": "number",
    "2020-01": "date",
    "2020/1/2": "date",
    "2020-01-02T09:30": "date",
    "2020-01/02": "category",
    "１２.５": "number",
    "２０２０/１/２": "date",
    "007": "category",
    "left": "category",
}


@pytest.mark.parametrize(("cell", "kind"), KINDS.items())
def test_a_cells_spelling_decides_its_kind(cell, kind):
    assert columns.kind_of(columns.typed(pd.Series([cell])).values) == kind


def corpus_with(cells, **options):
    table = pd.DataFrame({"text": "tea", "x": pd.Series(cells, dtype=object)})
    return read_corpus(table, **options)


def groups_of(cells, bins=None, **options):
    """The names of the groups that a column makes, in their order."""
    return list(map(str, groups.grouped(corpus_with(cells, **options), "x", bins)[1]))


def values_of(cells):
    return columns.read(pd.Series(cells, dtype=object, name="x"))[0].values.tolist()


DAYS = [datetime.datetime(1998, 12, 30), datetime.datetime(2021, 5, 4)]
SPELLINGS = [
    ["30/12/1998", "4/5/2021"],
    ["12/30/1998", "05/04/2021"],
    ["30.12.1998", "4. 5. 2021"],
    ["30.12.98", "4.5.21"],
    ["30DEC1998:00:00:00", "2021年5月4日(火) 0:00"],
    ["30-12-1998", "2021-05-04"],
    ["12/30/98", "5/4/21"],
    ["1998.12.30", "2021. 5. 4."],
    ["1998年12月30日", "2021年5月4日"],
    ["December 30, 1998 Wednesday", "May 4th, 2021"],
    ["30-Dec-98", "04MAY2021"],
    ["1998 Dec 30", "Tuesday, 4 May 2021"],
    ["19981230", "20210504"],
    [19981230, 20210504.0],
    [19981230.0, 20210504.0],
    [DAYS[0], "2021-05-04"],
]


@pytest.mark.parametrize("cells", SPELLINGS, ids=str)
def test_dates_with_one_reading_are_dates(cells):
    assert values_of(cells) == DAYS


@pytest.mark.parametrize(
    "cell",
    [
        "2021-05-04T21:30:00Z",
        "2021-05-04 21:30:00.000-07:00",
        "Tue May 04 21:30:00 +0900 2021",
        "Tue, 4 May 2021 21:30:00 -0400 (EDT)",
        "04/May/2021:21:30:00 -0700",
        "2021-05-04 21:30:00 Europe/London",
        "May 4, 2021 at 9:30 PM EST",
        "2021/05/04 9:30:00 PM GMT+2",
    ],
)
def test_a_time_of_day_stays_local(cell):
    assert values_of([cell]) == [datetime.datetime(2021, 5, 4, 21, 30)]


@given(
    st.lists(st.dates(datetime.date(1700, 1, 1), datetime.date(2099, 1, 1)), min_size=1),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%B %d, %Y", "%d %b %Y", "%Y%m%d"]),
)
def test_dates_are_read_rightly_or_doubted(days, form):
    column = columns.typed(pd.Series([day.strftime(form) for day in days]))
    if column.doubt:
        assert all(day.day <= 12 for day in days)
    else:
        assert column.values.dt.date.tolist() == days


@pytest.mark.parametrize(
    "cells",
    [
        ["May", "June", "April"],
        ["1-2", "3-4", "5-10"],
        ["18-24", "25-34"],
        ["1.2.10", "1.13.11", "2.0.12"],
        ["9:30", "10:15"],
        ["3.9.12", "3.10.11", "3.11.2"],
        ["1234567890123456789", "9934567890123456789", "-1"],
        ["32000", "45500"],
        ["today", "now"],
        ["2019/20", "2011/12", "1999/00"],
        ["1", "2", "3", "4+"],
        ["NA", "EU"],
    ],
    ids=str,
)
def test_names_that_resemble_dates_or_numbers_stay_as_typed(cells):
    assert sorted(groups_of(cells)) == sorted(cells)


@pytest.mark.parametrize(
    ("cells", "form", "expected"),
    [
        (["01/02/2020", "03/04/2020"], "day-first", ["2020-02-01", "2020-04-03"]),
        (["01/02/2020", "03/04/2020"], "month-first", ["2020-01-02", "2020-03-04"]),
        (["21/05/04", "22/06/30"], "year-first", ["2021-05-04", "2022-06-30"]),
        (["Nov-19", "Feb-20"], "%b-%y", ["2019-11-01", "2020-02-01"]),
        ([1577836800, "1609459200"], "unix", ["2020-01-01", "2021-01-01"]),
        ([1577836800000, 1609459200000], "unix-ms", ["2020-01-01", "2021-01-01"]),
        (["43831", "44197"], "excel", ["2020-01-01", "2021-01-01"]),
        (["201911", "202002"], "%Y%m", ["2019-11-01", "2020-02-01"]),
    ],
)
def test_two_readings_are_pointed_out_with_the_option_that_settles_them(cells, form, expected):
    with pytest.warns(ModelWarning) as caught:
        groups_of(cells)
    assert [f'dates={{"x": "{form}"}}' in str(each.message) for each in caught] == [True]
    corpus = corpus_with(cells, dates={"X": form})
    assert corpus.metadata["x"].tolist() == list(map(pd.Timestamp, expected))
    assert len(groups_of(cells, dates={"x": form})) == 2


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ({"x": "month-first"}, "'31/01/2020', in row 3 of 'x', is not a date"),
        ({"x": "excel"}, "'01/02/2020', in row 1"),
        ({"x": "british"}, "The formats are day-first"),
        ({"x": "%Q"}, "The formats are day-first"),
        ({"y": "unix"}, "no column 'y'"),
        ("day-first", "must be a dict"),
    ],
)
def test_a_format_that_does_not_fit_is_refused(dates, message):
    with pytest.raises(InputError, match=message):
        corpus_with(["01/02/2020", "NA", "31/01/2020"], dates=dates)


@pytest.mark.parametrize("mark", ["NA", "#N/A", "null", "\\N", ".", "#DIV/0!", "-Inf", np.inf])
def test_a_mark_among_numbers_or_dates_is_left_out(mark):
    with pytest.warns(ModelWarning, match="1 documents have no value.*Their cells have"):
        assert groups_of([10, "2", mark, "1"]) == ["1", "2", "10"]
    with pytest.warns(ModelWarning, match="1 documents have no value"):
        assert groups_of(["30/12/2019", mark, "02/01/2020"]) == ["2019", "2020"]


def test_arrows_types_are_read_like_numpys():
    table = pd.DataFrame({"n": [10, 2, 1], "x": [2.5, np.inf, 1.0], "s": ["10", "NA", "2"]})
    table = pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)
    found = [columns.read(table[name])[0].values.tolist() for name in table]
    assert found == [[10, 2, 1], [2.5, 1.0], [10, 2]]


def test_a_number_can_be_named_as_missing_among_dates_but_not_among_numbers():
    cells = ["2020-03-01", "0", "2021-03-01"]
    for options in ({}, {"dates": {"x": "year-first"}}):
        with pytest.warns(ModelWarning, match="1 documents have no value"):
            assert groups_of(cells, missing=["0"], **options) == ["2020", "2021"]
    assert groups_of(["0", "1"], missing=["0"]) == ["0", "1"]


def test_dates_that_a_spreadsheet_converted_only_in_part_get_a_warning():
    with pytest.warns(ModelWarning, match="day and month swapped"):
        groups_of([datetime.datetime(2023, 1, 4), "29/03/2023"])
    assert len(groups_of([datetime.datetime(2023, 1, 24), "29/03/2023"])) == 2


def test_a_row_without_words_does_not_decide_the_type():
    corpus = read_corpus(pd.DataFrame({"text": ["tea", "tea", ""], "x": ["10", "2.5", "Total"]}))
    assert groups.grouped(corpus, "x", None)[1].tolist() == [2.5, 10]


def test_an_infinite_float_is_left_out():
    with pytest.warns(ModelWarning, match="Their cells have 'inf'"):
        assert len(groups_of([*np.linspace(0, 1, 99), np.inf])) == 10


@pytest.mark.parametrize("good", [["2020-03-01", "2021-03-01"], list(map(str, range(30)))])
def test_another_word_among_numbers_or_dates_can_be_named_as_missing(good):
    with pytest.warns(ModelWarning, match=r"but also 'unsure'.*missing=\['unsure'\]"):
        groups_of([*good, "unsure"])
    with pytest.warns(ModelWarning, match="1 documents have no value"):
        assert len(groups_of([*good, "unsure"], missing=["unsure"])) == len(good)
    assert groups_of(["sure", "unsure"], missing=["unsure"]) == ["sure", "unsure"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.1", "1.9", "1.10"], "differ as versions"),
        (["0,5", "2", "10,25"], "marks may stand"),
        (["1\xa0250", "2"], "marks may stand"),
        (["3 mars 2020", "4 avril 2020"], "seems to hold dates"),
        (["12/30/2020", "12/31/2020", "31/12/2020"], "holds dates, but also"),
        (["Q1 2021", "Q4 2020"], "seems to hold dates"),
        (["3.5.2021 klo 10.15", "28.3.2021 klo 9.00"], "seems to hold dates"),
        (["2021-05-04 99:99"], "seems to hold dates"),
        (["15/03/23", "31/04/23"], "correct the days that do not exist"),
        (["03/04/2020", "04/03/2020"], "more than one reading"),
    ],
)
def test_a_doubtful_column_is_names_in_groups_and_needs_c_in_a_formula(cells, cause):
    with pytest.warns(ModelWarning, match=cause):
        assert groups_of(cells) == cells
    with pytest.raises(InputError, match=cause):
        Design.learned("x", corpus_with(cells))
    assert Design.learned("C(x)", corpus_with(cells)).covariates["x"].levels == tuple(cells)


def test_groups_are_no_finer_than_the_least_exact_date():
    assert groups_of(["2022-05", "2022-05-20", "2022 Jun 3"]) == ["2022-05", "2022-06"]
    assert groups_of(["Oct 2021", "Nov 2022"]) == ["2021-10", "2022-11"]
    with pytest.warns(ModelWarning, match="have only a year, such as '2021'"):
        assert groups_of(["2021", "2022-05-20", "2022-09-01"]) == ["2021", "2022"]


@pytest.mark.parametrize("n_zeros", [150, 550, 950])
@pytest.mark.parametrize("bins", [None, 10])
def test_a_value_that_fills_a_bin_is_kept_apart(n_zeros, bins):
    found = groups_of([0] * n_zeros + list(range(1, 1001 - n_zeros)), bins)
    assert found[0] == "[0, 0]"
    assert 2 <= len(found) <= 10


def test_names_are_merged_and_ordered_alike_in_groups_and_formulas():
    cells = ["ward 10", "Ward 9", "WARD 9 ", "Ward 9", "Annex"]
    with pytest.warns(ModelWarning, match="merged: 1, such as 'WARD 9' into 'Ward 9'"):
        assert groups_of(cells) == ["Annex", "Ward 9", "ward 10"]
    with pytest.warns(ModelWarning, match="merged"):
        design = Design.learned("x", corpus_with(cells))
    assert design.covariates["x"].levels == ("Annex", "Ward 9", "ward 10")
    assert design.values(pd.DataFrame({"x": ["WARD 10", "annex"]}))["x"].tolist() == [2, 0]


def test_numbers_among_names_are_in_order_of_size():
    cells = ["-2", "-1", "0.25 mg", "0.5 mg", "09", "10", "unsure"]
    assert groups_of(cells[::-1]) == cells


def test_a_saved_formula_reads_new_dates_in_the_order_of_training():
    learned = Design.learned("x", corpus_with(["30/01/2021", "15/06/2021"]))
    design = Design.from_json(json.loads(json.dumps(learned.to_json())))
    new = design.values(pd.DataFrame({"x": ["01/02/2021", "2021-10"]}))["x"]
    np.testing.assert_allclose(new, [2021 + 31 / 365, 2021 + 273 / 365])
    year_first = Design.learned("x", corpus_with(["2021-01-30", "2021-06-15"]))
    with pytest.raises(InputError, match="'01/02/2021' cannot be used.*dates="):
        year_first.values(pd.DataFrame({"x": ["01/02/2021"]}))


def test_a_sheet_has_typed_cells_only_where_nothing_is_lost():
    kept = {
        "version": ["3.9", "3.10", "3.11"],
        "phone": ["+4412", "+4413", ""],
        "month": ["2020-03", "2020-04", "2020-05"],
        "zoned": ["2020-03-01T10:00+09:00", "", ""],
        "doubtful": ["01/02/2020", "", ""],
        "region": ["North", "north", "NA"],
    }
    table = pd.DataFrame({"n": ["10", "NA", "2.5"], "day": ["30/12/1998", "", "4/5/2021"], **kept})
    assert sheet_cells.for_sheet(table).to_dict("list") == {
        "n": [10, "NA", 2.5],
        "day": [DAYS[0].date(), "", DAYS[1].date()],
        **kept,
    }
