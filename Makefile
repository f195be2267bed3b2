# `make bench` and `make clients-bettermdptools` need 3.14. The other targets also run on 3.15.
# Give each Python its own environment: make test PYTHON=python3.15 VENV=.venv-3.15
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# For `make clients`. On Linux, add to TORCH the --index-url of PyTorch's CPU build to save gigabytes.
TORCH ?= torch

# pip skips the bytecode, most of which is never used, so Python must cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint pytest bench clients
.PRECIOUS: .venv-%/installed

demo: $(VENV)/installed
	$(BIN)/gridworlds solve RussellNorvigGridworld-v0 --plot russell-norvig.png

# mypy uses one core, so the tests run concurrently with it.
test: $(VENV)/installed-test
	$(MAKE) -j2 lint pytest

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-slow: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto -m slow

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(SECTIONS)

clients: clients-sb3 clients-bettermdptools clients-gym clients-minigrid clients-video

clients-%: .venv-%/installed
	.venv-$*/bin/pytest -q tests/clients/test_$(subst sb3,stable_baselines3,$*).py

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	$(if $(filter sb3,$*),.venv-$*/bin/pip install -q $(TORCH))
	.venv-$*/bin/pip install -q -e ".[test-$*]"
	touch $@

.venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install -q --prefer-binary -e ".[bench]"
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -e .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install -q --no-compile -e ".[test]"
	touch $@
