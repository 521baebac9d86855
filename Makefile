# Every target sets up what it needs in .venv. Only python3 (3.11 or later) and make are required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-checked lint race bench

demo: $(VENV)/has-cli
	$(BIN)/fastkm cluster examples/football.csv -k 3 --scale minmax --n-init 50
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q

test-slow: $(VENV)/has-test-slow
	$(BIN)/python -m pytest -q -m slow

# The quick tests again, with every array and vector access checked.
test-checked: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make race ARGS="default optima"
race: $(VENV)/has-bench
	$(BIN)/python -m asv_bench.race $(ARGS)

bench: $(VENV)/has-bench
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
