PYTHON ?= python3
BIN := .venv/bin
# Without compiled bytecode, every start of a command takes several times longer.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

.PHONY: install demo test lint test-wheel test-services bench accuracy constraints

install: .venv/.installed

demo: install
	$(BIN)/ranklens demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: install
	$(INSTALL) --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-wheel: | $(BIN)/uv
	$(BIN)/uv build --quiet --wheel --clear --out-dir dist
	PYTHON=$(PYTHON) .ci/wheel dist/*.whl

# Needs Java 17, Chromium and a Trino server: .ci/run shows how to get them.
# In the order of their names, the slowest file starts first.
test-services: .venv/.services
	$(BIN)/pytest -m services --numprocesses 2 --dist loadfile --no-loadscope-reorder

bench: .venv/.peers
	for script in benchmarks/speed_*.py; do $(BIN)/python -m benchmarks.$$(basename $$script .py) $(ARGS) || exit; done

accuracy: .venv/.peers
	for script in benchmarks/accuracy_*.py; do $(BIN)/python -m benchmarks.$$(basename $$script .py) || exit; done

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		--group test --group lint --group services --group bench pyproject.toml -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[xlsx]' --group test
	touch $@

.venv/.services: .venv/.installed
	$(INSTALL) --editable '.[spark,trino,airflow]' --group services
	$(BIN)/python -m pip install --quiet torch==2.13.0
	touch $@

.venv/.peers: .venv/.installed
	$(INSTALL) --group bench
	touch $@
