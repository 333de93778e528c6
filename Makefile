# `make run` and `make test` need only Python 3.11 or later. They use uv where it is present.
PYTHON ?= python3
ARGS ?= run Acrobot-v1 --minutes 2
BIN := .venv/bin
QUICK := evolution/test_loop.py evolution/test_requests.py test_extending.py operators programs \
    searches controllers/test_bandit.py runner/test_planning.py llm/test_replies.py util
UV := $(shell command -v uv)

.PHONY: run test quick lint bench screenshots

run: .venv/.run
	$(BIN)/rsi-tui $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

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
	$(if $(UV),uv venv --quiet --seed,$(PYTHON) -m venv) .venv

.venv/.run: EXTRAS = box2d,video
.venv/.dev: EXTRAS = dev
.venv/.bench: EXTRAS = bench
.venv/.run .venv/.dev .venv/.bench: pyproject.toml | $(BIN)/python
	@echo "Installing. The first time takes minutes, since torch is large."
	$(if $(UV),uv pip install --python $(BIN)/python,$(BIN)/python -m pip install --no-compile) --quiet -e '.[$(EXTRAS)]'
	@# Compiles just what runs use: a sandbox cannot write bytecode, and all of torch takes minutes.
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import rsi_tui.cli.main, rsi_tui.cli.run_commands, \
	    rsi_tui.app.application, rsi_engine.runner.process, rsi_engine.llm.client, \
	    rsi_engine.operators.tune.burst, rsi_sandbox.backends.docker.backend, \
	    bs4, gymnasium.envs.classic_control, jinja2.sandbox, numpy.random, plotext, scipy.stats'
	@touch .venv/.run $@
