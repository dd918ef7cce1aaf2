# make test-page       drives the page in Chromium (SHOTS=FOLDER keeps a picture of each step)
# make docs/page.png   takes the README's picture again
.PHONY: test-page docs/page.png
test-page: programs
	@scripts/packages test ci
	FOURWIRE_BUILD=$(BUILD) FOURWIRE_SHOTS=$(SHOTS) $(PYTHON) -m pytest -q tests/page

docs/page.png: programs
	FOURWIRE_BUILD=$(BUILD) PYTHONPATH=lab $(PYTHON) scripts/page-picture $@
