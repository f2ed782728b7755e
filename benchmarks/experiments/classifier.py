"""`SemiSupervisedNB` with its defaults, beside scikit-learn's peers."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.pages import markdown, rows
from ppl_models import SemiSupervisedNB

SEEDS = range(5)

# The methods, by the names of their rows in the tables.
OURS = "`SemiSupervisedNB()`"
CATCH_ALL = "`SemiSupervisedNB(catch_all=...)`"
BAYES = "`MultinomialNB`"
LOGISTIC = "Logistic regression"
SELF_TRAINING = "`SelfTrainingClassifier(MultinomialNB())`"

# The numbers of labeled Reuters documents: in proportion to the classes, and equal for each.
PROPORTIONAL_LABELS = (16, 40, 80, 240, 800, 2400)
BALANCED_LABELS = (8, 40, 80, 240)

# The paper's protocol for one topic against the rest.
NEGATIVE_LABELS = 40
POSITIVE_LABELS = 10
UNLABELED_DOCUMENTS = 7000

NEWSGROUPS_LABELS = (20, 100, 300, 1000)


class Split:
    """Training and test documents, as counts and as TF-IDF."""

    def __init__(self, records: list[dict[str, Any]]) -> None:
        self.train = pd.DataFrame([record for record in records if record["split"] == "train"])
        self.test = pd.DataFrame([record for record in records if record["split"] == "test"])
        vectorizer = CountVectorizer(token_pattern="[a-z]{2,}", stop_words="english", min_df=2)
        self.counts = vectorizer.fit_transform(self.train["text"])
        self.test_counts = vectorizer.transform(self.test["text"])
        weighting = TfidfTransformer(sublinear_tf=True).fit(self.counts)
        self.tfidf = weighting.transform(self.counts)
        self.test_tfidf = weighting.transform(self.test_counts)

    def test_log_probability(
        self, method: str, y: np.ndarray, labeled: np.ndarray, used: np.ndarray
    ) -> np.ndarray:
        """Train on the rows `used`, with the labels of the rows `labeled`, and predict the test."""
        if method == LOGISTIC:
            # Words outside the labeled documents keep a zero weight, so they need no fitting.
            words = np.unique(self.tfidf[labeled].indices)
            model = LogisticRegression(C=100, max_iter=1000)
            model.fit(self.tfidf[labeled][:, words], y[labeled])
            return model.predict_log_proba(self.test_tfidf[:, words])
        partial_y = np.where(np.isin(used, labeled), y[used], -1)
        if method == BAYES:
            model = MultinomialNB().fit(self.counts[labeled], y[labeled])
        elif method == SELF_TRAINING:
            model = SelfTrainingClassifier(MultinomialNB()).fit(self.counts[used], partial_y)
        else:
            model = SemiSupervisedNB(catch_all=0 if method == CATCH_ALL else None)
            model.fit(self.counts[used], partial_y)
        return model.predict_log_proba(self.test_counts)


def sample_rows(y: np.ndarray, sizes: Iterable[int], rng: np.random.Generator) -> np.ndarray:
    """Draw `sizes[c]` random rows of each class c."""
    parts = [rng.choice(np.flatnonzero(y == c), n, replace=False) for c, n in enumerate(sizes)]
    return np.concatenate(parts)


def labels_per_class(y: np.ndarray, n_labels: int, balanced: bool) -> np.ndarray:
    """Give each class one label, and divide the rest evenly or by the classes' shares."""
    n_classes = y.max() + 1
    shares = np.full(n_classes, 1 / n_classes) if balanced else np.bincount(y) / len(y)
    # The running total is rounded, not each class's number, so that the numbers add up.
    running_total = np.rint(np.cumsum(np.append(0, shares)) * (n_labels - n_classes))
    return 1 + np.diff(running_total.astype(int))


def accuracies(
    data: Split, label_counts: Collection[int], methods: list[str], *, balanced: bool
) -> pd.DataFrame:
    """Mean test accuracy in percent, with a row for each method and a column for each count."""
    classes, y = np.unique(data.train["label"], return_inverse=True)
    all_rows = np.arange(len(y))
    table = pd.DataFrame(0.0, pd.Index(methods, name="Labeled documents"), list(label_counts))
    for n_labels in label_counts:
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            labeled = sample_rows(y, labels_per_class(y, n_labels, balanced), rng)
            for method in methods:
                best = data.test_log_probability(method, y, labeled, all_rows).argmax(axis=1)
                table.loc[method, n_labels] += 100 * np.mean(classes[best] == data.test["label"])
    return table / len(SEEDS)


def breakeven(log_probability: np.ndarray, truth: np.ndarray) -> float:
    """The precision among as many top-ranked documents as there are positives, in percent.

    At that rank precision equals recall.
    """
    order = np.argsort(log_probability[:, 0] - log_probability[:, 1], kind="stable")
    return 100 * truth[order[: truth.sum()]].mean()


def has_topic(documents: pd.DataFrame, topic: str) -> np.ndarray:
    """1 for each document that is tagged with the topic, and 0 for the others."""
    return np.array([topic in tags for tags in documents["tags"]], int)


def breakevens(data: Split, methods: list[str]) -> pd.DataFrame:
    """Mean breakeven, with a row for each method and a column for each of the ten top topics."""
    topic_sizes = Counter(tag for tags in data.train["tags"] for tag in tags)
    topics = [topic for topic, _ in topic_sizes.most_common(10)]
    table = pd.DataFrame(0.0, pd.Index(methods, name="Breakeven"), topics)
    for topic in topics:
        y = has_topic(data.train, topic)
        truth = has_topic(data.test, topic)
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            labeled = sample_rows(y, (NEGATIVE_LABELS, POSITIVE_LABELS), rng)
            others = np.delete(np.arange(len(y)), labeled)
            used = np.append(labeled, rng.choice(others, UNLABELED_DOCUMENTS, replace=False))
            for method in methods:
                log_probability = data.test_log_probability(method, y, labeled, used)
                table.loc[method, topic] += breakeven(log_probability, truth)
    return table / len(SEEDS)


def newsgroups(folder: Path) -> str:
    """The table for 20 Newsgroups, whose classes are of nearly equal size."""
    data = Split(rows(folder, "20newsgroups"))
    methods = [BAYES, SELF_TRAINING, LOGISTIC, OURS]
    return markdown(accuracies(data, NEWSGROUPS_LABELS, methods, balanced=True))


def largest_topics(records: list[dict[str, Any]]) -> Split:
    """The Reuters documents that have a single topic, if that is one of the eight largest."""
    single = [{**row, "label": row["tags"][0]} for row in records if len(row["tags"]) == 1]
    topic_sizes = Counter(row["label"] for row in single)
    largest = {topic for topic, _ in topic_sizes.most_common(8)}
    return Split([row for row in single if row["label"] in largest])


def one_against_the_rest(records: list[dict[str, Any]]) -> str:
    """The table for binary tasks, in which the negative class is a catch-all."""
    table = breakevens(Split(records), [BAYES, LOGISTIC, OURS, CATCH_ALL])
    table.insert(0, "Mean", table.mean(axis=1))
    return markdown(table)


def run(folder: Path) -> dict[str, str]:
    """Run the experiments on the corpora in this folder, and return their tables."""
    reuters = rows(folder, "reuters")
    skewed = largest_topics(reuters)
    methods = [BAYES, LOGISTIC, OURS]
    return {
        "classifier": newsgroups(folder),
        "proportional": markdown(accuracies(skewed, PROPORTIONAL_LABELS, methods, balanced=False)),
        "balanced": markdown(accuracies(skewed, BALANCED_LABELS, methods, balanced=True)),
        "one_against_the_rest": one_against_the_rest(reuters),
    }
