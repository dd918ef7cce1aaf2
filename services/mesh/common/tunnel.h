/* What IKE, the dataplane, Babel and forwarding agree on. Each names a neighbour by its tunnel: a
 * number below TUNNELS_MAX that is the neighbour's for as long as it is paired or configured. */
#pragma once

#include <stddef.h>

#include "lib/base/address.h"

#define TUNNELS_MAX (LIMIT_PEERS + LIMIT_ROUTERS)
#define TUNNEL_MTU 1400
#define TUNNEL_SELECTORS_MAX 16
#define TUNNEL_KEY_SIZE 36 /* 32 bytes of key, then 4 of salt (RFC 4106 8.1, RFC 7634 2) */

/* What carries IKE and ESP: UDP (RFC 3948), or one TCP connection (RFC 9329). */
enum tunnel_transport {
    TUNNEL_UDP,
    TUNNEL_TCP_DIALLED,  /* this end makes the connection, and makes it again */
    TUNNEL_TCP_ACCEPTED, /* `port` is the caller's own, and nothing listens there */
};

/* The two ends of a datagram on the underlay. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): initialisers rely on this order */
struct tunnel_path {
    struct address remote;
    uint16_t port;
    struct address local; /* where it arrived, and so where answers leave; family 0 for any */
    unsigned index;       /* the interface for a link-local `remote`, else 0 */
    uint16_t local_port;  /* one that dataplane_add_port took, or 0 for the mesh's own */
    enum tunnel_transport transport;
};

/* Whether they differ in the local address at most. */
static inline bool tunnel_same_remote(const struct tunnel_path *a, const struct tunnel_path *b)
{
    return a->port == b->port && a->index == b->index && a->local_port == b->local_port &&
           a->transport == b->transport && address_equal(&a->remote, &b->remote);
}

enum tunnel_cipher {
    TUNNEL_AES_256_GCM,
    TUNNEL_CHACHA20_POLY1305,
};

/* RFC 7296 3.13.1. Both ends of each range are included. */
struct tunnel_selector {
    struct address first, last;
    uint8_t protocol; /* 0 for any */
    uint16_t first_port, last_port;
};

struct tunnel_selectors {
    struct tunnel_selector items[TUNNEL_SELECTORS_MAX];
    size_t count;
};

/* A pair of ESP SAs, named by its inbound SPI, which no other child of this node has. */
struct tunnel_child {
    uint32_t spi_in, spi_out;
    enum tunnel_cipher cipher;
    uint8_t key_in[TUNNEL_KEY_SIZE], key_out[TUNNEL_KEY_SIZE];
    struct tunnel_selectors local, remote;
    bool narrowed; /* the selectors leave something out, so each packet is checked against them */
};
