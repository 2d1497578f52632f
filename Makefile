# Each of demo, test, bench and lint sets up what it needs: a virtual environment, dependencies and the C libraries.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-newest bench browser lint setup native clean

demo: setup
	$(BIN)/python examples/demo.py

test: setup
	$(MAKE) -C c test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests that touch JAX's private parts, with the newest JAX that PYTHON can have: `make test-newest PYTHON=python3.13`.
test-newest: native
	test -x .venv-newest/bin/pip || $(PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --disable-pip-version-check --editable '.[jax]' pytest pytest-xdist
	.venv-newest/bin/pytest --numprocesses auto --maxprocesses 4 tests/jax_switch tests/api/test_jit*.py

# `make bench SUITE=scripts` runs benchmarks/scripts instead, and likewise for the files beside it. ARGS go to either:
# `ARGS=libraries` picks the library programs, and `ARGS=--write` puts the table into docs/performance.md.
bench: setup
	$(if $(filter scripts libraries,$(SUITE) $(ARGS)),$(BIN)/pip install --quiet -r benchmarks/requirements.txt)
	$(BIN)/python -m benchmarks$(SUITE:%=.%) $(ARGS)

# An interactive page that runs a JAX program as WebAssembly.
browser: setup
	$(MAKE) -C examples/browser

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: native .venv/installed
	@$(BIN)/python -m compileall -q pyxla plugins
	@$(BIN)/python -m pyxla_cpu.build.installed

native:
	$(MAKE) -s -C c
	$(MAKE) -s -C plugins/pyxla_cpu/runtime
	$(MAKE) -s -C plugins/pyxla_jax

.venv/installed: pyproject.toml | native
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

clean:
	$(MAKE) -C c clean
	$(MAKE) -C plugins/pyxla_cpu/runtime clean
	$(MAKE) -C plugins/pyxla_jax clean
	rm -rf .venv .venv-newest dist plugins/pyxla_cpu/build/objects
