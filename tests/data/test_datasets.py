"""20 Newsgroups, from a local file or from a download that is mocked, and the made-up survey."""

import gzip
from types import SimpleNamespace
from unittest import mock
from urllib.error import URLError

import pandas as pd
import pytest

from ppl_models import InputError
from ppl_models.datasets import newsgroups, simulated_survey


@pytest.fixture(autouse=True)
def fetch(monkeypatch, tmp_path):
    """Start with an empty data folder, and a download that fails unless a test changes it."""
    monkeypatch.setenv("PPL_MODELS_DATA", str(tmp_path))
    with mock.patch("sklearn.datasets.fetch_20newsgroups", side_effect=URLError("offline")) as fake:
        yield fake


def test_the_local_file_comes_first(tmp_path):
    rows = pd.DataFrame(
        {"text": ["the car", "orbit"], "label": ["a", "b"], "split": ["train", "test"]}
    )
    lines = rows.to_json(orient="records", lines=True)
    (tmp_path / "20newsgroups.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    assert newsgroups().labels == ["a", "b"]
    assert newsgroups("train", stop_words="english").vocabulary == ("car",)


def test_otherwise_it_is_downloaded_without_headers(fetch):
    fetch.side_effect = lambda subset, remove: SimpleNamespace(
        data=[subset], target=[int(subset == "train")], target_names=["a", "b"]
    )
    corpus = newsgroups()
    assert (corpus.labels, list(corpus.metadata["split"])) == (["b", "a"], ["train", "test"])
    fetch.assert_called_with(subset="test", remove=("headers",))


def test_errors_say_what_to_do():
    with pytest.raises(InputError, match="offline.*set PPL_MODELS_DATA"):
        newsgroups()
    with pytest.raises(InputError, match="subset='dev'"):
        newsgroups("dev")


def test_the_simulated_survey_has_the_effects_that_it_says():
    corpus = simulated_survey(20_000)
    words = pd.DataFrame(corpus.counts.toarray(), corpus.ids, corpus.vocabulary)
    jobs = "jobs wages taxes welfare costs workers schools hospitals benefits housing"
    border = "border law papers visa patrol legal rules citizenship police crossing"
    for theme, column, effect in (jobs, "treatment", 0.25), (border, "party", 0.2):
        share = words[theme.split()].sum(axis=1) / corpus.lengths
        groups = share.groupby(corpus.metadata[column])
        standard_error = (groups.sem() ** 2).sum() ** 0.5
        assert abs(groups.mean().diff().iloc[-1] - effect) < 4 * standard_error
    assert (simulated_survey(seed=1).counts != simulated_survey(seed=2).counts).nnz
