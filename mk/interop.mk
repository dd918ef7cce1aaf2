# make interop    tests the mesh against other people's software (INTEROP=... takes pytest's arguments)
INTEROP ?= tests/interop

.PHONY: interop
interop: programs
	@scripts/packages test interop
	@scripts/peers bird kernel busybox strongswan
	@scripts/ascmhl
	FOURWIRE_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(WORKERS) $(INTEROP)
