"""Corpora to try the models on."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_models import arguments
from ppl_models.data import Corpus, read_corpus
from ppl_models.data.tables import Table, read_table
from ppl_models.errors import InputError

__all__ = ["bookmarks", "newsgroups", "simulated_survey"]

_NEWSGROUPS_FILE = "20newsgroups.jsonl.gz"

# The words of each theme of `simulated_survey`, the likeliest first.
_SURVEY_THEMES = (
    "jobs wages taxes welfare costs workers schools hospitals benefits housing",
    "border law papers visa patrol legal rules citizenship police crossing",
    "family hope culture neighbors children language future food freedom home",
)


def bookmarks() -> Corpus:
    """Load a tiny built-in corpus of 72 short, model-written descriptions of bookmarks.

    There are four themes: phones and laptops (the class "gadgets"), and baking and cooking
    ("food"). Eight documents are model-labelled. The word "apple" occurs in both classes. The tags
    name the class, the theme and sometimes a finer subject. The tag "toread", which is on half of
    the documents of each theme, is noise.

    Returns
    -------
    Corpus
        The documents with their labels and tags, and without English stop words.

    Examples
    --------
    >>> from ppl_models import datasets
    >>> corpus = datasets.bookmarks()
    >>> len(corpus), corpus.classes
    (72, ('food', 'gadgets'))
    """
    with resources.as_file(resources.files("ppl_models.data") / "bookmarks.jsonl") as path:
        return read_corpus(path, stop_words="english")


def simulated_survey(n_docs: int = 400, *, seed: int = 0) -> Corpus:
    """Make up the open answers of a survey experiment, in which the true effect is known.

    No person wrote them. Each answer is 5 to 15 words, drawn from three themes: jobs, the border
    and family. Half of the respondents are treated at random, which raises the mean share of the
    theme of jobs from 0.25 to 0.50, and lowers each other theme's by 0.125. Party moves the mean
    by 0.2 from family, on the left, to the border, on the right. Age does nothing.

    Parameters
    ----------
    n_docs : int, default=400
        The number of answers.
    seed : int, default=0
        The seed of every draw.

    Returns
    -------
    Corpus
        The answers. Its metadata has `treatment` (0 or 1), `party` ("left" or "right") and `age`.

    Examples
    --------
    >>> from ppl_models import datasets
    >>> datasets.simulated_survey().metadata.columns.tolist()
    ['treatment', 'party', 'age']
    """
    n_docs = arguments.whole_number("n_docs", n_docs)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, least=0))
    treatment = rng.permutation(n_docs) % 2
    party = rng.choice(["left", "right"], n_docs)
    age = rng.integers(18, 80, n_docs)

    jobs = 0.25 + 0.25 * treatment
    lean = np.where(party == "right", 0.1, -0.1)
    mean_shares = np.column_stack([jobs, (1 - jobs) / 2 + lean, (1 - jobs) / 2 - lean])
    theme_word = np.array([theme.split() for theme in _SURVEY_THEMES])
    by_rank = 1 / np.arange(2, 2 + theme_word.shape[1])
    texts = []
    for mean in mean_shares:
        length = rng.integers(5, 16)
        themes = rng.choice(len(mean), length, p=rng.dirichlet(2 * mean))
        ranks = rng.choice(len(by_rank), length, p=by_rank / by_rank.sum())
        texts.append(" ".join(theme_word[themes, ranks]))
    return Corpus.from_texts(texts, metadata={"treatment": treatment, "party": party, "age": age})


def newsgroups(subset: str = "all", **options: Any) -> Corpus:
    """Load 20 Newsgroups: 18,846 Usenet messages without their headers, labeled by group.

    Ken Lang collected the messages, and Jason Rennie split them by date into a training part and a
    test part. They are read from ``20newsgroups.jsonl.gz`` if that file is in the folder that the
    environment variable ``PPL_MODELS_DATA`` names. Otherwise scikit-learn downloads them, once.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        The part to load.
    **options
        Options of `read_corpus`, such as ``stop_words`` and ``min_df``.

    Returns
    -------
    Corpus
        The messages. ``metadata["split"]`` says whether each is in "train" or in "test".

    Raises
    ------
    InputError
        If the subset is not known, or there is no local file and the download fails.
    """
    if subset not in ("all", "train", "test"):
        raise InputError(f'subset={subset!r} must be "all", "train" or "test".')
    splits = ["train", "test"] if subset == "all" else [subset]
    folder = os.environ.get("PPL_MODELS_DATA")
    path = Path(folder, _NEWSGROUPS_FILE).expanduser() if folder else None
    if path is not None and path.is_file():
        frame = read_table(path).frame
        if "split" not in frame:
            raise InputError(f"{path} has no column 'split', only {list(frame.columns)}.")
        frame = frame[frame["split"].isin(splits)]
    else:
        frame = pd.concat([_download_newsgroups(split, path) for split in splits])
    return read_corpus(Table(frame.reset_index(drop=True), "20 Newsgroups"), **options)


def _download_newsgroups(split: str, absent_file: Path | None) -> pd.DataFrame:
    """Fetch one part with scikit-learn. `absent_file` is where a local copy was looked for."""
    from sklearn.datasets import fetch_20newsgroups  # This is slow to import.

    try:
        fetched = fetch_20newsgroups(subset=split, remove=("headers",))
    except Exception as error:  # The network, the archive or the cache may be at fault.
        local = f"there is no {absent_file}" if absent_file else "PPL_MODELS_DATA is not set"
        raise InputError(
            f"20 Newsgroups is not available: {local}, and the download failed ({error}). Connect "
            f"to the internet, or set PPL_MODELS_DATA to a folder that holds {_NEWSGROUPS_FILE}."
        ) from error
    labels = [fetched.target_names[target] for target in fetched.target]
    return pd.DataFrame({"text": fetched.data, "label": labels, "split": split}, dtype=object)
