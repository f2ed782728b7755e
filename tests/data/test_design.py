"""Design matrices from formulas, held to formulaic's own and to matrices written out by hand."""

import json
import re

import formulaic
import numpy as np
import pandas as pd
import pytest

from ppl_models import Corpus, InputError
from ppl_models.data.design import Design, covariates, require_formula

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "party": RANDOM.choice(["left", "right", "green"], 60),
        "treated": RANDOM.integers(2, size=60),
        "year": 1900 + RANDOM.permutation(60),
        "my income": RANDOM.lognormal(size=60),
    }
)


def corpus_with(metadata, **options):
    table = pd.DataFrame(metadata)
    return Corpus.from_tokens([["word"]] * len(table), metadata=table, **options)


CORPUS = corpus_with(TABLE)


@pytest.mark.parametrize(
    ("formula", "in_formulaic"),
    [
        ("~ party + treated", "party + treated"),
        ("party * year", None),
        ("party * C(treated) * year - party:C(treated):year", None),
        ("party + party:year", None),
        ("treated:year", None),
        ("log(`my income`) + poly(year, 3)", None),
        ("treated * bs(year, df=6)", None),
        ("s(year)", "bs(year, df=10)"),
        ("cr(year, df=4)", "cr(year, df=4, constraints='center')"),
    ],
)
def test_a_design_spans_what_formulaics_does(formula, in_formulaic):
    ours = covariates(formula, CORPUS)
    theirs = np.asarray(formulaic.model_matrix(in_formulaic or formula, TABLE), float)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, theirs)[0], theirs, atol=1e-8)
    assert (ours[:, 0] == 1).all()
    np.testing.assert_allclose(ours[:, 1:].mean(0), 0, atol=1e-10)
    for column in ours[:, 1:].T:
        is_indicator = len(np.unique(column.round(9))) == 2
        assert (np.ptp(column) / 2 if is_indicator else column.std()) == pytest.approx(1)


def test_columns_have_readable_names_and_an_interaction_is_no_copy_of_its_category():
    design = Design.learned("Party * year", CORPUS)
    assert design.variables == ("party", "year")
    assert design.columns[:4] == ("intercept", "party[left]", "party[right]", "year")
    assert design.columns[4] == "party[left]:year"
    matrix = design.matrix(CORPUS)
    assert abs(np.corrcoef(matrix[:, 1], matrix[:, 4])[0, 1]) < 0.5


def test_text_from_a_file_gives_the_same_matrix_and_a_stored_design_the_same_rows():
    formula = "party * C(treated) + bs(year, df=5) + log(`my income`)"
    design = Design.learned(formula, corpus_with(TABLE.astype(str)))
    loaded = Design.from_json(json.loads(json.dumps(design.to_json())))
    assert loaded == design
    np.testing.assert_allclose(loaded.matrix(CORPUS[[7]]), covariates(formula, CORPUS)[[7]])


def test_past_the_range_a_curve_stays_level_and_a_line_goes_on():
    design = Design.learned("year + bs(year, df=4)", CORPUS)
    last, later = design.matrix(corpus_with({"year": [1959, 2100]}))
    assert later[1] - last[1] == pytest.approx(141 / TABLE["year"].std(ddof=0))
    np.testing.assert_array_equal(later[2:], last[2:])


def test_dates_are_years_with_a_fraction_and_labels_are_a_column():
    days = ["2019-01-01", "2020-07-02", "2021-01-01"]
    matrix = covariates("day + label", corpus_with({"day": days}, labels=["a", "b", "a"]))
    expected = np.array([[2019, 0], [2020.5, 1], [2021, 0]])
    scales = [expected[:, 0].std(), 0.5]
    np.testing.assert_allclose(matrix[:, 1:], (expected - expected.mean(0)) / scales)


@pytest.mark.parametrize("rows", [[0], [0, 0], [0, 1, 2]])
def test_a_tiny_subset_has_a_design(rows):
    matrix = covariates("party * treated + s(year) + cr(year) + poly(year, 2)", CORPUS[rows])
    assert np.isfinite(matrix).all()
    assert matrix[:, 1:].any() == (len(set(rows)) > 1)


def test_the_matrix_is_kept_until_the_metadata_is_corrected():
    corpus = corpus_with({"x": [1, 2, 3]})
    first = covariates("x", corpus)
    assert covariates("x", corpus) is first
    corpus.metadata["x"] = [3, 2, 1]
    np.testing.assert_allclose(covariates("x", corpus), first[::-1])


@pytest.mark.parametrize(
    "formula",
    [
        None,
        " ",
        "topics ~ year",
        "year - 1",
        "year +",
        "{year + 1}",
        "np.log(year)",
        "print(year)",
        "log(print(year))",
        "bs(year, df=len(year))",
        "bs(year, df=2)",
        "C(party, 3)",
        "year ** 2",
        " * ".join(f"x{i}" for i in range(30)),
    ],
)
def test_anything_but_the_stated_terms_is_refused_also_from_a_file(formula):
    with pytest.raises(InputError):
        require_formula(formula)
    with pytest.raises(InputError):
        Design.from_json(Design.learned("year", CORPUS).to_json() | {"formula": formula})


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("age", [1, 2], r"no column 'age'.*\['x'\]"),
        ("x", [f"id{d}" for d in range(60)], "60 different values in 60 documents"),
        ("x", [*map(str, range(30)), "unknown"], "holds numbers, but also 'unknown'"),
        ("x", [1, np.inf], "infinite"),
        ("x", [["a"], ["b"]], "one value for each document"),
        ("log(x)", [0, 1], "above 0"),
        ("bs(x)", ["a", "b"], "needs numbers or dates"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(formula, column, message):
    with pytest.raises(InputError, match=message):
        Design.learned(formula, corpus_with({"x": column}))


@pytest.mark.parametrize(
    "corpus",
    [
        corpus_with({"label": [1.0, np.nan, 2.0, np.nan]}),
        corpus_with({"label": ["1", "NA", "2", " "]}),
        corpus_with({"label": ["a", None, "b", ""]}),
        corpus_with({"x": range(4)}, labels=["a", None, "b", None]),
    ],
)
def test_the_advice_on_missing_values_works(corpus):
    with pytest.raises(InputError, match="'label' has no value for 2 of the 4.*id 1") as raised:
        Design.learned("label", corpus)
    rest = eval(re.search(r"corpus\[.*", str(raised.value)).group())
    assert covariates("label", rest).tolist() == [[1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (corpus_with({"party": ["pirate"], "year": [1950]}), "'pirate'.*'green', 'left', 'right'"),
        (corpus_with({"party": ["left"], "year": ["soon"]}), "held numbers.*'soon'"),
        (Corpus.from_texts(["a text"]), "'party' and 'year'.*no metadata"),
    ],
)
def test_new_documents_must_have_known_values(new, message):
    with pytest.raises(InputError, match=message):
        Design.learned("party + year", CORPUS).matrix(new)


@pytest.mark.parametrize(
    "codes",
    [["1.1", "1.10", "1.2"], [1234567890123456781, 1234567890123456782, 1234567890123456783]],
)
def test_categories_that_are_equal_only_as_floats_stay_apart(codes):
    design = Design.learned("C(code)", corpus_with({"code": codes * 2}))
    assert len(design.columns) == 3
    rows = [design.matrix(corpus_with({"code": [code]}))[0] for code in codes]
    assert len(np.unique(rows, axis=0)) == 3
