# The CUDA kernels. Only they need nvcc: the host side is plain C that loads the driver when run.
#
#   NVCC=                      build without them
#   CUDA_ARCHS='80 90'         machine code for these; later cards compile the embedded PTX
#   make build/gpu-check       a program that checks and times a card

# `sudo make install` may have no nvcc on its PATH, and must keep the kernels that were built.
ifeq ($(origin NVCC),undefined)
NVCC := $(or $(shell command -v g++ >/dev/null && command -v nvcc),$(if $(wildcard $(O)/gpu/image.o),nvcc))
endif
# A conda environment puts a gcc without C++ first on the PATH.
NVCC_FLAGS = -std=c++17 -I. $(if $(PZFS_CONDA),-ccbin g++) $(if $(WERROR),-Werror all-warnings)
nvcc_archs = $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([7-9][0-9]\|[0-9]\{3\}\)$$/\1/p' | sort -n)
# Code for x.0 runs on every x.y.
CUDA_ARCHS ?= $(filter $(firstword $(nvcc_archs)) 80 90 100 120,$(nvcc_archs))

KERNEL_SOURCES := $(wildcard gpu/kernels/*) gpu/tasks.h codecs/mans/frame.h codecs/mans/geometry.h
FATBIN ?= $(O)/gpu/kernels.fatbin
GPU_IMAGE := $(O)/gpu/$(if $(NVCC),image,no-image).o
LIBRARY_OBJECTS += $(GPU_IMAGE)
# If the last build was of the other kind, this one must replace its image.
.PHONY: $(if $(filter-out $(GPU_IMAGE),$(wildcard $(O)/gpu/*image.o)),$(GPU_IMAGE))

# embed NAME, FILE
embed = $(CC) -DNAME=$(1) $(if $(2),-DIMAGE='"$(2)"') -c -o $@ gpu/embed.S

$(FATBIN): $(KERNEL_SOURCES)
	@mkdir -p $(@D)
	@echo "NVCC gpu/kernels/kernels.cu"
	@set -- $(CUDA_ARCHS); $(NVCC) $(NVCC_FLAGS) -fatbin -o $@ gpu/kernels/kernels.cu \
		-arch=compute_$$1 -code=compute_$$1$$(printf ,sm_%s "$$@") \
		|| { echo "make NVCC= builds pzfs without the GPU kernels." >&2; exit 1; }

$(O)/gpu/image.o: $(FATBIN) gpu/embed.S
	@mkdir -p $(@D)
	@$(RM) $(O)/gpu/no-image.o
	@$(call embed,pz_gpu_image,$<)

$(O)/gpu/no-image.o: gpu/embed.S
	@mkdir -p $(@D)
	@$(RM) $(O)/gpu/image.o
	@echo "There is no nvcc, so this build decodes on the CPU only."
	@$(call embed,pz_gpu_image)

# gpu-check needs only the C library and the driver where it runs.

$(O)/tests/gpu/vectors.bin: tests/gpu/extract_vectors.py $(wildcard tests/data/*/*.pzc tests/data/*/*.h5)
	@mkdir -p $(@D)
	@$${PZFS_PYTHON:-/usr/bin/python3} $< $@ $(wildcard tests/data/*/)

$(O)/tests/gpu/vectors-data.o: $(O)/tests/gpu/vectors.bin gpu/embed.S
	@$(call embed,vector_records,$<)

$(O)/gpu-check: $(patsubst %.c,$(O)/%.o,$(wildcard tests/gpu/check*.c) tests/support/buffers.c) \
		$(O)/tests/gpu/vectors-data.o $(O)/libpzfs.a
	@$(CC) $(filter-out -fopenmp,$(PZ_CFLAGS)) $(LDFLAGS) -o $@ $^ \
		-Wl,-Bstatic -llz4 -lzstd -Wl,-Bdynamic -ldl -lm

# The stand-in for the driver. Needs CC=clang SANITIZE=address,undefined.

EMULATOR := $(O)/tests/gpu/emulator.o $(O)/tests/gpu/races.o

# Vectors and library calls would hide accesses from the hooks in races.c.
$(O)/tests/gpu/%.emulated.o: tests/gpu/%.cu $(KERNEL_SOURCES) $(wildcard tests/gpu/*.cuh tests/gpu/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -x c++ -std=c++17 -I. -O1 -g -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
		-fno-builtin -fno-vectorize -fno-slp-vectorize -fno-strict-aliasing -ffp-contract=off \
		-Wall -Wextra -Wno-pass-failed $(if $(WERROR),-Werror) $(SANITIZER) -fno-sanitize=function \
		-fsanitize-coverage=func,trace-loads,trace-stores -c -o $@ $<

$(O)/tests/gpu/libcuda.so.1: $(O)/tests/gpu/fake_driver.o $(O)/tests/gpu/variants.o \
		$(O)/tests/gpu/kernels.emulated.o $(EMULATOR)
	@$(CC) -shared -pthread $(SANITIZER) $(LDFLAGS) -o $@ $^

$(O)/tests/gpu/faults: $(O)/tests/gpu/faults.emulated.o $(EMULATOR)
	@$(CC) $(SANITIZER) $(LDFLAGS) -o $@ $^
