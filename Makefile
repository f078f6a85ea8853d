# Every target first sets up whatever is missing: system packages, Python 3.11 and the pinned libraries.
ARGS ?= --gin_file=drq_small.gin --env=dmc:finger-spin
BIN := .venv/bin
# mypy has an environment of its own, because TF-Agents pins a typing-extensions that is too old for it.
MYPY := .tools/bin/uv tool run --quiet --python .venv mypy==2.5.0

.PHONY: train test lint install

train: install
	$(BIN)/python launch/train.py $(ARGS)

test: install
	$(BIN)/pytest -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MYPY) --python-executable $(BIN)/python

install: .venv/ready

.venv/ready: setup.cfg constraints.txt .python-version
	sh scripts/install.sh
	touch $@
