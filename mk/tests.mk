# make check, make test, and the test programs, which scripts/test builds with the sanitizers.

programs = $(patsubst %.c,$(O)/%,$(wildcard $(1)))
UNIT_TESTS := $(call programs,tests/unit/*_test.c)
SIMD_CHECKS := $(call programs,tests/simd/*_check.c)
FUZZERS := $(call programs,tests/fuzz/*_fuzz.c)
TEST_SUPPORT := $(patsubst %.c,$(O)/%.o,$(wildcard tests/support/*.c))

.PHONY: unit-tests simd-checks fuzzers
unit-tests: $(UNIT_TESTS)
simd-checks: $(SIMD_CHECKS)
fuzzers: $(FUZZERS)

# Neither installs anything. `check` is quick, and needs only cmocka and liblzf beyond the build.
.PHONY: check test
check: $(UNIT_TESTS:=.run) $(SIMD_CHECKS:=.run)
	@echo "All $(words $^) test programs passed."

# No such file is ever made, so the program runs each time.
%.run: % | all
	@$< >$<.log 2>&1 || { cat $<.log; echo "FAIL  $<"; exit 1; }
	@echo "ok    $<"

# The script makes its own builds, in their usual folders.
test:
	@env -u MAKEFLAGS -u O PZFS_NO_INSTALL=1 scripts/test

$(O)/libsupport.a: $(TEST_SUPPORT)
	@$(RM) $@
	@$(AR) rcs $@ $^

$(O)/tests/unit/%_test: $(O)/tests/unit/%_test.o $(O)/libsupport.a $(O)/libpzfs.a
	@$(LINK) -lcmocka -llzf

$(O)/tests/unit/catalog_test $(O)/tests/unit/tree_test: $(O)/tests/doubles/text_format.o

# The SIMD kernels need only the C library, so a bare cross compiler can build their checks.
PORTABLE_SOURCES := base/cpu.c base/error.c base/parallel.c codecs/delta.c \
	$(wildcard codecs/simd/*.c codecs/lc/*.c codecs/mans/*.c)

$(O)/libportable.a: $(patsubst %.c,$(O)/%.o,$(PORTABLE_SOURCES) $(wildcard tests/support/buffers.c))
	@$(RM) $@
	@$(AR) rcs $@ $^

$(O)/tests/simd/%_check: $(O)/tests/simd/%_check.o $(O)/libportable.a
	@$(CC) $(filter-out -fopenmp,$(PZ_CFLAGS)) $(LDFLAGS) -o $@ $^ -lm

# Needs CC=clang SANITIZE=fuzzer-no-link,address,undefined.
$(O)/tests/fuzz/%_fuzz: $(O)/tests/fuzz/%_fuzz.o $(O)/libsupport.a $(O)/libpzfs.a
	@$(LINK) -fsanitize=fuzzer -llzf
