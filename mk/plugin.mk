# The HDF5 filter plugins, one for each of PhotonZip's codecs. They need only the C library.

PLUGINS := $(patsubst %,$(O)/plugin/libH5Zpzfs_%.so,lc mans pfpl)
LIBRARY_OBJECTS := $(filter-out $(O)/pack/plugin/%,$(LIBRARY_OBJECTS))

.PHONY: plugins
all plugins: $(PLUGINS)

# A sanitizer's own symbols are left for the program to supply.
$(O)/plugin/libH5Zpzfs_%.so: $(O)/pack/plugin/%.o $(O)/pack/plugin/plugin.o \
		$(O)/libpzfs.a
	@mkdir -p $(@D)
	@$(CC) $(filter-out -fopenmp,$(PZ_CFLAGS)) $(LDFLAGS) -shared $(if $(SANITIZE),,-z defs) \
		-o $@ $^ -Wl,--as-needed -ldl -lm
