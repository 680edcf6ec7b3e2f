# What scripts/lint asks of each C file. A file is checked again once it or a header has changed.

LINTED := $(sort $(SOURCES) $(shell find tests scripts -name '*.c'))
# At its default depth the analyzer takes longer than all the tests.
ANALYZER := -Xclang -analyzer-config -Xclang max-nodes=30000

.PHONY: lint-c
lint-c: $(patsubst %.c,$(O)/%.tidy,$(LINTED))

$(O)/%.tidy: %.c $(O)/%.o .clang-tidy
	@clang-tidy --quiet $< -- $(PZ_CPPFLAGS) $(PZ_CFLAGS) $(ANALYZER) -fno-caret-diagnostics >&2
	@touch $@

-include $(wildcard $(O)/scripts/*/*.d)
