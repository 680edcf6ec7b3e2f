# The small programs that scripts/bench and the end-to-end tests run beside pzfs.

.PHONY: bench-programs e2e-programs
bench-programs: $(addprefix $(O)/scripts/benchmarks/,ceiling codec_timer) $(O)/tests/tools/slowfs
e2e-programs: $(O)/tests/tools/slowfs $(O)/tests/tools/old_kernel

$(O)/scripts/benchmarks/ceiling $(O)/tests/tools/slowfs $(O)/tests/tools/old_kernel: %: %.o
	@$(LINK)

$(O)/scripts/benchmarks/codec_timer: %: %.o $(O)/libpzfs.a
	@$(LINK)
