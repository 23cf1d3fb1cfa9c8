PYTHON ?= python3
EXTRAS ?= dev
PROFILE :=
PROFILES := $(wildcard f5bench/templates/profile_*.yaml recipes/profile_*.yaml)
CHOSEN := $(filter %/profile_$(PROFILE).yaml,$(PROFILES))
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: leaderboard profile test lint benchmark

leaderboard: profile .venv/installed
	test -e .git || "$(BIN)/dvc" config --local core.no_scm true
ifeq ($(PROFILE),nano)
	"$(BIN)/dvc" repro recipes/dvc.yaml
endif
	"$(BIN)/dvc" repro

# `make PROFILE=paper` copies that profile to params.yaml, but only over an unedited copy of a profile.
profile:
ifneq ($(PROFILE),)
	@test -n "$(CHOSEN)" || { echo "PROFILE must be one of: $(patsubst profile_%.yaml,%,$(notdir $(PROFILES)))" >&2; exit 2; }
	@for known in $(PROFILES); do \
	  if test ! -e params.yaml || cmp -s $$known params.yaml; then exec cp $(CHOSEN) params.yaml; fi; \
	done; \
	echo "params.yaml was edited, so it is kept. Run it with plain make, or move it away to use $(PROFILE)." >&2; exit 2
endif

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
