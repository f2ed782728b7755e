"""The notebooks, and the Python examples of the README and the docs, run as a reader would."""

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
LONGEST_CELL = 600  # seconds; only so that a hang ends

NO_NETWORK = """
import sklearn.datasets
def refuse(*args, **kwargs):
    raise OSError("no network")
sklearn.datasets.fetch_20newsgroups = refuse
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def outputs(path, folder, data=None):
    """Everything that the notebook prints in a clean kernel, with no network."""
    startup = folder / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "no_network.py").write_text(NO_NETWORK)
    environment = {
        k: v for k, v in os.environ.items() if k not in ("PPL_MODELS_DATA", "MPLBACKEND")
    }
    environment |= {"IPYTHONDIR": str(folder / "ipython"), "PYTHONPATH": str(ROOT)}
    environment |= {"PPL_MODELS_DATA": str(data)} if data else {}
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=LONGEST_CELL).execute(cwd=str(folder), env=environment)
    return "".join(o.get("text", "") for cell in notebook.cells for o in cell.get("outputs", []))


def wants_data(path):
    return "PPL_MODELS_DATA" in path.read_text("utf-8")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    path = os.pathsep.join([str(ROOT), str(ROOT / "examples")])
    environment = os.environ | {"PYTHONPATH": path, "MPLBACKEND": "agg"}
    script = [sys.executable, "-c", "\n".join(examples(page))]
    run = subprocess.run(
        script, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_all_notebooks_are_found():
    assert len(NOTEBOOKS) == 6


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_with_no_data_and_says_what_stands_in(path, tmp_path):
    printed = outputs(path, tmp_path)
    assert "simulated data" in printed.lower() or not wants_data(path)


@pytest.mark.parametrize("path", list(filter(wants_data, NOTEBOOKS)), ids=lambda path: path.stem)
def test_a_notebook_runs_on_real_text(path, tmp_path, data_folder):
    assert "simulated data" not in outputs(path, tmp_path, data_folder).lower()
