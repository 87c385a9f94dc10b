# `make` builds build/bin/lyre and build/lib/liblyre.{so,a}, and needs only a C compiler.
# `make help` lists the other targets.

BUILD ?= build
# Line tables alone: full debugging information makes the build much slower.
CFLAGS ?= -O2 -g1
VENV := .venv/bin
PYTHON ?= python3
PYTEST := $(VENV)/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal

# ONNX Runtime, which the tests and the benchmark run, would report its use to Microsoft.
export ORT_DISABLE_TELEMETRY := 1

# Other projects' models, in onnx/ and nnp/. The checks that use them are skipped if there are none.
export LYRE_PUBLISHED_MODELS ?= $(abspath $(wildcard ../shared/models))

# The tests compile with the whole verifier on.
c-tests gpu-tests gpu-models node-tests: export LYRE_VERIFY := 1

# A newer compiler's new warning must not stop a user's build; `make test` and CI pass -Werror.
WERROR ?=
WARNINGS := -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iinclude
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -pthread -MMD -MP $(CPPFLAGS) $(CFLAGS)
SYSTEM_LIBS := -pthread -lm -ldl

# `make windows` builds with SYSTEM=windows. Code for one system is in a folder of its name, or in a
# file whose name ends with it. $(call for_system,FILES) leaves out the other system's.
SYSTEM := posix
without = $(foreach file,$(filter-out %_$(1).c,$(2)),$(if $(findstring /$(1)/,$(file)),,$(file)))
for_system = $(call without,$(filter-out $(SYSTEM),posix windows),$(1))
EXE :=
LINUX_BUILD := $(BUILD)
LIBRARY_FOLDER := $(BUILD)/lib
shared_library = $(LIBRARY_FOLDER)/lib$(1).so

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all cpu-only demo test address-check conformance lint format models release-check gpu-check clean help

# The simulator runs no machine code, so the tests build kernels for one GPU unless told otherwise.
TEST_ARCHS := $(or $(CUDA_ARCHS),90)

ifeq ($(SYSTEM),windows)
include tools/windows/toolchain.mk
endif
include tools/windows/build.mk
include core/build.mk
include core/dist/build.mk
include tools/cli/build.mk
include core/doctor/probe/build.mk
include ext-cuda/build.mk
ifdef CUDA_EXTENSION
include ext-cudnn/build.mk
include tests/gpusim/$(if $(EXE),wine/)build.mk
endif
include tests/build.mk
include tests/runtime/build.mk
ifeq ($(SYSTEM),windows)
include tests/windows/build.mk
endif
include tests/fuzz/build.mk
ifeq ($(SYSTEM),posix)
include tools/onnxruntime/build.mk
include tests/ort_native/build.mk
include tools/install/build.mk
else
include tools/install/zip.mk
endif
include tools/python/build.mk
include tools/lint.mk
include tools/models/build.mk
include tools/nnp/build.mk
include bench/build.mk

all: cpu-only $(EXTENSIONS) ## the library, the command line, and the GPU extensions if they can be built

cpu-only: $(LIBRARIES) $(CLI) $(PROBE) $(NO_DRIVER) ## the same without the GPU extensions

# The targets below install what they lack, and then build in a second make, which sees it.
# It uses all cores unless -j was given.
AGAIN = $(MAKE) --no-print-directory --output-sync $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
SANITIZE = $(AGAIN) -s BUILD=$(BUILD)/$(1) SANITIZED=yes WERROR= \
	CFLAGS='-O1 -g1 -fsanitize=$(2) -fno-sanitize-recover=all'
WITH_ADDRESS_SANITIZER = $(call SANITIZE,address,address$(comma)undefined)
comma := ,

demo: ## classify a bundled image with a bundled model
	@tools/setup.sh demo
	@+$(AGAIN) -s cpu-only
	$(CLI) run tools/demo/lenet5.onnx tools/demo/sample.png

test: ## the C tests, the GPU backends on a simulator, and the end-to-end tests
	@tools/setup.sh test
	@+$(AGAIN) -s WERROR=-Werror CUDA_ARCHS='$(TEST_ARCHS)' all-tests
ifneq ($(filter-out $(TEST_ARCHS),$(CUDA_ARCHS)),)
	@echo "note: $(BUILD)/ now has kernels for sm_$(TEST_ARCHS) alone; 'make' builds them for every GPU" >&2
endif

# The parts of `make test` share one pool of jobs, longest first, so that no core waits for another.
.PHONY: all-tests end-to-end-tests
all-tests: $(FATBIN) end-to-end-tests gpu-tests c-tests

end-to-end-tests: all $(if $(CUDA_EXTENSION),gpusim) rank-programs bench-programs python
	LYRE_BUILD=$(BUILD) $(PYTEST)

address-check: ## the C tests, under the address and undefined-behavior sanitizers
	@tools/setup.sh test
	@+LYRE_TEST_SEEDS=25 $(WITH_ADDRESS_SANITIZER) c-tests

conformance: ## the ONNX standard's node tests, on the CPU and the simulated GPU
	@tools/setup.sh test
	@+$(AGAIN) -s WERROR=-Werror CUDA_ARCHS='$(TEST_ARCHS)' node-tests

lint: ## check the format of all code, and analyze it
	@tools/setup.sh lint
	@+$(AGAIN) -s -k lint-all

format: ## rewrite all code in the project's format
	@tools/setup.sh lint
	@+$(AGAIN) -s format-all

models: ## fetch and export real models into models/ (several GB)
	@tools/setup.sh models
	.venv-models/bin/python tools/models/fetch.py
	@+$(AGAIN) -s $(PHOTOGRAPHS)

# Each part is a target of its own, so one that fails can be run again alone.
RELEASE_PARTS := test models decoders release-c-tests release-gpu-tests release-threads release-address \
	release-pytest release-models address-check race-check conformance windows-check applications-check \
	serving-check classical-check torch-check vision-check nnabla-check arm-check extremes release-cuda12 \
	release-lint
.PHONY: $(filter release-%,$(RELEASE_PARTS))

release-check: $(RELEASE_PARTS) ## the slow checks: real models, more seeds, more sanitizers, Arm, Windows, every GPU, CUDA 12

release-c-tests:
	@+LYRE_TEST_SEEDS=3000 LYRE_TEST_RUNS=1000000 LYRE_TEST_STRIDE=1 $(AGAIN) -s c-tests

release-gpu-tests:
	@+LYRE_TEST_STRIDE=1 $(AGAIN) -s WERROR=-Werror GPU_SEEDS=200 gpu-tests gpu-models

release-threads:
	@+LYRE_TEST_SEEDS=25 $(call SANITIZE,thread,thread) c-tests

release-address:
	@+$(WITH_ADDRESS_SANITIZER) cpu-only rank-programs bench-programs
	LYRE_BUILD=$(BUILD)/address $(PYTEST)

release-pytest:
	@+$(AGAIN) -s WERROR=-Werror all
	LYRE_BUILD=$(BUILD) $(PYTEST) -m slow
	LYRE_BUILD=$(BUILD) LYRE_TEST_SEEDS=5000 $(PYTEST) tests/passes/test_oracle.py tests/quantized/test_random_quantized.py

release-models: cpu-only
	$(CLI) verify --backend cpu models/*/
	+$(if $(LYRE_PUBLISHED_MODELS),$(AGAIN) -s mutation-check)

release-cuda12:
	+BUILD=$(BUILD) tools/check_cuda12.sh

release-lint:
	@+$(AGAIN) ANALYZER_STEPS=225000 lint

gpu-check: ## all that needs a real GPU; PARTS=... runs only some, and PARTS=--simulated rehearses
	$(PYTHON) tools/gpu_check/check.py $(PARTS)

clean: ## remove what was built
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  \1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18
