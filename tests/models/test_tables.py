"""The analyst's tables, names, exports and pages."""

import datetime

import matplotlib
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

from ppl_models import (
    CTM,
    NCTM,
    Corpus,
    InputError,
    ModelWarning,
    MultinomialMixture,
    choose_topics,
    datasets,
    load,
)
from ppl_models.posterior import groups, shares

matplotlib.use("agg")
THEMES = ["apple pear plum fig lime", "disk chip cable port drive", "oak elm ash fir yew"]
HOSTILE = '=HYPERLINK("x") <script>$a$\x07'
RUN = {"start": "merged", "warmup": 30, "draws": 25, "progress": False}


@pytest.fixture(scope="module")
def fit():
    """A fit of three themes. Fruit is only in the later documents, and the last has no words."""
    theme = [1 + d % 2 if d < 30 else d % 3 for d in range(60)]
    texts = [f"{THEMES[k]} " * 3 + "thing" for k in theme] + ["123"]
    texts[0] = f"{HOSTILE} {texts[0]}"
    columns = {
        "Year": ["2019"] * 30 + ["2020"] * 31,
        "day": [str(datetime.date(2020, 1, 1) + datetime.timedelta(3 * d)) for d in range(61)],
        "size": np.arange(61.0),
        "who": [HOSTILE, "b"] * 30 + ["b"],
    }
    tags = [[f"t{k}", "todo"] for k in theme] + [[]]
    ids = [f"d{d}" for d in range(61)]
    corpus = Corpus.from_texts(iter(texts), tags=tags, ids=ids, metadata=columns, min_df=2)
    return NCTM(3).fit(corpus, **RUN)


def topic_of(fit, word):
    """The number of the topic in which this word is likeliest."""
    return int(fit.mean("topic_word").sel(word=word).argmax("topic"))


def test_topics_has_each_ones_share_status_and_words(fit):
    table, fruit = fit.topics(), topic_of(fit, "apple")
    share_columns = ["share", "share_low", "share_high"]
    status_columns = ["chains", "status", "overlap", "min_overlap"]
    assert list(table) == ["name", *share_columns, *status_columns, "coherence", "words"]
    assert set(table["status"]) == {"reliable"} and set(table["chains"]) == {4}
    np.testing.assert_allclose(table["share"], fit.mean("doc_topic")[:60].mean("doc"))
    assert table.loc[fruit, "share_low"] < 10 / 60 < table.loc[fruit, "share_high"]
    np.testing.assert_allclose(table["coherence"], fit.coherence())
    assert set(table.loc[fruit, "words"].split()[:5]) == set(THEMES[0].split())


def test_one_threshold_gives_every_table_the_same_count_of_chains(fit):
    altered = fit.resume(draws=1, progress=False)  # a copy
    topics = altered.posterior.means["topic_word"].values
    best, other = altered.best_chain, altered.best_chain - 1
    topics[other, 0] = 0.8 * topics[best, 0] + 0.2 * topics[best, 1]
    overlap = np.minimum(topics[other, 0], topics[best, 0]).sum()
    assert altered.topics().loc[0, "min_overlap"] == pytest.approx(overlap)
    for threshold, n_chains, status in (
        (overlap - 0.01, 4, "reliable"),
        (overlap + 0.01, 3, "unstable"),
    ):
        row = altered.topics(threshold=threshold).loc[0]
        assert (row["chains"], row["status"]) == (n_chains, status)
        assert altered.topic_stability(threshold=threshold).loc[0, "chains"] == n_chains
        assert altered.diagnose(threshold=threshold).topics[0] == status
    assert not fit.match(altered, threshold=1)["recurs"].any()
    with pytest.raises(InputError, match="threshold"):
        fit.topics(threshold=70)


def test_an_interval_holds_a_further_chain_as_often_as_it_says():
    chains = np.random.default_rng(0).normal(0.5, 0.03, (5, 4000))
    _, low, high = shares.interval(chains[:4], np.zeros((4, 4000)), best=0)
    held = ((low <= chains[4]) & (chains[4] <= high)).sum()
    assert stats.binom.ppf(0.001, 4000, 0.9) <= held <= stats.binom.isf(0.001, 4000, 0.9)


def test_frex_and_relevance_put_a_word_that_all_topics_share_last():
    texts = [f"{theme} common common" for theme in THEMES] * 20
    fit = CTM(3).fit(Corpus.from_texts(texts), method="em", progress=False)
    assert set(fit.top_words(1)[1]) == {"common"}
    assert "common" not in fit.top_words(3, by="frex").to_numpy()
    assert "common" not in fit.top_words(3, by="relevance").to_numpy()
    assert set(fit.topics()["status"]) == {"unchecked"}
    with pytest.raises(InputError, match="by must be one of"):
        fit.top_words(by="lift")


def test_words_and_documents_in_long_form(fit):
    words, documents = fit.word_table(3), fit.top_documents(2)
    assert words["word"].tolist() == fit.top_words(3).to_numpy().ravel().tolist()
    assert ((words["low"] < words["weight"]) & (words["weight"] < words["high"])).all()
    assert list(documents) == ["topic", "id", "share", "text", "Year", "day", "size", "who"]
    fruit = documents[documents["topic"] == topic_of(fit, "apple")]
    assert fruit["text"].str.startswith("apple pear").all()
    assert fruit["share"].iloc[0] == fit.mean("doc_topic").sel(topic=fruit["topic"].iloc[0]).max()


def test_a_text_follows_its_document_into_a_part_and_is_cut_short():
    corpus = Corpus.from_texts(["one  two\n", "three " * 100, None])[[1, 0]]
    assert corpus.openings[1] == "one two" and len(corpus.openings[0]) == 200


def test_shares_by_group_are_the_means_of_its_documents(fit):
    fruit = topic_of(fit, "apple")
    rows = fit.topics_by("year").query("topic == @fruit").set_index("group")
    own = fit.mean("doc_topic").sel(topic=fruit).values
    np.testing.assert_allclose(rows["share"], [own[:30].mean(), own[30:60].mean()])
    assert rows.loc[2019, "high"] < rows.loc[2020, "low"]
    shuffled = fit.corpus.metadata["Year"].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(fit.topics_by(shuffled), fit.topics_by("Year"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["10", "9", " 9"], ["9", "10"]),
        (["007", "7", "7"], ["007", "7"]),
        (["2020-01-01", "2021-01-01", "2021-01-01"], ["2020", "2021"]),
        (["2020-01-31T23:00:00-05:00", "2020/2/1", "2020-02-01"], ["2020-01", "2020-02"]),
        (pd.to_datetime(["2020-01-31 23:00-05:00"] * 3), ["2020"]),
        ([True, False, True], ["False", "True"]),
        (["a", 1, "a"], ["1", "a"]),
    ],
)
def test_numbers_and_dates_are_told_from_names(values, expected):
    _, found = groups.grouped(Corpus.from_tokens([["w"]] * 3), values, None)
    assert list(map(str, found)) == expected


def test_many_values_are_binned_and_missing_ones_are_reported(fit):
    assert fit.topics_by("size")["group"].nunique() == 10
    assert fit.topics_by("day", bins=6)["group"].astype(str).iloc[0] == "2020-01"
    with pytest.warns(ModelWarning, match="31 documents have no value"):
        assert set(fit.topics_by(["a"] * 30 + [None] * 30 + [" "])["documents"]) == {30}


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("age", "no column 'age'.*'Year'"),
        (pd.Series(range(61)), "not indexed by the documents' ids"),
        ([1, 2], "each of the 61"),
        ([["a", "b"]] * 61, "one group only"),
        ([None] * 61, "no document with words"),
    ],
)
def test_a_bad_grouping_is_named(fit, by, message):
    with pytest.raises(InputError, match=message):
        fit.topics_by(by)


def texts_of(figure):
    """All the text in a figure, as one string."""
    return " ".join(text.get_text() for text in figure.findobj(matplotlib.text.Text))


def test_names_show_everywhere_and_outlast_saving_and_resuming(fit, tmp_path):
    fit.named({topic_of(fit, "apple"): "fruit"}).save(tmp_path / "fit.nc")
    named = load(tmp_path / "fit.nc").resume(3, progress=False)
    number = topic_of(named, "apple")
    assert named.topics().loc[number, "name"] == "fruit"
    assert "apple" in named.top_words(5).loc["fruit"].tolist()
    tables = [named.top_tags(), named.coherence(), named.transform(["fig"]), named.word_table(1)]
    tables += [named.top_documents(1), named.topics_by("who"), named.topic_stability()]
    for table in *tables, named.match(fit), fit.match(named), named.diagnose().topics:
        assert "fruit" in table.to_string()
    plots = [named.plot_topics(topics=[number]), named.plot_document("d30")]
    plots += [named.plot_topics_by(by, topics=["fruit"]) for by in ("who", "day", "size", "year")]
    assert all("fruit" in texts_of(figure) for figure in plots)
    assert "fruit" not in fit.topics().to_string()
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize(
    "names", [{3: "a"}, {0: "a", 1: "a"}, {0: "1"}, {0: ""}, {"a": "b"}, ["a"]]
)
def test_bad_names_are_refused(fit, names):
    with pytest.raises(InputError):
        fit.named(names)


def test_topics_are_matched_across_vocabularies_and_counts(fit):
    other = CTM(2).fit(Corpus.from_texts([THEMES[2], f"{THEMES[0]} kiwi"] * 20), **RUN)
    table = fit.match(other)
    for word in "apple", "oak":
        assert table.loc[topic_of(fit, word), "match"] == topic_of(other, word)
    assert table["recurs"].sum() == 2 and pd.isna(table.loc[topic_of(fit, "disk"), "match"])


def test_a_workbook_has_each_documents_main_topic_and_no_formula(fit, tmp_path):
    fit.named({topic_of(fit, "apple"): "=fruit"}).to_tables(tmp_path / "out.xlsx", by="who")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert not [c for sheet in book for row in sheet for c in row if c.data_type == "f"]
    sheets = pd.read_excel(tmp_path / "out.xlsx", None, engine="calamine")
    assert list(sheets) == [
        "topics",
        "words",
        "top documents",
        "documents",
        "by group",
        "noise tags",
    ]
    documents = sheets["documents"].set_index("id")
    assert documents.loc["d30", "main_topic"] == "=fruit"
    assert pd.isna(documents.loc["d60", "main_topic"])
    assert documents.loc["d0", "who"] == HOSTILE
    fit.to_tables(tmp_path / "folder")
    assert pd.read_csv(tmp_path / "folder" / "documents.csv")["who"][0].startswith("'=")
    with pytest.raises(InputError, match="ends in .xlsx"):
        fit.to_tables(tmp_path / "out.csv")


def test_a_topics_name_reads_back_from_cells_and_headers_as_it_was(fit, tmp_path):
    name = "_x000D_x0041_"
    fit.named({0: name}).to_tables(tmp_path / "out.xlsx")
    sheets = pd.read_excel(tmp_path / "out.xlsx", None, engine="calamine")
    assert sheets["topics"].loc[0, "name"] == sheets["words"].loc[0, "topic"] == name
    assert f"topic {name}" in sheets["documents"].columns


@pytest.mark.long
def test_the_page_shows_every_topic_with_its_status_and_documents(tmp_path):
    corpus = Corpus.from_texts([f"<b>{theme}" for theme in THEMES] * 5)
    fit = CTM(20).fit(corpus, method="em", progress=False).named({19: "<i>last"})
    fit.to_html(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    statuses = fit.topics()["status"].value_counts()
    assert set(statuses.index) == {"unchecked", "generic"}  # There are more topics than themes.
    assert all(page.count(f'class="status {status}"') == n for status, n in statuses.items())
    assert page.count("&lt;b&gt;") == 60
    assert "&lt;i&gt;last" in page and "<i>" not in page


def test_a_mixture_is_told_what_it_has_instead():
    fit = MultinomialMixture().fit(datasets.bookmarks(), method="em", progress=False)
    assert fit.top_words(2, by="relevance").shape == (2, 2)
    for call in fit.topics, fit.top_documents, fit.word_table:
        with pytest.raises(InputError, match="needs a topic model"):
            call()


@pytest.mark.statistical
def test_the_number_of_topics_is_chosen():
    corpus, _ = CTM(5, beta=0.05).simulate(400, n_words=300, doc_length=50)
    choice = choose_topics(CTM(2), corpus, candidates=(10, 5, 3), progress=False)
    assert choice.best == 5 and choice.table.index.tolist() == [3, 5, 10]
    assert "5 topics" in str(choice) and "5 topics" in texts_of(choice.plot())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (MultinomialMixture(), {}),
        (CTM(2, alpha=[1, 2]), {}),
        (CTM(2), {"candidates": 5}),
        (CTM(2), {"candidates": [2, 0]}),
        (CTM(2), {"chains": 1}),
    ],
)
def test_what_cannot_be_chosen_is_refused(model, options):
    with pytest.raises(InputError):
        choose_topics(model, datasets.bookmarks(), **options)
