# BENCH holds the benchmark's options: make bench-mesh BENCH='--runs 1 --scenarios tcp'
.PHONY: bench-mesh
bench-mesh:
	@scripts/packages build bench interop >&2
	@scripts/peers wireguard-go >&2
	@$(MAKE) -s -j$(JOBS) programs $(BUILD)/bench/flood >&2
	@FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab $(PYTHON) -m bench.mesh $(BENCH)

$(BUILD)/bench/flood: $(BUILD)/obj/bench/mesh/flood.o $(COMMON)
	@$(link)
