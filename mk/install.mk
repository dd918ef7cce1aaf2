# Installs under $(DESTDIR)$(PREFIX), or as a Debian package.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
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
define newline


endef

# Made with the programs, so that `sudo make install` leaves nothing of root's in the build folder.
programs: $(MAN_PAGES)
$(BUILD)/man/fourwire.1: $(BUILD)/bin/fourwire
	@mkdir -p $(@D) && $< --home $(@D) help --man >$@.new && mv $@.new $@

.PHONY: install uninstall deb install-test
install: $(PROGRAMS) $(MAN_PAGES)
	install -D -m 755 -t "$(DESTDIR)$(BINDIR)" $(PROGRAMS)
	$(foreach page,$(MAN_PAGES),install -D -m 644 $(page) "$(DESTDIR)$(call man_path,$(page))"$(newline))
	install -D -m 644 packaging/completion/fourwire.bash "$(DESTDIR)$(DATADIR)/$(BASH_COMPLETION)"
	install -D -m 644 packaging/completion/_fourwire "$(DESTDIR)$(DATADIR)/$(ZSH_COMPLETION)"
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(SYSTEMD_UNITS)
	cd "$(DESTDIR)$(UNITDIR)" && sed -i 's|/usr/bin/|$(BINDIR)/|g' $(notdir $(SYSTEMD_UNITS))
	install -D -m 644 -t "$(DESTDIR)$(SYSTEM_UNITDIR)" packaging/systemd-system/$(MESH_UNIT)
	sed -i 's|/usr/bin/|$(BINDIR)/|g' "$(DESTDIR)$(SYSTEM_UNITDIR)/$(MESH_UNIT)"

uninstall:
	rm -f $(foreach program,$(PROGRAMS),"$(DESTDIR)$(BINDIR)/$(notdir $(program))")
	rm -f $(foreach page,$(MAN_PAGES),"$(DESTDIR)$(call man_path,$(page))")
	rm -f "$(DESTDIR)$(DATADIR)/$(BASH_COMPLETION)" "$(DESTDIR)$(DATADIR)/$(ZSH_COMPLETION)"
	rm -f $(foreach unit,$(SYSTEMD_UNITS),"$(DESTDIR)$(UNITDIR)/$(notdir $(unit))")
	rm -f "$(DESTDIR)$(SYSTEM_UNITDIR)/$(MESH_UNIT)"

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
