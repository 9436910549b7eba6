PYTHON ?= python3
VENV ?= .venv
# pip's default build of torch brings gigabytes of CUDA libraries. TORCH names another, as in
# make test TORCH="torch --index-url https://download.pytorch.org/whl/cpu"
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

.PHONY: quickstart test lint docs install

quickstart: install
	$(BIN)/dreamformer quickstart

test: install
	$(BIN)/pytest -n auto --maxprocesses 8

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python docs/reference/generate.py

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	# gym-pusht asks for the build of OpenCV that needs libGL, which servers often lack.
	$(BIN)/pip install --quiet --force-reinstall --no-deps "opencv-python-headless<5"
	touch $@
