# BENCH holds the benchmark's options: make bench BENCH='--wires lossy --runs 5'
BUILD ?= build

.PHONY: bench
bench:
	@scripts/packages build bench >&2
	@scripts/ascmhl || true
	@scripts/peers rclone syncthing || echo "bench: going on with what is installed" >&2
	@$(MAKE) -s -j$(JOBS) programs $(BUILD)/bench/bare $(BUILD)/bench/locks.so >&2
	@FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab /usr/bin/python3 -m bench $(BENCH)

$(BUILD)/bench/bare: $(BUILD)/obj/bench/bare.o $(COMMON)
	@$(link)

$(BUILD)/bench/locks.so: bench/locks.c
	@mkdir -p $(@D) && $(CC) -D_GNU_SOURCE -O2 -Wall -Wextra -shared -fPIC -pthread -o $@ $< -ldl

test-integration: $(BUILD)/bench/bare
