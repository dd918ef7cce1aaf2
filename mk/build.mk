# Compiles and links. BUILD names the output folder, so that variants stand side by side:
#   make BUILD=build/asan SANITIZE=address,undefined WERROR=1
BUILD ?= build
VERSION := $(shell cat VERSION)
SERVICES := $(notdir $(wildcard services/*))

# A back end takes each file of lib/os from the first of its folders that has that name.
BACKEND ?= $(shell uname -s | tr A-Z a-z)
BACKEND := $(BACKEND)
FOLDERS_linux := linux posix
FOLDERS_darwin := darwin posix
FOLDERS_portable := posix linux
$(if $(FOLDERS_$(BACKEND)),,$(error lib/os has no back end for $(BACKEND)))
first_of_each_name = $(foreach name,$(notdir $(1)),$(firstword $(filter %/$(name),$(1))))
backend_sources = $(call first_of_each_name,$(foreach folder,$(1),$(wildcard lib/os/$(folder)/*.c)))
DARWIN := $(filter darwin,$(BACKEND))
MACOS_OLDEST := 13.0

include mk/libraries.mk
PACKAGES := $(LIBRARIES) $(if $(DARWIN),,$(LINUX_LIBRARIES))

CFLAGS ?= -O2 -g
FEATURES := $(if $(DARWIN),-D_DARWIN_C_SOURCE -D__APPLE_USE_RFC_3542,-D_DEFAULT_SOURCE -D_XOPEN_SOURCE=700)
FW_CPPFLAGS := -I. -I$(BUILD)/generated $(FEATURES) \
	-D_FILE_OFFSET_BITS=64 -DFOURWIRE_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
FW_CFLAGS := -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror)
ifdef SANITIZE
FW_CFLAGS += -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
# An allocation that has a block to itself is one whose overflow a sanitizer can see.
FW_CPPFLAGS += -DARENA_BLOCK_SIZE=0
endif

# Hardening. $(call accepted,FLAGS) is FLAGS if this compiler and C library take them, else nothing.
accepted = $(shell $(CC) $(CFLAGS) $(1) -Werror -include string.h -S -xc /dev/null -o /dev/null \
	2>/dev/null && echo $(1))
ifdef DARWIN
# Apple's tools do the rest unasked. A call that is newer than the oldest macOS served is an error.
MACOSX_DEPLOYMENT_TARGET ?= $(MACOS_OLDEST)
export MACOSX_DEPLOYMENT_TARGET
FW_CFLAGS += -fstack-protector-strong -Werror=unguarded-availability
FW_LDFLAGS := -Wl,-dead_strip_dylibs
else
FW_CFLAGS += -fPIE -fstack-protector-strong $(call accepted,-fstack-clash-protection) \
	$(or $(call accepted,-fcf-protection),$(call accepted,-mbranch-protection=standard))
# The checked string functions would bypass a sanitizer's; a packager's own level stands.
ifeq ($(SANITIZE)$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),)
FW_CFLAGS += $(or $(call accepted,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3), \
	$(call accepted,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2))
endif
# --as-needed: each program loads only the libraries that it calls, which keeps the command quick.
FW_LDFLAGS := -Wl,--as-needed -pie -Wl,-z,relro,-z,now,-z,noexecstack
endif
FW_LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(PLAIN_LDFLAGS) $(PLAIN_LIBRARIES:lib%=-l%) -lm
FW_CPPFLAGS += $(PLAIN_CFLAGS)
# Only the tests need cmocka, so it may be missing.
FW_CPPFLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags cmocka 2>/dev/null))
CMOCKA_LIBS := $(shell $(PKG_CONFIG) --libs cmocka 2>/dev/null || echo -lcmocka)

# Some systems' libxxhash can choose among the processor's vector instructions; some have only the header.
FW_CPPFLAGS += $(shell echo 'int main(void) { return !XXH3_64bits_dispatch("", 0); }' | \
	$(CC) $(FW_CPPFLAGS) $(CPPFLAGS) -include xxh_x86dispatch.h -xc - $(LDFLAGS) -o /dev/null \
	$$($(PKG_CONFIG) --libs libxxhash) 2>/dev/null && echo -DHAVE_XXH_DISPATCH)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))
parts = $(filter-out %/main.o,$(call objects,$(1)/*.c $(1)/*/*.c))
link = mkdir -p $(@D) && $(CC) $(FW_CFLAGS) $(CFLAGS) $(FW_LDFLAGS) $(LDFLAGS) -o $@ $^ $(FW_LIBS)

COMMON := $(BUILD)/obj/common.a
PROGRAMS := $(BUILD)/bin/fourwire $(BUILD)/bin/fourwire-ui $(SERVICES:%=$(BUILD)/bin/fourwire-%)
PROGRAMS += $(BUILD)/bin/fourwire-selftest $(if $(DARWIN),$(BUILD)/bin/fourwire-mesh-helper)
# Tests of what only Linux has are in tests/unit/linux/.
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%, \
	$(filter-out $(if $(DARWIN),tests/unit/linux/%),$(wildcard tests/unit/*/test_*.c)))

.PHONY: binaries programs units
# mk/install.mk adds the manual page to `programs`. That takes running one, which a cross build cannot.
binaries programs: $(PROGRAMS)
units: $(UNITS)

$(BUILD)/obj/%.o: %.c mk/build.mk VERSION
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(FW_CPPFLAGS) $(GNU) $(CPPFLAGS) $(FW_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# GNU's and Linux's own names are declared only for these.
GNU = $(if $(filter lib/os/linux/% tests/% bench/%,$<),-D_GNU_SOURCE)

$(BUILD)/obj/%.a:
	@rm -f $@ && $(AR) qcs $@ $^

$(COMMON): $(call objects,proto/*.c lib/*/*.c $(call backend_sources,$(FOLDERS_$(BACKEND))))

# $(1) is a program's folder and $(2) its name. A unit test in tests/unit/<last part of the folder>/
# is linked with that program's code.
define program
$(BUILD)/obj/$(1).a: $(call parts,$(1))
$(BUILD)/bin/$(2): $(BUILD)/obj/$(1)/main.o $(BUILD)/obj/$(1).a $(COMMON)
	@$$(link)
$(BUILD)/unit/$(notdir $(1))/%: $(BUILD)/obj/tests/unit/$(notdir $(1))/%.o $(BUILD)/obj/$(1).a $(COMMON)
	@$$(link) $$(CMOCKA_LIBS)
endef
$(eval $(call program,cli,fourwire))
$(eval $(call program,ui,fourwire-ui))
$(eval $(call program,selftest,fourwire-selftest))
$(foreach s,$(SERVICES),$(eval $(call program,services/$(s),fourwire-$(s))))

# It runs as root, so it must load none of Homebrew's libraries, which a user can replace.
# Only code that it never reaches calls them.
$(BUILD)/bin/fourwire-mesh-helper: FW_LIBS := -Wl,-dead_strip
$(BUILD)/bin/fourwire-mesh-helper: $(call objects,lib/os/darwin/helper/*.c) $(COMMON)
	@$(link)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(COMMON)
	@$(link) $(CMOCKA_LIBS)

# `#include <page/NAME.bytes>` gives the bytes of ui/page/NAME, for an array's initialiser.
$(BUILD)/generated/page/%.bytes: ui/page/%
	@mkdir -p $(@D) && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@
$(call objects,ui/*.c): $(patsubst ui/%,$(BUILD)/generated/%.bytes,$(wildcard ui/page/*))

.PHONY: docs/internals/messages.md
docs/internals/messages.md: $(BUILD)/bin/fourwire
	$< debug messages >$@

.SECONDARY:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
