"""Damage, kills, threads, forks and oversized input: nothing is silently wrong, or lost."""

import contextlib
import gzip
import io
import os
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from enumeration import CASES

from ppl_models import (
    NCTM,
    Corpus,
    InputError,
    MultinomialMixture,
    SemiSupervisedNB,
    TextClassifier,
    datasets,
    load,
    read_corpus,
)
from ppl_models.cli import main
from ppl_models.results import encoding, saving

MODEL, CORPUS = CASES["nctm"]
SHORT = {"warmup": 8, "draws": 20, "progress": False}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=environment, **pipes | options
    )


def test_any_flipped_bit_is_refused():
    MODEL.fit(CORPUS, **SHORT).save(file := io.BytesIO())
    whole, rng = file.getvalue(), np.random.default_rng(0)
    assert load(io.BytesIO(whole)).model == MODEL
    for place in [*rng.integers(len(whole), size=500), *range(-60, 120)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        with pytest.raises(InputError):
            load(io.BytesIO(damaged))
    with pytest.raises(InputError, match="truncated"):
        load(io.BytesIO(whole[:-1]))
    with pytest.raises(InputError, match='"rb"'):
        load(io.StringIO())


@pytest.mark.long
def test_huge_ids_lone_surrogates_and_gaps_in_text_are_saved(tmp_path):
    odd, shown = "half \ud83d", "half \ufffd"
    corpus = Corpus.from_tokens(
        [["a", odd], ["b"]],
        labels=[odd, "x"],
        tags=[[odd], []],
        ids=[2**70, 2**63],
        metadata={"note": [odd, None], "plain": ["x", None]},
    )
    for model in MultinomialMixture(), NCTM(2):
        model.fit(corpus, method="em", progress=False).save(tmp_path / "fit.nc")
        again = load(tmp_path / "fit.nc").corpus
        assert (list(again.ids), again.labels, again.tags) == (
            [2**70, 2**63],
            [shown, "x"],
            [[shown], []],
        )
        assert again.vocabulary == corpus.vocabulary and again.metadata["note"].iloc[0] == shown
    as_pandas_3_saves = {"name": "note", "dtype": "str", "values": ["x", float("nan")]}
    assert encoding.to_column(as_pandas_3_saves).isna().tolist() == [False, True]


def test_a_file_with_lone_surrogates_and_huge_ids_is_classified_and_applied(tmp_path):
    rows = [r'{"id": "a\ud83d", "text": "hot tea \ud83d", "label": "x\udc00", "note": "\ud83d"}']
    rows += [f'{{"id": {2**70}, "text": "cold beer", "label": "y"}}', '{"id": "c", "text": "tea"}']
    (source := tmp_path / "a.jsonl").write_text("\n".join(rows))
    model, out = str(tmp_path / "a.nc"), ["--out", str(tmp_path / "a.csv")]
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["classify", str(source), *out, "--save", model]) == 0
        assert main(["apply", model, str(source), *out]) == 0
    assert load(model).classes == ("x\ufffd", "y")


@posix
def test_what_a_killed_save_left_goes_at_the_next(tmp_path):
    script = """import os, sys
from ppl_models.files import write_atomically
os.fsync = lambda file: os.kill(os.getpid(), 9)
write_atomically(sys.argv[1], b"half")"""
    python("-c", script, tmp_path / "fit.nc").communicate()
    assert len(list(tmp_path.iterdir())) == 1
    (in_use := tmp_path / f".fit.nc.{os.getpid()}.{'a' * 12}.partial").touch()
    MODEL.fit(CORPUS, **SHORT).save(tmp_path / "fit.nc")
    assert set(tmp_path.iterdir()) == {in_use, tmp_path / "fit.nc"}


@pytest.mark.parametrize(
    "options", [{}, {"learn_priors": True, "warmup": 24}, {"start": "merged"}, {"sweep": "sparse"}]
)
@pytest.mark.long
def test_checkpoints_change_nothing_and_a_lost_run_carries_on(tmp_path, monkeypatch, options):
    options, save, saves = SHORT | {"draws": 6, "chains": 2} | options, saving.save_checkpoint, []
    kept = {"checkpoint": tmp_path / "run.nc", "checkpoint_every": 0}

    def dying(*args, **kwargs):
        save(*args, **kwargs)
        searched = (args[1].search_states or [{"sweeps": 0}])[0]["sweeps"]
        saves.append(args[1].history.sizes["step"] + int(searched))
        if len(saves) in (3, 10):
            raise SystemExit

    monkeypatch.setattr(saving, "save_checkpoint", dying)
    for _ in range(2):
        with pytest.raises(SystemExit):
            MODEL.fit(CORPUS, **options, **kept)
    whole = MODEL.fit(CORPUS, **options)
    for _ in range(2):  # the second finds it finished
        fit = MODEL.fit(CORPUS, **options, checkpoint=kept["checkpoint"])
        assert (fit.settings, fit.model, fit.stop_reason) == (
            whole.settings,
            whole.model,
            "finished",
        )
        xr.testing.assert_allclose(fit.posterior.draws, whole.posterior.draws)
        xr.testing.assert_allclose(fit.posterior.means, whole.posterior.means)
    assert saves[:10] == list(range(1, 11))
    with pytest.raises(InputError, match="not of this model, corpus, seed and options"):
        MODEL.fit(CORPUS, seed=1, **options, **kept)


@posix
@pytest.mark.long
def test_the_command_survives_a_kill_and_takes_sigterm_as_ctrl_c(tmp_path):
    pd.DataFrame({"text": datasets.bookmarks().openings}).to_csv(tmp_path / "a.csv")
    run, out, steps = tmp_path / "run.nc", tmp_path / "fit.nc", []
    options = (
        f"fit ctm a.csv --topics 4 --draws 9999999 --max-memory 1 --out {out} --checkpoint {run}"
    )
    for number in signal.SIGKILL, signal.SIGTERM:
        before = run.exists() and run.stat().st_mtime_ns
        with python(
            "-m", "ppl_models", *options.split(), "--checkpoint-every", 1, cwd=tmp_path
        ) as job:
            while job.poll() is None and (run.exists() and run.stat().st_mtime_ns) == before:
                time.sleep(0.02)
            job.send_signal(number)
            printed = job.communicate()[0]
        steps.append(load(run).history.values)
    assert job.returncode == 130 and "What was finished is saved" in printed
    final = load(out).history.values
    assert final.shape[1] > steps[0].shape[1]
    np.testing.assert_array_equal(final[:, : steps[0].shape[1]], steps[0])


@pytest.mark.long
def test_fits_in_threads_give_what_they_give_alone():
    def fit(job):
        case, method, seed = job
        options = {"warmup": 20} if method == "nuts" else {"steps": 20, "restarts": 1}
        model, corpus = CASES[case]
        return model.fit(corpus, method=method, seed=seed, draws=6, progress=False, **options)

    jobs = [(c, m, seed) for seed in (0, 1) for m in ("svi", "nuts") for c in ("mixture", "ctm")]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(fit, jobs))
    finally:
        sys.setswitchinterval(usual)
    for job, found in zip(jobs, together, strict=True):
        xr.testing.assert_identical(found.posterior.draws, fit(job).posterior.draws)


@posix
@pytest.mark.long
def test_a_fork_is_refused_and_the_advice_works(tmp_path):
    (tmp_path / "job.py").write_text("""import multiprocessing, joblib, ppl_models as p
def fit(seed):
    return p.MultinomialMixture().fit(p.datasets.bookmarks(), method="em", progress=False).method
def in_pool(how):
    with multiprocessing.get_context(how).Pool(1) as pool:
        return pool.apply_async(fit, [0]).get(300)
if __name__ == "__main__":
    print("before JAX starts:", in_pool("fork"))
    fit(0)
    try:
        in_pool("fork")
    except p.InputError as error:
        print(error)
    print("advice:", in_pool("spawn"), *joblib.Parallel(2)([joblib.delayed(fit)(0)]))""")
    printed = python(tmp_path / "job.py").communicate()[0]
    assert "before JAX starts: em" in printed and "advice: em em" in printed
    assert '"spawn"' in printed and "joblib.Parallel" in printed


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx"])
def test_a_file_that_unpacks_to_gigabytes_is_refused(tmp_path, name):
    rows = b"word\n" * 2_000_000
    if name == "a.xlsx":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as book:
            book.writestr("xl/worksheets/sheet1.xml", rows)
            book.infolist()[0].file_size *= 200
    else:
        (tmp_path / name).write_bytes(gzip.compress(rows) * 200)
    with pytest.raises(InputError, match="unpacks to more.*PPL_MODELS_MAX_UNPACKED"):
        read_corpus(tmp_path / name)


def test_ids_as_labels_are_refused():
    corpus = Corpus.from_texts(["tea"] * 50_000, labels=range(50_000))
    for fit in (
        TextClassifier().fit,
        MultinomialMixture().fit,
        lambda corpus: SemiSupervisedNB().fit(corpus.counts, corpus.labels),
    ):
        with pytest.raises(InputError, match="50,000 classes.*an id.*PPL_MODELS_MAX_CLASSES"):
            fit(corpus)


def test_the_limits_can_be_moved(tmp_path, monkeypatch):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text,label\na,x\nb,y\nc,z\n"))
    for variable, too_low in ("PPL_MODELS_MAX_UNPACKED", 22), ("PPL_MODELS_MAX_CLASSES", 2):
        monkeypatch.setenv(variable, str(too_low))
        with pytest.raises(InputError, match=variable):
            TextClassifier().fit(read_corpus(path))
        monkeypatch.setenv(variable, str(too_low + 1))
        assert len(TextClassifier().fit(read_corpus(path)).classes) == 3


def test_the_input_is_not_overwritten_under_another_name(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("text,label\ntea,x\nbeer,y\n")
    os.link(tmp_path / "a.csv", tmp_path / "b.csv")
    assert main(["classify", str(tmp_path / "a.csv"), "--out", str(tmp_path / "b.csv")]) == 2
    assert "would overwrite" in capsys.readouterr().err
