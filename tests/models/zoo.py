"""The models under test, with corpora and fits that all these tests share: compiling is slow."""

import functools

import numpy as np

from ppl_models import CTM, LDA, NCTM, MultinomialMixture, SubtopicMixture

LABELS = {"n_labels": 2, "labeled": 0.2, "doc_length": 30}
TAGS = {"n_tags": 8, "tags_per_doc": 2, "doc_length": 12}
TOPIC_PRIORS = {"alpha": 0.5, "beta": 0.3, "gamma": 0.3}

# A new model needs one line here.
MODELS = {
    "mixture": (MultinomialMixture(alpha=5.0, beta=0.5), LABELS | {"n_labels": 3}),
    "subtopic": (SubtopicMixture(2, alpha=5.0, beta=0.5, gamma=5.0), LABELS),
    "lda": (LDA(3, alpha=0.5, beta=0.3), {"doc_length": 12}),
    "ctm": (CTM(3, **TOPIC_PRIORS), TAGS),
    "nctm": (NCTM(3, **TOPIC_PRIORS, eta=5.0), TAGS),
}
METHODS = {
    "gibbs": {"chains": 3, "warmup": 150, "draws": 200},
    "em": {"restarts": 4},
    "nuts": {"chains": 2, "warmup": 60, "draws": 50, "target_accept": 0.7},
    "svi": {"steps": 1000, "draws": 100},
}
TRAIN, TEST = 60, 60


@functools.cache
def simulated(name, seed=0):
    """Training documents, held-out documents, and the truth behind both."""
    model, sizes = MODELS[name]
    corpus, truth = model.simulate(TRAIN + TEST, seed=seed, n_words=20, **sizes)
    return corpus[:TRAIN], corpus[TRAIN:], truth


@functools.cache
def fitted(name, method):
    model, train = MODELS[name][0], simulated(name)[0]
    return model.fit(train, method=method, progress=False, **METHODS[method])


def unigram_perplexity(train, test):
    counts = np.asarray(train.counts.sum(0)).ravel() + 1
    return np.exp(-(test.counts @ np.log(counts / counts.sum())).sum() / test.counts.sum())
