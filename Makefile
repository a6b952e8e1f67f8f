# Each target sets up what it needs. See docs/development.md.

PYTHON ?= python3
VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')

# A .venv made by another version of Python is left alone, and this one gets a folder beside it.
VENV ?= $(if $(wildcard .venv/pyvenv.cfg),$(if $(wildcard .venv/lib/python$(VERSION)),.venv,.venv-$(VERSION)),.venv)
BIN := $(abspath $(VENV))/bin
# The checkout's path may hold spaces, so recipes reach the tools through PATH, quoted.
RUN := PATH="$(BIN):$$PATH"
# Many tests wait on other processes, so there are more workers than cores.
WORKERS := $(shell $(PYTHON) -c 'import os; print(min(2 * (os.cpu_count() or 1), 8))')
PYTEST := python -m pytest -n $(WORKERS) --dist worksteal
ASV_HERE := asv run --python=same --show-stderr
BASE ?= main
COMMITS ?= 10
SEEDS ?= 5000
RELEASE ?= d86ae89
# Arguments for `sanitize` alone and for `test-install` alone, since ARGS goes to every target of one call.
SANITIZED_TESTS ?=
INSTALL_TESTS ?=

# The tests start hundreds of interpreters. Without bytecode, each would compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE

CYTHON_SOURCES := $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
ENGINE_SOURCES := $(CYTHON_SOURCES) $(shell find src -name '*.h')
# One install builds every extension module, so the engine's stands for them all.
BINARY := src/vecsched/_core$(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
STAMPS := $(VENV)/stamps
SANITIZED := build/sanitize-$(VERSION)

.PHONY: demo test compare compare-resumed promises kills faults choose-seeds test-install test-released test-definitions test-operator kubernetes operators promtool format lint docs sanitize sanitized-build measure bench bench-quick dashboard asv-machine install tools clean always
.DELETE_ON_ERROR:

demo: install
	@mkdir -p build && $(RUN) vecsched demo --report build/review.html

test: install $(STAMPS)/tools
	$(RUN) $(PYTEST) $(ARGS)

# The seeds never wait, so one worker a core is enough.
compare: install $(STAMPS)/tools
	$(RUN) VECSCHED_SEEDS=$(SEEDS) python -m pytest -n logical --dist worksteal \
	tests/properties/test_against_model.py $(ARGS)

compare-resumed: SEEDS = 500
compare-resumed: install $(STAMPS)/tools
	$(RUN) VECSCHED_SEEDS=$(SEEDS) python -m pytest -n logical --dist worksteal \
	tests/properties/test_resumed_passes.py $(ARGS)

promises: SEEDS = 20000
promises: install $(STAMPS)/tools
	$(RUN) VECSCHED_SEEDS=$(SEEDS) python -m pytest -n logical --dist worksteal tests/promises/test_promises.py $(ARGS)

kills: install $(STAMPS)/tools
	$(RUN) VECSCHED_KILLS=100 python -m pytest tests/test_runner_kills.py $(ARGS)

# The runs mostly sleep, so all of them go side by side.
faults: install $(STAMPS)/tools
	$(RUN) PYTHONPATH=tests python -m service.faults $(ARGS)

choose-seeds: install $(STAMPS)/tools
	$(RUN) PYTHONPATH=tests python -m properties.choose_seeds

test-install: $(STAMPS)/tools
	$(RUN) $(PYTEST) -m slow tests/test_package.py $(INSTALL_TESTS) $(ARGS)

test-released: install $(STAMPS)/tools build/released-$(RELEASE)/bin/vecsched
	$(RUN) VECSCHED_RELEASED_PYTHON="$(CURDIR)/build/released-$(RELEASE)/bin/python" \
	$(PYTEST) -m slow tests/service/test_*earlier_release.py $(ARGS)

build/released-%/bin/vecsched:
	$(PYTHON) -m venv build/released-$*
	git archive --prefix=vecsched/ -o build/released-$*/source.tar $*
	VECSCHED_CFLAGS=-O0 build/released-$*/bin/pip install -q "./build/released-$*/source.tar[service,postgres]"

# The control plane that tests/kube starts. The rig's flags are those of this series.
kubernetes: build/kubernetes/bin/kube-apiserver

build/kubernetes/bin/kube-apiserver:
	@command -v micromamba > /dev/null || \
	{ echo "The Kubernetes tests get their programs with micromamba. Install it and put it on the PATH." >&2; exit 1; }
	rm -rf build/kubernetes
	micromamba create -qy -p "$(CURDIR)/build/kubernetes" --override-channels -c conda-forge kubernetes-server=1.34 etcd

# Dask's operator, in an environment of its own, and the definitions that operators' makers publish on PyPI.
operators: build/operators/definitions

API_MODELS := kubeflow-trainer-api==2.2.1 kubeflow-trainer-api==2.3.0 kubeflow-spark-api==2.4.0
OPERATORS_PIP := build/operators/bin/python -m pip install -q --disable-pip-version-check --no-compile

build/operators/definitions: tests/kube/write_definitions.py
	rm -rf build/operators
	$(PYTHON) -m venv build/operators
	$(OPERATORS_PIP) dask-kubernetes==2026.3.0 'pydantic>=2,<3'
	for each in $(API_MODELS); do $(OPERATORS_PIP) --no-deps --target "build/operators/models/$$each" "$$each" || exit; done
	build/operators/bin/python -I $< build/operators || { rm -rf $@; exit 1; }

test-definitions: install $(STAMPS)/tools kubernetes
	@test -d "$(DEFINITIONS)" || \
	{ echo "Name a folder of CustomResourceDefinitions, as in: make test-definitions DEFINITIONS=crds" >&2; exit 1; }
	$(RUN) VECSCHED_DEFINITIONS="$(DEFINITIONS)" python -m pytest -v tests/kube/test_definitions.py $(ARGS)

test-operator: install $(STAMPS)/tools kubernetes
	@test -n "$(OPERATOR)" -a -d "$(DEFINITIONS)" || \
	{ echo "Name an operator and its CRDs, as in: make test-operator OPERATOR=/opt/jobset DEFINITIONS=crds" >&2; exit 1; }
	$(RUN) VECSCHED_OPERATOR="$(OPERATOR)" VECSCHED_DEFINITIONS="$(DEFINITIONS)" \
	python -m pytest -v -m slow tests/kube/test_real_operator.py $(ARGS)

promtool: build/prometheus/usr/bin/promtool

# Unpacked, since installing it would start a server. Later Debians have promtool in a package of its own.
build/prometheus/usr/bin/promtool:
	mkdir -p build/prometheus && cd build/prometheus && \
	{ apt-get download -qq promtool 2> /dev/null || apt-get download -qq prometheus; } && dpkg -x *.deb . && rm *.deb

# A new release of a linter brings new findings, so the version is fixed.
BIOME_VERSION := 2.6.9
BIOME := build/biome-$(BIOME_VERSION)/node_modules/.bin/biome

$(BIOME):
	@command -v npm > /dev/null || { echo "The console's linter is installed with npm. Install Node.js and npm." >&2; exit 1; }
	npm install --prefix build/biome-$(BIOME_VERSION) --no-package-lock --no-audit --no-fund --ignore-scripts \
	--loglevel error @biomejs/biome@$(BIOME_VERSION)

format: $(STAMPS)/tools $(BIOME)
	$(RUN) ruff format .
	$(BIOME) check --write

lint: $(STAMPS)/tools $(BIOME)
	$(BIOME) ci --error-on-warnings
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) cython-lint $(CYTHON_SOURCES)
	$(RUN) PYTHONPATH=src:plugins lint-imports
	$(RUN) mypy

# The API reference reads the compiled methods' docstrings, so it needs the engine.
docs: install $(STAMPS)/tools
	rm -rf build/docs
	$(RUN) python docs/site/stage.py . build/docs
	$(RUN) zensical build --strict --config-file build/docs/mkdocs.yml
	@echo "To read it: python3 -m http.server --bind 127.0.0.1 --directory build/docs/site"

sanitized-build: $(STAMPS)/tools
	$(RUN) VECSCHED_SANITIZE=1 python setup.py -q build_ext -b $(SANITIZED)/binary -t $(SANITIZED)/temp

# ASan must be loaded before Python starts, and libstdc++ with it, or numpy's C++ exceptions abort.
# Python leaves memory to the system at exit, so leak reports would be noise.
# pytest must not capture file descriptors: the report would die with the process.
sanitize: sanitized-build
	rm -rf $(SANITIZED)/lib
	$(RUN) python setup.py -q build_py -d $(SANITIZED)/lib
	cp -R $(SANITIZED)/binary/vecsched $(SANITIZED)/lib/
	$(RUN) VECSCHED_SANITIZE=1 PYTHONPATH="$(CURDIR)/$(SANITIZED)/lib" PYTHONMALLOC=malloc \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:allocator_may_return_null=1 \
	UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1 \
	$(PYTEST) --capture=sys $(SANITIZED_TESTS) $(ARGS)

measure: install asv-machine
	cd asv_bench && $(RUN) $(ASV_HERE) $(ARGS)

bench-quick: install asv-machine
	cd asv_bench && $(RUN) VECSCHED_QUICK=1 $(ASV_HERE) --quick $(ARGS)

bench: asv-machine
	$(RUN) python asv_bench/history.py compare "$(BASE)" $(ARGS)

dashboard: asv-machine
	$(RUN) python asv_bench/history.py dashboard "$(COMMITS)" $(ARGS)

asv-machine: $(STAMPS)/tools
	@cd asv_bench && $(RUN) asv machine --yes > /dev/null

install: $(BINARY)

clean:
	rm -rf build dist *.egg-info asv_bench/.asv
	find src -name '*.so' -delete
	rm -rf .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
	find src plugins tests asv_bench -name __pycache__ -prune -exec rm -rf {} +

$(BINARY): pyproject.toml setup.py $(ENGINE_SOURCES) $(STAMPS)/flags
	@echo "Installing vecsched in $(VENV) and compiling its engine."
	$(RUN) python -m pip install -q --disable-pip-version-check -e .
	@touch -c $@

tools: $(STAMPS)/tools

# Installed from the list, not as extras, which would compile the engine a second time.
# pip would write the bytecode on one core, and also for the packages' own tests. Like pip, this ignores bad files.
$(STAMPS)/tools: pyproject.toml $(STAMPS)/venv
	@$(RUN) python -c 'import tomllib, pathlib; \
	project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]; \
	print(*project["dependencies"], *sum(project["optional-dependencies"].values(), []), sep="\n")' > $@.txt
	$(RUN) python -m pip install -q --disable-pip-version-check --no-compile -r $@.txt
	@$(RUN) python -W ignore -m compileall -qq -j 0 -x 'site-packages/.*/tests/' $(VENV)/lib || true
	@touch $@

# Rewritten only when the flags differ, so that a quick -O0 build is never benchmarked by mistake.
$(STAMPS)/flags: export FLAGS = $(VECSCHED_SANITIZE) $(VECSCHED_CFLAGS)
$(STAMPS)/flags: $(STAMPS)/venv always
	@echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" > $@

$(STAMPS)/venv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	{ echo "vecsched needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	test -x "$(BIN)/pip" || $(PYTHON) -m venv $(VENV)
	@mkdir -p $(STAMPS) && touch $@
