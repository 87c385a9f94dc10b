# The command line. It reads PNG and JPEG if their libraries are installed.

CLI := $(BUILD)/bin/lyre
CLI_SOURCES := $(wildcard tools/cli/*.c tools/cli/*/*.c)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/obj/%.o)

# $(call find_library,NAME,HEADER,FUNCTION) gives NAME if a program that uses FUNCTION links.
find_library = $(shell folder=$$(mktemp -d) && \
	echo 'int main(void) { void *volatile used = (void *)$(3); return !used; }' | \
	$(CC) $(CPPFLAGS) $(CFLAGS) -include stdio.h -include $(2) -x c - -o "$$folder/probe" \
	$(LDFLAGS) -l$(1) 2>/dev/null && echo $(1); rm -rf "$$folder")

# `make IMAGE_LIBRARIES=` builds without either.
IMAGE_LIBRARIES := $(call find_library,png,png.h,png_read_image) \
	$(call find_library,jpeg,jpeglib.h,jpeg_mem_src)
CLI_CPPFLAGS := -iquote tools/cli $(if $(filter png,$(IMAGE_LIBRARIES)),-DHAVE_LIBPNG) \
	$(if $(filter jpeg,$(IMAGE_LIBRARIES)),-DHAVE_LIBJPEG)

# Named after what was found, so it is made again, and speaks, only when that changes.
IMAGE_STAMP := $(BUILD)/obj/tools/cli/found$(subst $() ,,$(IMAGE_LIBRARIES:%=-%)).stamp

$(IMAGE_STAMP):
	@mkdir -p $(@D)
	@rm -f $(@D)/found*.stamp
	@for name in $(filter-out $(IMAGE_LIBRARIES),png jpeg); do \
		echo "note: building without lib$$name; to read $$name images, install lib$$name-dev" >&2; \
	done
	@touch $@

$(BUILD)/obj/tools/cli/%.o: tools/cli/%.c $(IMAGE_STAMP)
	@mkdir -p $(@D)
	$(COMPILE) $(CLI_CPPFLAGS) -c $< -o $@

# $(call link_cli,FOLDER) links a program whose libraries are in FOLDER, seen from its own.
CLI_PARTS := $(CLI_OBJECTS) $(DIST_LIBRARY) $(SHARED_LIBRARY)
link_cli = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-rpath,'$$ORIGIN/$(1)' $(CLI_PARTS) \
	$(IMAGE_LIBRARIES:%=-l%) $(SYSTEM_LIBS)

$(CLI): $(CLI_PARTS)
	@mkdir -p $(@D)
	$(call link_cli,../lib) -o $@

-include $(CLI_OBJECTS:.o=.d)
