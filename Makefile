PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUDIES := $(basename $(notdir $(wildcard studies/*.toml)))
ONE_CORE := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
# Without it every worker and command in the tests compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

# Into the environment $(1): the pinned versions, or else the newest that have wheels on this machine.
install = $(1)/bin/python -m pip install --quiet --only-binary :all: --constraint constraints.txt $(2) || { \
	echo "The pinned versions did not install here, so trying unpinned ones. Results may differ in their last bits."; \
	$(1)/bin/python -m pip install --quiet --prefer-binary $(2); }

.PHONY: study results test test-slow lint verify test-cluster test-torch test-install test-platforms bench

## Run studies/rate.toml, print its verdict, and write its figures and report.
study: $(VENV)/.installed
	$(BIN)/cdrate run studies/rate.toml
	$(BIN)/cdrate plot results/rate.zarr & plot=$$!; \
	report=$$($(BIN)/cdrate report results/rate.zarr) && wait $$plot && echo "Report: $$report"

## Regenerate what is committed under results/: all of it, or one study with `make results-kernels`.
results: $(addprefix results-,$(STUDIES) guides)

## The studies in studies/training take hours and need downloads, so each runs only by name: `make results-mnist-rbm-15`.
results-%: $(VENV)/.installed-dev
	$(BIN)/cdrate run $(or $(wildcard studies/training/$*.toml),studies/$*.toml)
	$(BIN)/cdrate fit results/$*.zarr --out results/$*
	$(BIN)/cdrate plot results/$*.zarr

## The figures of the guides come from the guides' own examples, as the tests run them.
results-guides: $(VENV)/.installed-dev
	mkdir -p build results/guides
	$(BIN)/pytest -q tests/test_manual.py -k "examples and guides" --basetemp build/guides
	cp build/guides/test_examples*0/*.png results/guides/

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 -q -m "not slow"

## The tests of faults that start or wait for many real processes.
test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 -q -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

## Slow statistical checks, each with a numeric verdict.
verify: $(VENV)/.installed-dev
	$(BIN)/pytest -q -s tests/verification

## A real SLURM, a real S3 server and a really full disk, on loopback. Needs root, slurm-wlm and munge.
test-cluster: $(VENV)/.installed-dev .venv-moto/.installed
	MOTO_SERVER=$(abspath .venv-moto/bin/moto_server) $(BIN)/pytest -v tests/cluster

## The PyTorch back end against the NumPy one: on CPU tensors, and on a GPU where there is one.
test-torch: .venv-torch/.installed
	.venv-torch/bin/pytest -q tests/torch_backend

## Install from a wheel and from a git URL, outside the checkout, and run a study there.
test-install: $(VENV)/.installed-dev
	$(BIN)/pytest -v tests/installation

## Emulated ARM64 and Windows, built under build/platforms, against this machine's numbers.
test-platforms: $(VENV)/.installed-dev
	for name in arm windows; do tests/platforms/build.sh $$name build/platforms/$$name $(BIN)/python || exit 1; done
	$(BIN)/pytest -v tests/platforms

bench: $(VENV)/.installed-dev
	for script in tests/benchmarks/bench_*.py; do $(ONE_CORE) PYTHONPATH=tests $(BIN)/python $$script || exit 1; done

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cdrate needs Python 3.11 or newer: set PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(VENV),--editable .)
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,$(VENV),--editable '.[dev]')
	touch $@ $(VENV)/.installed

# PyTorch lives apart, so that every other tier shows that cdrate works without it.
.venv-torch/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-torch
	$(call install,.venv-torch,--editable '.[torch]' pytest)
	touch $@

# moto lives apart, so that its botocore need not suit s3fs.
.venv-moto/.installed:
	$(PYTHON) -m venv .venv-moto
	.venv-moto/bin/python -m pip install --quiet 'moto[s3]' flask flask-cors
	touch $@
