# What `make demo`, `make test` and `make lint` run once their packages are there.
.PHONY: run-demo test-unit test-integration
.PHONY: lint-layers lint-portable lint-format lint-tidy lint-python lint-shell
# Debian's packages install modules for this interpreter, whichever comes first in PATH.
PYTHON ?= /usr/bin/python3
# Integration tests mostly wait, so more of them run at once than there are cores.
WORKERS ?= 4
TESTS ?= tests/integration
UNIT_SECONDS := 120
# A Mac has no timeout command.
TIMEOUT := $(if $(DARWIN),perl -e 'alarm shift; exec @ARGV or die',timeout)

run-demo: programs
	@scripts/demo $(BUILD)/bin $(if $(FOLDER),"$(FOLDER)")

test-unit: units
	@failed=; for unit in $(UNITS); do \
		said=$$($(TIMEOUT) $(UNIT_SECONDS) $$unit 2>&1) || \
			{ echo "$$said"; failed="$$failed $$unit"; continue; }; \
		echo "$$unit: $$(echo "$$said" | grep -c '^\[ *OK \]') passed"; \
	done; [ -z "$$failed" ] || { echo "FAILED$$failed"; exit 1; }

test-integration: WORKERS = $(if $(SANITIZE),4,6)
test-integration: programs
	FOURWIRE_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(WORKERS) $(TESTS)

CHECKED = $(shell find .ci $(filter-out build,$(wildcard *)) -type f -not -path '*/__pycache__/*')
CHECKED_C = $(filter %.c,$(CHECKED))
CHECKED_PYTHON = $(sort $(filter %.py,$(CHECKED)) $(shell grep -Ilx '\#!.*python3' $(CHECKED)))
CHECKED_SHELL = $(sort $(filter %.sh %.bash,$(CHECKED)) $(shell grep -IlxE '\#!.*[/ ](ba)?sh' $(CHECKED)))

lint-layers lint-portable: lint-%:
	@echo "  check-$*"
	@scripts/check-$*

lint-format:
	@echo "  clang-format"
	@clang-format --dry-run --Werror $(CHECKED_C) $(filter %.h,$(CHECKED))

# cmocka's assertions look to the analyser as if they returned, so tests are left out. Building
# first makes any generated source.
lint-tidy: programs
	@echo "  clang-tidy"
	@printf '%s\n' $(filter-out tests/% lib/os/darwin/%,$(CHECKED_C)) | xargs -P $(JOBS) -I FILE \
		clang-tidy --quiet FILE -- $(FW_CPPFLAGS) -D_GNU_SOURCE -std=c11 -fno-caret-diagnostics

lint-python:
	@echo "  flake8, mypy"
	@$(PYTHON) -m flake8 $(CHECKED_PYTHON)
	@$(PYTHON) -m mypy --scripts-are-modules $(filter-out tests/%,$(CHECKED_PYTHON))

lint-shell:
	@echo "  shellcheck"
	@shellcheck -x $(CHECKED_SHELL)
