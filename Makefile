# Each target sets up .venv by itself. `make VENV=...` uses another environment.
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin

export PATH := $(BIN):$(PATH)

.PHONY: fuzz mutants test-oldest
.PHONY: example test test-quick notebooks test-notebooks lint clean

example: $(VENV)/.installed
	@"$(BIN)/python" examples/tour.py

test: $(VENV)/.installed-test
	"$(BIN)/lit" -sv tests/filecheck
	"$(BIN)/pytest" -q -n auto

test-quick: $(VENV)/.installed-test
	"$(BIN)/pytest" -q -n auto --quick tests/pytest

# The least version of each dependency that pyproject.toml allows.
OLDEST = 'xdsl==0.73.*' 'numpy==2.0.*' 'ml_dtypes==0.7.*' 'jinja2==3.1.0' 'llvmlite==0.50.*'
OLDEST_TESTS ?= compat dialects commands/test_mlir_opt.py models/test_op_models.py \
	backend/lowering/test_edge_values.py backend/for_xdsl/test_lower_for_xdsl.py explainer/test_explain.py
OLDEST_BIN = $(abspath $(VENV))/oldest/bin
test-oldest:
	$(PYTHON) -m venv $(VENV)/oldest
	"$(OLDEST_BIN)/pip" install -q -e '.[llvm,riscv,test]' $(OLDEST)
	"$(OLDEST_BIN)/lit" -sv tests/filecheck/dialects tests/filecheck/transforms
	"$(OLDEST_BIN)/pytest" -q -n auto $(addprefix tests/pytest/,$(OLDEST_TESTS))

FUZZ ?= --count 20000 --each 1 --always bufferize --jobs 2
FUZZ_BUDGETS ?= --count 5000 --jobs 2
fuzz: $(VENV)/.installed-test
	PYTHONPATH=tests/pytest "$(BIN)/python" -m generator $(FUZZ)
	PYTHONPATH=tests/pytest "$(BIN)/python" -m generator.budgets $(FUZZ_BUDGETS)

mutants: $(VENV)/.installed-test
	PYTHONPATH=tests/pytest "$(BIN)/python" -m generator.mutants

notebooks: $(VENV)/.installed-notebooks
	"$(BIN)/jupyter" lab --ServerApp.root_dir=. notebooks/0-primer.ipynb

test-notebooks: $(VENV)/.installed-notebooks
	"$(BIN)/jupyter" execute --timeout 300 notebooks/*.ipynb

lint: $(VENV)/.installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports" --no-cache
	"$(BIN)/pyright" --pythonpath "$(BIN)/python"

clean:
	rm -rf .venv build dist *.egg-info

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install -q -e '.[llvm,riscv,$*]'
	touch $@
