PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROVIDER := tests/server/provider
BUNDLE := src/headrace/server/static/index.html
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

# The groups of system packages that the goals need. One call installs them all, as apt cannot run twice at once.
PACKAGE_GROUPS := $(if $(wildcard $(BIN)/python),,python)
PACKAGE_GROUPS += $(if $(filter editor test lint installs bench,$(MAKECMDGOALS)),node)
PACKAGE_GROUPS += $(if $(filter test bench,$(MAKECMDGOALS)),tests)

.PHONY: demo serve editor quick test lint installs bench docs clean system-packages

demo: $(VENV)/.run
	$(BIN)/headrace run examples/validate/validate.flow.yaml

serve: $(VENV)/.run $(if $(shell command -v npm),$(BUNDLE))
	$(BIN)/headrace serve examples

editor: $(BUNDLE)

quick: $(VENV)/.dev
	$(BIN)/pytest --quick --numprocesses auto

test: $(VENV)/.dev $(PROVIDER)/node_modules $(BUNDLE)
	PYTHON=$(BIN)/python bash scripts/system_packages.sh browser
	npm test --silent --prefix editor
	$(BIN)/pytest --numprocesses auto

lint: $(VENV)/.dev editor/node_modules/.all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/openapi.py | npm run --silent --prefix editor types
	npm run --silent --prefix editor lint

installs: $(VENV)/.dev
	PYTHON=$(abspath $(BIN))/python bash scripts/check_installs.sh

bench: $(VENV)/.bench $(BUNDLE)
	PYTHON=$(BIN)/python bash scripts/system_packages.sh browser
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/formats.py
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/planning.py
	$(BIN)/python benchmarks/steps.py
	$(BIN)/python benchmarks/actions.py
	$(BIN)/python benchmarks/formulas.py
	$(BIN)/python benchmarks/reshape.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/queries.py
	$(BIN)/python benchmarks/databases.py
	$(BIN)/python benchmarks/profiles.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/always_on.py
	$(BIN)/python benchmarks/crashes.py
	$(BIN)/python benchmarks/server.py
	$(BIN)/python benchmarks/editor.py
	$(BIN)/python benchmarks/cluster.py

docs: $(VENV)/.run
	$(BIN)/python scripts/steps_page.py > docs/steps.md
	$(BIN)/python scripts/functions_page.py > docs/functions.md
	$(BIN)/python scripts/commands_page.py > docs/commands.md

clean:
	rm -rf $(VENV) dist editor/node_modules $(dir $(BUNDLE))

system-packages:
	@PYTHON=$(PYTHON) bash scripts/system_packages.sh $(strip $(PACKAGE_GROUPS))

$(BUNDLE): editor/node_modules/.all editor/index.html editor/vite.config.ts $(shell find editor/src -type f ! -name '*.d.ts')
	npm run --silent --prefix editor build -- --logLevel error

# Installing Headrace leaves there only what builds the editor.
editor/node_modules/.all: editor/package-lock.json | $(VENV)/.run
	npm ci --silent --ignore-scripts --prefix editor
	touch $@

$(PROVIDER)/node_modules: $(PROVIDER)/package-lock.json | system-packages
	npm ci --silent --prefix $(PROVIDER)
	touch $@

$(BIN)/python: | system-packages
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Headrace needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

# An editable install is not byte-compiled, and where Python may not write bytecode it would compile at every start.
$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.run
	$(INSTALL) '.[$*]'
	touch $@
