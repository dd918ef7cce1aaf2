# The programs, with a transfer service that acts as a Mac's; tests/integration/mac_standin.c says
# how. They are copies, since a program finds the others beside its real path.
test-integration: $(BUILD)/mac/fourwire-transfer

$(BUILD)/mac/fourwire-transfer: $(BUILD)/obj/services/transfer/main.o \
		$(BUILD)/obj/tests/integration/mac_standin.o $(BUILD)/obj/lib/os/posix/disk_extras.o \
		$(BUILD)/obj/services/transfer.a $(COMMON) | $(BUILD)/mac/fourwire
	@$(link)

$(BUILD)/mac/fourwire: $(filter-out %/fourwire-transfer,$(PROGRAMS))
	@mkdir -p $(@D) && cp -f $^ $(@D)
