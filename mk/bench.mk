# BENCH holds the benchmark's options: make bench BENCH='--scenarios big --runs 5'
BUILD ?= build

.PHONY: bench
bench:
	@scripts/packages build bench >&2
	@$(MAKE) -s -j$(JOBS) programs $(BUILD)/bench/bare >&2
	@FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab /usr/bin/python3 -m bench $(BENCH)

$(BUILD)/bench/bare: $(BUILD)/obj/bench/bare.o $(COMMON)
	@$(link)

test-integration: $(BUILD)/bench/bare
