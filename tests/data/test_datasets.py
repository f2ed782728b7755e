"""20 Newsgroups, from a local file or from a download that is mocked."""

import gzip
from types import SimpleNamespace
from unittest import mock
from urllib.error import URLError

import pandas as pd
import pytest

from ppl_models import InputError
from ppl_models.datasets import newsgroups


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
