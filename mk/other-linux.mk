# Other kinds of Linux, each built and tested on an x86-64 Debian.
# make test-arm64       cross-builds, and sends files between nodes under qemu-user and native ones
# make test-upstream    builds and tests with Debian 13's libraries, which are upstream's current ones
# make test-musl        builds and tests with musl
# cross-arm64, cross-upstream and cross-musl only build.
OTHER_LINUXES := arm64 upstream musl
PEERS := $(abspath $(or $(FOURWIRE_PEERS),build/peers))
MULTIARCH = $(shell cc -print-multiarch)

# $(1) is a tree that scripts/peers has unpacked, and $(2) the triplet of its libraries.
with_sysroot = PKG_CONFIG_PATH= PKG_CONFIG_SYSROOT_DIR=$(1) \
	PKG_CONFIG_LIBDIR=$(1)/usr/lib/$(2)/pkgconfig:$(1)/usr/share/pkgconfig \
	$(MAKE) SANITIZE= WERROR=1 CC='$(2)-gcc --sysroot=$(1)' AR=$(2)-ar

ARM64_ROOT := $(PEERS)/libraries-arm64
MAKE_arm64 = $(call with_sysroot,$(ARM64_ROOT),aarch64-linux-gnu) BUILD=build/arm64 CFLAGS=-O0 \
	LDFLAGS=-Wl,-rpath-link,$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu

# The programs name that release's own loader and libraries, and so run as they are.
UPSTREAM_ROOT := $(PEERS)/libraries-trixie
UPSTREAM_LIB = $(UPSTREAM_ROOT)/usr/lib/$(MULTIARCH)
UPSTREAM_LDFLAGS = -B$(UPSTREAM_LIB) -Wl,--disable-new-dtags,-rpath,$(UPSTREAM_LIB) \
	-Wl,--dynamic-linker,$(firstword $(wildcard $(UPSTREAM_LIB)/ld-linux*))
MAKE_upstream = $(call with_sysroot,$(UPSTREAM_ROOT),$(MULTIARCH)) BUILD=build/upstream CFLAGS=-O0 \
	LDFLAGS='$(UPSTREAM_LDFLAGS)'

# The programs are linked against stubs, and find the real libraries, which are glibc's, as they start.
MUSL_BRIDGE := $(abspath build/musl/bridge)
MUSL_LDFLAGS = -Wl,-rpath,$(MUSL_BRIDGE):/usr/lib/$(MULTIARCH) -L$(MUSL_BRIDGE) \
	-Wl,--no-as-needed -lglibc_names -Wl,--as-needed
MUSL_ROOT := $(abspath build/musl/stubs)
MAKE_musl = PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(MUSL_ROOT)/lib/pkgconfig \
	$(MAKE) SANITIZE= WERROR=1 CC=musl-gcc BUILD=build/musl CFLAGS=-O0 LDFLAGS='$(MUSL_LDFLAGS)'

.PHONY: $(foreach verb,libraries cross test,$(OTHER_LINUXES:%=$(verb)-%))
libraries-arm64:
	@scripts/packages build arm64
	@scripts/peers libraries-arm64

libraries-upstream:
	@scripts/packages build upstream
	@scripts/peers libraries-trixie

libraries-musl:
	@scripts/packages build unit musl
	@$(MAKE) -s build/musl/stubs/made build/musl/bridge/libglibc_names.so

# The other headers are what Alpine has in linux-headers and bsd-compat-headers.
build/musl/stubs/made: scripts/stub-libraries mk/libraries.mk
	@scripts/stub-libraries $(@D) so musl-gcc $(LIBRARIES) $(PLAIN_LIBRARIES) $(LINUX_LIBRARIES) cmocka
	@ln -sf /usr/include/linux /usr/include/asm-generic /usr/include/$(MULTIARCH)/asm $(@D)/include/
	@mkdir -p $(@D)/include/sys && cp /usr/include/$(MULTIARCH)/sys/queue.h $(@D)/include/sys/
	@touch $@

# It also stands in for the two other parts of glibc that some libraries ask for.
build/musl/bridge/libglibc_names.so: tests/cross/glibc_names.c
	@mkdir -p $(@D) && musl-gcc -D_GNU_SOURCE -Wall -Werror -fPIC -shared -o $@ $<
	@cd $(@D) && ln -sf $(@F) libresolv.so.2 && ln -sf $(@F) ld-linux-x86-64.so.2

cross-arm64: libraries-arm64
	+@$(MAKE_arm64) -j$(JOBS) binaries

cross-upstream cross-musl: cross-%: libraries-%
	+@$(MAKE_$*) -j$(JOBS) binaries units

.PHONY: units-upstream units-musl
test-upstream test-musl: test-%: units-%
units-upstream units-musl: units-%: cross-%
	+@$(MAKE_$*) test-unit

$(OTHER_LINUXES:%=test-%): test-%: cross-% programs
	@scripts/packages test
	FOURWIRE_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(WORKERS) tests/cross/test_$*.py

test-arm64: build/arm64/hide_aes.so
build/arm64/hide_aes.so: tests/cross/hide_aes.c | cross-arm64
	@aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT) -D_GNU_SOURCE -Wall -Werror -fPIC -shared -o $@ $<
