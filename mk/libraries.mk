# The libraries, by their names in pkg-config.
MSGPACK = $(shell $(PKG_CONFIG) --exists msgpack-c && echo msgpack-c || echo msgpack)
LIBRARIES = libzmq $(MSGPACK) openssl libmicrohttpd libcurl libxxhash inih jansson libutf8proc \
	libzstd sqlite3 libxml-2.0
LIBRARIES += miniupnpc
# Most systems have no pkg-config file for these.
PLAIN_LIBRARIES := libnatpmp
LINUX_LIBRARIES := libmnl libnftables libseccomp

PKG_CONFIG := pkg-config
ifeq ($(shell uname -s),Darwin)
# Homebrew keeps these out of the search path. Apple's curl is not built with OpenSSL, and would not do.
HOMEBREW_PREFIX ?= $(shell brew --prefix 2>/dev/null)
BREWED := $(subst $() ,:,$(patsubst %,$(HOMEBREW_PREFIX)/opt/%/lib/pkgconfig,curl openssl@3 sqlite libxml2))
PKG_CONFIG := PKG_CONFIG_PATH="$(if $(PKG_CONFIG_PATH),$(PKG_CONFIG_PATH):)$(BREWED)" pkg-config
PLAIN_CFLAGS := $(patsubst %,-isystem %,$(wildcard $(PLAIN_LIBRARIES:%=$(HOMEBREW_PREFIX)/opt/%/include)))
PLAIN_LDFLAGS := $(patsubst %,-L%,$(wildcard $(PLAIN_LIBRARIES:%=$(HOMEBREW_PREFIX)/opt/%/lib)))
endif
