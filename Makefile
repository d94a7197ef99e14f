# Every target does its own set-up, into .conda and build. `make help` lists them.

CONDA ?= $(firstword $(shell command -v micromamba; command -v mamba; command -v conda) $(MAMBA_EXE) $(CONDA_EXE))
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
export PATH := $(CURDIR)/.conda/bin:$(PATH)
export VK_ADD_LAYER_PATH ?= $(CURDIR)/.conda/share/vulkan/explicit_layer.d
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)

# Named after the contents of a file, so that a checkout that only touches it installs nothing.
stamp = .conda/installed-$(firstword $(shell cksum $(1)))
BUILD_TOOLS := $(call stamp,environment.yml)
DEV_TOOLS := $(call stamp,environment-dev.yml)

BIN := .conda/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest
CPP_FILES = $(shell git ls-files '*.h' '*.c' '*.cpp')

.PHONY: $(shell sed -n 's/^\([a-z-]*\):.*/\1/p' Makefile)

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 22

demo: configure ## Classify a handwritten digit
	$(BIN)/cmake --build --preset release --target example_classify_digit
	build/release/bin/example_classify_digit

setup: $(DEV_TOOLS) configure ## Install the command, the library and the Python package into .conda
	$(BIN)/cmake --build --preset release
	$(BIN)/cmake --install build/release >/dev/null

test: setup ## Run the C++ and Python tests
	$(BIN)/ctest --preset release --parallel $(JOBS)
	$(PYTEST) --numprocesses auto --maxprocesses 8 --dist worksteal

test-slow: setup ## Run the tests that download pretrained models or build packages
	$(PYTEST) -m slow

test-opinfo: setup ## Run PyTorch's OpInfo database through pumice.compile
	$(BIN)/python tests/python/opinfo.py --jobs $(JOBS)

test-driver: setup ## Run the tests on another driver: DRIVER=its_icd.json
	$(if $(wildcard $(DRIVER)),,$(error Set DRIVER to a Vulkan driver's manifest, such as /usr/share/vulkan/icd.d/lvp_icd.x86_64.json))
	VK_DRIVER_FILES="$(DRIVER)" $(MAKE) test

bench: setup ## Time Pumice and the installed peers; ARGS are passed on
	PATH="$$PATH:$(CURDIR)/build/release/bin" $(BIN)/python -m bench $(ARGS)

operator-list: configure ## Update the list in docs/operators.md from the operator table
	$(BIN)/cmake --build --preset release --target test_ops
	PUMICE_WRITE_OPERATOR_LIST=1 build/release/bin/test_ops --gtest_filter='*.IsListedInTheManual'

test-executorch: setup ## Run ExecuTorch's operator suite through both kinds of .pte
	PYTHONPATH=tests/python $(PYTEST) -p executorch_suite --noconftest --numprocesses auto -q \
	  --pyargs executorch.backends.test.suite.operators

FUZZ_SECONDS ?= 600
fuzz: setup ## Fuzz the file readers and the lowering of operators; needs clang
	$(BIN)/cmake --preset fuzz
	$(BIN)/cmake --build build/fuzz --target fuzz_model fuzz_data
	PYTHONPATH=tests/python $(BIN)/python fuzz/write_seeds.py build/fuzz/corpus
	printf '%s\n' model data | xargs -P $(JOBS) -I NAME build/fuzz/bin/fuzz_NAME build/fuzz/corpus/NAME \
	  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=build/fuzz/

test-asan test-tsan: test-%: $(BUILD_TOOLS)
	$(BIN)/cmake --preset $*
	$(BIN)/cmake --build --preset $*
	$(BIN)/ctest --preset $* --parallel $(JOBS)
test-asan: ## Run the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
test-tsan: ## Run the C++ tests under ThreadSanitizer

lint: $(DEV_TOOLS) configure ## Check formatting, types and static analysis
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/cmake --build --preset release --target pumice_generated
	$(BIN)/run-clang-tidy.py -quiet -j $(JOBS) -p build/release 'CMakeFiles/(pumice|test|example|bench)[a-z_]*\.dir/'

format: $(DEV_TOOLS) ## Format the C++ and Python sources
	@$(BIN)/clang-format -i $(CPP_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

wheel: $(BUILD_TOOLS) ## Build a wheel in dist/
	$(BIN)/python -m pip wheel --no-deps --wheel-dir dist .

clean: ## Remove what was built, but not .conda
	rm -rf build dist

configure: $(BUILD_TOOLS)
	$(BIN)/cmake --preset release --log-level WARNING

$(BUILD_TOOLS):
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first))
	rm -rf .conda
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.conda" --file environment.yml
	cp $(BIN)/flatc $(BIN)/flatc-for-pumice
	touch $@

$(DEV_TOOLS): $(BUILD_TOOLS)
	MAMBA_ALWAYS_YES=true "$(CONDA)" env update --quiet --prefix "$(CURDIR)/.conda" --file environment-dev.yml
	touch $@
