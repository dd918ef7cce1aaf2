/* Reads a message into plain structs (RFC 7296 3). Every cursor points into the message. */
#pragma once

#include "lib/base/cursor.h"
#include "services/mesh/ike/registry.h"
#include "services/mesh/ike/timers.h"

#define MARKER_SIZE 4 /* the zeros that tell IKE from ESP (RFC 3948 2.2) */
#define HEADER_SIZE 28
#define NONCE_SIZE_MIN 16
#define NONCE_SIZE_MAX 256
#define COOKIE_SIZE_MAX 64

struct header {
    uint64_t spi_i, spi_r;
    uint8_t first, major, exchange, flags;
    uint32_t id;
    struct cursor whole; /* without the marker */
    struct cursor body;
};

/* A payload that is absent has a cursor whose `next` is NULL. */
struct payloads {
    struct cursor sa, ke, nonce, idi, idr, auth, tsi, tsr, cookie;
    uint16_t group; /* of `ke`, which is the value alone */

    struct cursor sealed; /* the body of an SK or SKF payload */
    uint8_t sealed_type, sealed_first;

    uint16_t error;        /* the first error notified or a fatal one; or 0 */
    uint16_t wanted_group; /* with INVALID_KE_PAYLOAD */
    uint8_t unsupported;   /* the type of an unknown critical payload, or 0 */
    bool initial_contact, nat_source, nat_destination, fragmentation, identity_hash;
    bool rekey;
    uint32_t rekey_spi; /* 0 unless it is an ESP SA that is rekeyed */

    bool delete_ike;
    struct cursor deletes[IKE_DELETES_MAX]; /* lists of ESP SPIs */
    size_t delete_count;
};

/* `datagram` starts with the marker. */
bool payloads_read_header(struct cursor datagram, struct header *out);
/* `out` has room for HEADER_SIZE. `size` is that of the whole message. */
void payloads_write_header(uint8_t *out, const struct header *header, size_t size);
bool payloads_read(uint8_t first, struct cursor chain, struct payloads *out);
