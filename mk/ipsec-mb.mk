# The mesh runs AES-GCM through libipsec-mb where that is installed (x86-64 only), and otherwise
# through OpenSSL. IPSEC_MB=no leaves it out.
IPSEC_MB ?= $(if $(DARWIN),no,$(if $(call accepted,-include intel-ipsec-mb.h),yes,no))
ifeq ($(IPSEC_MB),yes)
FW_CPPFLAGS += -DHAVE_IPSEC_MB
FW_LIBS += -lIPSec_MB
endif

# The stamp's name makes a changed answer rebuild the one file that depends on it.
$(BUILD)/obj/services/mesh/dataplane/vaes.o: $(BUILD)/obj/ipsec-mb.$(IPSEC_MB)
$(BUILD)/obj/ipsec-mb.%:
	@mkdir -p $(@D) && rm -f $(@D)/ipsec-mb.* && touch $@
