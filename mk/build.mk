# Compiles and links. BUILD names the output folder, so that variants stand side by side:
#   make BUILD=build/asan SANITIZE=address,undefined WERROR=1
BUILD ?= build
VERSION := $(shell cat VERSION)
SERVICES := $(notdir $(wildcard services/*))
# The folder of lib/os that is built.
BACKEND ?= $(shell uname -s | tr A-Z a-z)
$(if $(wildcard lib/os/$(BACKEND)/*.c),,$(error lib/os has no back end for $(BACKEND)))

MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
PACKAGES := libzmq $(MSGPACK) openssl libmicrohttpd libcurl libmnl libxxhash inih jansson \
	libnftables libseccomp libutf8proc

CFLAGS ?= -O2 -g
FW_CPPFLAGS := -I. -I$(BUILD)/generated -D_DEFAULT_SOURCE -D_XOPEN_SOURCE=700 \
	-D_FILE_OFFSET_BITS=64 -DFOURWIRE_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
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
FW_CFLAGS += -fPIE -fstack-protector-strong $(call accepted,-fstack-clash-protection) \
	$(or $(call accepted,-fcf-protection),$(call accepted,-mbranch-protection=standard))
# The checked string functions would bypass a sanitizer's; a packager's own level stands.
ifeq ($(SANITIZE)$(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),)
FW_CFLAGS += $(or $(call accepted,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3), \
	$(call accepted,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2))
endif
# --as-needed: each program loads only the libraries that it calls, which keeps the command quick.
FW_LDFLAGS := -Wl,--as-needed -pie -Wl,-z,relro,-z,now,-z,noexecstack
FW_LIBS := $(shell pkg-config --libs $(PACKAGES)) -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))
parts = $(filter-out %/main.o,$(call objects,$(1)/*.c $(1)/*/*.c))
link = mkdir -p $(@D) && $(CC) $(FW_CFLAGS) $(CFLAGS) $(FW_LDFLAGS) $(LDFLAGS) -o $@ $^ $(FW_LIBS)

COMMON := $(BUILD)/obj/common.a
PROGRAMS := $(BUILD)/bin/fourwire $(BUILD)/bin/fourwire-ui $(SERVICES:%=$(BUILD)/bin/fourwire-%)
UNITS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/*/test_*.c))

.PHONY: programs units
programs: $(PROGRAMS)
units: $(UNITS)

$(BUILD)/obj/%.o: %.c mk/build.mk VERSION
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(FW_CPPFLAGS) $(GNU) $(CPPFLAGS) $(FW_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# GNU's and Linux's own names are declared only for these.
GNU = $(if $(filter lib/os/linux/% tests/% bench/%,$<),-D_GNU_SOURCE)

$(BUILD)/obj/%.a:
	@rm -f $@ && $(AR) qcs $@ $^

$(COMMON): $(call objects,proto/*.c lib/*/*.c lib/os/$(BACKEND)/*.c)

# $(1) is a program's folder and $(2) its name. A unit test in tests/unit/<last part of the folder>/
# is linked with that program's code.
define program
$(BUILD)/obj/$(1).a: $(call parts,$(1))
$(BUILD)/bin/$(2): $(BUILD)/obj/$(1)/main.o $(BUILD)/obj/$(1).a $(COMMON)
	@$$(link)
$(BUILD)/unit/$(notdir $(1))/%: $(BUILD)/obj/tests/unit/$(notdir $(1))/%.o $(BUILD)/obj/$(1).a $(COMMON)
	@$$(link) -lcmocka
endef
$(eval $(call program,cli,fourwire))
$(eval $(call program,ui,fourwire-ui))
$(foreach s,$(SERVICES),$(eval $(call program,services/$(s),fourwire-$(s))))

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(COMMON)
	@$(link) -lcmocka

# `#include <page/NAME.bytes>` gives the bytes of ui/page/NAME, for an array's initialiser.
$(BUILD)/generated/page/%.bytes: ui/page/%
	@mkdir -p $(@D) && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@
$(call objects,ui/*.c): $(patsubst ui/%,$(BUILD)/generated/%.bytes,$(wildcard ui/page/*))

.PHONY: docs/internals/messages.md
docs/internals/messages.md: $(BUILD)/bin/fourwire
	$< debug messages >$@

.SECONDARY:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
