PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test test-gpu lint

run: .venv/installed
	$(BIN)/emoelicitor reply "I failed my driving test again." --reaction happiness --num-replies 3 --seed 0

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# It installs nothing, so that it runs on a machine's own build of torch.
test-gpu:
	$(PYTHON) -m pytest tests/gpu

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP_INSTALL) --editable ".[demo,openai,dev]"
	touch $@
