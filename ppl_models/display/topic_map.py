"""A map of topics in the plane, on which topics with similar words lie close together."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def coordinates(topic_word: ArrayLike) -> np.ndarray:
    """Each topic's x and y, by classical scaling of the Jensen-Shannon divergences between topics.

    This is the map that pyLDAvis draws by default. Its own routine uses a general eigensolver,
    whose results are complex numbers that it then cannot write to a page. The matrix is symmetric,
    so the solver for such matrices gives the same map in real numbers.
    """
    topics = np.asarray(topic_word, float)
    entropy = special.entr(topics).sum(1)
    entropy_of_average = np.array([special.entr((topic + topics) / 2).sum(1) for topic in topics])
    divergence = entropy_of_average - (entropy[:, None] + entropy) / 2

    centering = np.eye(len(topics)) - 1 / len(topics)
    variances, directions = np.linalg.eigh(-centering @ divergence**2 @ centering / 2)
    widest_first = (directions * np.sqrt(variances.clip(min=0)))[:, ::-1]
    # A single topic has only one direction, so a column of zeros stands ready as the second.
    return np.pad(widest_first, [(0, 0), (0, 1)])[:, :2]
