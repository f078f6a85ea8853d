# Every target first sets up whatever is missing: system packages, Python 3.11 and the pinned libraries.
ARGS ?= --gin_file=drq_small.gin --env=dmc:finger-spin
BIN := .venv/bin

.PHONY: train test lint install

train: install
	$(BIN)/python launch/train.py $(ARGS)

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/ready

.venv/ready: setup.cfg constraints.txt
	sh scripts/install.sh
	touch $@
