PYTHON ?= python3
BIN := .venv/bin
# More processes than cores, since the tests often wait.
JOBS ?= 4

.PHONY: demo check test matrix soak bench lint lock schemas reference

demo: .venv/installed
	@$(BIN)/condorbus demo

check: lint
	CONDORBUS_TEST_NO_SERVERS=1 $(BIN)/pytest -n $(JOBS) -r fE $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m tests.servers.install
	$(BIN)/pytest -n $(JOBS) $(ARGS)

matrix:
	CONDORBUS_TEST_MATRIX=1 $(MAKE) test

soak:
	CONDORBUS_TEST_FAULTS=$${CONDORBUS_TEST_FAULTS:-200} $(MAKE) test JOBS=0 ARGS='tests/faults -s $(ARGS)'

bench: .venv/installed-dev
	$(BIN)/python -m tests.servers.install
	$(BIN)/python -m benchmarks $(ARGS)

# mypy must see the checkout under the name that it installs as.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../.. build/typing/condorbus
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		condorbus/cli condorbus/common condorbus/consumers condorbus/producers
	$(BIN)/lint-imports

lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

schemas: .venv/installed
	$(BIN)/condorbus --namespace condorbus schema >docs/api/asyncapi.json
	for name in snapshot change record summary hostmap poll look gap count refill rename expiry check finding; do \
		$(BIN)/condorbus schema $$name >docs/api/$$name.schema.json; done

reference: .venv/installed
	$(BIN)/python -m tests.reference

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("condorbus needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	@touch $@ .venv/installed
