# Each target sets up its own virtual environment. For another interpreter:
#   make test PYTHON=python3.12 VENV=.venv-3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test notebooks test-long test-documents
.DELETE_ON_ERROR:

demo: $(VENV)/.installed
	$(BIN)/ppl-models check

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal --ignore tests/documents -m "not long"

# Calibration, repeats over many seeds, real corpora, two processes, and the demo.
test-long: $(VENV)/.installed-test
	$(BIN)/pytest -n 2 --dist worksteal --ignore tests/documents -m long

notebooks: $(VENV)/.installed-notebooks
	$(BIN)/jupyter lab notebooks

# Runs every notebook from a clean kernel, and the examples of the README and the docs.
test-documents: $(VENV)/.installed-test
	$(BIN)/pytest tests/documents

# pip is the last thing that venv writes, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "ppl-models needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
		echo "Name another one, for example: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-notebooks: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[notebooks]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test]'
	@touch $@ $(VENV)/.installed
