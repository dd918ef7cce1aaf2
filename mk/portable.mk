# make test-portable           runs the tests on the POSIX code that Darwin uses, with Darwin's limits
# make test-portable SLICE=1   runs the part of them that CI has time for
# The programs are linked from the Linux build's objects, but take lib/os/posix before lib/os/linux.
.PHONY: portable test-portable
PORTABLE := $(BUILD)/portable
PORTABLE_COMMON := $(BUILD)/obj/tests/portable/darwin_limits.o $(BUILD)/obj/portable.a
PORTABLE_UNITS := $(PORTABLE)/unit/test_limits $(addprefix $(PORTABLE)/unit/lib/test_, \
	dial events ipc loop message_socket ring workqueue)
PORTABLE_SLICE := $(patsubst %,tests/integration/test_%.py,portable admission \
	command_live compat destination_metadata discovery doctor http_files http_rules lying_peer \
	mac_files mesh_tunnels routes self_test send_command supervisor tickets \
	transfer_files transfer_jobs transfer_wires ui)
PORTABLE_TESTS = $(if $(and $(SLICE),$(filter file,$(origin TESTS))),$(PORTABLE_SLICE),$(TESTS))

$(BUILD)/obj/portable.a: $(call objects,proto/*.c lib/*/*.c $(call backend_sources,posix linux))

define portable_program
portable: $(PORTABLE)/bin/$(2)
$(PORTABLE)/bin/$(2): $(BUILD)/obj/$(1)/main.o $(BUILD)/obj/$(1).a $(PORTABLE_COMMON)
	@$$(link)
endef
$(eval $(call portable_program,cli,fourwire))
$(eval $(call portable_program,ui,fourwire-ui))
$(if $(wildcard selftest/main.c),$(eval $(call portable_program,selftest,fourwire-selftest)))
$(foreach s,$(SERVICES),$(eval $(call portable_program,services/$(s),fourwire-$(s))))

$(PORTABLE)/unit/test_limits: $(BUILD)/obj/tests/portable/test_limits.o $(PORTABLE_COMMON)
	@$(link) -lcmocka
$(PORTABLE)/unit/lib/%: $(BUILD)/obj/tests/unit/lib/%.o $(PORTABLE_COMMON)
	@$(link) -lcmocka

# Darwin confines no service.
test-portable: programs portable $(PORTABLE_UNITS)
	@$(MAKE) test-unit UNITS='$(PORTABLE_UNITS)'
	FOURWIRE_BUILD=$(PORTABLE) FOURWIRE_CONFINE=off $(PYTHON) -m pytest -q -n $(WORKERS) \
		$(PORTABLE_TESTS)
