# The libraries that pzfs links, and where they come from.

# With PZFS_CONDA=FOLDER, the compiler and all libraries are those of that conda environment. Where
# the scripts cannot use apt, they write it to build/conda.mk.
-include build/conda.mk
ifneq ($(PZFS_CONDA),)
export PATH := $(PZFS_CONDA)/bin:$(PATH)
CC := $(PZFS_CONDA)/bin/gcc
AR := $(PZFS_CONDA)/bin/ar
# Its wrapper would look in whichever environment is active.
PKG_CONFIG := env -u PKG_CONFIG_PATH $(PZFS_CONDA)/bin/pkg-config.bin
CONDA_CPPFLAGS := -isystem $(PZFS_CONDA)/include
CONDA_LDLIBS := -L$(PZFS_CONDA)/lib -Wl,--disable-new-dtags,-rpath,$(PZFS_CONDA)/lib
# Every object is made again when one of these changes.
TOOLCHAIN := $(wildcard build/conda.mk $(PZFS_CONDA)/.complete)
endif

# pkg-config's name : the linker's : a header : Debian's package. Some systems have no .pc file.
# A new library also goes into scripts/packages.txt and scripts/conda-packages.txt.
LIBRARIES := \
	fuse3:fuse3:fuse_lowlevel.h:libfuse3-dev \
	hdf5:hdf5:hdf5.h:libhdf5-dev \
	jansson:jansson:jansson.h:libjansson-dev \
	libdeflate:deflate:libdeflate.h:libdeflate-dev \
	libzstd:zstd:zstd.h:libzstd-dev \
	liblz4:lz4:lz4.h:liblz4-dev \
	blosc:blosc:blosc.h:libblosc-dev \
	libaec:aec:szlib.h:libaec-dev \
	bzip2:bz2:bzlib.h:libbz2-dev \
	zfp:zfp:zfp.h:libzfp-dev \
	$(if $(filter yes,$(LZO)),lzo2:lzo2:lzo/lzo1x.h:liblzo2-dev)

field = $(word $(1),$(subst :, ,$(2)))
pkg_config = $(shell $(PKG_CONFIG) $(1) 2>/dev/null)
WITH_PC := $(foreach l,$(LIBRARIES),$(call pkg_config,--exists $(call field,1,$(l)) && echo $(l)))
PC_NAMES := $(foreach l,$(WITH_PC),$(call field,1,$(l)))

# The headers of older releases misstate it.
FUSE_MINOR := $(or $(word 2,$(subst ., ,$(call pkg_config,--modversion fuse3))),0)

# Only the tests use liblzf, to write what pzfs decodes.
TEST_CPPFLAGS := $(call pkg_config,--cflags liblzf)

# As system headers, so that warnings and linters judge only our code.
LIBRARY_CPPFLAGS := $(CONDA_CPPFLAGS) \
	$(patsubst -I%,-isystem %,$(call pkg_config,--cflags $(PC_NAMES)) $(TEST_CPPFLAGS)) \
	-DFUSE_USE_VERSION=35 -DPZ_FUSE_MINOR=$(FUSE_MINOR) $(if $(filter yes,$(LZO)),-DPZ_WITH_LZO)
LIBRARY_LDLIBS := $(CONDA_LDLIBS) $(call pkg_config,--libs $(PC_NAMES)) \
	$(foreach l,$(filter-out $(WITH_PC),$(LIBRARIES)),-l$(call field,2,$(l)))

# Prints the lines of C on its input that begin with NEED and survive the preprocessor.
needs = $(CC) $(PZ_CPPFLAGS) -E -P -x c - | sed -n 's/^ *NEED("\(.*\)")/\1/p'

.PHONY: libraries
libraries:
	@missing=$$($(PKG_CONFIG) --version >/dev/null 2>&1 || echo pkg-config; \
		command -v $(firstword $(CC)) >/dev/null || { echo gcc; exit; }; \
		printf '#if !__has_include(<%s>)\nNEED("%s")\n#endif\n' \
			$(foreach l,$(LIBRARIES),$(call field,3,$(l)) $(call field,4,$(l))) | $(needs)); \
	if [ -n "$$missing" ]; then \
		echo "pzfs cannot be built until these are installed: apt-get install" $$missing; \
	else \
		{ $(needs); } <mk/versions.h | sed 's/.*/pzfs needs & or later./' | grep . || exit 0; \
	fi >&2; \
	echo "Without root, scripts/demo gets all it needs from conda-forge; see docs/install.md." >&2; exit 1
