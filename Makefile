PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Tests on pods mostly wait, so there are more workers than cores. With still more, two cores leave etcd's
# members too late for their heartbeats. Each worker takes the next longest test.
WORKERS ?= 4
PARALLEL := --numprocesses $(WORKERS) --dist load --maxschedchunk 1

.PHONY: test test-long quick lint bench soak demo lock config bytecode

test: lint bytecode
	$(BIN)/pytest $(PARALLEL) -m "not long"

test-long: bytecode
	$(BIN)/pytest $(PARALLEL) -m long

quick: lint
	$(BIN)/pytest --numprocesses 2 -m "not cluster and not slow and not long"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One of them: make bench BENCHMARKS=render
BENCHMARKS ?= render diff_base loop scale at_rest probes repair failover etcd etcd_archive etcd_fleet
bench: bytecode
	for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

soak: bytecode
	$(BIN)/python -m benchmarks.soak $(SOAK)

demo: $(INSTALLED)
	$(BIN)/python -m testbed demo

# Needs uv. Run it after changing the dependencies in pyproject.toml.
COMPILE := uv pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11
lock:
	$(COMPILE) --extra dev pyproject.toml --output-file requirements-dev.txt
	$(COMPILE) --no-annotate --constraint requirements-dev.txt pyproject.toml --output-file requirements.txt
	echo hatchling | $(COMPILE) --no-annotate --constraint requirements-dev.txt - --output-file requirements-build.txt
	$(BIN)/python -m scripts.check_wheels

config: $(INSTALLED)
	$(BIN)/python -m scripts.generate_config

# As pip does on installing. Under PYTHONDONTWRITEBYTECODE each process would compile the package anew.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q reconciler testbed

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
