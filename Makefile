PYTHON ?= python3
VENV ?= .venv
# pip's default build of torch brings gigabytes of CUDA libraries. TORCH names another, as in
# make test TORCH="torch --index-url https://download.pytorch.org/whl/cpu"
TORCH ?= torch
BIN := $(VENV)/bin

.PHONY: quickstart test lint docs install gpu gpu-tests gpu-bench gpu-graph gpu-layout

quickstart: install
	$(BIN)/dreamformer quickstart

test: install
	$(BIN)/pytest -n auto --maxprocesses 8

# All that needs a GPU, with no network and no simulator. It goes on past a failure.
gpu:
	$(MAKE) --keep-going gpu-tests gpu-bench gpu-graph gpu-layout

BENCH := $(BIN)/dreamformer bench --device cuda --repeats 3
gpu-tests: install
	$(BIN)/pytest -m gpu --tb=short tests/model/test_rollouts.py tests/training
gpu-bench: install
	$(BENCH) --only imagination --only agent_update --only world_model_update
gpu-graph: install
	$(BENCH) --only agent_update --set agent.cuda_graph=true
gpu-layout: install
	$(BENCH) --only world_model_update --set tokenizer.channels_last=false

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
	$(BIN)/pip install --quiet numpy setuptools $(TORCH)
	# PyBullet is compiled, which takes minutes. It gives pictures as arrays only if it finds NumPy.
	$(BIN)/pip install --quiet --no-build-isolation pybullet
	$(BIN)/pip install --quiet --editable ".[dev,pusht]"
	$(BIN)/pip install --quiet --no-deps "gym-pusht>=0.1.8"
	touch $@
