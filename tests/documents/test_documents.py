"""The notebooks run as a reader would run them, links lead somewhere, and the site builds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import refresh
from nbclient import NotebookClient

import ppl_models

ROOT = Path(__file__).parents[2]
PAGES = [*refresh.PAGES, ROOT / "notebooks" / "README.md"]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
STAND_IN = "is not at hand, so"  # what a notebook says when it has no real corpus
LONGEST_CELL = 600  # seconds; only so that a hang ends

NO_NETWORK = """
import sklearn.datasets
def refuse(*args, **kwargs):
    raise OSError("no network")
sklearn.datasets.fetch_20newsgroups = refuse
"""


def solutions(cell):
    return re.findall(PYTHON, cell.source) if "<summary>Solution" in cell.source else []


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
    cells = []
    for cell in notebook.cells:
        cells += [cell, *map(nbformat.v4.new_code_cell, solutions(cell) if solved else [])]
    notebook.cells = cells
    NotebookClient(notebook, timeout=LONGEST_CELL).execute(cwd=str(folder), env=environment)
    return "".join(o.get("text", "") for cell in notebook.cells for o in cell.get("outputs", []))


def wants_data(path):
    return "PPL_MODELS_DATA" in path.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_listed_and_has_its_install_cell_its_solutions_and_clean_outputs(path):
    assert f"({path.name})" in (path.parent / "README.md").read_text("utf-8")
    cells = nbformat.read(path, as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert "%pip install" in code[0].source
    exercises = [cell for cell in cells if re.search(r"^\*\*\d\.\*\*", cell.source, re.MULTILINE)]
    assert sum(len(solutions(cell)) for cell in cells) == len(exercises) > 0
    assert all(cell.execution_count for cell in code)
    stored = [output for cell in code for output in cell.outputs]
    assert [x for x in stored if x.output_type == "error" or x.get("name") == "stderr"] == []


def test_the_api_index_is_what_the_docstrings_say_and_has_every_public_name():
    index = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert index == refresh.api_index(), "run: python docs/refresh.py api"
    assert [name for name in ppl_models.__all__ if f"`{name}" not in index] == []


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
    assert re.search(STAND_IN, printed) or not wants_data(path)


@pytest.mark.parametrize("path", list(filter(wants_data, NOTEBOOKS)), ids=lambda path: path.stem)
@pytest.mark.long
def test_a_notebook_runs_on_real_text(path, tmp_path, data_folder):
    assert not re.search(STAND_IN, outputs(path, tmp_path, data_folder, solved=False))
