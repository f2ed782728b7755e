"""What is loaded when, and the compiled code that is kept between runs."""

import os
import subprocess
import sys

import pytest
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import ppl_models
from ppl_models.data import word_lists
from ppl_models.progress import status_line

HEAVY = {"jax", "numpyro", "arviz", "matplotlib", "pandas", "sklearn", "scipy", "xarray"}
COMPILING = """
import sys, jax, jax.numpy as jnp, ppl_models
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
print(ppl_models.keep_compiled(sys.argv[1]) is not None)
print(int(jax.jit(lambda x: (x * x).sum())(jnp.arange(4))), any(hits))
"""


def python(code, *arguments):
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def loaded_by(code):
    return set(python(f"import sys\n{code}\nprint(*sys.modules)").stdout.split()) & HEAVY


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["check", "--sede", "1"]])
def test_help_and_a_mistyped_option_load_no_heavy_library(arguments):
    code = f"from ppl_models.cli import main\ntry: main({arguments})\nexcept SystemExit: pass"
    assert loaded_by(code) == set()


@pytest.mark.long
def test_libraries_are_loaded_when_they_are_needed():
    assert loaded_by("import ppl_models") == set()
    assert not loaded_by("from ppl_models import NCTM") & {"arviz", "matplotlib", "sklearn"}


def test_every_public_name_is_found():
    assert all(getattr(ppl_models, name) is not None for name in ppl_models.__all__)
    assert {"NCTM", "check", "datasets", "keep_compiled"} <= set(dir(ppl_models))


@pytest.mark.long
def test_compiled_code_is_reused_and_a_damaged_entry_is_replaced(tmp_path):
    assert python(COMPILING, tmp_path).stdout.split() == ["True", "14", "False"]
    assert python(COMPILING, tmp_path).stdout.split() == ["True", "14", "True"]
    for entry in tmp_path.rglob("*-cache"):
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    mended = python(COMPILING, tmp_path)
    assert (mended.stdout.split(), mended.stderr) == (["True", "14", "False"], "")
    again = python(COMPILING, tmp_path)
    assert (again.stdout.split(), again.stderr) == (["True", "14", "True"], "")


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    run = python(COMPILING, tmp_path / "file" / "cache")
    assert (run.stdout.split(), run.stderr) == (["False", "14", "False"], "")


def test_the_status_line_is_shown_at_once_in_a_terminal_and_not_in_a_pipe(capsys, monkeypatch):
    for terminal in False, True:
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        monkeypatch.setitem(sys.modules, "ipykernel", sys)  # which other libraries import
        with status_line() as show:
            show("replay (2 of 4)")
            assert ("replay (2 of 4)" in capsys.readouterr().err) == terminal


def test_a_first_fit_loads_no_library_that_it_does_not_need():
    script = (
        "import gc, sys; from ppl_models import NCTM, check, datasets; datasets.bookmarks(); "
        "print(gc.isenabled(), *{'scipy.stats', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"]


def test_the_english_stop_words_are_scikit_learns_wherever_its_file_is(monkeypatch):
    assert word_lists._scikit_learn_stop_words() == ENGLISH_STOP_WORDS
    monkeypatch.setattr(word_lists.Path, "exists", lambda path: False)
    assert word_lists._scikit_learn_stop_words() == ENGLISH_STOP_WORDS


def test_importing_leaves_the_objects_that_a_program_froze_frozen():
    script = (
        "import gc; kept = [[] for _ in range(50_000)]; gc.freeze(); "
        "from ppl_models import Corpus; print(gc.get_freeze_count())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) > 50_000
