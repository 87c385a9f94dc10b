# The C tests. They link the core's objects, so they can reach what the library hides.

CMOCKA ?= -lcmocka
TEST_SOURCES := $(wildcard tests/*/test_*.c)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/support/*.c))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
TEST_OBJECTS := $(TEST_SOURCES:%.c=$(BUILD)/obj/%.o) $(TEST_SUPPORT)

$(TEST_OBJECTS): $(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Icore -Itests $(if $(CMOCKA),,-Itests/support/bare) -c $< -o $@

$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_SUPPORT) $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) $^ $(CMOCKA) $(SYSTEM_LIBS) -o $@

$(BUILD)/tests/runtime/test_allocation: WRAPPED := malloc calloc realloc aligned_alloc \
	posix_memalign mmap

.PHONY: c-tests $(TEST_PROGRAMS:%=%.run)
c-tests: $(filter-out $(BUILD)/tests/cuda/%,$(TEST_PROGRAMS:%=%.run))

# The GPU backends, on the simulator.
ON_SIMULATOR = LYRE_EXTENSION_PATH=$(BUILD)/lib LYRE_CUDA_PATH=$(BUILD)/gpusim LYRE_CUDNN_DEPTHWISE=1
GPU_SEEDS ?= 18
.PHONY: gpu-tests gpu-tests-sessions gpu-tests-cuda gpu-tests-cudnn
ifdef CUDNN_EXTENSION
gpu-tests: gpu-tests-sessions gpu-tests-cuda gpu-tests-cudnn
else
gpu-tests:
	@echo "note: the GPU backends are not tested, since they cannot be built here" >&2
endif

gpu-tests-sessions: $(BUILD)/tests/cuda/test_sessions all gpusim
	$(ON_SIMULATOR) $<

gpu-tests-cuda gpu-tests-cudnn: gpu-tests-%: $(BUILD)/tests/runtime/test_differential all gpusim
	$(ON_SIMULATOR) LYRE_TEST_BACKENDS=$* LYRE_TEST_SEEDS=$(GPU_SEEDS) $<

$(TEST_PROGRAMS:%=%.run): %.run: %
	$<

-include $(TEST_OBJECTS:.o=.d)
