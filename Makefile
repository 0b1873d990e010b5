PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: demo setup test test-real conformance bench lint docs requirements

demo: $(READY)
	$(BIN)/fusion run invoices
	$(BIN)/fusion report invoices

setup: $(READY)

test: $(READY)
	$(BIN)/pytest -n 2

# One process, so that all tests share one CDAP server. docs/checks.md lists what these two need.
test-real: $(READY)
	$(BIN)/python -m tests.support.real.tools
	$(BIN)/pytest -m "real and not conformance"

conformance: $(READY)
	$(if $(PLUGINS),,$(error Name the directory of the wrangler-transform and google-cloud jars: make conformance PLUGINS=DIR))
	FUSION_PLUGINS="$(abspath $(PLUGINS))" $(BIN)/pytest -m conformance

# PLUGINS=DIR adds the real CDAP and Wrangler as peers. ARGS=--help shows how to run a part.
bench: $(READY)
	$(BIN)/python -m bench $(if $(PLUGINS),--plugins "$(PLUGINS)") $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the generated parts of the docs, the JSON Schema and the inventories.
docs: $(READY)
	FUSION_REGENERATE=1 $(BIN)/pytest -k is_current

# Run this after changing the dependencies in pyproject.toml. It keeps the pins that still fit; UPGRADE=1 renews all.
requirements: $(READY)
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.15 --quiet --no-annotate \
		--custom-compile-command "make requirements" --output-file requirements.txt $(if $(UPGRADE),--upgrade)

$(READY): requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or later is needed: make PYTHON=python3.15")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements.txt
	test -x $(BIN)/fusion || $(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(BIN)/python -m compileall -q stack function_src
	touch $@
