"""Reuters topics against everything else, which one multinomial describes badly."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from benchmarks import pages
from benchmarks.experiments import mixture_protocol as protocol
from benchmarks.experiments.mixture_protocol import BLUE, LENGTH, SEEDS, VERMILION
from ppl_models import Corpus, SubtopicMixture

LABELED, UNLABELED = {"topic": 10, "other": 40}, 7000
COUNTS = (1, 3, 10, 20)
FOLDS, FOLD_TOL = 3, 1e-4
ITERATIONS = (0, 1, 2, 4, 8, 16)
PAPER = {"Naive Bayes": 58.8, "EM, 1": 56.0, "EM, 10": 60.4, "By CV": 59.1, "By test set": 66.5}


class Task:
    """One topic against the rest, with one seed's training documents."""

    def __init__(self, counts: sparse.csr_matrix, is_topic: np.ndarray, new: Corpus, seed: int):
        n_train = len(is_topic) - len(new)
        labels = np.where(is_topic[:n_train], "topic", "other")
        shown = protocol.sample(labels, LABELED, seed)
        hidden = np.random.default_rng([seed, 1]).permutation(np.flatnonzero(~shown))[:UNLABELED]
        self.labeled, self.is_topic, self.new, self.seed = (
            np.flatnonzero(shown),
            is_topic,
            new,
            seed,
        )
        rows = np.concatenate([self.labeled, hidden])
        self.corpus = protocol.partly_labeled(counts[rows], labels[rows], shown[rows])

    def fit(self, count: int, **options: Any) -> Any:
        model = SubtopicMixture({"other": count}, normalize_length=LENGTH)
        return protocol.by_em(model, self.corpus, self.seed, **options)

    def cross_validated_count(self) -> int:
        candidates = [{"other": count} for count in COUNTS]
        best, _ = SubtopicMixture(1, normalize_length=LENGTH).cross_validate(
            self.corpus, candidates, folds=FOLDS, seed=self.seed, progress=False, tol=FOLD_TOL
        )
        return next(n for n, c in zip(COUNTS, candidates, strict=True) if c == best.n_subtopics)

    def breakeven(self, scores: np.ndarray) -> float:
        """Precision in percent among as many top documents as the topic has, where it is recall."""
        truth = self.is_topic[-len(self.new) :]
        return float(100 * truth[np.argsort(-scores, kind="stable")[: truth.sum()]].mean())

    def score(self, fit: Any) -> float:
        # Log odds, because many probabilities round to 1.
        logs = np.log(np.maximum(fit.predict_proba(self.new), np.finfo(float).smallest_subnormal))
        return self.breakeven(np.asarray(logs["topic"] - logs["other"]))

    def score_of_peer(self, tfidf: sparse.csr_matrix) -> float:
        # Words that no labeled document has would get no weight anyway.
        features = tfidf[:, np.unique(tfidf[self.labeled].indices)]
        peer = LogisticRegression()
        # scikit-learn 1.10 replaces C with its inverse.
        peer.set_params(**{"alpha": 1 / 100} if "alpha" in peer.get_params() else {"C": 100})
        peer.fit(features[self.labeled], self.is_topic[self.labeled])
        return self.breakeven(peer.decision_function(features[-len(self.new) :]))


def measure(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each topic and seed, and the course of the first seed's EM with one subtopic."""
    rows = pages.rows(folder, "reuters")
    train, test = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    counts = protocol.count_words(train, test)
    tfidf = TfidfTransformer(sublinear_tf=True).fit(counts[: len(train)]).transform(counts)
    new, found, course = Corpus.from_counts(counts[len(train) :]), [], []
    for topic, _ in Counter(tag for row in train for tag in row["tags"]).most_common(10):
        is_topic = np.array([topic in row["tags"] for row in train + test])
        for seed in SEEDS:
            task = Task(counts, is_topic, new, seed)
            scores = {"Naive Bayes": task.score(task.fit(1, max_iter=0))}
            scores |= {f"EM, {count}": task.score(task.fit(count)) for count in COUNTS}
            chosen = task.cross_validated_count()
            best = COUNTS[np.argmax([scores[f"EM, {count}"] for count in COUNTS])]
            scores |= {"By CV": scores[f"EM, {chosen}"], "By test set": scores[f"EM, {best}"]}
            scores["Logistic regression"] = task.score_of_peer(tfidf)
            found.append({"Topic": topic, **scores, "chosen": chosen, "best": best})
            for steps in ITERATIONS if seed == SEEDS[0] else ():
                fit = task.fit(1, max_iter=steps)
                rise = float(fit.history[-1] - fit.history[0])
                course.append((topic, steps, rise, task.score(fit)))
    return pd.DataFrame(found), pd.DataFrame(course, columns=["topic", "step", "rise", "breakeven"])


def draw(course: pd.DataFrame) -> str:
    figure, panels = protocol.two_panels()
    course = course.assign(rise=course["rise"] / 1000)
    names = {"rise": "Rise in log posterior (thousands)", "breakeven": "Test breakeven (%)"}
    for panel, (column, name), color in zip(panels, names.items(), (BLUE, VERMILION), strict=True):
        by_topic = course.pivot_table(column, "step", "topic")
        thin, *_ = panel.plot(by_topic, color=color, alpha=0.3, linewidth=0.8)
        (thick,) = panel.plot(by_topic.mean(axis=1), "o-", color=color, linewidth=2)
        panel.set(xlabel="EM iteration, one negative subtopic", ylabel=name, xticks=ITERATIONS)
    panels[1].legend([thin, thick], ["A topic", "Mean"], loc="lower left", ncols=2)
    return protocol.link(figure, "subtopics", "Log posterior and breakeven over EM's iterations")


def run(folder: Path) -> dict[str, str]:
    tasks, course = measure(folder)
    by_topic = tasks.drop(columns=["chosen", "best"]).groupby("Topic", sort=False).mean()
    mean = by_topic.mean()
    means = pd.DataFrame({"**Mean**": mean, "Paper's mean": pd.Series(PAPER)}).T[by_topic.columns]
    picks = tasks.groupby("Topic", sort=False)[["chosen", "best"]].agg(
        lambda counts: ", ".join(map(str, counts))
    )
    picks.columns = pd.Index(["Count by CV, each seed", "Best count on the test set"])
    return {
        "subtopics": pages.markdown(pd.concat([by_topic, means]).rename_axis("Topic")),
        "subtopic_counts": pages.markdown(picks),
        "subtopic_course": draw(course),
    }
