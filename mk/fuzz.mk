# make fuzz    runs each target in tests/fuzz/ under libFuzzer, ASan and UBSan
#   FUZZ_SECONDS=300            for each target
#   FUZZERS='mesh proto/card'   only these folders and targets
#   FUZZ_FLAGS=-runs=1000       more options for libFuzzer
# What a target has learnt stays in build/fuzz/corpus/. An input that fails is kept in
# build/fuzz/found/; give it to the target's program in build/fuzz/fuzzers/ to see it fail again.
FUZZ_SECONDS ?= 10
FUZZ_BUILD := CC=clang BUILD=build/fuzz SANITIZE=address,undefined,fuzzer-no-link
FUZZ_ALL := $(subst /fuzz_,/,$(patsubst tests/fuzz/%.c,%,$(sort $(wildcard tests/fuzz/*/fuzz_*.c))))
FUZZERS ?= $(FUZZ_ALL)
fuzz_choose = $(or $(filter $(1) $(1)/%,$(FUZZ_ALL)),$(error no fuzz target $(1); there are $(FUZZ_ALL)))
FUZZ_CHOSEN = $(foreach name,$(FUZZERS),$(call fuzz_choose,$(name)))

.PHONY: fuzz fuzzers
fuzz:
	@$(MAKE) $(FUZZ_BUILD) $(FUZZ_CHOSEN:%=run-fuzzer/%)

fuzzers:
	@$(MAKE) -s $(FUZZ_BUILD) $(FUZZ_CHOSEN:%=build/fuzz/fuzzers/%)

# $(1) is a folder of tests/fuzz/.
define fuzzers_in
$(BUILD)/fuzzers/$(1)/%: $(BUILD)/obj/tests/fuzz/$(1)/fuzz_%.o $(BUILD)/obj/tests/fuzz/fuzz.o \
		$(patsubst %,$(BUILD)/obj/%.a,$(filter $(1) services/$(1),cli ui $(SERVICES:%=services/%))) $(COMMON)
	@$$(link) -fsanitize=fuzzer
endef
$(foreach folder,$(sort $(patsubst %/,%,$(dir $(FUZZ_ALL)))),$(eval $(call fuzzers_in,$(folder))))

$(FUZZ_ALL:%=run-fuzzer/%): run-fuzzer/%: $(BUILD)/fuzzers/%
	@mkdir -p $(BUILD)/corpus/$* $(BUILD)/found/$(*D)
	@FUZZ_CORPUS=$(BUILD)/corpus/$* $< -max_total_time=$(FUZZ_SECONDS) -timeout=60 \
		-artifact_prefix=$(BUILD)/found/$*- $(FUZZ_FLAGS) $(BUILD)/corpus/$* 2>$<.log || \
		{ tail -n 80 $<.log; echo "FAILED $*"; exit 1; }
	@echo "$*: $$(awk '$$2 == "DONE" {print substr($$1, 2), "inputs,", $$4, "edges"}' $<.log)"
