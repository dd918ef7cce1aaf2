# Installs under $(DESTDIR)$(PREFIX), or as a Debian package.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
# The units are a user's. systemd looks for those in share/ under /usr, /usr/local and ~/.local alike.
UNITDIR ?= $(DATADIR)/systemd/user
# The mesh's is the system's, which alone can grant its capability.
SYSTEM_UNITDIR ?= $(PREFIX)/lib/systemd/system

MAN_PAGES := $(BUILD)/man/fourwire.1 $(wildcard packaging/man/*.[1-8])
SYSTEMD_UNITS := $(wildcard packaging/systemd/*.service packaging/systemd/*.target)
MESH_UNIT := fourwire-mesh@.service
BASH_COMPLETION := bash-completion/completions/fourwire
ZSH_COMPLETION ?= zsh/site-functions/_fourwire

man_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
# $(call put,MODE,FILE,PATH). BSD's install makes no folders.
put = umask 022 && mkdir -p "$$(dirname "$(DESTDIR)$(3)")" && install -m $(1) $(2) "$(DESTDIR)$(3)"
put_unit = $(call put,644,$(1),$(2)) && sed 's|/usr/bin/|$(BINDIR)/|g' $(1) >"$(DESTDIR)$(2)"
define newline


endef

# Made with the programs, so that `sudo make install` leaves nothing of root's in the build folder.
programs: $(MAN_PAGES)
$(BUILD)/man/fourwire.1: $(BUILD)/bin/fourwire
	@mkdir -p $(@D) && $< --home $(@D) help --man >$@.new && mv $@.new $@

# glibc loads it into any program that looks a name up, so it has no sanitizer and no library.
NSS_MODULE := $(if $(call accepted,-include gnu/libc-version.h),$(BUILD)/lib/libnss_fourwire.so.2)
programs: $(NSS_MODULE)
$(NSS_MODULE): lib/os/linux/nss/hosts.c proto/dns.c proto/dns.h proto/overlay.h
	@mkdir -p $(@D) && $(CC) -I. $(FEATURES) $(CPPFLAGS) $(filter-out -fsanitize% -fPIE,$(FW_CFLAGS)) $(CFLAGS) \
		-fPIC -fvisibility=hidden -shared -Wl,-soname,$(@F),-z,relro,-z,now $(LDFLAGS) -o $@ $(filter %.c,$^)

.PHONY: install uninstall deb install-test
install: $(PROGRAMS) $(MAN_PAGES) $(NSS_MODULE)
	$(if $(NSS_MODULE),$(call put,644,$(NSS_MODULE),$(LIBDIR)/$(notdir $(NSS_MODULE))))
	$(foreach program,$(PROGRAMS),$(call put,755,$(program),$(BINDIR)/$(notdir $(program)))$(newline))
	$(foreach page,$(MAN_PAGES),$(call put,644,$(page),$(call man_path,$(page)))$(newline))
	$(call put,644,packaging/completion/fourwire.bash,$(DATADIR)/$(BASH_COMPLETION))
	$(call put,644,packaging/completion/_fourwire,$(DATADIR)/$(ZSH_COMPLETION))
# On a Mac, `fourwire service install` writes what launchd needs.
ifndef DARWIN
	$(foreach unit,$(SYSTEMD_UNITS),$(call put_unit,$(unit),$(UNITDIR)/$(notdir $(unit)))$(newline))
	$(call put_unit,packaging/systemd-system/$(MESH_UNIT),$(SYSTEM_UNITDIR)/$(MESH_UNIT))
endif

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(DESTDIR)$(BINDIR)/$(notdir $(program))")
	rm -f $(foreach page,$(MAN_PAGES),"$(DESTDIR)$(call man_path,$(page))")
	rm -f "$(DESTDIR)$(DATADIR)/$(BASH_COMPLETION)" "$(DESTDIR)$(DATADIR)/$(ZSH_COMPLETION)"
	rm -f $(foreach unit,$(SYSTEMD_UNITS),"$(DESTDIR)$(UNITDIR)/$(notdir $(unit))")
	rm -f "$(DESTDIR)$(SYSTEM_UNITDIR)/$(MESH_UNIT)" "$(DESTDIR)$(LIBDIR)/libnss_fourwire.so.2"

deb: $(PROGRAMS)
	@scripts/packages deb
	rm -rf $(BUILD)/deb
	$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr UNITDIR=/usr/lib/systemd/user \
		ZSH_COMPLETION=zsh/vendor-completions/_fourwire
	packaging/deb/build $(BUILD)/deb $(VERSION) $(BUILD)

install-test:
	@scripts/packages build test deb
	@$(MAKE) -j$(JOBS) programs
	FOURWIRE_BUILD=$(BUILD) $(PYTHON) -m pytest -v tests/install
