"""Effects, clusters, bins and the pooling of chains, with their plots and their place on a page."""

import dataclasses
import html
import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from benchmarks.experiments import effects as experiment
from ppl_models import LDA, Corpus, InputError, ModelWarning, load, read_corpus
from ppl_models.data.design import Design
from ppl_models.posterior import groups, pooling
from ppl_models.posterior.regression import Regression

matplotlib.use("agg")
N_DOCS = 240
HOSTILE = "<i>$a$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    """A fit of long documents whose three topics share no word, so that their shares are known."""
    rng = np.random.default_rng(0)
    metadata = {
        "arm": rng.integers(2, size=N_DOCS),
        "year": 1780 + np.arange(N_DOCS),
        "day": pd.date_range("2020-01-01", periods=N_DOCS, freq="3D"),
        "party": np.tile(["a", "b", HOSTILE], N_DOCS // 3),
        "author": np.arange(N_DOCS) % 12,
    }
    topic_word = linalg.block_diag(*[np.full((1, 5), 0.2)] * 3)
    counts = rng.multinomial(200, rng.dirichlet([0.3] * 3, N_DOCS) @ topic_word)
    return LDA(3).fit(Corpus.from_counts(counts, metadata=metadata), method="em", progress=False)


def with_first_share(fit, share, formula=None):
    """The fit, with these shares of topic 0 and as if it had had this formula."""
    means = fit.posterior.means.copy(deep=True)
    means["doc_topic"][0] = np.column_stack([share, (1 - share) / 2, (1 - share) / 2])
    design = None if formula is None else Design.learned(formula, fit.corpus)
    return type(fit)(fit.model, dataclasses.replace(fit.posterior, means=means, design=design))


def column(fit, name):
    return fit.corpus.metadata[name].to_numpy()


def texts_of(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text)]


def within_binomial_error(n_held, n_trials, level):
    low, high = stats.binom.interval(0.998, n_trials, level)
    return low <= n_held <= high


def test_an_interval_is_bell_and_mccaffreys_or_wider():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(8), [1, 2, 3, 4, 5, 6, 7, 12])
    x = np.column_stack([np.ones(40), cluster % 3 == 1, rng.normal(size=40)])
    y = rng.normal(size=(40, 50))
    weights = np.linalg.pinv(x)[1]
    residual_maker = np.eye(40) - x @ np.linalg.pinv(x)
    scores = []
    for rows in (cluster == g for g in range(8)):
        correction = np.linalg.inv(linalg.sqrtm(residual_maker[np.ix_(rows, rows)]))
        scores.append(weights[rows] @ correction @ residual_maker[rows])
    eigenvalues = np.linalg.eigvalsh(np.array(scores) @ np.array(scores).T)
    freedom = eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    by_hand = stats.t.ppf(0.95, freedom) * np.sqrt(((scores @ y) ** 2).sum(0))

    found = Regression(x, cluster).estimate(np.array([[0.0, 1, 0]]), y, 0.9)
    half_width = (stats.t.ppf(0.95, found.degrees_of_freedom) * np.sqrt(found.variance))[0]
    np.testing.assert_allclose(found.value[0], weights @ y)
    is_robust = np.isclose(half_width, by_hand)
    assert is_robust.any() and (half_width > by_hand)[~is_robust].all()


@pytest.mark.parametrize("n_treated", [1, 2, 6])
def test_few_uneven_clusters_of_skewed_shares_give_no_false_confidence(n_treated):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(12), rng.integers(5, 60, 12))
    x = np.column_stack([np.ones(len(cluster)), cluster < n_treated])
    y = rng.beta(0.5, 4, (12, 2000))[cluster] * rng.gamma(2, 0.5, (len(cluster), 2000))
    value, variance, freedom = Regression(x, cluster).estimate(np.array([[0.0, 1]]), y, 0.9)
    alarms = np.abs(value) > stats.t.ppf(0.95, freedom) * np.sqrt(variance)
    assert 0 < alarms.sum() <= stats.binom.isf(0.001, 2000, 0.1)


# Shares that follow the formula exactly look as if they came from the prior alone.
@pytest.mark.filterwarnings("ignore:EM takes its topics as given")
def test_an_effect_averages_over_an_interaction_and_follows_a_curve(fit):
    arm, time = column(fit, "arm"), (column(fit, "year") - 1780) / N_DOCS
    made_up = with_first_share(fit, 0.1 + 0.4 * arm * time + 0.3 * time**3, "arm * bs(year)")
    table = made_up.effects("arm")
    assert list(table) == ["topic", "contrast", "effect", "low", "high", "status"]
    assert set(table["contrast"]) == {"1 vs 0"}
    np.testing.assert_allclose(table["effect"], 0.4 * time.mean() * np.array([1, -0.5, -0.5]))
    assert made_up.effects("year")["contrast"][0] == "1959 vs 1839"
    row = made_up.effects("Year", between=(1780, 1900)).iloc[0]
    assert row["effect"] == pytest.approx(0.4 * arm.mean() * 0.5 + 0.3 * 0.5**3)


def test_categories_go_against_the_first_and_dates_are_shown_as_dates(fit):
    shares = fit.mean("doc_topic").to_pandas().groupby(column(fit, "party")).mean()
    table = fit.effects("party").set_index("contrast")
    np.testing.assert_allclose(
        table.loc[f"b vs {HOSTILE}", "effect"], shares.loc["b"] - shares.loc[HOSTILE]
    )
    chosen = fit.effects("party", between=("b", "a"))
    np.testing.assert_allclose(chosen["effect"], shares.loc["a"] - shares.loc["b"])
    dates = fit.effects("day", between=("2020-03-01", "2021-03-01"))
    assert dates["contrast"][0] == "2021-03-01 vs 2020-03-01"


def test_intervals_by_cluster_hold_where_those_by_document_do_not(fit):
    rng = np.random.default_rng(0)
    author = column(fit, "author")
    held = {"author": 0, None: 0}
    for _ in range(100):
        made_up = with_first_share(fit, rng.beta(2, 2, 12)[author].round())
        for cluster in held:
            row = made_up.topics_by(["all"] * N_DOCS, cluster=cluster, level=0.8).iloc[0]
            held[cluster] += row["low"] <= 0.5 <= row["high"]
    assert within_binomial_error(held["author"], 100, 0.8) and held[None] < 40


def test_passages_are_clustered_by_their_document_unasked(fit):
    corpus = fit.corpus[:]
    corpus.passage_of = "author"
    plain = with_first_share(fit, (column(fit, "author") % 4 == 0).astype(float))
    passages = type(fit)(fit.model, dataclasses.replace(plain.posterior, corpus=corpus))
    for method in "effects", "topics_by":
        expected = getattr(plain, method)("party", cluster="author")
        pd.testing.assert_frame_equal(getattr(passages, method)("party"), expected)
    wide, narrow = (each.topics().eval("share_high - share_low") for each in (passages, plain))
    assert (wide > 3 * narrow).all()


def test_an_unrelated_match_is_left_out_of_every_interval(fit):
    means = fit.posterior.means.isel(chain=[0, 0, 0]).assign_coords(chain=range(3)).copy(deep=True)
    means["topic_word"][2, 0] = means["topic_word"][2, 1]
    means["doc_topic"][2, :, 0] = 0.9
    three = type(fit)(fit.model, dataclasses.replace(fit.posterior, means=means))
    for table in (
        lambda each: each.topics().filter(like="share").iloc[0],
        lambda each: each.word_table(1)[["low", "high"]].iloc[0],
        lambda each: each.topics_by("arm")[["low", "high"]].iloc[0],
        lambda each: each.effects("arm")[["low", "high"]].iloc[0],
    ):
        np.testing.assert_allclose(table(three), table(fit), atol=2e-4)


def test_a_theme_with_other_rare_words_is_pooled_unless_it_is_far_larger():
    def topic(theme, rare):
        probabilities = np.zeros(13)
        probabilities[[0, 1 + theme, 7 + rare]] = 0.35, 0.3, 0.35
        return probabilities

    background = np.mean([topic(k, k) for k in range(6)], axis=0)
    same_theme = 0.7 * topic(0, 1) + 0.3 * topic(0, 0) - 0.1 * np.eye(13)[0] + 0.1 * np.eye(13)[1]
    chains = np.array([[topic(0, 0)], [same_theme], [same_theme], [topic(1, 1)]])
    sizes = np.array([[100], [120], [300], [100]])
    assert pooling.overlap(same_theme, topic(0, 0)) < pooling.SAME_OVERLAP
    is_pooled = pooling.chains_with_topic(chains, sizes, 0, background)
    assert is_pooled.ravel().tolist() == [True, True, False, False]


def test_bins_take_edges_and_are_named_by_their_own_values(fit):
    with pytest.warns(ModelWarning, match="39 documents are outside the bins"):
        table = fit.topics_by("year", bins=[1800, 1900, 2000]).query("topic == 0")
    assert list(map(str, table["group"])) == ["[1800, 1900)", "[1900, 2000]"]
    own = fit.mean("doc_topic").values[:, 0]
    np.testing.assert_allclose(table["share"], [own[20:120].mean(), own[120:221].mean()])
    assert str(fit.topics_by("year")["group"][0]) == "[1780, 1803]"
    by_day = fit.topics_by("day", bins=["2020-01-01", "2020-01-31", "2022-01-01"])
    assert by_day["documents"][:2].tolist() == [10, 230]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effects("age"), "no column 'age'.*'arm'"),
        (lambda fit: fit.effects(["arm"]), "name of one column"),
        (lambda fit: fit.effects("arm", level=95), "between 0 and 1"),
        (lambda fit: fit.effects("arm", cluster="arm"), "a coefficient for every cluster"),
        (lambda fit: fit.effects("arm", cluster=[1] * N_DOCS), "one cluster"),
        (lambda fit: fit.effects("arm", cluster="town"), "no column 'town' to cluster by"),
        (lambda fit: fit.effects("year", between=1900), "two values"),
        (lambda fit: fit.effects("year", between=(1900, 2900)), "from 1780 to 2019"),
        (lambda fit: fit.effects("party", between=("a", "c")), "'c'.*known values"),
        (lambda fit: fit.topics_by("year", bins=[1900, 1800]), "rising numbers"),
        (lambda fit: fit.topics_by("day", bins=[1, 2]), "rising dates"),
        (lambda fit: fit.topics_by("year", bins=[1, 2]), "no document is between"),
        (lambda fit: fit.topics_by("party", bins=[1, 2]), "need numbers or dates"),
    ],
)
def test_bad_arguments_are_named(fit, call, message):
    with pytest.raises(InputError, match=message):
        call(fit)


def test_an_effect_that_the_formula_confounds_is_refused(fit):
    made_up = with_first_share(fit, fit.mean("doc_topic").values[:, 0], "party + C(author)")
    with pytest.raises(InputError, match="cannot be estimated"):
        made_up.effects("party")


def test_years_are_a_smooth_curve_on_a_real_axis_and_two_values_are_two_dots(fit):
    def truth(year):
        return 0.5 + 0.4 * np.sin((year - 1780) / 60)

    share = np.random.default_rng(0).binomial(1, truth(column(fit, "year"))).astype(float)
    made_up = with_first_share(fit, share)
    (axes,) = made_up.plot_topics_by("year", topics=[0]).axes
    years, curve = axes.lines[0].get_data()
    assert (years[0], years[-1]) == (1780, 2019)
    # Each point is a mean of about 35 draws of a coin, whose standard error is at most 0.085.
    assert np.abs(curve - truth(years)).mean() < 0.085
    (axes,) = made_up.plot_topics_by("arm", topics=[0]).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["0", "1"]
    assert axes.lines[0].get_linestyle() == "None"
    assert "1780 to 1839" in texts_of(made_up.plot_topics_by("year", topics=[0], bins=4))


def test_the_plot_of_effects_has_the_tables_numbers(fit):
    options = {"cluster": "author", "level": 0.95}
    row = fit.effects("party", **options).query("topic == 1").iloc[1]
    figure = fit.plot_effects("party", topics=[1], **options)
    _, bar, dot = figure.axes[1].lines
    drawn = [*bar.get_xdata(), *dot.get_xdata()]
    np.testing.assert_allclose(drawn, [100 * row[name] for name in ("low", "high", "effect")])
    assert figure.axes[1].get_title() == f"b vs {HOSTILE}"
    assert any("95% intervals, clustered by author" in text for text in texts_of(figure))


def test_a_list_is_columns_or_a_value_for_each_document():
    corpus = Corpus.from_tokens([["w"]] * 2, metadata={"year": [1, 2], "party": ["a", "b"]})
    assert groups.several(corpus, ["year", "party"]) == ["year", "party"]
    assert groups.several(corpus, ["early", "late"]) == [["early", "late"]]
    assert groups.several(corpus, ["yaer"]) == ["yaer"]


@pytest.mark.long
def test_the_page_has_each_grouping_the_formulas_effects_and_the_methods(fit, tmp_path):
    made_up = with_first_share(fit, fit.mean("doc_topic").values[:, 0], "party + arm")
    made_up.to_html(tmp_path / "fit.html", by=["day", "party"], cluster="author")
    page = (tmp_path / "fit.html").read_text()
    headings = re.findall("<h2>(.*)</h2>", page)
    assert headings[headings.index("What it found") + 1 : headings.index("Methods")] == [
        "Topics by day",
        "Topics by party",
        "The effect of party",
        "Topics by arm",
        "The effect of arm",
    ]
    assert f">{100 * made_up.effects('arm', cluster='author')['low'][0]:+.1f}<" in page
    assert made_up.methods() in html.unescape(page) and HOSTILE not in page


@pytest.mark.statistical
def test_the_advice_on_short_documents_removes_the_understatement(tmp_path):
    """The comparison is with the documents' true shares, which leaves little sampling error."""
    rng = np.random.default_rng(0)
    arm = np.arange(4000) % 2
    doc_topic = experiment.draw_shares("linear", arm, np.zeros(len(arm)), rng)
    topic_word = rng.dirichlet(np.full(300, 0.1), 3)
    counts = rng.multinomial(4, doc_topic @ topic_word)
    corpus = Corpus.from_counts(counts, metadata={"the arm": arm})
    truth = doc_topic[arm == 1, 0].mean() - doc_topic[arm == 0, 0].mean()

    plain = LDA(3, alpha=0.5, beta=0.1).fit(corpus, warmup=200, draws=100, progress=False)
    for method in plain.topics_by, plain.effects:
        with pytest.warns(ModelWarning, match="understated") as caught:
            table = method("the arm")
    assert table["high"].max() < truth

    formula = re.search('prevalence="(.*)"', str(caught[0].message)).group(1)
    advised = LDA(3, beta=0.1, prevalence=formula).fit(
        corpus, warmup=200, draws=100, progress=False
    )
    advised.topics_by("the arm")  # A warning would be an error.
    table = advised.effects("the arm", level=0.99)
    row = table.loc[table["effect"].idxmax()]
    assert row["low"] < truth < row["high"]
    advised.save(tmp_path / "fit.nc", draws=False)
    pd.testing.assert_frame_equal(load(tmp_path / "fit.nc").effects("the arm", level=0.99), table)


@pytest.mark.statistical
def test_em_says_that_its_intervals_on_short_documents_are_too_narrow():
    model = LDA(3, prevalence=experiment.FORMULA)
    with pytest.warns(ModelWarning, match='too narrow.*method="gibbs"'):
        experiment.estimate(*experiment.simulate("log", 5, True, 0), model, method="em")


@pytest.mark.statistical
@pytest.mark.parametrize(("length", "options"), [(5, experiment.SHORT_RUN), (40, {"method": "em"})])
def test_effects_that_give_no_warning_are_unbiased_and_their_intervals_hold(length, options):
    truths = {link: experiment.true_effect(link) for link in experiment.LINKS}
    model = LDA(3, prevalence=experiment.FORMULA, beta=0.1)  # The topics are drawn with this beta.
    rows = []
    for seed, link in enumerate(experiment.LINKS * 6):
        corpus, topic = experiment.simulate(link, length, True, seed)
        row = experiment.estimate(corpus, topic, model, seed=seed, **options)
        rows.append(row[["effect", "low", "high"]].astype(float) / truths[link])
    ratios = pd.DataFrame(rows)
    assert abs(ratios["effect"].mean() - 1) < 3 * ratios["effect"].sem()
    assert within_binomial_error(ratios.eval("low < 1 < high").sum(), len(ratios), 0.9)


@pytest.mark.statistical
def test_the_treatment_raises_the_topic_of_jobs_welfare_and_crime(data_folder):
    corpus = read_corpus(data_folder / "survey.jsonl.gz", stop_words="english", min_df=2)
    fit = LDA(3, prevalence="treatment + pid_rep").fit(corpus, progress=False)
    of_words = fit.mean("topic_word").sel(word=experiment.SURVEY_WORDS).sum("word")
    assert fit.effects("treatment")["low"][int(of_words.argmax("topic"))] > 0


def test_topics_that_overlap_only_through_common_words_are_not_pooled():
    background = np.full(10, 0.1)
    chains = (0.75 * background + 0.25 * np.eye(10)[:2])[:, None]
    assert pooling.overlap(*chains) >= pooling.SAME_OVERLAP
    is_pooled = pooling.chains_with_topic(chains, np.array([[100], [900]]), 0, background)
    assert is_pooled.ravel().tolist() == [True, False]


@pytest.mark.long
def test_em_warns_on_a_real_survey_though_it_is_sure_of_its_shares(data_folder):
    corpus = read_corpus(data_folder / "survey.jsonl.gz", stop_words="english")
    fit = LDA(3, prevalence="treatment").fit(corpus, method="em", progress=False)
    with pytest.warns(ModelWarning, match="too narrow"):
        fit.effects("treatment")
