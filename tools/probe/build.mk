# lyre-probe, which the library looks for beside itself.

PROBE := $(BUILD)/lib/lyre-probe

$(PROBE): tools/probe/main.c $(CORE_OBJECTS)
	@mkdir -p $(@D)
	$(COMPILE) -Icore -MF $(BUILD)/obj/probe.d $(LDFLAGS) $< $(CORE_OBJECTS) $(SYSTEM_LIBS) -o $@

-include $(BUILD)/obj/probe.d
