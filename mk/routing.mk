# make sim-routing      simulates Babel on random networks of SIM_NODES nodes, SIM_SEEDS of each size
# make bench-routing    times real nodes' changes of path (BENCH='--scenario twenty')
SIM_NODES ?= 10 50 200
SIM_SEEDS ?= 1

.PHONY: sim-routing bench-routing
sim-routing: $(BUILD)/unit/mesh/test_babel_graphs
	@BABEL_NODES='$(SIM_NODES)' BABEL_SEEDS=$(SIM_SEEDS) $<

bench-routing: programs
	@scripts/packages bench >&2
	@FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab $(PYTHON) -m bench.routing $(BENCH)
