# The programs, with a transfer service that acts as a Mac's; tests/integration/mac_standin.c says
# how. The others are copies, since a program finds the rest beside its real path.
MAC_STANDIN := $(addprefix $(BUILD)/obj/,services/transfer/main.o tests/integration/mac_standin.o \
	lib/os/posix/disk_extras.o services/transfer.a)

# $(1) is the tests' target, $(2) their build, and $(3) what its programs are linked with.
define mac_standin
$(1): $(2)/mac/fourwire-transfer
$(2)/mac/fourwire-transfer: $(MAC_STANDIN) $(3) | $(2)/mac/fourwire
	@$$(link)
$(2)/mac/fourwire: $(addprefix $(2)/bin/fourwire,-gateway -discovery -router) $(2)/bin/fourwire
	@mkdir -p $$(@D) && cp -f $$^ $$(@D)
endef
$(eval $(call mac_standin,test-integration,$(BUILD),$(COMMON)))
$(eval $(call mac_standin,test-portable,$(BUILD)/portable, \
	$(BUILD)/obj/tests/portable/darwin_limits.o $(BUILD)/obj/portable.a))
