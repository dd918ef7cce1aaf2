# make          builds the programs into build/bin/
# make demo     starts two nodes on this machine and sends a folder (FOLDER=...) between them
# make test     runs the unit and integration tests (TESTS=... takes pytest's arguments)
# make lint     checks the layers, portability and format, and runs the linters
# The last three first install the packages that they need and do not find.
.PHONY: all clean demo test lint
MAKEFLAGS += --no-print-directory
# A failed link may leave an empty file, which the next run would take for done.
.DELETE_ON_ERROR:
JOBS ?= $(shell nproc 2>/dev/null || sysctl -n hw.ncpu)

all: programs

# mk/build.mk asks pkg-config about libraries as it is read. These goals may have to install those
# first, so they leave the building to a second make; or they build nothing here.
STANDALONE := demo test lint clean bench lab lab-%
STANDALONE_RULES := $(wildcard mk/bench.mk mk/lab.mk)
ifneq ($(filter-out $(STANDALONE),$(or $(MAKECMDGOALS),all)),)
include mk/build.mk $(filter-out mk/build.mk mk/libraries.mk $(STANDALONE_RULES),$(sort $(wildcard mk/*.mk)))
endif
include $(STANDALONE_RULES)

demo:
	@scripts/packages build
	@$(MAKE) -j$(JOBS) run-demo

test:
ifeq ($(shell uname -s),Darwin)
	@scripts/packages build unit
	@$(MAKE) -j$(JOBS) programs test-unit
	@echo "The integration tests need Linux's network namespaces, and were not run."
else
	@scripts/packages build test
	@$(MAKE) -j$(JOBS) programs units
	@$(MAKE) test-unit test-integration
endif

lint:
	@scripts/packages build lint
	@$(MAKE) -j$(JOBS) -k lint-layers lint-portable lint-format lint-python lint-shell lint-tidy

clean:
	rm -rf build
