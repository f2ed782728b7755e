"""Sphinx's settings.

The source folder is the whole repository, so that the same links work both on the site and where
the repository is browsed.
"""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "ppl-models"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "docs/**", "notebooks/*"]
html_theme = "furo"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # The notebooks hold their figures, and the tests run them.

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "set_score_request"}  # scikit-learn adds it.
napoleon_use_ivar = True

# These tables of contents build the sidebar. They are added here to keep the READMEs plain.
SITE_CONTENTS = """
```{toctree}
:hidden:
:glob:
docs/models/*
docs/*
notebooks/README
```
"""
NOTEBOOK_CONTENTS = """
```{toctree}
:hidden:
:glob:
[0-9]*
```
"""


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Append a table of contents to the main README and to that of the notebooks."""
    if page == root_doc:
        source[0] += SITE_CONTENTS
    elif page == "notebooks/README":
        source[0] += NOTEBOOK_CONTENTS


def mark_equations_as_literal(
    app: Sphinx, kind: str, name: str, documented: object, options: object, lines: list[str]
) -> None:
    """Put reST's "::" before the equations in a model's docstring, so that they keep their lines.

    The equations are an indented block whose first line has a " ~ ". The docstrings cannot hold
    the marker themselves, because `model.story()` shows their text as it is.
    """
    before_equations = r"\n\n(?=    \S.* ~ )"
    marked = re.sub(before_equations, "\n\n::\n\n", "\n".join(lines))
    lines[:] = marked.split("\n")


def copy_front_page(app: Sphinx, error: Exception | None) -> None:
    """After a successful build, copy the README's page to index.html."""
    if error is None:
        site = Path(app.outdir)
        shutil.copy(site / f"{root_doc}.html", site / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-docstring", mark_equations_as_literal)
    app.connect("build-finished", copy_front_page)
