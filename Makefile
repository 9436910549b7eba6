PYTHON ?= python3
VENV ?= .venv
# pip's default build of torch brings gigabytes of CUDA libraries. TORCH names another, as in
# make test TORCH="torch --index-url https://download.pytorch.org/whl/cpu"
TORCH ?= torch
# PyBullet is compiled with these. Its pictures take twice as long under the usual -O2.
PYBULLET_FLAGS ?= -O3
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet

.PHONY: quickstart test lint docs install pybullet torch gpu gpu-tests gpu-bench gpu-graph gpu-layout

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
	$(PIP) numpy setuptools
	$(MAKE) --jobs 2 pybullet torch
	$(PIP) --editable ".[dev,pusht]"
	$(PIP) --no-deps "gym-pusht>=0.1.8"
	touch $@

# It gives pictures as arrays only if it finds NumPy as it is compiled.
pybullet:
	CXXFLAGS="$(PYBULLET_FLAGS) -DNDEBUG" $(PIP) --no-build-isolation pybullet
torch:
	$(PIP) $(TORCH)
