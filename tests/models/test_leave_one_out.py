"""What a mixture exports for `az.loo`, against leave-one-out that is worked out exactly."""

import itertools

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from inference.diagnostics.arviz_compat import arviz, group_of
from ppl_models import Corpus, MultinomialMixture, SubtopicMixture, read_corpus

pytestmark = pytest.mark.filterwarnings("ignore:::arviz.*")

COUNTS = np.array([[2, 0, 1], [1, 1, 0], [0, 2, 1], [0, 0, 2], [3, 1, 0], [0, 0, 0]])
LABELS = ["a", None, "b", None, "a", None]


def log_polya(counts, prior):
    """The log probability of a sequence with these counts, under a symmetric Dirichlet."""
    mass = prior * counts.shape[-1]
    of_cells = (gammaln(counts + prior) - gammaln(prior)).sum(-1)
    return of_cells - gammaln(counts.sum(-1) + mass) + gammaln(mass)


def log_evidence(docs, subtopic_label, alpha, beta, gamma):
    """log P(the words and known labels of these documents), summed over all their subtopics."""
    allowed = [np.flatnonzero([LABELS[d] in (None, c) for c in subtopic_label]) for d in docs]
    terms = []
    for subtopics in itertools.product(*allowed):
        member = np.eye(len(subtopic_label))[list(subtopics)]
        by_label = [member.sum(0)[np.equal(subtopic_label, label)] for label in "ab"]
        term = log_polya(np.array([sizes.sum() for sizes in by_label]), alpha)
        term += sum(log_polya(sizes, gamma) for sizes in by_label)
        terms.append(term + log_polya(member.T @ COUNTS[docs], beta).sum())
    return logsumexp(terms)


@pytest.mark.parametrize(
    ("model", "subtopic_label"),
    [
        (MultinomialMixture(alpha=0.7, beta=0.4), ["a", "b"]),
        pytest.param(
            SubtopicMixture({"a": 2}, alpha=0.7, beta=0.4, gamma=2.0),
            ["a", "a", "b"],
            marks=pytest.mark.long,
        ),
    ],
    ids=["mixture", "subtopic"],
)
def test_importance_sampling_gives_the_ratio_of_two_enumerations(model, subtopic_label):
    everything = list(range(len(COUNTS)))
    evidences = [
        log_evidence([d for d in everything if d != left_out], subtopic_label, 0.7, 0.4, 2.0)
        for left_out in [None, *everything]
    ]
    exact = evidences[0] - np.array(evidences[1:])

    fit = model.fit(Corpus.from_counts(COUNTS, labels=LABELS), draws=500, progress=False)
    log_density = group_of(fit.to_arviz(), "log_likelihood")["documents"].values
    # The posterior mean of 1 / density is 1 / the leave-one-out density.
    n_batches = 40
    batch_means = np.exp(exact - log_density).reshape(n_batches, -1, len(COUNTS)).mean(1)
    standard_error = batch_means.std(0, ddof=1) / np.sqrt(n_batches)
    assert (abs(batch_means.mean(0) - 1) < 4 * standard_error + 1e-5).all()


def exact_for_labeled(corpus, beta):
    """The sum over the documents of log P(words, label | all the others), when all have labels."""
    counts, labels = corpus.counts.toarray(), corpus.label_ids
    label_word = np.eye(labels.max() + 1)[labels].T @ counts
    own = label_word[labels]
    of_words = log_polya(own, beta) - log_polya(own - counts, beta)
    sizes = np.bincount(labels)
    of_label = np.log(sizes[labels] / (len(labels) - 1 + len(sizes)))
    return (of_words + of_label).sum()


@pytest.mark.statistical
def test_on_newsgroup_posts_arviz_ranks_five_priors_as_exact_leave_one_out_does(data_folder):
    posts = read_corpus(data_folder / "20newsgroups.jsonl.gz", stop_words="english")
    corpus = posts[np.random.default_rng(0).permutation(len(posts))[:300]].pruned(min_df=2)
    exact, exported = {}, {}
    for beta in 0.01, 0.03, 0.1, 0.3, 1.0:
        fit = MultinomialMixture(beta=beta).fit(corpus, warmup=10, draws=50, progress=False)
        exact[str(beta)], exported[str(beta)] = exact_for_labeled(corpus, beta), fit.to_arviz()
    table = arviz().compare(exported)
    assert table.index.tolist() == sorted(exact, key=exact.get, reverse=True)
    for name, data in exported.items():
        result = arviz().loo(data)
        found = result.elpd if hasattr(result, "elpd") else result.elpd_loo
        assert found == pytest.approx(exact[name], abs=0.01)
