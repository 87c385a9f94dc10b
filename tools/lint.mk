# Formatters and linters, for `make lint` and `make format`.

C_FILES = $(shell find include core tools tests -name '*.[ch]')
TIDY_TARGETS := $(addprefix tidy/,$(CORE_SOURCES) $(CLI_SOURCES) tools/probe/main.c \
	$(filter-out tests/gpusim/%,$(wildcard tests/*/*.c)))
TIDY = $(VENV)/clang-tidy --quiet $(1) -- $(LANGUAGE) $(WARNINGS) -Icore -Itests $(CLI_CPPFLAGS)

.PHONY: lint-all lint-format lint-python format-all $(TIDY_TARGETS) $(SIMD_LEVELS:%=tidy-%)

lint-all: lint-format lint-python $(TIDY_TARGETS) $(SIMD_LEVELS:%=tidy-%)

lint-format:
	$(VENV)/clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/ruff format --check --quiet

lint-python:
	$(VENV)/ruff check --quiet
	$(VENV)/mypy

$(TIDY_TARGETS): tidy/%:
	$(call TIDY,$*)

$(SIMD_LEVELS:%=tidy-%): tidy-%:
	$(call TIDY,$(SIMD_SOURCES)) -DSIMD=$* $(SIMD_FLAGS_$*)

format-all:
	$(VENV)/clang-format -i $(C_FILES)
	$(VENV)/ruff check --quiet --select I --fix
	$(VENV)/ruff format --quiet
