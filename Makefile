PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt --editable

.DEFAULT_GOAL := help
.PHONY: help demo test lint format bench constraints

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-12s %s\n", $$1, $$2}'

demo: .venv/.demo ## Show one search of a real local Mem0, direct and governed
	@$(BIN)/memsieve demo

test: .venv/.dev ## Run the tests against real servers (ARGS go to pytest)
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/.dev ## Measure the proxy against the baseline (ARGS go to the benchmark)
	$(BIN)/python -m benchmarks.proxy $(ARGS)

constraints: | $(UV) ## Pin what pyproject.toml needs (ARGS=--upgrade moves every pin)
	$(UV) pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--fork-strategy fewest --no-header --no-annotate --output-file constraints.txt $(ARGS)
	$(UV) pip compile --quiet tests/support/older-sdks.in --universal --python-version 3.11 \
		--fork-strategy fewest --no-header --no-annotate --output-file tests/support/older-sdks.txt $(ARGS)

$(UV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("memsieve needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.demo: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) '.[demo]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(UV)
	$(INSTALL) '.[all]' --group dev
	@touch $@ .venv/.demo
