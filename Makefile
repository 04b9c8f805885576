PYTHON ?= python3
DATA ?= data
TORCH ?= torch==2.13.0
DEVICE ?= auto
FROM ?= wheel git
PYTEST = OMP_WAIT_POLICY=passive OMP_NUM_THREADS=1 .venv-test/bin/pytest -q --numprocesses 2 --dist worksteal

export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: help demo test test-all test-sklearn lint docs installs bench gpu clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: .venv/installed ## Install the package, and learn a distance between handwritten digits
	@.venv/bin/marginlearn demo

test: lint ## Run the linters and the quick tests, as CI does
	$(PYTEST) -m "not slow"

test-all: lint ## Run the slow tests too: clusters, kills, memory and long fits
	$(PYTEST)

test-sklearn: .venv-test/installed ## Run scikit-learn's own SVM tests on our estimators
	.venv-test/bin/python checks/sklearn_suite.py

lint: .venv-test/installed ## Check style, types and the import layers
	.venv-test/bin/ruff format --check .
	.venv-test/bin/ruff check .
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

docs: .venv-test/installed ## Build the manual as a site, in build/site. A broken link fails
	rm -rf build/site
	.venv-test/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . build/site
	cp build/site/README.html build/site/index.html

installs: ## Run the jobs in clean installs, FROM="wheel git" or FROM=lowest
	for mode in $(FROM); do $(PYTHON) checks/install.py $$mode --torch "$(TORCH)" || exit; done

bench: .venv/installed ## Time marginlearn beside its peers, on the data sets in DATA=DIR
	.venv/bin/python -m pip install --quiet --disable-pip-version-check "$(TORCH)" --editable ".[ann,serve,text]" \
		catboost xrfm bm25s PyStemmer cleanlab psutil pytorch-metric-learning
	.venv/bin/python benchmarks/run.py --data "$(DATA)"
	.venv/bin/python benchmarks/shapes.py --data "$(DATA)"
	.venv/bin/python benchmarks/budget.py --data "$(DATA)"
	.venv/bin/python benchmarks/tables.py --data "$(DATA)"
	.venv/bin/python benchmarks/linking.py --data "$(DATA)"
	.venv/bin/python benchmarks/search.py --data "$(DATA)"
	.venv/bin/python benchmarks/encoding.py --data "$(DATA)"
	.venv/bin/python benchmarks/clustering.py --data "$(DATA)"
	.venv/bin/python benchmarks/audit.py --data "$(DATA)"
	.venv/bin/python benchmarks/rejecting.py --data "$(DATA)"
	.venv/bin/python benchmarks/serving.py --data "$(DATA)"
	.venv/bin/python benchmarks/startup.py --data "$(DATA)"
	.venv/bin/python benchmarks/export.py --data "$(DATA)"

gpu: .venv-test/installed ## Test and time the networks on a GPU, or on DEVICE=cpu, cuda:1 or mps
	TEST_DEVICE="$(DEVICE)" .venv-test/bin/pytest -q tests/deep/test_gpu.py
	.venv-test/bin/python benchmarks/gpu.py --device "$(DEVICE)"

clean: ## Remove compiled kernels and other caches
	find src tests benchmarks -name __pycache__ -prune -exec rm -r {} +
	rm -rf build .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

.venv/installed: EXTRAS =
.venv-test/installed: EXTRAS = [test]
.venv-test/installed: PINS = "$(TORCH)"
.venv/installed .venv-test/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile $(PINS) --editable ".$(EXTRAS)"
	@# pip would compile every file, on one core. These are the many that are seldom imported.
	@$(@D)/bin/python -m compileall -qq -j0 -x '/tests?/|/transformers/models/' $(@D)/lib src 2>/dev/null || true
	@touch $@
