PYTHON ?= python3
BIN := .venv/bin
FOLDERS := cli eventlog models rules stream training

.PHONY: install demo test lint docs bench soak kafka

install: .venv/installed

.venv/installed: pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "floorcast needs Python 3.11 or later. Name one: make PYTHON=python3.12"; exit 1; }
	@echo "Installing into .venv. The first time takes some minutes, mostly for PyTorch."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
ifdef TORCH_INDEX
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --index-url $(TORCH_INDEX) torch
endif
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/floorcast demo

# Many tests wait for a broker or a server, so four processes pay even on two cores.
test: install
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

# mypy cannot follow setuptools' package-dir, so it reads the folders through links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/floorcast
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/typing/floorcast/$$folder; done
	$(BIN)/mypy

docs: install
	$(BIN)/python docs/generate.py

bench: install
	$(BIN)/python benchmarks/engine
	$(BIN)/python benchmarks/kafka
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/first_release.py floor
	$(BIN)/python benchmarks/planner_commands.py
	$(BIN)/python benchmarks/planning.py speed
	$(BIN)/python benchmarks/sources.py
	$(BIN)/python benchmarks/board.py

soak: install
	$(BIN)/python benchmarks/soak_server.py
	$(BIN)/python benchmarks/soak_kafka.py

kafka:
	deploy/kafka/run
