/* What IKE, the dataplane, Babel and forwarding agree on. Each names a neighbour by its tunnel: a
 * number below TUNNELS_MAX that is the neighbour's for as long as it is paired or configured. */
#pragma once

#include <stddef.h>

#include "lib/base/address.h"

#define TUNNELS_MAX (LIMIT_PEERS + LIMIT_ROUTERS)
#define TUNNEL_MTU 1400
#define TUNNEL_SELECTORS_MAX 16
#define TUNNEL_KEY_SIZE 36 /* 32 bytes of key, then 4 of salt (RFC 4106 8.1, RFC 7634 2) */

/* The two ends of a datagram on the underlay. */
struct tunnel_path {
    struct address remote;
    uint16_t port;
    struct address local; /* where it arrived, and so where answers leave; family 0 for any */
    unsigned index;       /* the interface for a link-local `remote`, else 0 */
};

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
