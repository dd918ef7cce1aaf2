# The libraries, by their names in pkg-config.
MSGPACK = $(shell $(PKG_CONFIG) --exists msgpack-c && echo msgpack-c || echo msgpack)
LIBRARIES = libzmq $(MSGPACK) openssl libmicrohttpd libcurl libxxhash inih jansson libutf8proc
LINUX_LIBRARIES := libmnl libnftables libseccomp

PKG_CONFIG := pkg-config
ifeq ($(shell uname -s),Darwin)
# Homebrew keeps its curl out of the search path. Apple's is not built with OpenSSL, and would not do.
HOMEBREW_PREFIX ?= $(shell brew --prefix 2>/dev/null)
BREWED := $(HOMEBREW_PREFIX)/opt/curl/lib/pkgconfig:$(HOMEBREW_PREFIX)/opt/openssl@3/lib/pkgconfig
PKG_CONFIG := PKG_CONFIG_PATH="$(if $(PKG_CONFIG_PATH),$(PKG_CONFIG_PATH):)$(BREWED)" pkg-config
endif
