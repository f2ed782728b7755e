"""Simulated texts of three classes, which the tests of `TextClassifier` share."""

import string

import numpy as np

CLASSES = np.array(["bread", "cars", "music"], object)


def simulate(size, length, seed=0):
    """Texts whose words are "breadq", "carsb" and so on, mostly of their own class."""
    rng, truth = np.random.default_rng(seed), np.arange(size) % 3
    source = np.where(
        rng.random((size, length)) < 0.5, truth[:, None], rng.choice(3, (size, length))
    )
    words = CLASSES[source] + rng.choice(list(string.ascii_lowercase), source.shape).astype(object)
    return [" ".join(row) for row in words], CLASSES[truth]


def first(truth, n):
    """The labels of the first n rows, and None for the others."""
    return np.where(np.arange(len(truth)) < n, truth, None)
