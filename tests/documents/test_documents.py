"""The notebooks run as a reader would run them, links lead somewhere, and the site builds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
LONGEST_CELL = 600  # seconds; only so that a hang ends

NO_NETWORK = """
import sklearn.datasets
def refuse(*args, **kwargs):
    raise OSError("no network")
sklearn.datasets.fetch_20newsgroups = refuse
"""


def solutions(notebook):
    folded = (cell.source for cell in notebook.cells if "<summary>Solution" in cell.source)
    return [code for text in folded for code in re.findall(PYTHON, text)]


def outputs(path, folder, data=None, solved=True):
    """Everything that the notebook and its solutions print in a clean kernel, with no network."""
    startup = folder / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "no_network.py").write_text(NO_NETWORK)
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PPL_MODELS_DATA", "MPLBACKEND")
    }
    environment |= {"IPYTHONDIR": str(folder / "ipython"), "PYTHONPATH": str(ROOT)}
    environment |= {"PPL_MODELS_DATA": str(data)} if data else {}
    notebook = nbformat.read(path, as_version=4)
    notebook.cells += map(nbformat.v4.new_code_cell, solutions(notebook) if solved else [])
    NotebookClient(notebook, timeout=LONGEST_CELL).execute(cwd=str(folder), env=environment)
    return "".join(o.get("text", "") for cell in notebook.cells for o in cell.get("outputs", []))


def wants_data(path):
    return "PPL_MODELS_DATA" in path.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_exercise_has_a_solution():
    assert len(NOTEBOOKS) == 9
    for notebook in (nbformat.read(path, as_version=4) for path in NOTEBOOKS):
        exercises = [
            c for c in notebook.cells if re.search(r"^\*\*\d\.\*\*", c.source, re.MULTILINE)
        ]
        assert len(solutions(notebook)) == len(exercises) > 0


@pytest.mark.long
def test_the_site_builds_with_no_broken_link(tmp_path):
    options = ["--quiet", "--fail-on-warning", "--conf-dir", "docs", ".", tmp_path]
    run = subprocess.run(
        [sys.executable, "-m", "sphinx", *options], cwd=ROOT, capture_output=True, check=False
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert "to_arviz" in (tmp_path / "docs" / "reference.html").read_text("utf-8")
    assert "<img" in (tmp_path / "notebooks" / f"{NOTEBOOKS[0].stem}.html").read_text("utf-8")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.long
def test_a_notebook_runs_with_no_data_and_says_what_stands_in(path, tmp_path):
    printed = outputs(path, tmp_path)
    assert "simulated data" in printed.lower() or not wants_data(path)


@pytest.mark.parametrize("path", list(filter(wants_data, NOTEBOOKS)), ids=lambda path: path.stem)
@pytest.mark.long
def test_a_notebook_runs_on_real_text(path, tmp_path, data_folder):
    assert "simulated data" not in outputs(path, tmp_path, data_folder, solved=False).lower()
