# Each target sets up what it needs, in .venv/ and .services/. Only Python 3.11 or later must be there.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# Tests spend much of their time waiting for servers, so more processes than cores pay. A file stays in one.
JOBS ?= 4
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-platforms test-faults services chaos bench lint constraints

demo: .venv/.product
	$(BIN)/cohortwatch demo $(ARGS)

test: .venv/.tests
	$(BIN)/python -m tests.services --install-tools
	$(PYTEST) $(ARGS)

# A Kubernetes API server, Apicurio, and the alerting tests again on Prometheus 3.
test-platforms: .venv/.tests
	$(BIN)/python -m tests.services --install-tools
	COHORTWATCH_PROMETHEUS=3 $(PYTEST) $(ARGS) tests/platforms \
		tests/deploy/test_rules.py tests/deploy/test_routes.py tests/deploy/test_dashboards.py \
		tests/integration/test_on_call.py

# Three brokers through faults, an upgrade from the first release, large backlogs and broken monitors.
test-faults: JOBS = 2
test-faults: .venv/.tests
	$(PYTEST) $(ARGS) tests/faults

services: .venv/.tests
	$(BIN)/python -m tests.services

chaos: .venv/.tests
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.tests
	$(BIN)/python -m benchmarks.engines $(ARGS)

lint: .venv/.tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Pins the newest versions that pyproject.toml allows, for every platform and Python.
constraints: .venv/.tests
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile pyproject.toml --extra test --universal --python-version 3.11 --upgrade \
		--quiet --no-header --no-annotate --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing cohortwatch into .venv"
	$(INSTALL) -e .
	@touch $@

.venv/.tests: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing cohortwatch and its test tools into .venv"
	$(INSTALL) -e '.[test]'
	@touch $@ .venv/.product
