# `make` exports the simulation and builds the page in build/; `make serve` also shows it at http://localhost:8000.
# On Debian it needs clang, lld, wasi-libc and libclang-rt-dev-wasm32. Or set WASM_CC="zig cc -target wasm32-wasi".
VENV_PYTHON = ../../.venv/bin/python
PYTHON ?= $(VENV_PYTHON)
BUILD ?= build

.PHONY: page serve clean
.DELETE_ON_ERROR:

page: $(BUILD)/waves.wasm
	cp index.html page.mjs $(BUILD)

serve: page
	$(PYTHON) -m http.server --bind localhost --directory $(BUILD)

$(BUILD)/waves.wasm: waves.py | $(filter $(VENV_PYTHON),$(PYTHON))
	$(PYTHON) -m pyxla export waves.py:module $(BUILD) --name waves --target wasm
	$(MAKE) -C $(BUILD)

$(VENV_PYTHON):
	$(MAKE) -C ../.. setup

clean:
	rm -rf build
