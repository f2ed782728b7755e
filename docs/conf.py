"""Sphinx's settings. Its source folder is the repository, so links work as they do on a forge."""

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
nb_execution_mode = "off"  # the notebooks hold their figures, and the tests run them

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"exclude-members": "set_score_request"}  # which scikit-learn adds
napoleon_use_ivar = True

CONTENTS = """
```{toctree}
:hidden:
:glob:
docs/models/*
docs/*
notebooks/README
```
"""
COURSE = "\n```{toctree}\n:hidden:\n:glob:\n[0-9]*\n```\n"


def with_contents(app: object, page: str, source: list[str]) -> None:
    source[0] += {root_doc: CONTENTS, "notebooks/README": COURSE}.get(page, "")


def with_stories_verbatim(*event: list[str]) -> None:
    lines = event[-1]
    lines[:] = re.sub(r"\n\n(?=    \S.* ~ )", "\n\n::\n\n", "\n".join(lines)).split("\n")


def with_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        site = Path(app.outdir)
        shutil.copy(site / f"{root_doc}.html", site / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", with_contents)
    app.connect("autodoc-process-docstring", with_stories_verbatim)
    app.connect("build-finished", with_index)
