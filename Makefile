PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # each process that a test starts would compile the source again
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt $(INSTALL_OPTIONS)

.PHONY: run test check pytest lint format bench bench-cuda freeze-release labellers

run: .venv/.installed  ## make run ARGS="clustering.k_clu=8"
	$(BIN)/cotstates $(ARGS)

test: .venv/.installed-dev
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

check: .venv/.installed-dev  ## all but the tests marked `slow`
	@$(MAKE) --no-print-directory --jobs 2 lint pytest ARGS="--numprocesses 2 -m 'not slow' $(ARGS)"

pytest: .venv/.imported  ## three workers fill two cores, since many tests wait for a server
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/python docs/metric_table.py

bench: .venv/.installed-dev  ## docs/evidence.md says which files to give
	@test -n "$(QUESTIONS)" -a -n "$(TRACES)" || \
	  { echo "Usage: make bench QUESTIONS=gsm8k_test.jsonl TRACES=traces.jsonl"; exit 2; }
	$(BIN)/python -m benchmarks.generation "$(QUESTIONS)"
	$(BIN)/python -m benchmarks.forcing "$(TRACES)"
	$(BIN)/python -m benchmarks.reading "$(TRACES)"
	$(BIN)/python -m benchmarks.scale "$(TRACES)"

bench-cuda:  ## on any Python that has torch, transformers and numpy
	PYTHONPATH=src $(PYTHON) -m benchmarks.cuda

labellers: .venv/.installed-dev  ## after a change to the built-in roles or their labels
	$(BIN)/python -m training.rebuild $(ARGS)

freeze-release: .venv/.installed-dev  ## make freeze-release COMMIT=<hash>
	$(BIN)/python -m tests.releases.freeze $(COMMIT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; this takes a few minutes the first time."
	$(PIP) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv, with the test tools; this takes a few minutes the first time."
	$(PIP) --editable ".[dev]"
	@touch $@ .venv/.installed

.venv/.imported: .venv/.installed-dev  # or each worker would compile the same modules at once
	-$(BIN)/pytest --collect-only --quiet >/dev/null
	@touch $@
