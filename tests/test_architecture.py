"""Rules of the source that import-linter cannot state."""

import ast
import itertools
import re
import sys
import traceback
from pathlib import Path

import jedi
import pytest

from ppl_models import NCTM, datasets

ROOT = Path(__file__).parents[1]
PACKAGES = ("ppl_models", "inference")
SOURCES = {path: path.read_text("utf-8") for p in PACKAGES for path in (ROOT / p).rglob("*.py")}
OF_PYTHON = {"_replace", "_asdict", "_fields", "_getframe", "_exit"}
HOOKS = {"_repr_html_", "_ipython_display_"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in OF_PYTHON | HOOKS


def foreign_private_names(source):
    """Those that a module imports, or reads as attributes without defining them."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            own = isinstance(node.ctx, ast.Store) and getattr(node.value, "id", "") == "self"
            (defined if own else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used |= {alias.name for alias in node.names}
    return set(filter(is_private, used - defined))


def test_no_module_uses_the_private_names_of_another():
    assert foreign_private_names("from a import _b\nc._d = c._e") == {"_b", "_d", "_e"}
    found = {str(path): foreign_private_names(source) for path, source in SOURCES.items()}
    assert [item for item in found.items() if item[1]] == []


def test_what_depends_on_xla_or_on_the_release_of_jax_is_in_the_backend():
    habits = re.compile(r"xla_|optimization_barrier|__version_info__|default_backend")
    found = {path for path, source in SOURCES.items() if habits.search(source)}
    outside = {path.name for path in found if path.parent.name != "backend"}
    assert outside == {"forking.py"}  # which asks only whether JAX has started


def test_type_checking_blocks_only_put_off_slow_libraries():
    blocks = [
        ast.unparse(node)
        for source in SOURCES.values()
        for node in ast.parse(source).body
        if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
    ]
    assert [block for block in blocks if re.search("|".join(PACKAGES), block)] == []


@pytest.mark.parametrize(
    ("model", "own", "foreign"),
    [("CTM(4)", "suggest_tags", "predict"), ("MultinomialMixture()", "predict", "suggest_tags")],
)
def test_a_fit_completes_in_an_editor(model, own, foreign):
    code = f"from ppl_models import CTM, MultinomialMixture\n{model}.fit(corpus)."
    script = jedi.Script(
        code, project=jedi.Project(ROOT), environment=jedi.InterpreterEnvironment()
    )
    offered = {completion.name for completion in script.complete()}
    assert {"top_words", own} <= offered
    assert foreign not in offered


@pytest.mark.parametrize("options", [{}, {"start": "merged"}, {"learn_priors": True}])
def test_the_way_from_fit_to_a_sweep_is_short_and_nothing_is_raised(options, tmp_path):
    ways, raised = set(), []
    steering = tuple(str(ROOT / folder) for folder in ("ppl_models/fitting", "inference/drivers"))

    def trace(frame, event, argument):
        """At each compiled call that a round makes, note the files between it and `fit`."""
        if event == "exception" and not issubclass(argument[0], StopIteration | GeneratorExit):
            raised.append((frame.f_code.co_qualname, argument[0]))
        if event == "call" and frame.f_code.co_qualname == "compiled.<locals>.call":
            stack = [caller.f_code for caller, _ in traceback.walk_stack(frame)][::-1]
            if any(code.co_qualname == "Rounds._advance_chain" for code in stack):
                ours = [code.co_filename for code in stack if Path(code.co_filename) in SOURCES]
                ways.add(tuple(file for file, _ in itertools.groupby(ours)))
        return trace if frame.f_code.co_filename.startswith(steering) else None

    # A search has too many sweeps to save after each one.
    seconds_between = 0.05 if "start" in options else 0
    checkpoint = {"checkpoint": tmp_path / "run.nc", "checkpoint_every": seconds_between}
    options = options | {"chains": 1, "warmup": 20, "draws": 4, "progress": False}
    NCTM(4).fit(datasets.bookmarks(), **options)  # so that nothing is traced by JAX below
    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        NCTM(4).fit(datasets.bookmarks(), **options, **checkpoint)
    finally:
        sys.settrace(earlier)
    assert ways and raised == []
    for way in ways:
        assert way[0].endswith("base.py") and len(set(way)) == len(way) <= 6, way
