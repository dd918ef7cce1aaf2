# make cross-macos    compiles the programs and unit tests against Apple's headers, which come with
#                     zig, and links them into build/macos-arm64/ and build/macos-x86_64/
#   FILES='lib/os/darwin/tun.c'    only compiles these
#   MACOS_CPUS=arm64               for one processor
# The libraries are stubs (scripts/stub-libraries), so the results cannot run.
ZIG_VERSION := 0.17.1
ZIG ?= build/zig-$(ZIG_VERSION)/ziglang/zig
export ZIG_GLOBAL_CACHE_DIR ?= $(CURDIR)/build/zig-cache
MACOS_CPUS ?= arm64 x86_64
# Without optimisation zig would turn UBSan on.
macos_cc = $(ZIG) cc -target $(1:arm64=aarch64)-macos.$(MACOS_OLDEST) -fno-sanitize=undefined

.PHONY: cross-macos
cross-macos:
	@scripts/packages build unit macos
	@$(MAKE) -j$(JOBS) $(MACOS_CPUS:%=cross-macos/%)

cross-macos/%: build/macos-%/stubs/made
	@PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=$(<D)/lib/pkgconfig $(MAKE) BACKEND=darwin BUILD=build/macos-$* \
		CC='$(call macos_cc,$*)' AR='$(ZIG) ar' CFLAGS='-O0 -g0' CPPFLAGS='-idirafter mk/darwin-headers' \
		LDFLAGS= SANITIZE= WERROR=1 $(or $(FILES:%.c=build/macos-$*/obj/%.o),binaries units)

# clang-tidy on the files that `make lint` cannot compile. The target names an environment because
# clang 14 takes none to be every one that it does not know, such as Apple's KernelKit.
.PHONY: lint-macos
lint-macos: build/macos-arm64/stubs/made
	@echo "  clang-tidy"
	@find lib/os/darwin -name '*.c' | xargs -P $(JOBS) -I FILE clang-tidy --quiet FILE -- \
		--target=arm64-apple-macos$(MACOS_OLDEST)-gnu -std=c11 -fno-caret-diagnostics -nostdlibinc -I. \
		-D_DARWIN_C_SOURCE -D__APPLE_USE_RFC_3542 -DFOURWIRE_VERSION='"$(VERSION)"' -idirafter mk/darwin-headers \
		-isystem $(<D)/include -isystem $(dir $(ZIG))lib/libc/include/any-darwin-any

.PRECIOUS: build/macos-%/stubs/made
build/macos-%/stubs/made: scripts/stub-libraries mk/libraries.mk | $(ZIG)
	@scripts/stub-libraries $(@D) dylib '$(call macos_cc,$*)' $(LIBRARIES) $(PLAIN_LIBRARIES) cmocka && touch $@

build/zig-$(ZIG_VERSION)/ziglang/zig:
	$(PYTHON) -m pip install --quiet --no-compile --disable-pip-version-check --upgrade \
		--target build/zig-$(ZIG_VERSION) ziglang==$(ZIG_VERSION)
