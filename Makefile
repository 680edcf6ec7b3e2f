# `make` builds build/pzfs and installs nothing, and nor do `make check` and `make test`.
# scripts/test sets a machine up and runs every test.
#
#   O=build/asan SANITIZE=address,undefined   a second build beside the first
#   LZO=no                                    leave out liblzo2, which is GPL
#   STATIC_HDF5=no                            link the shared libhdf5 even if there is an archive

VERSION := 0.1.0
O ?= build
LZO ?= yes
STATIC_HDF5 ?= yes
CFLAGS ?= $(if $(SANITIZE),-O1 -g1,-O2 -g)
PKG_CONFIG ?= pkg-config

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include mk/libraries.mk

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -DPZ_SANITIZED=1 -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
PZ_CPPFLAGS = -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DPZ_VERSION='"$(VERSION)"' \
	$(LIBRARY_CPPFLAGS) $(CPPFLAGS)
# PFPL's bits depend on a multiply and an add that must not be fused.
PZ_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -fopenmp -pthread -ffp-contract=off $(WARNINGS) \
	$(SANITIZER) $(CFLAGS)
PZ_LDLIBS = -Wl,--as-needed $(LIBRARY_LDLIBS) -ldl -lm $(LDLIBS)
LINK = $(CC) $(PZ_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(PZ_LDLIBS)

# The lowest first. A folder includes only those before it, which scripts/lint-layers checks.
LAYERS := base codecs gpu sched store cache volume formats catalog fs pack cli
SOURCES := $(sort $(shell find $(LAYERS) -name '*.c'))
LIBRARY_OBJECTS = $(patsubst %.c,$(O)/%.o,$(filter-out cli/main.c cli/hdf5_main.c,$(SOURCES)))

include $(filter-out mk/libraries.mk,$(sort $(wildcard mk/*.mk)))

.PHONY: all clean
all: $(O)/pzfs $(O)/pzfs-hdf5

# Each takes from the archive, and from the libraries, only what it calls.
$(O)/pzfs: $(O)/cli/main.o $(O)/libpzfs.a | $(O)/pzfs-hdf5
	$(LINK)

# Plugins call into libhdf5, also where it is linked in. These calls are theirs alone.
FOR_PLUGINS := -rdynamic $(addprefix -u ,H5Tget_native_type H5Tget_cset H5Tget_pad H5Tget_tag)
LINK_STATIC_HDF5 = $(subst -lhdf5,-l:libhdf5.a -lsz -lz,$(LINK)) $(FOR_PLUGINS)

# A shared libhdf5 loads libcurl and thirty more libraries for a driver that pzfs never uses, which
# doubles the time to start. So its archive is used, if it links without them.
$(O)/pzfs-hdf5: $(O)/cli/hdf5_main.o $(O)/libpzfs.a
	$(if $(filter yes,$(STATIC_HDF5)),$(LINK_STATIC_HDF5) 2>/dev/null ||) $(LINK)

# By this the two programs know that they were built together.
$(O)/stamp.o: $(LIBRARY_OBJECTS)
	@echo "const char pz_build_stamp[] = \"$$(cat $^ | cksum)\";" | $(CC) $(PZ_CFLAGS) -x c -c -o $@ -

$(O)/libpzfs.a: $(LIBRARY_OBJECTS) $(O)/stamp.o
	@$(RM) $@
	@$(AR) rcs $@ $^

$(O)/%.o: %.c $(TOOLCHAIN) | libraries
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PZ_CPPFLAGS) $(PZ_CFLAGS) -MMD -MP -c -o $@ $<

clean:
	$(RM) -r $(O)

-include $(patsubst %.c,$(O)/%.d,$(SOURCES)) $(wildcard $(O)/tests/*/*.d)
