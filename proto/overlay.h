/* The mesh's addresses. Each follows from a node's mesh key, so none is ever assigned. */
#pragma once

#include <stdint.h>

#include "lib/base/address.h"
#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/base/limits.h"

#define OVERLAY_KEY_SIZE 32 /* a raw Ed25519 public key */
#define OVERLAY_SPACE ((struct subnet){{AF_INET6, {0xfd, 0xf4}}, 16})
#define OVERLAY_PREFIX_BITS 64

/* The last 16 bits of an address in a node's prefix. Other routers are configured with these. */
enum overlay_role {
    OVERLAY_HOST = 1,     /* the node's own address */
    OVERLAY_PROBE = 2,    /* the mesh service itself, which times and traces paths */
    OVERLAY_END = 0xe,    /* the SID of a waypoint */
    OVERLAY_DT46 = 0xd46, /* the SID of an exit */
};

/* fdf4, then the first 48 bits of the key's SHA-256. */
struct subnet overlay_prefix(const uint8_t key[OVERLAY_KEY_SIZE]);
/* `node` is any address in the node's prefix. */
struct address overlay_address(const struct address *node, enum overlay_role role);
bool overlay_contains(const struct address *address);
/* Whether a node may take this as its IPv4 address: RFC 1918 or 198.18.0.0/15. */
bool overlay_allows_ipv4(const struct address *address);

/* Parses an endpoint of a config or a card: NAME, IPV4, IPV6 or [IPV6], each but the bare IPV6 with
 * an optional :PORT. `port` is left alone if the text has none. Fails with FAULT_USAGE. */
bool hostport_parse(const char *text, const char **host, uint16_t *port, struct arena *arena,
                    struct error *error);
/* At most LIMIT_ENDPOINT bytes for what hostport_parse gave. */
const char *hostport_format(const char *host, uint16_t port, struct arena *arena);
