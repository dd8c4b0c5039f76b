PYTHON ?= python3
# To test on another Python: make test PYTHON=python3.14 VENV=build/venv-3.14
VENV := .venv
BIN := $(VENV)/bin
DEMO := build/linear
# An editable install leaves the source as it is, where any other has bytecode.
COMPILE := $(BIN)/python -m compileall -q src/tilewright/*.py src/tilewright/*/

export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: run test test-slow frameworks lint example install plugin bench docs clean

## Lower a loop nest and a pruned layer, and check the values at every level.
run: $(VENV)/.core
	$(BIN)/tilewright-run examples/gemm.mlir -p lower-to-bir --check-passes --profile
	$(BIN)/python examples/linear_data.py $(DEMO)
	$(BIN)/tilewright-pack $(DEMO)/model.safetensors -o $(DEMO)/packed.safetensors
	$(BIN)/tilewright-run examples/linear.mlir --sparse arg1=2:4 --input $(DEMO)/x.npy \
	    --input $(DEMO)/model.safetensors:up.weight --input $(DEMO)/model.safetensors:up.bias \
	    -p lower-to-bir --check-passes --profile --expect arg3=$(DEMO)/y.npy
	$(BIN)/tilewright-run examples/linear.mlir --sparse arg1=2:4 --compare bf16,fp8,sparse

test: $(VENV)/.test
	$(COMPILE)
	$(BIN)/lit --verbose --succinct test
	$(BIN)/pytest -q --numprocesses auto --dist worksteal -m 'not slow'

## The longer random tests, and every page of the manual as a reader would follow it.
test-slow: $(VENV)/.test
	$(COMPILE)
	$(BIN)/pytest -q --numprocesses auto --dist worksteal -m slow

## Install JAX and PyTorch, so that the tests which need them do not skip.
frameworks: $(VENV)/.pallas
	$(BIN)/pip install --quiet torch==2.13.0

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

## Prune, quantise and compile layers of a real model, which this downloads (90 MB).
example: $(VENV)/.examples
	$(BIN)/python examples/minilm_layer.py
	$(BIN)/python examples/minilm_modes.py
	$(BIN)/python examples/minilm_encoder.py

## Install from a wheel and from this clone's last commit, and use each outside the checkout.
install:
	PYTHON=$(PYTHON) bash test/install.sh

## Install Tilewright and the example plugin in a clean environment, and run the plugin's test.
plugin:
	rm -rf build/plugin-venv build/lib
	$(PYTHON) -m venv build/plugin-venv
	build/plugin-venv/bin/pip install --quiet . ./examples/plugin lit filecheck
	PATH="$(CURDIR)/build/plugin-venv/bin:$$PATH" lit --verbose examples/plugin/test

docs: $(VENV)/.core
	$(BIN)/python docs/generate_stubs.py
	$(BIN)/python docs/generate_reference.py

## All the benchmarks, or some: make bench NAMES="matmuls kernels".
bench: $(VENV)/.test
	$(COMPILE)
	$(BIN)/python test/bench/run.py $(NAMES)

clean:
	rm -rf $(VENV) build

$(VENV)/.core: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	$(COMPILE)
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.examples $(VENV)/.pallas: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
