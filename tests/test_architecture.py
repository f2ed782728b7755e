"""Rules of the source that import-linter cannot state."""

import ast
import re
from pathlib import Path

import jedi
import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("ppl_models", "inference")
SOURCES = {path: path.read_text("utf-8") for p in PACKAGES for path in (ROOT / p).rglob("*.py")}
OF_PYTHON = {"_replace", "_asdict", "_fields", "_getframe"}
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
