"""Saved fits: round trips, sharing, damage, and the files of every released format."""

import datetime
import errno
import gc
import json
import os
import weakref
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from enumeration import CASES
from hypothesis import given, settings
from hypothesis import strategies as st
from tiers import quick_only

import ppl_models
from inference.diagnostics.arviz_compat import arviz, posterior_of
from ppl_models import NCTM, Corpus, InputError, ModelWarning, MultinomialMixture, load, loading
from ppl_models.results import encoding, saving

FORMAT_1 = Path(__file__).with_name("format1")
SHORT = {
    "gibbs": {"warmup": 5, "draws": 6},
    "em": {},
    "nuts": {"warmup": 20, "draws": 6},
    "svi": {"steps": 20, "draws": 6},
}
NEW = [["a", "b", "b"], ["c"], []]


def fitted(case, method="gibbs", **options):
    model, corpus = CASES[case]
    return model.fit(corpus, method=method, progress=False, **SHORT[method] | options)


def predictions(fit, new=NEW):
    return fit.predict_tags(new) if hasattr(fit, "predict_tags") else fit.predict_proba(new)


def assert_same_fit(a, b):
    assert (a.model, a.method, a.settings, repr(a)) == (b.model, b.method, b.settings, repr(b))
    xr.testing.assert_identical(a.history, b.history)
    xr.testing.assert_identical(posterior_of(a.to_arviz()), posterior_of(b.to_arviz()))
    xr.testing.assert_identical(a.posterior.means, b.posterior.means)
    pd.testing.assert_frame_equal(predictions(a), predictions(b))
    assert (a.corpus.counts != b.corpus.counts).nnz == 0
    assert (a.corpus.labels, a.corpus.tags) == (b.corpus.labels, b.corpus.tags)
    pd.testing.assert_frame_equal(a.corpus.metadata, b.corpus.metadata)


@pytest.mark.parametrize(
    ("case", "method"),
    quick_only(
        [
            *((case, "gibbs") for case in CASES),
            *(("mixture", m) for m in ("em", "nuts", "svi")),
            ("nctm", "em"),
        ],
        ("mixture", "gibbs"),
        ("nctm", "gibbs"),
        ("mixture", "em"),
    ),
)
def test_a_fit_comes_back_whole(tmp_path, case, method):
    fit = fitted(case, method)
    fit.save(tmp_path / "fit.nc")
    assert_same_fit(fit, load(tmp_path / "fit.nc"))


@pytest.mark.filterwarnings("ignore:To stay within max_memory")
@pytest.mark.parametrize(
    ("case", "method", "options"),
    [
        ("by_topic", "gibbs", {"thin": 2}),
        ("nctm", "gibbs", {"max_memory": 20_000}),
        ("tempered", "gibbs", {}),
        ("mixture", "nuts", {"max_memory": 20_000}),
    ],
)
@pytest.mark.long
def test_saving_and_resuming_gives_the_draws_of_one_long_run(tmp_path, case, method, options):
    whole = fitted(case, method, draws=100, **options)
    fitted(case, method, draws=50, **options).save(tmp_path / "half.nc")
    resumed = load(tmp_path / "half.nc").resume(draws=50, progress=False)
    assert resumed.settings == whole.settings
    resumed, whole = resumed.posterior, whole.posterior
    for part in ("draws", "means", "stats", "history"):
        xr.testing.assert_allclose(getattr(resumed, part), getattr(whole, part), rtol=1e-9)


def test_arviz_and_xarray_open_the_file(tmp_path):
    fit = fitted("nctm")
    fit.save(tmp_path / "fit.nc")
    expected = posterior_of(fit.to_arviz())["topic_word"].sel(word="b")
    with xr.open_dataset(tmp_path / "fit.nc", group="posterior") as plain:
        np.testing.assert_array_equal(plain["topic_word"].sel(word="b"), expected)
    by_arviz = posterior_of(arviz().from_netcdf(tmp_path / "fit.nc"))
    np.testing.assert_array_equal(by_arviz["topic_word"].sel(word="b"), expected)


@pytest.mark.parametrize("hold", [xr.open_datatree, lambda path: arviz().from_netcdf(path)])
def test_load_gives_the_new_fit_while_the_old_file_is_still_open(tmp_path, hold):
    fitted("nctm").save(tmp_path / "fit.nc")
    held, new = hold(tmp_path / "fit.nc"), fitted("nctm", seed=1)
    new.save(tmp_path / "fit.nc")
    assert_same_fit(new, load(tmp_path / "fit.nc"))
    held.close()


def test_a_shared_fit_has_nothing_about_single_documents(tmp_path):
    model, plain = CASES["nctm"]
    docs = [
        [plain.vocabulary[i] for i in plain.word_tokens.id[plain.word_tokens.doc == d]]
        for d in range(4)
    ]
    corpus = Corpus.from_tokens(
        docs,
        tags=plain.tags,
        ids=[f"secret{i}" for i in range(4)],
        metadata={"who": ["secret"] * 4},
    )
    fit = model.fit(corpus, progress=False, **SHORT["gibbs"])
    fit.save(tmp_path / "shared.nc", include_data=False)
    with xr.open_datatree(tmp_path / "shared.nc") as tree:
        assert not {"corpus", "state"} & set(tree.children)
        assert not {"doc", "tag_token"} & {dim for node in tree.subtree for dim in node.dims}
        assert b"secret" not in tree["header/json"].values.tobytes()
    shared = load(tmp_path / "shared.nc")
    pd.testing.assert_frame_equal(predictions(shared), predictions(fit))
    pd.testing.assert_frame_equal(shared.noise_tags(), fit.noise_tags())
    for needs_data in (shared.resume, shared.noise_probability, lambda: shared.mean("doc_topic")):
        with pytest.raises(InputError, match="include_data=False"):
            needs_data()


def test_a_tokenizer_of_your_own_must_be_supplied_again(tmp_path):
    corpus = Corpus.from_texts(["a-b c", "c d"], tokenizer=str.split, labels=["p", "q"])
    fit = MultinomialMixture().fit(corpus, method="em", progress=False)
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(InputError, match="tokenizer="):
        load(tmp_path / "fit.nc").predict(["a-b"])
    assert load(tmp_path / "fit.nc", tokenizer=str.split).predict(["a-b", "d"]).tolist() == [
        "p",
        "q",
    ]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch, failure):
    fitted("mixture").save(tmp_path / "fit.nc")
    before = (tmp_path / "fit.nc").read_bytes()

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fitted("mixture", seed=1).save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_error_of_a_failed_save_can_be_collected(tmp_path):
    def keep_error_in_a_cycle():
        with pytest.raises(InputError, match="no folder") as caught:
            fitted("mixture").save(tmp_path / "absent" / "fit.nc")
        return weakref.ref(caught.value)

    error = keep_error_in_a_cycle()
    gc.collect()
    assert error() is None


def test_truncated_foreign_and_newer_files_are_told_apart(tmp_path):
    path, whole = tmp_path / "fit.nc", (FORMAT_1 / "nctm.nc").read_bytes()
    for length in (0, 4, 100, len(whole) - 10):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="format 99.*upgrade"):
        load(path)
    other_netcdf = bytes(xr.Dataset({"x": 1}).to_netcdf(engine="h5netcdf"))
    for foreign in (b"\x80\x04 a pickle", other_netcdf):
        path.write_bytes(foreign)
        with pytest.raises(InputError, match="not a fit saved by"):
            load(path)


def test_a_model_of_your_own_loads_once_its_class_is_defined(tmp_path):
    class Mine(NCTM):
        pass

    model, corpus = CASES["nctm"]
    Mine(**vars(model)).fit(corpus, progress=False, **SHORT["gibbs"]).save(tmp_path / "fit.nc")
    assert type(load(tmp_path / "fit.nc").model) is Mine
    Mine.__qualname__ = "Gone"
    with pytest.raises(InputError, match="define or import that class"):
        load(tmp_path / "fit.nc")


@pytest.mark.parametrize("name", ["mixture", "subtopic", "ctm", "nctm"])
def test_format_1_opens_predicts_as_when_it_was_saved_and_resumes(name):
    """Two were saved on Python 3.11 and two on 3.12; CI runs both. Never remake these files."""
    saved = json.loads((FORMAT_1 / "expected.json").read_text())[name]
    fit = load(FORMAT_1 / f"{name}.nc")
    np.testing.assert_allclose(predictions(fit, saved["texts"]), saved["predictions"], rtol=1e-6)
    assert fit.top_words(3).to_numpy().tolist() == saved["top_words"]
    assert fit.corpus.metadata["source"].tolist()[:2] == ["web", "ウェブ"]
    longer = fit.resume(draws=2, progress=False)
    assert longer.settings["draws"] == fit.settings["draws"] + 2
    np.testing.assert_array_equal(longer.history[:, :-2], fit.history)


cells = st.one_of(
    st.none(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
)
nested = st.recursive(
    cells,
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=6,
)


@given(nested)
def test_values_keep_their_types_in_the_header(value):
    assert repr(encoding.loads(encoding.dumps(value))) == repr(value)


@settings(max_examples=8)
@given(
    words=st.lists(
        st.text(st.characters(categories=["Ll", "Lo", "Cc", "Sc"]), min_size=1),
        min_size=3,
        max_size=3,
    ),
    ids=st.lists(st.integers(-5, 5) | st.text(), min_size=7, max_size=7, unique=True),
    labels=st.sampled_from([(0, 1, 2), ("007", "NA", "猫"), (1, "two", 3)]),
    column=st.lists(cells, min_size=7, max_size=7),
)
@pytest.mark.long
def test_any_names_and_metadata_survive_saving(tmp_path_factory, words, ids, labels, column):
    model, plain = CASES["mixture"]
    metadata = {
        "mixed": pd.Series(column, dtype=object),
        "when": pd.date_range(datetime.date(2020, 1, 1), periods=7, tz="Asia/Tokyo"),
        "kind": pd.Categorical(list("abababa")),
        "maybe": pd.array([1, None, 3, 4, 5, 6, 7], "Int64"),
    }
    vocabulary = [f"{i}{word}." for i, word in enumerate(words)]
    corpus = Corpus.from_counts(
        plain.counts,
        vocabulary,
        labels=[*labels, *[None] * 4],
        ids=ids,
        metadata=pd.DataFrame(metadata),
    )
    fit, path = (
        model.fit(corpus, progress=False, **SHORT["gibbs"]),
        tmp_path_factory.mktemp("fit") / "f.nc",
    )
    fit.save(path)
    loaded = load(path)
    xr.testing.assert_identical(loaded.posterior.means, fit.posterior.means)
    assert (loaded.corpus.vocabulary, loaded.corpus.labels) == (corpus.vocabulary, corpus.labels)
    pd.testing.assert_frame_equal(loaded.corpus.metadata, corpus.metadata)


def tables_of(fit):
    found = [fit.summary(), fit.topics(), fit.word_table(), fit.noise_tags(intervals=True)]
    return [table.to_string() for table in found]


@pytest.mark.parametrize("method", SHORT)
@pytest.mark.long
def test_without_its_draws_a_fit_gives_the_same_tables(method, tmp_path):
    fit = fitted("nctm", method, **({} if method == "em" else {"draws": 24}))
    fit.save(tmp_path / "small.nc", draws=False)
    small = load(tmp_path / "small.nc")
    assert not small.posterior.draws and tables_of(small) == tables_of(fit)
    assert str(small.diagnose()) == str(fit.diagnose())
    fit.save(tmp_path / "shared.nc", draws=False, include_data=False)
    assert tables_of(load(tmp_path / "shared.nc"))[1:] == tables_of(fit)[1:]


@pytest.mark.filterwarnings("ignore:To stay within max_memory")
@pytest.mark.parametrize(("method", "max_memory"), [("gibbs", 5e8), ("gibbs", 6e3), ("nuts", 5e8)])
@pytest.mark.long
def test_without_its_draws_a_fit_resumes_to_the_same_draws(method, max_memory, tmp_path):
    fit = fitted("nctm", method, draws=5, max_memory=max_memory)
    fit.save(tmp_path / "small.nc", draws=False)
    with pytest.raises(InputError, match="saved with draws=False"):
        load(tmp_path / "small.nc").to_arviz()
    load(tmp_path / "small.nc").resume(4, progress=False).save(tmp_path / "more.nc")
    resumed = load(tmp_path / "more.nc").resume(11, progress=False)
    whole, new = fit.resume(15, progress=False), resumed.posterior.select()
    xr.testing.assert_allclose(resumed.posterior.means, whole.posterior.means)
    xr.testing.assert_allclose(new, whole.posterior.select().sel(draw=slice(5, None)))
    assert resumed.diagnose().table.index.equals(whole.diagnose().table.index)


@pytest.mark.parametrize("method", quick_only(["gibbs", "nuts"], "gibbs"))
def test_more_warmup_leaves_the_earlier_draws_out(method):
    fit = fitted("mixture", method)
    later, whole = fit.resume(4, warmup=3, progress=False), fit.resume(8, progress=False)
    assert later.settings["warmup"] == fit.settings["warmup"] + 6 + 3
    kept = later.resume(1, progress=False).posterior.draws["label_word"]
    np.testing.assert_allclose(kept, whole.posterior.draws["label_word"][:, 9:])


def test_a_large_save_names_the_option_that_makes_it_small(monkeypatch, tmp_path):
    fit = fitted("nctm", draws=300)
    monkeypatch.setattr(saving, "LARGE_DRAWS_BYTES", 1000)
    with pytest.warns(ModelWarning, match="draws=False"):
        fit.save(tmp_path / "large.nc")
    fit.save(tmp_path / "small.nc", draws=False)
    assert (tmp_path / "small.nc").stat().st_size < (tmp_path / "large.nc").stat().st_size / 2


def test_older_files_get_the_newer_tables():
    fit = load(FORMAT_1 / "nctm.nc")
    assert fit.topics()["share"].sum() == pytest.approx(1)
    assert len(fit.top_documents(1)) == fit.model.n_topics
    assert (fit.noise_tags(intervals=True).eval("low <= noise_share <= high")).all()
    assert len(load(FORMAT_1 / "ctm.nc").topics()) == load(FORMAT_1 / "ctm.nc").model.n_topics


@pytest.mark.parametrize("name", ["small", "shared"])
def test_format_2_still_opens(name):
    folder = FORMAT_1.with_name("format2")
    fit, expected = load(folder / f"{name}.nc"), json.loads((folder / "expected.json").read_text())
    table = fit.topics()
    assert table["name"][0] == "first" and table["status"].tolist() == expected["status"]
    np.testing.assert_allclose(table["share_high"], expected["share_high"])
    np.testing.assert_allclose(fit.noise_tags(intervals=True)["low"], expected["noise_low"])
    if name == "small":
        assert fit.top_documents(1)["text"].tolist() == expected["texts"]
        np.testing.assert_allclose(fit.summary()["r_hat"], expected["r_hat"])
        np.testing.assert_allclose(fit.resume(2, progress=False).history[:, -1], expected["next"])


def test_format_3_still_opens_with_how_its_table_was_read():
    folder = FORMAT_1.with_name("format3")
    fit, expected = load(folder / "ctm.nc"), json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(fit.transform(expected["texts"]), expected["shares"], rtol=1e-6)
    assert fit.top_words(3).to_numpy().tolist() == expected["top_words"]
    rules = fit.posterior.tokenizing
    assert (rules.text_columns, rules.missing) == (("subject", "text"), ("[gone]",))


def test_every_public_model_is_one_that_load_always_knows():
    public = [getattr(ppl_models, name) for name in ppl_models.__all__]
    models = {x for x in public if isinstance(x, type) and issubclass(x, ppl_models.Model)}
    assert models - {ppl_models.Model} == set(loading.OWN_MODELS)
