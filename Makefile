# Each target installs what it needs into .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-long bench soak generated install-check lint clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-core
	$(BIN)/tickfence run examples/flock.py --ticks 200

# The tests start hundreds of processes, each of which would compile the source under PYTHONDONTWRITEBYTECODE.
test: $(VENV)/.has-dev
	$(BIN)/python -m compileall -q tickfence runtime shm_layout workers
	$(BIN)/python -m pytest -n auto --dist loadfile -m 'not long' $(ARGS)

test-long: $(VENV)/.has-dev
	$(BIN)/python -m pytest -n auto -m long $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV)/.has-dev
	$(BIN)/python -m tests.faults.soak $(ARGS)

generated: $(VENV)/.has-dev
	$(BIN)/python -m tests.compiler.generated $(ARGS)

install-check: $(VENV)/.has-dev
	$(BIN)/python -m tests.install_check

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist *.egg-info .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
