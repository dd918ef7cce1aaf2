# The container lab; lab/house has the commands that change its wires.
.PHONY: lab lab-down lab-test
lab:
	@lab/house up

lab-down:
	@lab/house down

lab-test:
	@scripts/packages test
	/usr/bin/python3 -m pytest -v tests/lab
