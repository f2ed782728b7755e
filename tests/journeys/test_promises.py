"""What earlier releases saved still opens, and what they offered is still there."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ppl_models.results.archive import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saving"
KEPT = sorted(path.relative_to(SAVED).as_posix() for path in SAVED.glob("format*/*.nc"))
# One fit of each format that has its documents, and so can be resumed.
RESUMABLE = {1: "format1/nctm.nc", 2: "format2/small.nc", 3: "format3/ctm.nc"}
# The documented functions and methods of each release with their parameters, and its flags.
RELEASES = json.loads(Path(__file__).with_name("releases.json").read_text("utf-8"))

RESUME_AND_REPORT = """
from ppl_models import load
fit = load("kept.nc")
longer = fit.resume(draws=2)
print(longer.history[:, :-2].equals(fit.history))
longer.to_html("report.html")
longer.save("longer.nc")
"""
PARAMETERS = """
import functools, inspect, json, ppl_models

def parameters(name):
    found = functools.reduce(getattr, name.split("."), ppl_models)
    listed = inspect.signature(found).parameters.values() if callable(found) else ()
    return [f"*{p.name}" if p.kind == p.KEYWORD_ONLY else p.name for p in listed]

print(json.dumps({name: parameters(name) for name in json.load(open("names.json"))}))
"""


def applies(user, name):
    """Whether the saved file gives a result for each row of a new table."""
    texts = ["apple pie", "a chip on a disk"]
    user.saves(pd.DataFrame({"text": texts}), "new.csv")
    user.types(f"ppl-models apply {name} new.csv --out filled.csv")
    filled = user.opens("filled.csv")
    return filled["text"].tolist() == texts and bool({"main_topic", "confidence"} & set(filled))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_fit_of_each_format_is_resumed_reported_and_applied(user, version):
    shutil.copy(SAVED / RESUMABLE[version], user.folder / "kept.nc")
    assert user.runs(RESUME_AND_REPORT).split() == ["True"]
    assert "<img" in (user.folder / "report.html").read_text("utf-8")
    assert applies(user, "longer.nc")


@pytest.mark.long
@pytest.mark.parametrize("name", KEPT)
def test_every_kept_file_is_applied(user, name):
    shutil.copy(SAVED / name, user.folder / "kept.nc")
    assert applies(user, "kept.nc")


def test_every_released_name_still_takes_its_arguments(user):
    names = [name for release in RELEASES.values() for name in release["python"]]
    (user.folder / "names.json").write_text(json.dumps(names))
    today = json.loads(user.runs(PARAMETERS))
    for release in RELEASES.values():
        for name, parameters in release["python"].items():
            before, now = parameters.split(), today[name]
            positional = [p for p in before if not p.startswith("*")]
            assert now[: len(positional)] == positional, name
            assert {p.lstrip("*") for p in before} <= {p.lstrip("*") for p in now}, name


def test_every_released_flag_is_still_taken(user):
    for release in RELEASES.values():
        for command, flags in release["commands"].items():
            today = re.findall(r"--[a-z-]+", user.types(f"ppl-models {command} --help"))
            assert set(flags.split()) <= set(today), command
