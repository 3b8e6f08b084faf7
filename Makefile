PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run ui test acceptance lint format bench outputs constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q streetnet_platform assets resources
	touch $@

streetnet.toml: | $(INSTALLED)
	$(BIN)/streetnet init --preset demo --config $@

run: $(INSTALLED) streetnet.toml
	$(BIN)/streetnet run

ui: $(INSTALLED) streetnet.toml
	$(BIN)/streetnet ui

test: $(INSTALLED)
	$(BIN)/pytest -m "not acceptance" --numprocesses 2 --dist loadfile

acceptance: $(INSTALLED)
	$(BIN)/pytest -m acceptance --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks $(ONLY)

# Records what each step makes. Run it after raising a version in pipeline/versions.py.
outputs: $(INSTALLED)
	$(BIN)/python tests/step_outputs.py

# Pins what is installed now. Run it once the tests pass on newer versions.
constraints:
	{ echo "# The versions that the tests passed with. Written by: make constraints"; \
	  $(BIN)/pip list --format freeze --exclude-editable --exclude pip; } > constraints.txt
