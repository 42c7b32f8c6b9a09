PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := .venv-peers/installed

.PHONY: install demo test test-browser test-scripts test-hub test-wheel lint format docs bench accelerator

install: $(INSTALLED)

$(INSTALLED): setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("metalearn needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,equinox,feedback,tfds,vision]'
	touch $@

demo: install
	$(BIN)/python experiments/vmaml_regression.py --flagfile=experiments/flags/regression_demo.cfg

test: install
	$(BIN)/pytest -q -n 2 --dist worksteal --durations=10

test-browser: install
	$(BIN)/pytest -q -m browser tests --durations=5

test-scripts: install
	$(BIN)/pytest -q -n 2 --dist worksteal -m scripts

test-hub: install
	$(BIN)/pytest -q -m hub

test-wheel:
	PYTHON=$(PYTHON) tests/install.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

$(PEERS): benchmarks/speed/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: install $(PEERS)
	$(BIN)/python -m benchmarks.speed --peer_python=.venv-peers/bin/python $(ARGS)

# It installs nothing, so it also runs where JAX is already there and nothing can be downloaded.
accelerator:
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(PYTHON)) -m benchmarks.accelerator $(if $(wildcard $(PEERS)),--peer_python=.venv-peers/bin/python) $(ARGS)
