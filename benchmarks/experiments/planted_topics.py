"""Where the truth is known: the number of topics, intervals, no topics at all, and noise tags."""

import warnings
from pathlib import Path

import numpy as np

from benchmarks.experiments import noise_tags
from benchmarks.timings import common
from ppl_models import CTM, NCTM, Corpus, ModelWarning, choose_topics
from ppl_models.posterior import recurrence

CANDIDATES = {5: (3, 5, 8, 12), 12: (5, 8, 12, 20), 30: (12, 20, 30, 45)}
MESSAGES, GROUPS = 3000, 4


def simulated(n_topics: int) -> str:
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
    return (
        f"- Of {n_topics} true topics, `choose_topics` picks {best} from {CANDIDATES[n_topics]}. "
        f"{reliable.sum()} are reliable, and hold the true\n  share in {held.mean():.0%} of "
        f"`topics`' intervals and {by.mean():.0%} of `topics_by`'s."
    )


def shuffled(messages: Corpus) -> str:
    words = np.random.default_rng(0).permutation(messages.word_tokens.id)
    documents = [part.tolist() for part in np.split(words, np.cumsum(messages.lengths)[:-1])]
    diagnosis = CTM(20).fit(Corpus.from_tokens(documents), progress=False).diagnose()
    return (
        f"- With their words shuffled across messages, {sum(diagnosis.topics == 'reliable')} of 20 "
        f'topics are reliable, and the state is "{diagnosis.state}".'
    )


def noisy(messages: Corpus, n_tags: int) -> str:
    corpus = noise_tags.planted(messages, 1, n_tags)
    fit = NCTM(20).fit(corpus, progress=False)
    found = (
        f"- With {n_tags} planted noise tags, one a message, F is {noise_tags.f_measure(fit):.3f}."
    )
    if "relevance_by_topic=True" not in " ".join(fit.diagnose().advice):
        return found
    cured = NCTM(20, relevance_by_topic=True).fit(corpus, progress=False)
    after = noise_tags.f_measure(cured)
    return f"{found} The advice is `relevance_by_topic`,\n  which gives {after:.3f}."


def run(folder: Path) -> str:
    warnings.simplefilter("ignore", ModelWarning)
    messages, lines = common.newsgroups(folder).split(MESSAGES)[1], []
    for trial, *given in [
        *((noisy, messages, n) for n in (3, 7, 20)),
        (shuffled, messages),
        *((simulated, n) for n in CANDIDATES),
    ]:
        lines.append(trial(*given))
        print(lines[-1], flush=True)
    return "\n".join(lines)
