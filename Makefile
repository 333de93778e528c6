# `make run` and `make test` need only Python 3.11 or later. They fetch uv if it is not there.
PYTHON ?= python3
ARGS ?= run Acrobot-v1 --minutes 2
BIN := .venv/bin
QUICK := search/test_loop.py search/test_requests.py search/algorithms test_extending.py proposing \
    files tuning search/controllers/test_bandit.py launching/test_planning.py util
UV := $(or $(shell command -v uv),$(BIN)/uv)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python

.PHONY: run test quick lint bench screenshots

# torch and ffmpeg are most of a full install, and few commands use them.
run: .venv/$(if $(filter train lab replay --record,$(ARGS)),.full,.run)
	$(BIN)/rsi-tui $(ARGS)

# Tests start hundreds of Pythons, and without bytecode each would compile what it imports.
test quick: export PYTHONDONTWRITEBYTECODE :=

test: .venv/.dev
	@# A sandbox cannot write bytecode, so this compiles what only sandboxes import.
	@$(BIN)/python -c 'import gymnasium.envs.toy_text, pygame, sklearn.neighbors' > /dev/null
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

quick: .venv/.dev
	$(BIN)/pytest -q -n 2 -m "not docker" $(addprefix tests/engine/,$(QUICK))

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ONLY)

screenshots: .venv/.dev
	$(BIN)/python screenshots/take.py

$(BIN)/python:
ifeq ($(UV),$(BIN)/uv)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile uv
else
	$(UV) venv --quiet --seed .venv
endif

.venv/.run .venv/.full: EXTRAS = video
.venv/.dev: EXTRAS = dev
.venv/.bench: EXTRAS = bench
.venv/.run: WITHOUT = torch imageio-ffmpeg
.venv/.run .venv/.full .venv/.dev .venv/.bench: pyproject.toml | $(BIN)/python
	@echo "Installing$(if $(WITHOUT),,. The first time takes minutes: torch is 5 GB)."
	@printf "%s; sys_platform == 'never'\n" $(WITHOUT) > .venv/left-out.txt
	$(INSTALL) $(if $(WITHOUT),--overrides .venv/left-out.txt) -e '.[$(EXTRAS)]'
	@$(INSTALL) 'gymnasium[box2d]' 2>/dev/null \
	    || echo "Box2D could not be compiled, so LunarLander and BipedalWalker are missing."
	@# Compiles just what runs use: a sandbox cannot write bytecode, and all of torch takes minutes.
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import rsi_tui.cli.main, rsi_tui.cli.run_commands, \
	    rsi_tui.app.application, rsi_engine.launching.process, rsi_engine.proposing.operators.tune.burst, \
	    rsi_sandbox.backends.docker.backend, gymnasium.envs.classic_control, numpy.random, plotext'
	@touch .venv/.run $@
