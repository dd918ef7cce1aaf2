# make test-systemd    runs the units and `fourwire service` under a live systemd; needs root
.PHONY: test-systemd
test-systemd: programs
	@scripts/packages test systemd
	FOURWIRE_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/systemd
