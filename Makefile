PYTHON ?= python3
EXTRAS ?= dev
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: leaderboard test lint benchmark

leaderboard: .venv/installed
	test -e .git || "$(BIN)/dvc" config --local core.no_scm true
	"$(BIN)/dvc" repro

test: .venv/installed
	OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

benchmark: .venv/installed
	"$(BIN)/pytest" tests/benchmarks -o addopts=--import-mode=importlib

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
