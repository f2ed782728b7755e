# Each target sets up its own virtual environment. For another interpreter:
#   make test PYTHON=python3.12 VENV=.venv-3.12
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
QUICK := not long and not statistical

.PHONY: demo install-test lint pytest test notebooks site wheel refresh test-long test-changed \
	test-lowest test-documents bench bench-jax bench-gpu
.DELETE_ON_ERROR:

demo: $(VENV)/.installed
	$(BIN)/ppl-models check

install-test: $(VENV)/.installed-test

# Lint, types, the journeys through an installed wheel, and the quick tests.
test: lint pytest

lint: install-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install-test
	$(PYTEST) -m "$(QUICK)" $(TESTS)

# Everything else too: the slow statistical tests, planted faults, notebooks and the docs' examples.
test-long: lint
	$(PYTEST)
	$(BIN)/python tests/tiers.py record

# The same, without the slow statistical tests if they have passed with the code as it is now.
test-changed: lint
	$(PYTEST) -m "$$($(BIN)/python tests/tiers.py changed)"
	$(BIN)/python tests/tiers.py record

# The quick tests, on the oldest release of each dependency that pyproject.toml allows.
test-lowest:
	$(MAKE) VENV=.venv-lowest .venv-lowest/bin/pip
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable .
	$(MAKE) VENV=.venv-lowest pytest

notebooks: $(VENV)/.installed-notebooks
	$(BIN)/jupyter lab notebooks

# The manual, the API from the docstrings, and the notebooks. A broken link is an error.
site: $(VENV)/.installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

# One file, in dist/, that installs the library anywhere, as on a hosted notebook.
wheel: $(BIN)/pip
	$(BIN)/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist .

# Rewrites the examples' outputs and pictures, the API index, and the notebooks' stored outputs.
refresh: install-test
	$(BIN)/python docs/refresh.py

# Runs every notebook from a clean kernel, and the examples of the README and the docs.
test-documents: install-test
	$(PYTEST) tests/documents tests/journeys/test_examples.py

# These need DATA, the folder of the corpora, and rewrite their sections of docs/performance.md.
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed $(DATA)

# The sweep on every JAX release that pyproject.toml allows and this Python can install.
bench-jax: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed $(DATA) --only releases

# On a machine with an NVIDIA GPU: its tests, and its figures.
bench-gpu: $(VENV)/.installed-bench $(VENV)/.installed-test
	$(BIN)/python -c 'import jax; exit(jax.default_backend() == "cpu")' || \
		$(BIN)/python -m pip install --quiet --editable '.[cuda]'
	$(BIN)/pytest tests/devices/test_gpu.py
	$(BIN)/python -m benchmarks.speed $(DATA) --only gpu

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

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.installed
