"""How soon each library reaches good topics, and in how much memory."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special

from benchmarks import pages
from benchmarks.timings import common
from inference.topics.fold_in import fold_in
from ppl_models import CTM, Corpus
from ppl_models.posterior import completion

TOPICS, SWEEPS, PARALLEL_SWEEPS, PASSES = 20, 100, 12, 3


def ours(train: Corpus, sweep: str = "sequential", sweeps: int = SWEEPS) -> tuple[Any, ...]:
    common.sweeps_by_fit(CTM(TOPICS), train, 1, sweep=sweep)
    seconds, fit = common.timed(common.sweeps_by_fit, CTM(TOPICS), train, sweeps, sweep=sweep)
    curve = np.linspace(0, seconds, sweeps + 1)[1:], fit.history.values[0] / train.lengths.sum()
    return seconds, fit.mean("topic_word").values, curve


def ours_parallel(train: Corpus) -> tuple[Any, ...]:
    return ours(train, "parallel", PARALLEL_SWEEPS)


def by_tomotopy(train: Corpus) -> tuple[Any, ...]:
    lda = common.tomotopy_lda(train, TOPICS)
    steps = [
        (common.timed(lda.train, 5, workers=1)[0], lda.ll_per_word) for _ in range(SWEEPS // 5)
    ]
    seconds, joints = np.transpose(steps)
    topic_word = np.full((TOPICS, len(train.vocabulary)), 0.01 * TOPICS / train.lengths.sum())
    columns = pd.Index(train.vocabulary).get_indexer(list(lda.used_vocabs))
    topic_word[:, columns] = [lda.get_topic_word_dist(k) for k in range(TOPICS)]
    return seconds.sum(), topic_word, (seconds.cumsum(), joints)


def by_gensim(train: Corpus) -> tuple[Any, ...]:
    import gensim

    bags = list(gensim.matutils.Sparse2Corpus(train.counts, documents_columns=False))
    options = {"alpha": 0.1, "eta": 0.01, "passes": PASSES, "eval_every": None, "random_state": 0}
    names = dict(enumerate(train.vocabulary))
    seconds, lda = common.timed(gensim.models.LdaModel, bags, TOPICS, names, **options)
    return seconds, lda.get_topics(), None


def by_scikit_learn(train: Corpus) -> tuple[Any, ...]:
    from sklearn.decomposition import LatentDirichletAllocation

    options = {"doc_topic_prior": 0.1, "topic_word_prior": 0.01, "learning_method": "online"}
    lda = LatentDirichletAllocation(TOPICS, max_iter=PASSES, random_state=0, **options)
    return common.timed(lda.fit, train.counts)[0], lda.components_, None


LIBRARIES = {
    f"ppl-models, {SWEEPS} sweeps": ours,
    f"tomotopy, {SWEEPS} sweeps": by_tomotopy,
    f"ppl-models, {PARALLEL_SWEEPS} parallel sweeps": ours_parallel,
    f"gensim, {PASSES} online passes": by_gensim,
    f"scikit-learn, {PASSES} online passes": by_scikit_learn,
}


def measured(name: str, train: Corpus) -> tuple[Any, ...]:
    return (*LIBRARIES[name](train), common.peak_gigabytes())


def perplexity(topic_word: np.ndarray, test: Corpus) -> float:
    """Document completion, by the same code for every library's topics."""
    topic_word = special.softmax(np.log(topic_word, dtype=float), axis=1)
    seen, held_out = completion.halves(test.counts)
    doc_topic, _ = fold_in(seen, topic_word, 0.1)
    return completion.predicted(held_out, [(doc_topic, topic_word)]).perplexity()


def run(folder: Path) -> str:
    train, test = common.newsgroups(folder).split(0.05)
    figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
    rows, styles = {}, iter([("#0072B2", "-"), ("#D55E00", "--"), ("#009E73", ":")])
    for name in LIBRARIES:
        seconds, topic_word, curve, peak = common.in_new_process(measured, name, train)
        rows[name] = seconds, peak, f"{perplexity(topic_word, test):,.0f}"
        if curve is not None:
            color, line = next(styles)
            axes.plot(*curve, line, color=color, label=name)
    axes.set(xlabel="seconds", ylabel="log joint a word")
    axes.legend(frameon=False)
    figure.savefig(pages.FIGURES / "log-joint.png", dpi=110)
    table = pd.DataFrame(rows.values(), list(rows), ["Seconds", "Peak GB", "Held-out perplexity"])
    table.insert(1, "Times ours", table["Seconds"] / table["Seconds"].iloc[0])
    return f"""{common.machine()}:

{pages.markdown(table.rename_axis(f"LDA, {TOPICS} topics, one chain"), ".2f")}

![Log joint against seconds](figures/log-joint.png)
"""
