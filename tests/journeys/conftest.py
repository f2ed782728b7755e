"""A user of the built wheel, who takes each step in a new process.

The other tests share a process that has imported everything, so they cannot see a step that works
only after another has run.
"""

import os
import shlex
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
LONGEST_STEP = 900  # seconds; only so that a hang ends


def run(command, folder):
    """What the command printed. It must succeed."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=LONGEST_STEP,
        check=False,
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-1000:]}\n{done.stderr[-3000:]}"
    return done.stdout


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folder of programs of a new environment in which the wheel is installed."""
    folder = tmp_path_factory.mktemp("installed")
    run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], ROOT)
    venv.create(folder / "venv", symlinks=os.name == "posix")
    paths = sysconfig.get_paths("venv", {"base": folder / "venv", "platbase": folder / "venv"})
    python, (wheel,) = Path(paths["scripts"], "python"), folder.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", "--no-index", wheel], folder)
    # The dependencies are borrowed from the tests' own environment, which spares a download. Its
    # editable install of this project does not come along, since its .pth files are not read.
    Path(paths["purelib"], "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    script = "import ppl_models, inference; print(ppl_models.__file__, inference.__file__)"
    assert run([python, "-c", script], folder).count(paths["purelib"]) == 2
    return python.parent


class User:
    """Someone who works in an empty folder, with the wheel installed."""

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder

    def types(self, command):
        """Run a command line, such as "ppl-models --help", and return what it printed."""
        program, *arguments = shlex.split(command)
        return run([self.programs / program, *arguments], self.folder)

    def runs(self, script):
        """Run a Python script, and return what it printed."""
        return run([self.programs / "python", "-c", script], self.folder)

    def saves(self, table, name):
        """Save a table as a workbook or as CSV, whichever its name says."""
        write = table.to_excel if name.endswith(".xlsx") else table.to_csv
        write(self.folder / name, index=False)

    def opens(self, name):
        """The table in a CSV file."""
        return pd.read_csv(self.folder / name, keep_default_na=False)


@pytest.fixture
def user(installed, tmp_path):
    return User(installed, tmp_path)


@pytest.fixture(scope="session")
def bookmarks():
    """The built-in corpus, as the spreadsheet that a user might have."""
    table = pd.read_json(ROOT / "ppl_models/data/bookmarks.jsonl", lines=True)
    return table.assign(tags=table["tags"].str.join(", "))
