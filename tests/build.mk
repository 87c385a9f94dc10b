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
c-tests: $(TEST_PROGRAMS:%=%.run)

$(TEST_PROGRAMS:%=%.run): %.run: %
	$<

-include $(TEST_OBJECTS:.o=.d)
