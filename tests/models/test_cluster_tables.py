"""Clusters have the tables of topics, with their sizes, and an empty one is no theme."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl_models import Corpus, ModelWarning, MultinomialMixture, load
from ppl_models.cli import main

THEMES = ["apple pear plum fig lime", "disk chip cable port drive", "oak elm ash fir yew"]
SIZES = [60, 40, 20]
THEME = np.repeat(range(3), SIZES)
# Five sixths of the first theme's documents are treated, and a quarter of the others'.
TREATED = np.where(THEME == 0, np.arange(120) % 6 > 0, np.arange(120) % 4 == 0)
RUN = {"warmup": 50, "draws": 30, "progress": False}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(THEMES[theme].split(), 15)) for theme in THEME]
    return pd.DataFrame({"text": texts, "arm": np.where(TREATED, "treated", "control")})


@pytest.fixture(scope="module")
def corpus(frame):
    return Corpus.from_texts(frame["text"], metadata=frame[["arm"]])


@pytest.fixture(scope="module")
def fit(corpus):
    return MultinomialMixture(n_clusters=3).fit(corpus, **RUN)


@pytest.fixture(scope="module")
def too_many(corpus):
    with pytest.warns(ModelWarning, match="clusters are empty"):
        return MultinomialMixture(n_clusters=5, beta=1).fit(corpus, **RUN)


def cluster_of(fit, word):
    return int(fit.mean("label_word").sel(word=word).argmax("label"))


def test_topics_gives_each_clusters_size_share_and_status(fit):
    table = fit.topics().loc[[cluster_of(fit, word) for word in ("apple", "disk", "oak")]]
    assert table["size"].tolist() == SIZES
    assert set(table["status"]) == {"reliable"}
    np.testing.assert_allclose(table["share"], np.divide(SIZES, 120), atol=1e-4)
    for row in table.itertuples():
        wilson = stats.binomtest(row.size, 120).proportion_ci(0.9, "wilson")
        assert (row.share_low, row.share_high) == pytest.approx(wilson, abs=0.01)


def test_top_documents_are_members(fit):
    table = fit.top_documents(4)
    assert table.groupby("topic").size().tolist() == [4] * 3
    assert (table["topic"].to_numpy() == fit.predict(fit.corpus)[table["id"]].to_numpy()).all()


def test_groups_and_effects_are_those_of_the_memberships(fit):
    fruit, is_fruit = cluster_of(fit, "apple"), THEME == 0
    shares = [is_fruit[~TREATED].mean(), is_fruit[TREATED].mean()]
    by_arm = fit.topics_by("arm").set_index("topic").loc[fruit]
    np.testing.assert_allclose(by_arm["share"], shares, atol=1e-4)
    effect = fit.effects("arm").set_index("topic").loc[fruit]
    welch = stats.ttest_ind(1.0 * is_fruit[TREATED], 1.0 * is_fruit[~TREATED], equal_var=False)
    assert effect["effect"] == pytest.approx(shares[1] - shares[0], abs=1e-3)
    interval = welch.confidence_interval(0.9)
    assert (effect["low"], effect["high"]) == pytest.approx(interval, abs=0.02)


def test_an_empty_cluster_has_no_words_anywhere(too_many, tmp_path):
    table = too_many.topics()
    empty = table.index[table["size"] == 0]
    assert len(empty) == 2
    assert table.loc[empty, ["name", "status", "words"]].values.tolist() == [
        ["(empty)", "generic", ""]
    ] * len(empty)
    assert set(too_many.top_words(3).iloc[empty].to_numpy().ravel()) == {""}
    for long_table in too_many.word_table(), too_many.top_documents():
        assert set(long_table["topic"]) == set(table.index) - set(empty)
    too_many.to_html(tmp_path / "fit.html")
    assert (tmp_path / "fit.html").read_text("utf-8").count("<dt>words</dt>") == 3
    statistics = too_many.predictive_check(replicates=2).index
    assert statistics.str.startswith("coherence").sum() == 3


def test_the_note_on_empty_clusters_helps(too_many, fit):
    assert "2 of the 5 clusters are empty. Lower n_clusters" in " ".join(too_many.notes)
    assert not fit.notes


@pytest.mark.parametrize("include_data", [True, False])
def test_the_sizes_outlast_saving(too_many, include_data, tmp_path):
    too_many.save(tmp_path / "fit.nc", include_data=include_data)
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").topics(), too_many.topics())


def test_the_command_prints_sizes_and_writes_the_tables(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)
    command = "fit mixture in.csv --clusters 3 --method em --by arm --tables tables"
    assert main(command.split()) == 0
    assert "60 documents, 50.0%" in capsys.readouterr().out
    assert sorted(pd.read_csv("tables/topics.csv")["size"]) == sorted(SIZES)
    main_cluster = pd.read_csv("tables/documents.csv")["main_topic"]
    assert sorted(main_cluster.groupby(THEME).nunique()) == [1, 1, 1]


def test_the_command_compares_no_groups_in_an_empty_cluster(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)
    command = "fit mixture in.csv --clusters 5 --warmup 50 --draws 30 --by arm"
    main(command.split())
    assert capsys.readouterr().out.count("treated: ") == 3
