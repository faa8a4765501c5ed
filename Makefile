# Shortcuts over CMake. demo, test, test-full, fuzz and bench first install whatever they are missing.
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)

BIN := $(abspath $(VENV))/bin
C_FOLDERS = include src python tests tools examples
C_FILES = $(shell find $(C_FOLDERS) -name '*.[ch]' -o -name '*.cuh' -o -name '*.cpp')
# Their verdicts differ between versions, so the project's own version is used where it can be had.
clang_tool = $(firstword $(shell command -v $(1)-14) $(1))
TIDY = $(call clang_tool,clang-tidy) --quiet
PLUGIN_HEADERS = $(abspath src/runtime/ranks) $(shell mpicc --showme:incdirs)
build_in = cmake -S . -B $(1) -G Ninja $(2) && cmake --build $(1) -j $(JOBS)
PYTEST = PLIANT_BUILD=$(BUILD) PLIANT_COMMAND=$(BUILD)/asan/pliant $(BIN)/python -m pytest -n $(JOBS)

.PHONY: all python demo test-build lint test-c test test-full fuzz test-gpu bench bench-ranks bench-gpu clean
.NOTPARALLEL:

all:
	$(call build_in,$(BUILD))

# The package can then be imported from $(BUILD)/python.
python:
	tools/setup.sh $(VENV) demo
	$(call build_in,$(BUILD),-DPython_EXECUTABLE=$(BIN)/python)

demo: python
	PYTHONPATH=$(BUILD)/python $(BIN)/python examples/similarity.py $(BUILD)/minilm.pliant

test-build:
	tools/setup.sh $(VENV) test
	$(call build_in,$(BUILD),-DPython_EXECUTABLE=$(BIN)/python -DPLIANT_TESTS=ON)

lint: test-build
	$(call clang_tool,clang-format) --dry-run --Werror $(C_FILES)
	find $(C_FOLDERS) -name '*.c' | xargs -n 8 -P $(JOBS) $(TIDY) -p $(BUILD) $(PLUGIN_HEADERS:%=--extra-arg=-isystem%)
	$(TIDY) examples/*.cpp -- -std=c++17 -Iinclude
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-c: test-build
	$(call build_in,$(BUILD)/asan,-DPLIANT_TESTS=ON -DPLIANT_SANITIZE=ON)
	ctest --test-dir $(BUILD)/asan -j $(JOBS) --output-on-failure
	$(call build_in,$(BUILD)/tsan,-DPLIANT_TESTS=ON -DPLIANT_SANITIZE=threads) -t test_runtime_pool test_runtime_run
	ctest --test-dir $(BUILD)/tsan -R 'runtime_(pool|run)' --output-on-failure

test: lint test-c
	$(PYTEST)

test-full: test
	tools/setup.sh $(VENV) full
	$(PYTEST) -m full
	$(MAKE) fuzz FUZZ="--seconds 5 --seeds 8"

# FUZZ chooses readers and times; try FUZZ=--help.
fuzz: test-build
	$(call build_in,$(BUILD)/fuzz,-DCMAKE_C_COMPILER=clang -DPLIANT_SANITIZE=fuzz) -t fuzzers
	PLIANT_BUILD=$(BUILD) PYTHONPATH=tests:tools $(BIN)/python -m readers $(FUZZ)

# BENCH chooses streams and peers; try BENCH=--help.
bench: test-build
	tools/setup.sh $(VENV) bench
	PYTHONPATH=$(BUILD)/python $(BIN)/python tools/bench.py $(BENCH)

bench-ranks: test-build
	PLIANT_BUILD=$(BUILD) PYTHONPATH=$(BUILD)/python $(BIN)/python tools/bench_ranks.py $(BENCH)

# These two install nothing, and only build if there is no build, so $(BUILD) may come from another machine.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) python3)
GPU_PYTEST = PLIANT_BUILD=$(BUILD) $(GPU_PYTHON) -m pytest --gpu
SANITIZER = compute-sanitizer --error-exitcode 1 --target-processes application-only

$(BUILD)/tests/cuda/test_device:
	$(call build_in,$(BUILD),-DPython_EXECUTABLE=$(GPU_PYTHON) -DPLIANT_TESTS=ON)

test-gpu: $(BUILD)/tests/cuda/test_device
	$<
	$(GPU_PYTEST) -n $(JOBS) -m ''
	$(SANITIZER) --tool memcheck --report-api-errors no $<
	for tool in memcheck racecheck; do \
	    PLIANT_BUILD=$(BUILD) $(SANITIZER) --tool $$tool $(GPU_PYTHON) -m pytest --gpu \
	        -k 'test_scatters or agrees_with_the_cpu' tests/test_cuda.py || exit; \
	done

bench-gpu: $(BUILD)/tests/cuda/test_device
	PYTHONPATH=$(BUILD)/python $(GPU_PYTHON) tools/bench_gpu.py $(BENCH)

clean:
	rm -rf $(BUILD)
