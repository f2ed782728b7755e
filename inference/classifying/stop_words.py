"""Whether the labeled rows are better told apart with their stop words or without them.

In long texts those words are noise. In a short question such as "When will my top up go through?",
they may be all that there is.
"""

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import log_softmax

from inference.backend.sparse_rows import CSR
from inference.classifying.features import Floats, Integers, one_hot, unit_rows
from inference.classifying.ridge import PENALTY

# Stop words are kept only on evidence: their gain must be this many of its standard errors.
MIN_STANDARD_ERRORS = 1.5
MAX_INVERSE_TEMPERATURE = 100.0


def help_to_classify(counts: CSR, is_stop_word: np.ndarray, labels: Integers) -> bool:
    """Compare ridge regressions with and without the stop words, by leave-one-out.

    `labels` belong to the first rows of `counts`. The other rows show how common each word is.
    """
    with_them = _losses(counts, labels)
    gains = _losses(counts[:, ~is_stop_word], labels) - with_them
    return bool(gains.mean() > MIN_STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))


def _losses(counts: CSR, labels: Integers) -> Floats:
    """Each label's cross-entropy when it is left out, at the temperature that suits them best."""
    n_docs, n_words = counts.shape
    idf = 1 + np.log((1 + n_docs) / (1 + np.bincount(counts.indices, minlength=n_words)))
    tfidf = unit_rows(sparse.csr_array(counts[: len(labels)]).log1p().multiply(idf))
    kernel = (tfidf @ tfidf.T).toarray()
    targets = one_hot(labels, labels.max() + 1)
    # A ridge regression's residuals without each row follow from one inverse, with no refitting.
    inverse = linalg.inv(kernel + PENALTY * np.eye(len(labels)))
    scores = targets - inverse @ targets / np.diag(inverse)[:, None]

    def losses_at(inverse_temperature: float) -> Floats:
        return -(targets * log_softmax(inverse_temperature * scores, axis=1)).sum(1)

    best = optimize.minimize_scalar(
        lambda x: losses_at(x).sum(), bounds=(0, MAX_INVERSE_TEMPERATURE), method="bounded"
    )
    return losses_at(best.x)
