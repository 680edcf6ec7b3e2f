# The libraries that pzfs links, each with the Debian package that holds it.

# pkg-config name : package
PKG_CONFIG_LIBRARIES := fuse3:libfuse3-dev hdf5:libhdf5-dev jansson:libjansson-dev \
	libdeflate:libdeflate-dev libzstd:libzstd-dev liblz4:liblz4-dev \
	blosc:libblosc-dev liblzf:liblzf-dev $(if $(filter yes,$(LZO)),lzo2:liblzo2-dev)
# Debian ships no .pc file for these. library : header : package
PLAIN_LIBRARIES := aec:szlib.h:libaec-dev bz2:bzlib.h:libbz2-dev zfp:zfp.h:libzfp-dev

field = $(word $(1),$(subst :, ,$(2)))
PKG_CONFIG_NAMES := $(foreach l,$(PKG_CONFIG_LIBRARIES),$(call field,1,$(l)))

# As system headers, so that warnings and linters judge only our code.
LIBRARY_CPPFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PKG_CONFIG_NAMES) 2>/dev/null)) \
	-DFUSE_USE_VERSION=35 $(if $(filter yes,$(LZO)),-DPZ_WITH_LZO)
LIBRARY_LDLIBS := $(shell $(PKG_CONFIG) --libs $(PKG_CONFIG_NAMES) 2>/dev/null) \
	$(foreach l,$(PLAIN_LIBRARIES),-l$(call field,1,$(l)))

missing_packages = $(strip $(if $(shell command -v $(PKG_CONFIG)),,pkg-config) \
	$(foreach l,$(PKG_CONFIG_LIBRARIES),$(shell \
		$(PKG_CONFIG) --exists $(call field,1,$(l)) 2>/dev/null || echo $(call field,2,$(l)))) \
	$(foreach l,$(PLAIN_LIBRARIES),$(shell \
		$(CC) $(CPPFLAGS) -E -include $(call field,2,$(l)) -x c /dev/null >/dev/null 2>&1 \
		|| echo $(call field,3,$(l)))))

.PHONY: libraries
libraries:
	@missing='$(missing_packages)'; [ -z "$$missing" ] || { \
		echo "pzfs cannot be built until these are installed: apt-get install $$missing" >&2; exit 1; }
