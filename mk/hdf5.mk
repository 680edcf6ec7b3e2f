# The tests' own filter plugin, in a folder of its own. It needs nothing from libhdf5 but a header.

e2e-programs: $(O)/tests/plugins/libmoody.so

$(O)/tests/plugins/libmoody.so: tests/tools/moody_plugin.c | libraries
	@mkdir -p $(@D)
	@$(CC) $(PZ_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<
