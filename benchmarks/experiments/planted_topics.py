"""Where the truth is known: the number of topics, intervals, no topics at all, and noise tags."""

import warnings
from pathlib import Path

import numpy as np

from benchmarks import pages
from benchmarks.experiments import noise_tags
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning, choose_topics
from ppl_models.posterior import recurrence

CANDIDATES = {5: (3, 5, 8, 12), 12: (5, 8, 12, 20), 30: (12, 20, 30, 45)}
MESSAGES, GROUPS = 3000, 4


def simulated(n_topics: int) -> dict[str, object]:
    model = CTM(n_topics, beta=0.05)
    tagged, truth = model.simulate(800, n_words=1000, doc_length=60)
    corpus, group = Corpus.from_counts(tagged.counts, tagged.vocabulary), np.arange(800) % GROUPS
    best = choose_topics(CTM(2), corpus, candidates=CANDIDATES[n_topics], progress=False).best
    fit = CTM(n_topics).fit(corpus, progress=False)
    match = recurrence.matched(fit.mean("topic_word"), truth["topic_word"])["match"]
    true, topics = truth["doc_topic"].values[:, match.astype(int)], fit.topics()
    reliable = (topics["status"] == "reliable").to_numpy()
    held = topics.assign(true=true.mean(0)).eval("share_low <= true <= share_high")[reliable]
    means = np.ravel([true[group == g].mean(0) for g in range(GROUPS)], "F")
    by = (
        fit.topics_by(group).assign(true=means).eval("low <= true <= high")[reliable.repeat(GROUPS)]
    )
    return {
        "Candidates": ", ".join(map(str, CANDIDATES[n_topics])),
        "`choose_topics` picks": best,
        "Reliable": reliable.sum(),
        "`topics` holds the truth": held.mean(),
        "`topics_by` holds it": by.mean(),
    }


def shuffled(messages: Corpus) -> dict[str, object]:
    words = np.random.default_rng(0).permutation(messages.word_tokens.id)
    documents = [part.tolist() for part in np.split(words, np.cumsum(messages.lengths)[:-1])]
    diagnosis = CTM(20).fit(Corpus.from_tokens(documents), progress=False).diagnose()
    return {"Reliable topics": sum(diagnosis.topics == "reliable"), "State": diagnosis.state}


def noisy(messages: Corpus, n_tags: int) -> dict[str, float]:
    """The F-measure, and that with `relevance_by_topic` if the diagnosis advises it."""
    corpus = noise_tags.planted(messages, 1, n_tags)
    fit = NCTM(20).fit(corpus, progress=False)
    after_advice = np.nan
    if "relevance_by_topic=True" in " ".join(fit.diagnose().advice):
        cured = NCTM(20, relevance_by_topic=True).fit(corpus, progress=False)
        after_advice = noise_tags.f_measure(cured)
    return {"F-measure": noise_tags.f_measure(fit), "After the advice": after_advice}


def run(folder: Path) -> dict[str, str]:
    warnings.simplefilter("ignore", ModelWarning)
    _, messages = common.newsgroups(folder).split(MESSAGES)
    of_topics = {n_topics: simulated(n_topics) for n_topics in CANDIDATES}
    of_noise = {n_tags: noisy(messages, n_tags) for n_tags in (3, 7, 20)}
    return {
        "planted_topics": pages.table_of(of_topics, "True topics", ".2f"),
        "shuffled_words": pages.table_of({"Words shuffled": shuffled(messages)}, "20 topics"),
        "planted_noise": pages.table_of(of_noise, "Distinct noise tags", ".3f"),
    }
