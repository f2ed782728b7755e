"""Each state that a diagnosis tells apart, and that following its advice helps."""

import re
import warnings

import numpy as np
import pytest

from ppl_models import CTM, NCTM, Corpus, ModelWarning, MultinomialMixture

pytestmark = pytest.mark.statistical
RUN = {"draws": 40, "progress": False}


@pytest.fixture(scope="module")
def simulation():
    return CTM(5, beta=0.05).simulate(600, n_words=500, doc_length=50)


def advice(fit):
    return " ".join(fit.diagnose().advice)


def test_a_drifting_fit_is_cured_by_the_warmup_that_it_asks_for(simulation):
    early = CTM(5).fit(simulation[0], start="random", warmup=0, **RUN)
    assert early.diagnose().state == "drifting" and "more draws" not in advice(early)
    more = int(re.search(r"resume\(warmup=(\d+)\)", advice(early))[1])
    later = early.resume(40, warmup=more, progress=False)
    assert later.diagnose().state != "drifting"


def test_too_many_topics_share_no_structure_and_fewer_do():
    corpus, _ = CTM(2, alpha=0.05, beta=2).simulate(600, n_words=500, doc_length=50)
    many = CTM(12).fit(corpus, start="random", warmup=600, **RUN)
    assert many.diagnose().state == "no shared structure" and "Lower n_topics" in advice(many)
    assert set(CTM(2).fit(corpus, **RUN).topics()["status"]) == {"reliable"}


def test_nearby_modes_name_the_topics_not_to_report_and_a_merged_start_helps():
    shares = np.geomspace(0.3, 0.02, 12)
    corpus, _ = CTM(12, alpha=shares, beta=0.05).simulate(600, n_words=500, doc_length=50)
    fit = CTM(12).fit(corpus, start="random", warmup=600, **RUN)
    status = fit.diagnose().topics
    assert fit.diagnose().state == "nearby modes" and "Take more draws" not in advice(fit)
    assert ", ".join(map(str, status.index[status != "reliable"])) + "." in advice(fit)
    assert 'start="merged"' in advice(fit)
    better = CTM(12).fit(corpus, start="merged", **RUN).diagnose().topics
    assert (better == "reliable").sum() > (status == "reliable").sum()


@pytest.mark.parametrize("model", [CTM(5), CTM(5, alpha=5, beta=1), CTM(5, beta=1)], ids=str)
def test_no_topic_of_shuffled_words_is_reliable(simulation, model):
    words = np.random.default_rng(0).permutation(simulation[0].word_tokens.id)
    fit = model.fit(Corpus.from_tokens(words.reshape(600, 50).tolist()), **RUN)
    assert "reliable" not in set(fit.topics()["status"])


def test_nor_is_one_that_gathers_the_common_words_and_leaves_the_rare_ones():
    frequency = 1 / np.arange(1, 5001)
    counts = np.random.default_rng(0).multinomial(150, frequency / frequency.sum(), 400)
    fit = CTM(10).fit(Corpus.from_counts(counts), **RUN)
    topics = fit.topics().sort_values("share")
    assert topics["status"].iloc[-1] == "generic" and "reliable" not in set(topics["status"])
    common = np.minimum(fit.mean("topic_word")[topics.index[-1]], counts.sum(0) / counts.sum())
    assert common.sum() < 0.9


def test_intervals_hold_the_true_shares(simulation):
    corpus, truth = simulation
    fit, group = CTM(5).fit(corpus, **RUN), np.arange(600) % 4
    own = fit.mean("topic_word").values[:, None]
    true = truth["doc_topic"].values[
        :, np.minimum(own, truth["topic_word"].values).sum(-1).argmax(1)
    ]
    topics, by_group = fit.topics(), fit.topics_by(group)
    assert set(topics["status"]) == {"reliable"}
    assert topics.assign(true=true.mean(0)).eval("share_low < true < share_high").all()
    by_group["true"] = np.ravel([true[group == g].mean(0) for g in range(4)], "F")
    assert by_group.eval("low < true < high").all()


def test_more_labels_bring_a_mixtures_chains_together():
    model, sizes = MultinomialMixture(alpha=50), {"n_words": 2000, "doc_length": 40, "labeled": 1.0}
    source, _ = MultinomialMixture(alpha=50, beta=0.1).simulate(240, n_labels=6, **sizes)
    first = np.unique(source.label_ids, return_index=True)[1][:3]  # three kinds have no label

    def fitted(shown):
        labels = [f"c{c % 3}" if d in shown else None for d, c in enumerate(source.label_ids)]
        return model.fit(Corpus.from_counts(source.counts, labels=labels), warmup=40, **RUN)

    few = fitted(first)
    assert few.diagnose().state == "nearby modes" and "Labeling more" in advice(few)
    assert "topics" not in advice(few)
    assert fitted(range(80)).diagnose().state != "nearby modes"


def test_topics_that_fill_with_noise_tags_are_noticed_and_cured():
    """The last of four topics is in every document, and has no tag of its own."""
    rng = np.random.default_rng(0)
    theme = np.arange(900) % 3
    own = 10 * theme[:, None] + rng.integers(10, size=(900, 30))
    words = np.where(
        rng.random((900, 30)) < rng.beta(4, 4, (900, 1)), rng.integers(30, 40, (900, 30)), own
    )
    tags = [[f"theme{k}", f"noise{rng.integers(3)}"] for k in theme]
    corpus = Corpus.from_tokens(words.tolist(), tags=tags)
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        plain = NCTM(4).fit(corpus, **RUN)
    assert "filled with noise tags" in advice(plain) and "relevance_by_topic=True" in advice(plain)
    cured = NCTM(4, relevance_by_topic=True).fit(corpus, **RUN)
    found = cured.noise_probability()
    assert ((found["probability"] > 0.5) == found["tag"].str.startswith("noise")).mean() > 0.95
    assert "filled with" not in advice(cured)


def test_a_tag_that_one_chain_does_not_call_noise_falls_back():
    tags = [["often", "seldom"] if d < 20 else ["often"] for d in range(200)]
    corpus = Corpus.from_tokens([["a", "b"]] * 200, tags=tags)
    fit = NCTM(2).fit(corpus, warmup=0, draws=1, progress=False)
    noise = fit.posterior.means["tag_noise"].values
    noise[:] = np.where(corpus.tag_tokens.id == 0, 1, 0.6)
    assert fit.noise_tags()["tag"].tolist() == ["often", "seldom"]
    noise[0, corpus.tag_tokens.id == 0] = 0
    table = fit.noise_tags(intervals=True)
    assert table["tag"].tolist() == ["seldom", "often"]
    assert table["low"][1] < 0.01 and table["high"][1] > 0.99
