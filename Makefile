PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed
# Cluster tests mostly wait, so more workers than cores pay off. Each has a control plane of its own.
WORKERS ?= 4
PYTEST = $(BIN)/pytest --quiet --numprocesses=$(WORKERS) --dist=loadfile

.PHONY: run demo test test-fast test-cluster test-version test-system lint format bench lock chart
.PHONY: wheel deb bundle chart-archive image checksums

run: $(READY)
	$(BIN)/nodemuster run -f configs/pools -f configs/daemonsets

demo: $(READY)
	$(BIN)/python -m tests.lab.demo

test: $(READY)
	$(PYTEST) --ignore=tests/system

test-fast: $(READY)
	$(PYTEST) --ignore=tests/system --ignore=tests/cluster

test-cluster: $(READY)
	$(PYTEST) tests/cluster

# What may differ between versions of Kubernetes: its verdicts, its watches and its admission policies.
VERSION_TESTS = test_differential test_differential_admission test_policy test_joining test_staying_current \
	test_agent_predictions test_fleet_health faults/test_restore faults/test_streams faults/test_load
test-version: $(READY)
	$(PYTEST) $(VERSION_TESTS:%=tests/cluster/%.py)

# Needs root, and the Debian packages listed in .ci/packages.
test-system: $(READY)
	$(BIN)/pytest --quiet tests/system

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict agent
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

# After a change to the CRDs, the grants, the policies, the alerts or the config's keys.
chart: $(READY)
	$(BIN)/python configs/helm/generate.py

# The files of a release. docs/development.md says what each needs.
DIST ?= dist
VERSION = $(shell sed -n 's/^__version__ = "\(.*\)"$$/\1/p' agent/__init__.py)
HELM ?= helm
BUILDAH ?= buildah
PLATFORMS ?= linux/amd64,linux/arm64,linux/arm/v7
IMAGE = localhost/nodemuster:$(VERSION)

wheel: $(READY)
	$(BIN)/python -m build --no-isolation --outdir $(DIST) .

deb:
	packaging/deb/build.sh $(DIST)

bundle: $(READY)
	$(BIN)/python packaging/bundle/build.py $(if $(BUNDLE_ARCH),--arch=$(BUNDLE_ARCH)) $(DIST)

chart-archive:
	$(HELM) package configs/helm/nodemuster --destination $(DIST)

# A build adds to a manifest list that is there already.
image:
	mkdir -p $(DIST)
	$(BUILDAH) manifest rm $(IMAGE) >/dev/null 2>&1 || true
	$(BUILDAH) bud $(BUILD_FLAGS) --platform $(PLATFORMS) --manifest $(IMAGE) .
	$(BUILDAH) manifest push --all $(IMAGE) oci-archive:$(DIST)/nodemuster-$(VERSION)-image.tar

checksums:
	cd $(DIST) && sha256sum nodemuster[-_]* >SHA256SUMS

LOCK = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(LOCK) --output-file requirements/runtime.txt
	$(LOCK) --group dev --constraint requirements/runtime.txt --output-file requirements/dev.txt

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation --editable .
	touch $@
