# Faults and leaks; docs/internals/faults.md describes them.
#   make chaos SEED=1 ROUNDS=1000     make soak SOAK_JOBS=10000     make chaos-test
.PHONY: chaos soak chaos-test
SEED ?= 1
ROUNDS ?= 16
SOAK_JOBS ?= 10000
CHAOS = FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab:tests/integration $(PYTHON)

chaos: programs
	@scripts/packages test
	@$(CHAOS) tests/chaos/campaign.py $(SEED) $(ROUNDS) $(WORKERS) $(if $(ONLY),--only '$(ONLY)')

soak: programs
	@scripts/packages test
	@$(CHAOS) tests/chaos/soak.py $(SOAK_JOBS)

# Shows that both can fail, runs many senders at once, then a little of each.
chaos-test: programs
	@scripts/packages test
	@$(CHAOS) -m pytest -q -n $(WORKERS) tests/chaos
	@$(MAKE) chaos soak ROUNDS=12 SOAK_JOBS=100
