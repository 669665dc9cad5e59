# Each target sets up what it needs in .venv. ARGS goes to its command: make demo ARGS=--headless
PYTHON ?= python3
export PYTHON
BIN := .venv/bin
REQUIRE := sh deploy/require.sh

.PHONY: help install demo test lint faults bench accuracy stack-up stack-down servers

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1: /p' Makefile

install: .venv/installed-train ## the command .venv/bin/learnstream, able to train
	@echo "Compiling the models, which can take a minute" >&2
	@$(BIN)/python -m learnstream.web.precompile

demo: .venv/installed ## a simulated class, live in the browser
	@$(BIN)/learnstream demo $(ARGS)

test: servers ## every test, on real Kafka and Redis
	@$(REQUIRE) openssl curl node npm tsc chromium nginx
	@# Compiles the kernels once, so that no test's timeout pays for it.
	@$(BIN)/learnstream demo --headless --students 1 >/dev/null
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev ## format, style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: servers ## the long fault run, on three brokers and a Redis Cluster
	$(BIN)/python -m tests.faults $(ARGS)

bench: servers ## the figures of docs/performance.md and benchmarks/speed/README.md
	$(BIN)/python -m benchmarks $(ARGS)

accuracy: .venv/installed-dev ## the figures of docs/accuracy.md and benchmarks/accuracy/README.md
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

stack-up: .venv/installed ## Kafka on 127.0.0.1:9092 and Redis on 127.0.0.1:6379
	@$(BIN)/python -m deploy.stack up

stack-down: ## stop them, and keep their data
	@$(PYTHON) -m deploy.stack down

servers: .venv/installed-dev
	@$(REQUIRE) java mvn redis-server
	@$(BIN)/python -m deploy.stack fetch

.venv/installed: pyproject.toml
	@sh deploy/install.sh
	@touch $@

.venv/installed-train: pyproject.toml
	@sh deploy/install.sh train
	@touch $@ .venv/installed

.venv/installed-dev: pyproject.toml
	@sh deploy/install.sh train,dev
	@touch $@ .venv/installed .venv/installed-train
