# `make` builds build/bin/lyre and build/lib/liblyre.{so,a}, and needs only a C compiler.
# `make help` lists the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
VENV := .venv/bin

# A newer compiler's new warning must not stop a user's build; `make test` and CI pass -Werror.
WERROR ?=
WARNINGS := -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iinclude
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -pthread -MMD -MP $(CPPFLAGS) $(CFLAGS)
SYSTEM_LIBS := -pthread -lm

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean help

include core/build.mk
include tools/cli/build.mk

all: $(LIBRARIES) $(CLI) ## the library and the command line

clean: ## remove what was built
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/  \1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18
