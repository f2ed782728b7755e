"""`SemiSupervisedNB` with its defaults, beside the papers' figures and scikit-learn's peers."""

from collections import Counter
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
OURS, CATCH_ALL = "`SemiSupervisedNB()`", "`SemiSupervisedNB(catch_all=...)`"
BAYES, LOGISTIC = "`MultinomialNB`", "Logistic regression"
SELF_TRAINING = "`SelfTrainingClassifier(MultinomialNB())`"
PAPER_EM = {20: 35.3, 100: 55.4, 300: 66.3, 1000: 72.5}
SKEWED_SIZES = (16, 40, 80, 240, 800, 2400)
PAPER_BREAKEVEN = {
    "Paper: naive Bayes": 58.8,
    "Paper: EM, one negative subtopic": 56.0,
    "Paper: EM, subtopics chosen by cross-validation": 59.1,
    "Paper: EM, subtopics chosen on the test set": 66.5,
}


class Split:
    """Training and test documents, as counts and as TF-IDF."""

    def __init__(self, records: list[dict[str, Any]]) -> None:
        self.train, self.test = (
            pd.DataFrame([record for record in records if record["split"] == part])
            for part in ("train", "test")
        )
        words = CountVectorizer(token_pattern="[a-z]{2,}", stop_words="english", min_df=2)
        self.counts = words.fit_transform(self.train["text"])
        self.test_counts = words.transform(self.test["text"])
        weighting = TfidfTransformer(sublinear_tf=True).fit(self.counts)
        self.tfidf, self.test_tfidf = map(weighting.transform, (self.counts, self.test_counts))

    def scores(self, name: str, y: np.ndarray, labeled: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Test log probabilities, after training on the rows `used` with the labels of some."""
        if name == LOGISTIC:
            # Words outside the labeled documents keep a zero weight, so they need no fitting.
            words = np.unique(self.tfidf[labeled].indices)
            model = LogisticRegression(C=100, max_iter=1000)
            model.fit(self.tfidf[labeled][:, words], y[labeled])
            return model.predict_log_proba(self.test_tfidf[:, words])
        partial = np.where(np.isin(used, labeled), y[used], -1)
        if name == BAYES:
            model = MultinomialNB().fit(self.counts[labeled], y[labeled])
        elif name == SELF_TRAINING:
            model = SelfTrainingClassifier(MultinomialNB()).fit(self.counts[used], partial)
        else:
            model = SemiSupervisedNB(0 if name == CATCH_ALL else None)
            model.fit(self.counts[used], partial)
        return model.predict_log_proba(self.test_counts)


def choose(y: np.ndarray, sizes: Any, rng: np.random.Generator) -> np.ndarray:
    """Random rows: `sizes[c]` of each class c."""
    parts = [rng.choice(np.flatnonzero(y == c), n, replace=False) for c, n in enumerate(sizes)]
    return np.concatenate(parts)


def quotas(y: np.ndarray, size: int, balanced: bool) -> np.ndarray:
    """One of each class, and the others evenly or by the classes' shares, so that they add up."""
    n_classes = y.max() + 1
    shares = np.full(n_classes, 1 / n_classes) if balanced else np.bincount(y) / len(y)
    return 1 + np.diff(np.rint(np.cumsum(np.append(0, shares)) * (size - n_classes)).astype(int))


def accuracies(data: Split, sizes: Any, names: list[str], *, balanced: bool) -> pd.DataFrame:
    """Mean test accuracy, methods by numbers of labels."""
    classes, y = np.unique(data.train["label"], return_inverse=True)
    table = pd.DataFrame(0.0, pd.Index(names, name="Labeled documents"), list(sizes))
    for size in sizes:
        for seed in SEEDS:
            labeled = choose(y, quotas(y, size, balanced), np.random.default_rng(seed))
            for name in names:
                best = data.scores(name, y, labeled, np.arange(len(y))).argmax(axis=1)
                table.loc[name, size] += 100 * np.mean(classes[best] == data.test["label"])
    return table / len(SEEDS)


def breakeven(log_probability: np.ndarray, truth: np.ndarray) -> float:
    """Precision among as many top-ranked documents as there are positives: it equals recall."""
    order = np.argsort(log_probability[:, 0] - log_probability[:, 1], kind="stable")
    return 100 * truth[order[: truth.sum()]].mean()


def breakevens(data: Split, names: list[str]) -> pd.DataFrame:
    """Mean breakeven, methods by the ten largest topics."""
    uses = Counter(tag for tags in data.train["tags"] for tag in tags)
    topics = [topic for topic, _ in uses.most_common(10)]
    table = pd.DataFrame(0.0, pd.Index(names, name="Breakeven"), topics)
    for topic in topics:
        y, truth = (
            np.array([topic in tags for tags in part["tags"]], int)
            for part in (data.train, data.test)
        )
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            labeled = choose(y, (40, 10), rng)
            others = rng.choice(np.delete(np.arange(len(y)), labeled), 7000, replace=False)
            for name in names:
                scores = data.scores(name, y, labeled, np.append(labeled, others))
                table.loc[name, topic] += breakeven(scores, truth)
    return table / len(SEEDS)


def span(gaps: pd.Series) -> str:
    return f"from {gaps.min():+.1f} to {gaps.max():+.1f} points"


def newsgroups(folder: Path) -> str:
    data = Split(rows(folder, "20newsgroups"))
    table = accuracies(data, PAPER_EM, [BAYES, SELF_TRAINING, LOGISTIC, OURS], balanced=True)
    paper = pd.DataFrame([PAPER_EM], pd.Index(["Paper: EM"], name=table.index.name))
    ours = table.loc[OURS]
    return f"""### 20 Newsgroups

Each group has the same number of labeled documents, and the rest of `train` is unlabeled. Accuracy
on `test`, in percent. The paper has another split and stop list.

{markdown(pd.concat([paper, table]))}

The classifier's lead is {span(ours - paper.iloc[0])} over the paper's EM, and
{span(ours - table.drop(OURS).max())} over the best of the peers."""


def largest_topics(records: list[dict[str, Any]]) -> Split:
    single = [{**row, "label": row["tags"][0]} for row in records if len(row["tags"]) == 1]
    largest = dict(Counter(row["label"] for row in single).most_common(8))
    return Split([row for row in single if row["label"] in largest])


def skewed(records: list[dict[str, Any]]) -> str:
    data = largest_topics(records)
    table = accuracies(data, SKEWED_SIZES, [BAYES, LOGISTIC, OURS], balanced=False)
    even = accuracies(data, (8, 40, 80, 240), [BAYES, LOGISTIC, OURS], balanced=True)
    shares = data.train["label"].value_counts(normalize=True)
    bayes, logistic = (
        pd.concat([part.loc[OURS] - part.loc[peer] for part in (table, even)])
        for peer in (BAYES, LOGISTIC)
    )
    return f"""### Skewed classes: Reuters

Documents with a single topic, of the eight largest: {len(data.train):,} to train on and \
{len(data.test):,} to test.
The classes hold from {shares.min():.0%} to {shares.max():.0%} of them, which is where unlabeled \
data can hurt. Test accuracy with
one label for each class and the other labels in proportion to the classes' sizes:

{markdown(table)}

With the same number of labels for each class:

{markdown(even)}

The classifier's lead (negative for a loss) is {span(bayes)} over supervised naive
Bayes, and {span(logistic)} over logistic regression."""


def one_against_the_rest(records: list[dict[str, Any]]) -> str:
    table = breakevens(Split(records), [BAYES, LOGISTIC, OURS, CATCH_ALL])
    mean, wins = table.mean(axis=1), (table.loc[CATCH_ALL] > table.loc[LOGISTIC]).sum()
    table.insert(0, "Mean", mean)
    paper = pd.DataFrame({"Mean": PAPER_BREAKEVEN}).rename_axis(table.index.name)
    return f"""### One topic against the rest: Reuters

A binary task for each of the ten largest topics, with 10 positive labels, 40 negative ones and
7,000 unlabeled documents. Precision-recall breakeven on `test`, in percent. The paper also selects
its vocabulary by mutual information, which is not done here.

{markdown(pd.concat([paper, table]))}

Naming the negative class as `catch_all` moves the mean from {mean[OURS]:.1f} to \
{mean[CATCH_ALL]:.1f}. The paper reaches
{paper["Mean"].max():.1f} with a look at the test set. Logistic regression on the labels alone \
has {mean[LOGISTIC]:.1f}, and
`catch_all` beats it on {wins} of the 10 topics."""


def run(folder: Path) -> str:
    reuters = rows(folder, "reuters")
    protocol = f"""## The classifier

[`SemiSupervisedNB`](classifier.md) with its defaults; means over {len(SEEDS)} random labeled sets.
Words are lower-cased runs of two or more letters that are in at least two training documents and
not on scikit-learn's stop list. `MultinomialNB` (add-one) and logistic regression (sublinear
TF-IDF, `C=100`) learn from the labeled documents alone. "Paper" rows are the published figures of
Nigam and others (2000, 2006)."""
    return "\n\n".join(
        [protocol, newsgroups(folder), skewed(reuters), one_against_the_rest(reuters)]
    )
