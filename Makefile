PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-agents test-long chaos recording lint bench schemas pins

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "remit needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	@touch $@

demo: install
	@$(BIN)/python examples/demo.py $(if $(REPO),"$(REPO)") $(if $(AGENT),--agent "$(AGENT)")

test: install
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal
	$(BIN)/python -m tests.agents --numprocesses 2

# All four real agents. `test` runs Claude and Codex.
test-agents: install
	$(BIN)/python -m tests.agents --all -m "long or not long"

test-long: install
	$(BIN)/python -m pytest -m long

# 200 missions under random faults. `test-long` has a short round.
chaos: install
	$(BIN)/python -m tests.chaos $(if $(SEED),--seed $(SEED))

# Once for each release. See docs/faults.md.
recording: install
	$(BIN)/python -m tests.upgrades

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

schemas: install
	$(BIN)/python -m remit.definitions.schemas schemas

# Resolves the dependencies afresh, and pins what it finds.
pins:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/python -m pip install --quiet --editable '.[dev]'
	build/pins/bin/python -m pip list --format freeze --exclude remit --exclude pip > requirements.txt
